"""From a server's challenge to the endpoints of its issuers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inspector.oauth.challenge import Challenge
from inspector.oauth.fetch import Fetched, Fetcher, is_a_page
from inspector.system.url import Url
from inspector.traffic.classes import ObservedProblem
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# Raises the problem, unless the user has chosen to go on.
Waive = Callable[[Problem], None]

_OF_THE_SERVER = "finding the resource metadata"
_OF_THE_ISSUER = "finding the issuer's metadata"


def strings_of(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


@dataclass
class Resource:
    """What a server says of itself."""

    url: str
    scopes: list[str]
    issuers: list[str]
    # Set if it has no metadata. In 2025-03-26, its own origin is then the issuer.
    why_no_metadata: Problem | None = None


@dataclass
class Issuer:
    metadata: Json
    # Set if the endpoints are only the defaults of 2025-03-26, and may not be there at all.
    why_no_metadata: Problem | None = None

    @property
    def name(self) -> str:
        return str(self.metadata["issuer"])

    def supported(self, what: str) -> list[str]:
        return strings_of(self.metadata.get(f"{what}_supported"))

    def endpoint(self, kind: str, step: str) -> Any:
        url = self.metadata.get(f"{kind}_endpoint")
        if not url:
            detail = f"{step}: the issuer's metadata has no {kind}_endpoint"
            raise ObservedProblem("issuer-metadata-invalid", detail)
        return url


async def find_resource(fetcher: Fetcher, server: Url, challenge: Challenge) -> Resource:
    own_url = server.text.partition("#")[0].partition("?")[0]
    named = challenge.fields.get("resource_metadata")

    if named and server.is_tls and named.startswith(f"http://{server.host}"):
        raise ObservedProblem(
            "public-url-unknown", f"{_OF_THE_SERVER}: the server names {quote(named)}"
        )

    urls = [oauth.well_known(each, oauth.RESOURCE_METADATA) for each in (own_url, server.root)]
    responses = await _until_a_document(fetcher, [named] if named else urls, _OF_THE_SERVER)
    document = responses[-1].json

    if document is None and named:
        class_name = _cause_of_absence(responses) or "resource-metadata-invalid"
        raise ObservedProblem(class_name, _not_found(_OF_THE_SERVER, responses))
    if document is None:
        said = fetcher.masker.text(str(challenge))
        detail = f"{_not_found(_OF_THE_SERVER, responses)}; the server had said {said}"
        missing = ObservedProblem("credentials-needed", detail)
        if not challenge.may_be_oauth:
            raise missing
        return Resource(own_url, [], [server.root], missing)

    return _resource_in(document, server, own_url)


def _resource_in(document: Json, server: Url, own_url: str) -> Resource:
    url = document.get("resource")
    if not _covers(url, server):
        class_name = "resource-differs" if isinstance(url, str) else "resource-metadata-invalid"
        detail = f"{_OF_THE_SERVER}: it describes the resource {quote(url)}, not {own_url}"
        raise ObservedProblem(class_name, detail)

    listed = document.get("authorization_servers")
    if not strings_of(listed):
        detail = (
            f"{_OF_THE_SERVER}: authorization_servers is {quote(listed)}, which names no issuer"
        )
        raise ObservedProblem("resource-metadata-invalid", detail)
    return Resource(str(url), strings_of(document.get("scopes_supported")), strings_of(listed))


def _covers(resource: Any, server: Url) -> bool:
    """Whether it is the endpoint itself, or a path above it."""
    try:
        named = Url.parse(str(resource))
    except ValueError:
        return False

    named_path = named.target.partition("?")[0].rstrip("/") + "/"
    own_path = server.target.partition("?")[0].rstrip("/") + "/"
    return named.origin == server.origin and own_path.startswith(named_path)


async def find_issuer(fetcher: Fetcher, name: str, resource: Resource, waive: Waive) -> Issuer:
    url, _ = await fetcher.checked(name, _OF_THE_ISSUER)
    responses = await _until_a_document(fetcher, oauth.issuer_metadata_urls(name), _OF_THE_ISSUER)
    metadata = responses[-1].json

    if metadata is None and resource.why_no_metadata:
        return Issuer(_default_metadata(name), resource.why_no_metadata)
    if metadata is None:
        class_name = _cause_of_absence(responses, is_issuer=True) or "issuer-metadata-invalid"
        raise ObservedProblem(class_name, _not_found(_OF_THE_ISSUER, responses))

    stated = metadata.get("issuer")
    if stated == name:
        return Issuer(metadata)

    detail = f"{_OF_THE_ISSUER}: it names the issuer {quote(stated)}, not {quote(name)}"
    is_only_the_slash = url.target == "/" and stated in (f"{name}/", name.removesuffix("/"))
    if not is_only_the_slash:
        raise ObservedProblem("issuer-differs", detail)

    # Where the name is our own guess, either spelling is right.
    if resource.why_no_metadata is None:
        waive(ObservedProblem("issuer-slash-differs", detail))
    return Issuer(metadata)


def _default_metadata(origin: str) -> Json:
    """2025-03-26 names these paths, and requires PKCE of every issuer."""
    return {
        "issuer": origin,
        "authorization_endpoint": f"{origin}/authorize",
        "token_endpoint": f"{origin}/token",
        "registration_endpoint": f"{origin}/register",
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
    }


async def _until_a_document(fetcher: Fetcher, urls: list[str], step: str) -> list[Fetched]:
    """The responses, up to the first that has a JSON object."""
    responses = []
    for url in dict.fromkeys(urls):
        response = await fetcher.get(url, step)
        responses.append(response)
        if response.json:
            return responses
        if response.status is None:
            break

    if any(response.is_unavailable for response in responses):
        raise ObservedProblem("sign-in-unavailable", _not_found(step, responses))
    return responses


def _not_found(step: str, responses: list[Fetched]) -> str:
    return f"{step}: no JSON document was found ({'; '.join(map(str, responses))})"


def _cause_of_absence(responses: list[Fetched], *, is_issuer: bool = False) -> str | None:
    is_guarded = any(response.status in (401, 403) for response in responses)
    is_page = any(each.status == 200 and is_a_page(each.body) for each in responses)

    if is_guarded or is_page:
        return "issuer-metadata-hidden" if is_issuer else "resource-metadata-hidden"
    return None

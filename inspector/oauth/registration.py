"""Which client to sign in as: the one that the user has given, or one that is registered now."""

import msgspec

from inspector.oauth import causes
from inspector.oauth.discovery import Issuer
from inspector.oauth.fetch import Fetched, Fetcher
from inspector.oauth.options import Options
from inspector.oauth.store import Registration
from inspector.traffic.classes import ObservedProblem
from refserver.protocol.messages import Json, present

_STEP = "registering"


class _Registered(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


def given_client(options: Options, issuer: Issuer) -> Registration | None:
    """None too for a metadata document, if the issuer takes none."""
    if not options.client_id:
        return None

    is_document = options.client_id.startswith("https://") and not options.client_secret
    if is_document and issuer.metadata.get("client_id_metadata_document_supported") is not True:
        return None
    return Registration(options.client_id, options.client_secret)


def is_fit(client: Registration, redirect_uri: str, scopes: list[str]) -> bool:
    """Whether an earlier registration can be used again."""
    registered_uri = client.redirect_uri or f"http://127.0.0.1:{client.redirect_port}/callback"
    has_scopes = client.scope is None or set(scopes) <= set(client.scope.split())
    return registered_uri == redirect_uri and has_scopes


async def register(
    fetcher: Fetcher, issuer: Issuer, redirect_uri: str, scopes: list[str]
) -> Registration:
    endpoint = issuer.metadata.get("registration_endpoint")
    if not endpoint:
        detail = f"{_STEP}: the issuer's metadata has no registration_endpoint"
        raise ObservedProblem("registration-unsupported", detail)

    # Some issuers grant only the scopes that a client has registered with.
    response = await fetcher.post_json(endpoint, _STEP, _metadata(issuer, redirect_uri, scopes))
    client = _client_in(response)

    # Others know a server's scopes only once they know the resource.
    if client is None and scopes and causes.of_registration(response) == "scope-refused":
        response = await fetcher.post_json(endpoint, _STEP, _metadata(issuer, redirect_uri, []))
        client = _client_in(response)

    if client is None:
        cause = causes.of_registration(response)
        if issuer.why_no_metadata and response.status not in (400, 422):
            raise issuer.why_no_metadata  # the endpoint was a guess, and a wrong one
        raise ObservedProblem(cause, f"{_STEP}: got no client_id ({response})")

    # An issuer that does not repeat the method has taken the one that was asked for.
    asked_method = _auth_method_for(issuer)
    if client.token_endpoint_auth_method is None and asked_method != "none":
        client.token_endpoint_auth_method = asked_method

    client.redirect_uri = redirect_uri
    return client


def _auth_method_for(issuer: Issuer) -> str:
    offered = issuer.supported("token_endpoint_auth_methods")
    for method in ("none", "client_secret_post"):
        if method in offered:
            return method

    # This is also the default of an issuer that lists none (RFC 8414, 2).
    return "client_secret_basic"


def _metadata(issuer: Issuer, redirect_uri: str, scopes: list[str]) -> Json:
    grant_types = ["authorization_code"]
    if "refresh_token" in (issuer.supported("grant_types") or ["refresh_token"]):
        grant_types.append("refresh_token")

    return present(
        client_name="refinspect",
        application_type="native",
        redirect_uris=[redirect_uri],
        grant_types=grant_types,
        response_types=["code"],
        token_endpoint_auth_method=_auth_method_for(issuer),
        scope=" ".join(scopes) or None,
    )


def _client_in(response: Fetched) -> Registration | None:
    document = response.json or {}
    try:
        given = msgspec.convert(document, _Registered)
    except ValueError:
        return None

    client = Registration(given.client_id, given.client_secret, given.token_endpoint_auth_method)
    if isinstance(document.get("scope"), str):
        client.scope = document["scope"]
    return client

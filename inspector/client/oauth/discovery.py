"""From a server's challenge to its issuer's endpoints."""

import re
from dataclasses import dataclass
from typing import Any

from inspector.client.oauth.fetch import Fetched, Fetcher
from inspector.client.raw_http import Url
from refserver.protocol import oauth
from refserver.protocol.messages import Json
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote

_FIELD_OR_SCHEME = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))|([\w-]+)')


def bearer_challenge(header: str) -> dict[str, str]:
    """The fields of the Bearer challenge among those in `WWW-Authenticate`."""
    fields, scheme = {}, ""
    for name, quoted, bare, word in _FIELD_OR_SCHEME.findall(header):
        scheme = word.lower() or scheme
        if name and scheme == "bearer":
            fields[name.lower()] = re.sub(r"\\(.)", r"\1", quoted) or bare
    return fields


def strings_of(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


@dataclass
class Discovered:
    resource: str
    scopes: list[str]
    issuer: str
    metadata: Json


async def discover(fetcher: Fetcher, server: Url, challenge: dict[str, str]) -> Discovered:
    step, own = "finding the resource metadata", server.text.partition("#")[0].partition("?")[0]
    origin = f"http{'s' * server.is_tls}://{server.authority}"
    urls = [oauth.well_known(each, oauth.RESOURCE_METADATA) for each in (own, origin)]
    found, attempts = await _first_document(
        fetcher, [named] if (named := challenge.get("resource_metadata")) else urls, step
    )
    if found is None:
        # In 2025-03-26 the server's own origin is the issuer.
        if not named and (
            metadata := (await _first_document(fetcher, oauth.issuer_metadata_urls(origin), step))[
                0
            ]
        ):
            return Discovered(own, [], str(metadata.get("issuer")), _checked(metadata, origin, "/"))
        name = "resource-metadata-invalid" if named else "credentials-needed"
        raise ObservedProblem(name, f"{step}: no JSON document was found ({attempts})")
    if not _covers(resource := found.get("resource"), server):
        raise ObservedProblem(
            "resource-metadata-invalid",
            f"{step}: it describes the resource {quote(resource)}, not {own}",
        )
    if not (issuers := strings_of(found.get("authorization_servers"))):
        listed = quote(found.get("authorization_servers"))
        raise ObservedProblem(
            "resource-metadata-invalid",
            f"{step}: authorization_servers is {listed}, which names no issuer",
        )
    step, issuer = "finding the issuer's metadata", issuers[0]
    await fetcher.checked(issuer, step)
    metadata, attempts = await _first_document(fetcher, oauth.issuer_metadata_urls(issuer), step)
    if metadata is None:
        raise ObservedProblem(
            "issuer-metadata-invalid", f"{step}: no JSON document was found ({attempts})"
        )
    return Discovered(
        str(resource), strings_of(found.get("scopes_supported")), issuer, _checked(metadata, issuer)
    )


async def _first_document(fetcher: Fetcher, urls: list[str], step: str) -> tuple[Json | None, str]:
    """The first JSON object found, if any, and a description of each response."""
    responses: list[Fetched] = []
    for url in dict.fromkeys(urls):
        responses.append(response := await fetcher.get(url, step))
        if response.json or not response.status:
            break
    attempts = "; ".join(map(str, responses))
    if not responses[-1].json and any(response.is_unavailable for response in responses):
        raise ObservedProblem(
            "sign-in-unavailable", f"{step}: no JSON document was found ({attempts})"
        )
    return responses[-1].json, attempts


def _covers(resource: Any, server: Url) -> bool:
    """The endpoint itself, or a path above it."""
    try:
        named = Url.parse(str(resource))
    except ValueError:
        return False
    above, own = (each.target.partition("?")[0].rstrip("/") + "/" for each in (named, server))
    return named.origin == server.origin and own.startswith(above)


def _checked(metadata: Json, issuer: str, may_follow: str = "") -> Json:
    if metadata.get("issuer") not in (issuer, issuer + may_follow):
        named = quote(metadata.get("issuer"))
        raise ObservedProblem(
            "issuer-metadata-invalid",
            f"finding the issuer's metadata: it names the issuer {named}, not {issuer!r}",
        )
    return metadata

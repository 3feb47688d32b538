"""Which resources the issuer gives tokens for."""

import re
from collections.abc import Callable

import trio

from inspector.issuer.refusal import Refusal
from inspector.oauth.discovery import strings_of
from inspector.oauth.fetch import Fetcher
from inspector.oauth.reach import Reach
from inspector.system.url import Url
from inspector.values.recent import Recent
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_URL_WITH_NO_FRAGMENT = re.compile(r"(?i)https?://[^\s#/]+[^\s#]*")
_SECONDS_TO_ASK = 2


class Resources:
    """With none `given`, a server on loopback is asked for its metadata."""

    def __init__(self, issuer: str, given: tuple[str, ...], tell: Callable[[str], None]) -> None:
        self._issuer = issuer
        self._given = given
        self._tell = tell
        # For a request that names none, as those of 2025-03-26 do.
        self.assumed: str | None = None
        # Those whose own metadata names this issuer, by their canonical form.
        self._confirmed: Recent[str, str] = Recent()
        self._unchecked: Recent[str, None] = Recent()

    async def named_in(self, fields: dict[str, str]) -> str:
        resource = fields.get("resource") or self.assumed
        if not resource:
            raise Refusal("invalid_target", "resource-missing", "resource is missing")
        if not _URL_WITH_NO_FRAGMENT.fullmatch(resource):
            raise _wrong(resource, "a URL with no fragment")

        if not self._given:
            await self._check_with_the_server(resource)
        elif oauth.canonical(resource) not in map(oauth.canonical, self._given):
            raise _wrong(resource, self._given[0])
        return resource

    async def _check_with_the_server(self, resource: str) -> None:
        canonical = oauth.canonical(resource)
        if canonical in self._confirmed:
            return

        metadata = await _metadata_of(resource)
        if metadata is not None:
            self._check_metadata(resource, metadata)
            self._confirmed[canonical] = resource
        elif self._confirmed:
            known = next(reversed(self._confirmed.values()))
            raise _wrong(resource, f"{known}, nor another server that names this issuer")
        elif canonical not in self._unchecked:
            self._unchecked[canonical] = None
            self._tell(
                f"no server on loopback confirms the resource {quote(resource)}; "
                "it is taken on trust, unless you pass --resource"
            )

    def _check_metadata(self, resource: str, metadata: Json) -> None:
        stated = str(metadata.get("resource"))
        if oauth.canonical(stated) != oauth.canonical(resource):
            raise _wrong(resource, f"{quote(stated)}, which the server's metadata names")

        issuers = strings_of(metadata.get("authorization_servers"))
        own_names = {self._issuer, self._issuer.replace("127.0.0.1", "localhost")}
        if own_names.isdisjoint(map(oauth.canonical, issuers)):
            raise _wrong(resource, "a server that names this issuer")


def _wrong(resource: str, expected: str) -> Refusal:
    detail = f"resource is {quote(resource)}, not {expected}"
    return Refusal("invalid_target", "resource-wrong", detail)


async def _metadata_of(resource: str) -> Json | None:
    """A client chooses the URL, so nothing beyond loopback is fetched."""
    try:
        url = Url.parse(resource)
    except ValueError:
        return None
    if not url.is_loopback:
        return None

    fetcher = Fetcher(Reach.LOOPBACK)
    with trio.move_on_after(_SECONDS_TO_ASK):
        for place in (resource, url.root):
            try:
                fetched = await fetcher.get(oauth.well_known(place, oauth.RESOURCE_METADATA), "")
            except Problem:
                return None
            if fetched.json:
                return fetched.json
    return None

"""Requests to the URLs that a server or an issuer names, which are not to be trusted."""

import ipaddress
import socket
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any
from urllib.parse import urlencode

import trio

from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.client import raw_http
from inspector.client.raw_http import Cut, Unreachable, Url
from inspector.wire.lenient import dig, dumps, loads
from refserver.protocol import headers, oauth
from refserver.protocol.credentials import Masker
from refserver.protocol.headers import JSON, Headers
from refserver.protocol.messages import Json
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote, shorten

_TIMEOUT_SECONDS, _LARGEST_RESPONSE, _MOST_REDIRECTS = 15, 2**20, 3
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Reach(IntEnum):
    """How public an address is. No server may send us to one that is less public than itself."""

    RESERVED = 0
    LOOPBACK = 1
    PRIVATE = 2
    PUBLIC = 3

    @classmethod
    def of(cls, text: str) -> "Reach":
        address = ipaddress.ip_address(text.partition("%")[0])
        if isinstance(address, ipaddress.IPv6Address):
            translated = ipaddress.IPv4Address(int(address) % 2**32) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or translated or address
        if address.is_link_local or address.is_unspecified or address.is_multicast:
            return cls.RESERVED
        return (
            cls.LOOPBACK
            if address.is_loopback
            else cls.PUBLIC
            if address.is_global
            else cls.PRIVATE
        )


@dataclass
class Fetched:
    url: str
    status: int | None = None
    value: Any = None
    failure: str = ""

    @property
    def json(self) -> Json | None:
        return (
            self.value
            if self.status in (200, 201) and isinstance(self.value, dict) and self.value
            else None
        )

    @property
    def is_unavailable(self) -> bool:
        return self.status is None or self.status >= 500 or self.status == 429

    def __str__(self) -> str:
        said = ": ".join(
            str(each) for key in ("error", "error_description") if (each := dig(self.value, key))
        )
        how = self.failure or f"HTTP {self.status}" + (
            f", {said}" if said else " with no JSON object" * (self.status == 200 and not self.json)
        )
        return shorten(f"{self.url.partition('?')[0]}: {how}", 400)


@dataclass
class Fetcher:
    # That of the MCP server.
    reach: Reach
    recorder: TrafficRecorder | None = None
    # It knows the secrets that have been sent, which an error may repeat.
    masker: Masker = field(default_factory=Masker)

    async def checked(self, text: Any, what: str) -> tuple[Url, list[str]]:
        """The URL, and the addresses at which it may be reached."""
        try:
            url = Url.parse(str(text))
        except ValueError:
            url = None
        if (
            url is None
            or not oauth.is_secure(url.text)
            or not url.text.isprintable()
            or "\\" in url.text
        ):
            raise ObservedProblem("endpoint-unsafe", f"{what}: {quote(text)} is not an https URL")
        try:
            found = await trio.socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
        except OSError:
            return url, []  # only a proxy can find it
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if unsafe := next((each for each in addresses if Reach.of(each) < self.reach), None):
            reason = f"less public than the server's {self.reach.name.lower()} address"
            raise ObservedProblem(
                "endpoint-unsafe", f"{what}: {url.host} is at {unsafe}, which is {reason}"
            )
        return url, addresses

    async def get(self, url: Any, what: str) -> Fetched:
        return await self._request("GET", url, what, [], b"")

    async def post(
        self,
        url: Any,
        what: str,
        fields: Json,
        more: Headers | None = None,
        *,
        as_json: bool = False,
    ) -> Fetched:
        self.masker.fields(urlencode(fields))
        kind, body = (
            (JSON, dumps(fields))
            if as_json
            else ("application/x-www-form-urlencoded", urlencode(fields).encode())
        )
        return await self._request(
            "POST",
            url,
            what,
            [("Content-Type", kind), ("Content-Length", str(len(body))), *(more or [])],
            body,
        )

    def _read(self, step: SignInStep) -> Any:
        is_error = step.status not in (200, 201) or b'"error"' in step.response_body
        return loads(
            self.masker.echoes(step.response_body.decode(errors="replace"))
            if is_error
            else step.response_body
        )

    async def _request(
        self, method: str, text: Any, what: str, more: Headers, body: bytes
    ) -> Fetched:
        fetched = Fetched(str(text), failure=f"no response in {_TIMEOUT_SECONDS} s")
        with trio.move_on_after(_TIMEOUT_SECONDS):
            url, addresses = await self.checked(text, what)
            if not addresses and not raw_http.proxy_for(url):
                return Fetched(url.text, failure=f"no address for {url.host}")
            for _ in range(_MOST_REDIRECTS + 1):
                sent = [
                    ("Host", url.authority),
                    ("Accept", JSON),
                    ("User-Agent", "refinspect"),
                    *more,
                ]
                step = SignInStep(url.authority, method, url.target, sent, body, url.is_tls)
                try:
                    await _send(url, addresses, step)
                except (Cut, Unreachable) as error:
                    return Fetched(url.text, failure=f"no response: {error}")
                finally:
                    if self.recorder:
                        self.recorder.sign_in_step(step)
                is_moved = step.status in (
                    (301, 302, 303, 307, 308) if method == "GET" else (307, 308)
                )
                if not is_moved or not (
                    moved := url.follow(headers.combine(step.received).get("location", ""))
                ):
                    failure = "a redirect to another origin, which is not followed" * is_moved
                    return Fetched(url.text, step.status, self._read(step), failure)
                url = moved
            fetched.failure = "too many redirects"
        return fetched


async def _send(url: Url, addresses: list[str], step: SignInStep) -> None:
    async with raw_http.request(
        url, step.method, step.path, step.sent, step.body, addresses=addresses
    ) as response:
        step.status, step.received = response.status, response.headers
        while chunk := await response.read_some():
            if len(step.response_body) > _LARGEST_RESPONSE:
                raise Cut(f"the body is larger than {_LARGEST_RESPONSE} bytes")
            step.response_body += chunk

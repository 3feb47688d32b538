"""Requests to the URLs that a server or an issuer names, which are not to be trusted."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import trio

from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.masking.masker import Masker
from inspector.oauth.reach import Reach, addresses_of
from inspector.system import raw_http
from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut
from inspector.system.http_retry import ALL_REDIRECTS, KEEP_THE_METHOD, Hop, send_until_served
from inspector.system.proxy import proxy_for
from inspector.system.url import Url
from inspector.traffic.classes import ObservedProblem
from inspector.values.lenient import dig, dumps, loads
from refserver.protocol import headers, oauth
from refserver.protocol.headers import JSON, Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import quote, shorten

FORM = "application/x-www-form-urlencoded"

_TIMEOUT_SECONDS = 15
_LARGEST_RESPONSE = 2**20
_MOST_REDIRECTS = 3
_LONGEST_REASON = 300
_TITLE = re.compile(r"<title[^>]{0,100}>([^<]{0,200})", re.IGNORECASE)


def is_a_page(body: str) -> bool:
    return body.lstrip().startswith("<")


def reason_in(body: str) -> str:
    """What an error's body says. Issuers use many shapes besides that of RFC 6749."""
    value = loads(body)
    parts = [dig(value, "error"), dig(value, "error_description")]

    if all(isinstance(part, str) for part in parts):
        text = ": ".join(parts)
    elif is_a_page(body):
        title = _TITLE.search(body)
        text = f"a web page titled {title[1].strip()!r}" if title else "a web page"
    else:
        start = body[: 4 * _LONGEST_REASON]
        text = Masker().learn_sign_in_body(start).message(start)
    return shorten(" ".join(text.split()), _LONGEST_REASON)


@dataclass
class Fetched:
    url: str
    status: int | None = None
    body: str = ""
    # Why there is no response, or none that can be used.
    failure: str = ""

    @property
    def json(self) -> Json | None:
        """The object that a success has brought."""
        value = loads(self.body)
        is_success = self.status in (200, 201)
        return value if is_success and isinstance(value, dict) and value else None

    @property
    def reason(self) -> str:
        return reason_in(self.body)

    @property
    def is_unavailable(self) -> bool:
        return self.status is None or self.status >= 500 or self.status == 429

    def __str__(self) -> str:
        where = shorten(self.url.partition("?")[0], 200)
        if self.failure:
            return f"{where}: {self.failure}"
        return f"{where}: HTTP {self.status}, {self.reason or 'with no body'}"


@dataclass
class Fetcher:
    # That of the MCP server.
    reach: Reach
    recorder: TrafficRecorder | None = None
    # It knows the secrets that have been sent, which an error may repeat.
    masker: Masker = field(default_factory=Masker)
    # Set if the server's reach is only assumed, because this proxy hides its address.
    hiding_proxy: str | None = None

    async def checked(self, text: Any, step: str) -> tuple[Url, list[str]]:
        """The URL, and the addresses at which it may be reached."""
        url = _secure_url(text)
        if url is None:
            raise ObservedProblem("endpoint-unsafe", f"{step}: {quote(text)} is not an https URL")

        addresses = await addresses_of(url)
        unsafe = [address for address in addresses if Reach.of(address) < self.reach]
        if not unsafe:
            return url, addresses

        where = f"{step}: {url.host} is at {unsafe[0]}"
        if self.hiding_proxy and Reach.of(unsafe[0]) is Reach.PRIVATE:
            reason = f"only the proxy {self.hiding_proxy} knows whether the server is private too"
            raise ObservedProblem("proxy-hides-address", f"{where}, and {reason}")

        reason = f"less public than the server's {self.reach.name.lower()} address"
        raise ObservedProblem("endpoint-unsafe", f"{where}, which is {reason}")

    async def get(self, url: Any, step: str) -> Fetched:
        return await self._request("GET", url, step, [], b"")

    async def post_form(self, url: Any, step: str, fields: Json, more: Headers) -> Fetched:
        form = urlencode(fields)
        self.masker.learn_sign_in_body(form)
        return await self._post(url, step, [("Content-Type", FORM), *more], form.encode())

    async def post_json(self, url: Any, step: str, value: Json) -> Fetched:
        return await self._post(url, step, [("Content-Type", JSON)], dumps(value))

    async def _post(self, url: Any, step: str, more: Headers, body: bytes) -> Fetched:
        length = ("Content-Length", str(len(body)))
        return await self._request("POST", url, step, [*more, length], body)

    async def _request(
        self, method: str, text: Any, step: str, more: Headers, body: bytes
    ) -> Fetched:
        with trio.move_on_after(_TIMEOUT_SECONDS):
            url, addresses = await self.checked(text, step)
            if not addresses and not proxy_for(url):
                return Fetched(url.text, failure=f"no address for {url.host}")

            try:
                return await self._follow(method, url, addresses, more, body)
            except (Cut, Unreachable) as error:
                return Fetched(url.text, failure=f"no response: {error}")
        return Fetched(str(text), failure=f"no response in {_TIMEOUT_SECONDS} s")

    async def _follow(
        self, method: str, url: Url, addresses: list[str], more: Headers, body: bytes
    ) -> Fetched:
        redirects = ALL_REDIRECTS if method == "GET" else KEEP_THE_METHOD

        async def send(hop: Hop) -> tuple[Url, SignInStep]:
            step = SignInStep(url.authority, method, hop.url.target, hop.headers, body, url.is_tls)
            try:
                await _send(hop, addresses, step)
            finally:
                if self.recorder:
                    self.recorder.sign_in_step(step)
            return hop.url, step

        head = [("Host", url.authority), ("Accept", JSON), ("User-Agent", "refinspect"), *more]
        last_url, exchange = await send_until_served(
            send, url, head, redirects=redirects, most_redirects=_MOST_REDIRECTS
        )
        if exchange.status not in redirects:
            return Fetched(last_url.text, exchange.status, self._body_of(exchange))

        location = headers.combine(exchange.received).get("location", "")
        if last_url.follow(location):
            return Fetched(last_url.text, failure="too many redirects")

        other = quote(location.partition("?")[0])
        failure = f"a redirect to {other}, on another origin, which is not followed"
        return Fetched(last_url.text, exchange.status, failure=failure)

    def _body_of(self, exchange: SignInStep) -> str:
        text = exchange.response_body.decode(errors="replace")
        is_error = exchange.status not in (200, 201) or '"error"' in text
        return self.masker.text(text) if is_error else text


def _secure_url(text: Any) -> Url | None:
    try:
        url = Url.parse(str(text))
    except ValueError:
        return None

    # A browser reads a backslash as a slash, and so would see another host.
    is_plain = url.text.isprintable() and "\\" not in url.text
    return url if is_plain and oauth.is_secure(url.text) else None


async def _send(hop: Hop, addresses: list[str], exchange: SignInStep) -> None:
    async with raw_http.request(
        hop.url, exchange.method, exchange.path, exchange.sent, exchange.body, addresses=addresses
    ) as response:
        exchange.status = response.status
        exchange.received = response.headers

        # The body of a redirect is recorded too.
        await hop.is_final(response)
        exchange.response_body = await response.read_up_to(_LARGEST_RESPONSE + 1)

    if len(exchange.response_body) > _LARGEST_RESPONSE:
        raise Cut(f"the body is larger than {_LARGEST_RESPONSE} bytes")

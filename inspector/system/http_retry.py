"""Sends an HTTP request again after a redirect or a sign-in, until it is served."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing, nullcontext
from dataclasses import dataclass
from typing import Protocol, TypeVar

from inspector.system.http_response import HttpResponse
from inspector.system.url import Url
from refserver.protocol import headers
from refserver.protocol.headers import Headers

T = TypeVar("T")

# After these statuses, a request is sent again with the same method and body.
KEEP_THE_METHOD = (307, 308)
ALL_REDIRECTS = (301, 302, 303, *KEEP_THE_METHOD)


class Credentials(Protocol):
    """Those of one request."""

    def added_to(self, request_headers: Headers) -> Headers: ...

    async def are_refused_by(self, response: HttpResponse, request_headers: Headers) -> bool: ...

    async def renew(self) -> None:
        """Returns when the request is worth sending again, or else raises."""

    async def aclose(self) -> None:
        """Called when the request has ended, in whatever way."""


@dataclass
class Hop:
    """One sending of a request: where it goes, and what its response asks for."""

    url: Url
    headers: Headers
    # The statuses of the redirects that may still be followed.
    redirects: tuple[int, ...]
    credentials: Credentials | None

    moved_to: Url | None = None
    needs_sign_in: bool = False

    async def is_final(self, response: HttpResponse) -> bool:
        """Whether the response is the one to use. If it is, its body is still unread."""
        if response.status in self.redirects:
            location = headers.combine(response.headers).get("location", "")
            self.moved_to = self.url.follow(location)
        elif self.credentials:
            self.needs_sign_in = await self.credentials.are_refused_by(response, self.headers)
        return self.moved_to is None and not self.needs_sign_in


async def send_until_served(
    send: Callable[[Hop], Awaitable[T]],
    url: Url,
    request_headers: Headers,
    *,
    credentials: Credentials | None = None,
    redirects: tuple[int, ...] = (),
    most_redirects: int = 0,
) -> T:
    """`send` makes one request, and gives its response to `Hop.is_final`.

    Returns what the last `send` returned. A redirect to another origin is never followed.
    """
    redirects_left = most_redirects

    async with aclosing(credentials) if credentials else nullcontext():
        while True:
            hop = Hop(
                url=url,
                headers=credentials.added_to(request_headers) if credentials else request_headers,
                redirects=redirects if redirects_left else (),
                credentials=credentials,
            )
            outcome = await send(hop)

            if hop.moved_to:
                url = hop.moved_to
                redirects_left -= 1
            elif credentials and hop.needs_sign_in:
                await credentials.renew()
            else:
                return outcome

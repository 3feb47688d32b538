"""The token of one request, and the sign-in that a refusal of it leads to."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.oauth.challenge import Challenge
from inspector.oauth.sign_in import Attempt, SignIn
from inspector.system.http_response import HttpResponse
from inspector.traffic.requests import override
from refserver.protocol.headers import Headers


@dataclass
class Bearer:
    """The `Credentials` for `send_until_served`."""

    sign_in: SignIn
    recorder: TrafficRecorder | None
    # It is entered for each sign-in, whose time is not the server's.
    while_signing_in: Callable[[], AbstractContextManager[object]] = nullcontext
    # If not, the token is sent, and a refusal of it is the final response.
    may_sign_in: bool = True

    # What the latest response has asked for.
    challenge: Challenge | None = None
    _attempt: Attempt = field(default_factory=Attempt)

    def added_to(self, request_headers: Headers) -> Headers:
        return override(request_headers, self.sign_in.header_for(self._attempt))

    async def are_refused_by(self, response: HttpResponse, request_headers: Headers) -> bool:
        if self.may_sign_in:
            self.challenge = await Challenge.read(response, request_headers)
        if self.challenge is None:
            await self._conclude(response.status)
        return self.challenge is not None

    async def renew(self) -> None:
        """Raises `SignInFailed`."""
        assert self.challenge
        with self.while_signing_in():
            await self.sign_in.renew(self._attempt, self.challenge, self.recorder)

    async def aclose(self) -> None:
        # A browser may still be waiting, also when the request has been cancelled.
        if self._attempt.redirect:
            with trio.CancelScope(shield=True):
                await self._conclude(None)

    async def _conclude(self, status: int | None) -> None:
        if self._attempt.redirect:
            with self.while_signing_in():
                await self.sign_in.conclude(self._attempt, status)

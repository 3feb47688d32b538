"""When to sign in, refresh or step up, for all the requests to one server."""

from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.oauth import store
from inspector.client.oauth.discovery import bearer_challenge, discover
from inspector.client.oauth.fetch import Fetcher, Reach
from inspector.client.oauth.flow import Flow, Options
from inspector.client.raw_http import HttpResponse, Url
from inspector.wire.clauses import rule_in
from refserver.protocol import headers, oauth
from refserver.protocol.errors import Problem, clause_url
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote, shorten, visible

# For one request.
_MOST_SIGN_INS = 3
_FAILURE_SECONDS = 10


class SignInFailed(Exception):
    def __init__(self, problem: Problem) -> None:
        row, self.moment = problem.error_class, trio.current_time()
        level, clause = problem.rule or rule_in(row.name, None)
        blame = (
            f" That is the {row.party}'s fault ({level}, {clause_url(clause)})."
            if clause and row.party != "nobody"
            else ""
        )
        super().__init__(
            visible(f"sign-in is needed, but failed while {problem.detail}.{blame} {row.remedy}")
        )


@dataclass
class Attempt:
    """What has been tried so far to get one request authorized."""

    # The one that it was last sent with.
    token: str | None = None
    has_refreshed: bool = False
    # The issuer of each sign-in that it has caused.
    sign_ins: list[str] = field(default_factory=list)


def is_challenge(response: HttpResponse) -> bool:
    return response.status == 401 or (
        response.status == 403 and _challenge_of(response).get("error") == "insufficient_scope"
    )


def _challenge_of(response: HttpResponse) -> dict[str, str]:
    return bearer_challenge(headers.combine(response.headers).get("www-authenticate", ""))


class SignIn:
    def __init__(self, url: Url, options: Options) -> None:
        self._url, self.options = url, options
        self._stored = store.load(url.text)
        if self._stored.given != options.client_id:  # another client's tokens are not this one's
            self._stored = store.Stored()
        self._lock = trio.Lock()
        # Recent failures by required scope, so that later requests do not each open a browser.
        self.failures: dict[str, SignInFailed] = {}

    def header_for(self, attempt: Attempt) -> dict[str, str | None]:
        attempt.token = self._stored.access_token
        return {"Authorization": f"Bearer {attempt.token}"} if attempt.token else {}

    async def renew(
        self, attempt: Attempt, refusal: HttpResponse, recorder: TrafficRecorder | None
    ) -> None:
        """Returns when the request is worth sending again. Raises `SignInFailed`."""
        challenge = _challenge_of(refusal)
        key = challenge.get("scope", "-") if refusal.status == 403 else ""
        async with self._lock:
            if self._stored.access_token != attempt.token:
                return  # another request has done it
            if (
                key not in self.failures
                or trio.current_time() > self.failures[key].moment + _FAILURE_SECONDS
            ):
                self.failures.pop(key, None)
                try:
                    await self._renew(attempt, refusal, challenge, recorder)
                except Problem as problem:
                    self.failures[key] = SignInFailed(problem)
                    if recorder:
                        recorder.classify_sign_in(problem)
                if self._stored.issuer:
                    store.save(self._url.text, self._stored)
            if key in self.failures:
                raise self.failures[key]

    async def _renew(
        self,
        attempt: Attempt,
        refusal: HttpResponse,
        challenge: dict[str, str],
        recorder: TrafficRecorder | None,
    ) -> None:
        if not oauth.is_secure(self._url.text):
            raise ObservedProblem(
                "endpoint-unsafe",
                f"sending a token: {self._url.authority} uses plain HTTP, not https",
            )
        fetcher = Fetcher(Reach.of(refusal.peer) if refusal.peer else Reach.PUBLIC, recorder)
        for secret in filter(None, (attempt.token, self.options.client_secret)):
            fetcher.masker.remember(secret)
        found = await discover(fetcher, self._url, challenge)
        kept = store.load(self._url.text)  # another process may have used the refresh token up
        if (
            kept.issuer == found.issuer
            and kept.given == self.options.client_id
            and kept.access_token
        ):
            is_newer, self._stored = kept.access_token != attempt.token, kept
            if is_newer and not attempt.has_refreshed and not attempt.sign_ins:
                attempt.has_refreshed = True
                return
        if self._stored.issuer != found.issuer:
            if (
                self._stored.issuer
                and (given := self.options.client_id)
                and not given.startswith("https://")
            ):
                change = f"the issuer changed from {self._stored.issuer} to {quote(found.issuer)}"
                raise ObservedProblem(
                    "registration-failed",
                    f"choosing the client: {change}; "
                    "if the client is registered there too, run `refinspect sign-out`",
                )
            self._stored = store.Stored(found.issuer, self.options.client_id)
        flow = Flow(fetcher, found, self.options, self._stored)
        if (
            refusal.status == 401
            and self._stored.refresh_token
            and not attempt.has_refreshed
            and not attempt.sign_ins
        ):
            attempt.has_refreshed = True
            if (refused := await flow.refresh()) is None:
                return
            if recorder:
                recorder.classify_sign_in(refused)
        required = challenge.get("scope", "").split() or found.scopes
        scopes = list(
            dict.fromkeys([*(self._stored.scopes if refusal.status == 403 else ()), *required])
        )
        is_granted = refusal.status == 401 or set(required) <= set(self._stored.scopes)
        if len(attempt.sign_ins) >= _MOST_SIGN_INS or (
            is_granted and found.issuer in attempt.sign_ins
        ):
            said = ", ".join(
                f"{name}={text}" for name, text in challenge.items() if name != "resource_metadata"
            )
            reason = shorten(fetcher.masker.echoes(said), 300)
            status = f"HTTP {refusal.status} {reason}".strip()
            raise ObservedProblem(
                "new-token-refused",
                f"using the new token: the server refused it with {status}",
            )
        attempt.sign_ins.append(found.issuer)
        try:
            await flow.sign_in(scopes)
        except Problem:
            self._stored.client = (
                self._stored.client if self._stored.refresh_token else None
            )  # the issuer may have forgotten it
            raise

"""When to sign in, refresh or step up, for all the requests to one server."""

from contextlib import nullcontext
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.masking.discovery import Secret
from inspector.oauth import callback_pages, causes, discovery, store
from inspector.oauth.challenge import RENAMED_HEADER, Challenge
from inspector.oauth.discovery import Resource
from inspector.oauth.fetch import Fetcher
from inspector.oauth.flow import Flow
from inspector.oauth.options import Options
from inspector.oauth.reach import Reach, reach_behind_a_proxy
from inspector.oauth.redirect import Redirect
from inspector.system.proxy import proxy_for
from inspector.system.text_files import FileError
from inspector.system.url import Url
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.clauses import rule_in
from refserver.protocol import oauth
from refserver.protocol.errors import Problem, clause_url
from refserver.protocol.text import quote, visible

# For one request.
_MOST_SIGN_INS = 3
_MOST_ISSUERS = 5
# For this long after a failure, other requests get the same one, and open no browser.
_FAILURE_SECONDS = 10


class SignInFailed(Exception):
    def __init__(self, problem: Problem) -> None:
        self.moment = trio.current_time()
        row = problem.error_class
        level, clause = problem.rule or rule_in(row.name, None)

        sentences = [f"sign-in is needed, but failed while {problem.detail} [{row.name}]."]
        if clause and row.party != "nobody":
            sentences.append(f"That is the {row.party}'s fault ({level}, {clause_url(clause)}).")
        super().__init__(visible(" ".join([*sentences, row.remedy])))


@dataclass
class Attempt:
    """What has been tried so far to get one request authorized."""

    # The one that it was last sent with.
    token: str | None = None
    # It has been sent with a token that another process had stored meanwhile.
    has_borrowed: bool = False
    has_refreshed: bool = False
    # The issuer of each sign-in that it has caused.
    sign_ins: list[str] = field(default_factory=list)
    # That of its latest sign-in, while the browser waits to show what the server makes of it.
    redirect: Redirect | None = None


class SignIn:
    def __init__(self, url: Url, options: Options) -> None:
        self.options = options
        self._url = url
        # For the pages. A query may hold a key.
        self._server = url.text.partition("?")[0]
        self._own_client = options.client_id if options.client_credentials else None
        # Why the saved sign-in cannot be read.
        self._damage: FileError | None = None
        self._stored = self._load()
        self._why_not_saved: str | None = None
        # That of the latest sign-in, by any request. It may still hold its port.
        self._redirect: Redirect | None = None

        self._lock = trio.Lock()
        # The recent failures, by the scope that was required.
        self.failures: dict[str, SignInFailed] = {}
        # The classes of the faults that it has gone on from.
        self._noted: set[str] = set()
        self._recorder: TrafficRecorder | None = None

    def header_for(self, attempt: Attempt) -> dict[str, str | None]:
        attempt.token = self._stored.access_token
        return {"Authorization": f"Bearer {attempt.token}"} if attempt.token else {}

    async def renew(
        self, attempt: Attempt, challenge: Challenge, recorder: TrafficRecorder | None
    ) -> None:
        """Returns when the request is worth sending again. Raises `SignInFailed`."""
        key = challenge.fields.get("scope", "-") if challenge.is_step_up else ""

        async with self._lock:
            if self._stored.access_token != attempt.token:
                return  # another request has done it

            failure = self.failures.get(key)
            if failure and trio.current_time() < failure.moment + _FAILURE_SECONDS:
                raise failure

            self._recorder = recorder
            self.failures.pop(key, None)
            try:
                await self._renew(attempt, challenge)
            except Problem as problem:
                self._record(problem)
                failure = SignInFailed(problem)
                self.failures[key] = failure
                if attempt.redirect:
                    await attempt.redirect.show(callback_pages.failure(self._server, problem))
                raise failure from None

    async def conclude(self, attempt: Attempt, status: int | None) -> None:
        """Tell the browser of the final response. `status` is None if there was none."""
        redirect = attempt.redirect
        attempt.redirect = None
        if redirect is None:
            return

        # Any other status is about the request, so the token has been accepted.
        if status is None or status in (401, 403) or status >= 500:
            outcome = callback_pages.not_served(self._server, status)
        else:
            outcome = callback_pages.success(self._server, self._stored.scopes, self._why_not_saved)
        await redirect.show(outcome)

    # What is stored.

    def _load(self) -> store.Stored:
        options = self.options
        stored = self._read(self._own_client)

        # A client's secret stays bound to its issuer, whichever way it has signed in.
        if self._own_client and not stored.issuer:
            of_the_user = self._read(None)
            stored = store.Stored(of_the_user.issuer, of_the_user.given)

        if stored.given != options.client_id:
            return store.Stored()  # another client's tokens are not this one's
        if not set(options.scopes) <= {*stored.asked, *stored.scopes}:
            return store.Stored(stored.issuer, stored.given, stored.client)
        return stored

    def _read(self, own_client: str | None) -> store.Stored:
        if not self.options.is_saved:
            return store.Stored()
        try:
            return store.load(self._url.text, own_client)
        except FileError as error:
            self._damage = error
            return store.Stored()

    def _save(self) -> None:
        if not self.options.is_saved:
            return
        if self._damage:
            self.options.tell(f"a saved sign-in was not used: {self._damage}")
            self._damage = None

        try:
            store.save(self._url.text, self._stored, self._own_client)
        except FileError as error:
            if self._why_not_saved is None:
                self.options.tell(f"the sign-in was not saved, so it lasts for this run: {error}")
            self._why_not_saved = str(error)
        else:
            self._why_not_saved = None

    # Faults that do not stop it.

    def _record(self, problem: Problem) -> None:
        if self._recorder:
            self._recorder.classify_sign_in(problem)

    def _note(self, problem: Problem) -> None:
        name = problem.error_class.name
        if name not in self._noted:
            self._noted.add(name)
            self._record(problem)
            self.options.tell(f"going on, despite a fault in {problem.detail} [{name}]")

    def _waive(self, problem: Problem) -> None:
        if not self.options.is_lenient:
            raise problem
        self._note(problem)

    def _note_faults_of(self, challenge: Challenge) -> None:
        step = "reading the challenge"
        if challenge.is_renamed:
            self._note(ObservedProblem("challenge-renamed", f"{step}: it is in {RENAMED_HEADER}"))
        if challenge.response.status == 403 and not challenge.is_step_up:
            detail = f"{step}: a request with no token got HTTP 403"
            self._note(ObservedProblem("challenge-not-401", detail))

    # Getting a token.

    async def _renew(self, attempt: Attempt, challenge: Challenge) -> None:
        if not oauth.is_secure(self._url.text):
            detail = f"sending a token: {self._url.authority} uses plain HTTP, not https"
            raise ObservedProblem("endpoint-unsafe", detail)

        self._note_faults_of(challenge)
        fetcher = await self._fetcher_for(challenge)
        for secret in filter(None, (attempt.token, self.options.client_secret)):
            fetcher.masker.learn([Secret("token", secret)])

        resource = await discovery.find_resource(fetcher, self._url, challenge)
        problems: list[Problem] = []

        for name in self._issuers_to_try(resource):
            flow = None
            try:
                flow = await self._flow_at(name, resource, fetcher)
                return await self._use(flow, attempt, challenge, resource)
            except Problem as problem:
                if flow and flow.has_asked_the_user:
                    raise
                problems.append(problem)

        for later in problems[1:]:
            self._record(later)
        raise problems[0]

    async def _fetcher_for(self, challenge: Challenge) -> Fetcher:
        peer = challenge.response.peer
        proxy = None if peer else proxy_for(self._url)
        if proxy is None:
            return Fetcher(Reach.of(peer) if peer else Reach.PUBLIC, self._recorder)

        reach = await reach_behind_a_proxy(self._url)
        if reach is None:
            return Fetcher(Reach.PUBLIC, self._recorder, hiding_proxy=proxy[0].authority)
        return Fetcher(reach, self._recorder)

    def _issuers_to_try(self, resource: Resource) -> list[str]:
        """One that has signed us in before is kept to, so that an outage loses no refresh token."""
        if self._stored.access_token:
            for name in resource.issuers:
                if name.removesuffix("/") == self._stored.issuer.removesuffix("/"):
                    return [name]
        return resource.issuers[:_MOST_ISSUERS]

    async def _flow_at(self, name: str, resource: Resource, fetcher: Fetcher) -> Flow:
        issuer = await discovery.find_issuer(fetcher, name, resource, self._waive)
        given = self.options.client_id
        earlier = self._stored.issuer

        if earlier == issuer.name:
            stored = self._stored
        elif earlier and given and not given.startswith("https://"):
            change = f"the issuer changed from {earlier} to {quote(issuer.name)}"
            raise ObservedProblem("issuer-changed", f"choosing the client: {change}")
        else:
            stored = store.Stored(issuer.name, given)

        return Flow(fetcher, issuer, resource.url, self.options, stored, self._waive, self._note)

    async def _use(
        self, flow: Flow, attempt: Attempt, challenge: Challenge, resource: Resource
    ) -> None:
        if not attempt.sign_ins and await self._renew_without_the_user(flow, attempt, challenge):
            return

        stored = flow.stored
        required = challenge.scopes or resource.scopes
        scopes = list(self.options.scopes) or required
        if challenge.is_step_up:
            scopes = list(dict.fromkeys([*stored.asked, *stored.scopes, *required]))

        # The same request for the same scopes would get the same token.
        is_futile = not challenge.is_step_up or set(required) <= set(stored.scopes)
        if len(attempt.sign_ins) >= _MOST_SIGN_INS or (
            is_futile and stored.issuer in attempt.sign_ins
        ):
            raise _why_refused(flow, attempt, challenge)

        if self._redirect:
            await self._redirect.show(callback_pages.more_is_needed(self._server))

        try:
            await flow.sign_in(scopes)
        except Problem:
            # An issuer that has forgotten the client shows an error, and sends nobody back.
            if flow.has_asked_the_user and stored.client and not stored.refresh_token:
                stored.client = None
                self._save()
            raise

        attempt.sign_ins.append(stored.issuer)
        attempt.redirect = flow.redirect
        self._redirect = flow.redirect
        self._stored = stored
        self._save()

    async def _renew_without_the_user(
        self, flow: Flow, attempt: Attempt, challenge: Challenge
    ) -> bool:
        """Take a token that another process has stored, or refresh. Returns whether it did."""
        async with store.locked(self._url.text) if self.options.is_saved else nullcontext():
            kept = self._load()
            if kept.issuer == flow.issuer.name and kept.access_token:
                self._stored = flow.stored = kept
                if kept.access_token != attempt.token and not attempt.has_borrowed:
                    attempt.has_borrowed = True
                    return True

            if attempt.has_refreshed or not flow.stored.refresh_token:
                return False

            # A refresh adds no scope, but it shows whether the issuer still knows the registration.
            # If it does not, it would show the user an error, and never send the browser back.
            if challenge.is_step_up and flow.stored.client is None:
                return False

            attempt.has_refreshed = True
            refusal = await flow.refresh()
            self._save()

        if refusal:
            self._record(refusal)
        return refusal is None and not challenge.is_step_up


def _why_refused(flow: Flow, attempt: Attempt, challenge: Challenge) -> Problem:
    cause, shown_by_token = causes.of_refused_token(challenge, attempt.token or "", flow.resource)
    if cause == "scope-not-granted":
        shown_by_token = f"the issuer has granted {quote(' '.join(flow.stored.scopes))}"

    said = flow.fetcher.masker.text(str(challenge))
    detail = f"using the new token: the server refused it with {said}"
    return ObservedProblem(cause, f"{detail}; {shown_by_token}" if shown_by_token else detail)

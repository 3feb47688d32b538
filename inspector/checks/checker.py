"""Runs the checks on events, so that live traffic and a saved capture get the same findings."""

from inspector.checks.client import check_client_frame
from inspector.checks.server import check_given_up, check_server_frame
from inspector.checks.state import CheckedConversation, CheckedServer, Observed
from inspector.wire.clauses import clause_in
from inspector.wire.recent import Recent
from refserver.events.types import Classification, Frame
from refserver.protocol import headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.observed import ObservedProblem

# Traffic through the tap to other paths than the MCP endpoint, such as OAuth.
OTHER_HTTP = "http-other"


def inferred(
    exchange: int, problem: Problem, time: float, revision: str | None = None
) -> Classification:
    row, (level, clause) = problem.error_class, problem.rule or (None, None)
    return Classification(
        time=time,
        exchange=exchange,
        name=row.name,
        detail=problem.detail,
        party=row.party,
        effect="observed",
        offset=problem.offset,
        inferred=True,
        revision=revision,
        level=level,
        clause=clause_in(clause, revision),
    )


class Checker:
    """Feed it the frames of one capture, in order."""

    def __init__(self) -> None:
        self._conversations: Recent[str, CheckedConversation] = Recent()
        self._exchanges: Recent[int, Observed] = Recent()
        # Stateless requests share nothing but what the server has said of itself.
        self._stateless = CheckedServer()
        self._latest, self._has_worked = 0.0, False

    def feed(self, frame: Frame) -> list[Classification]:
        if frame.transport == OTHER_HTTP:
            return []
        seen = self._exchanges.get(frame.exchange) or self._begin(frame)
        if (
            frame.session
            and frame.session not in self._conversations
            and frame.direction == "to-client"
        ):
            # initialize has been given its id. Two sessions may be offered different tools.
            self._conversations[frame.session] = seen.conversation
            if (
                seen.conversation.server is self._stateless
                and seen.revision not in revisions.MODERN
            ):
                self._stateless.gives_sessions, seen.conversation.server = True, CheckedServer()
        check = check_client_frame if frame.direction == "to-server" else check_server_frame
        problems = list(check(seen, frame))
        if frame.direction == "to-server":
            seen.has_client_fault = any(
                problem.error_class.party == "client" for problem in problems
            )
        self._latest = max(self._latest, frame.time)
        self._has_worked = self._has_worked or any(asked.has_result for asked in seen.requests)
        return [
            inferred(frame.exchange, problem, frame.time, seen.revision) for problem in problems
        ]

    def excuse(self, exchange: int) -> None:
        """The server has indicated that this exchange gets no response."""
        for asked in self._exchanges[exchange].requests if exchange in self._exchanges else ():
            asked.is_cancelled = True

    def finish(self) -> list[Classification]:
        """At the end of a capture, report a session that did not work."""
        found, asking = (
            [],
            [seen for seen in self._exchanges.values() if seen.requests and not seen.is_spoiled],
        )
        for seen in asking:
            for asked in (each for each in seen.requests if each.is_owed_a_response):
                problems = check_given_up(seen, asked, self._latest, is_pending=True)
                found += [
                    inferred(seen.number, problem, self._latest, seen.revision)
                    for problem in problems
                ]
        if asking and not self._has_worked:
            problem = ObservedProblem(
                "nothing-worked", f"no request got a result ({len(asking)} sent)"
            )
            found.append(inferred(asking[0].number, problem, self._latest))
        return found

    def _begin(self, frame: Frame) -> Observed:
        is_http = frame.transport == "http"
        key = frame.session if is_http else frame.session or frame.connection or ""
        if key is None or (is_http and frame.era == "modern"):
            conversation = CheckedConversation(server=self._stateless)
        else:
            conversation = self._conversations[key] = (
                self._conversations.get(key) or CheckedConversation()
            )
        sent = headers.combine(frame.headers or []) if is_http else None
        path = (frame.path or "").partition("?")[0].rstrip("/")
        seen = self._exchanges[frame.exchange] = Observed(
            frame.exchange, conversation, sent, frame.method if is_http else None, path
        )
        return seen

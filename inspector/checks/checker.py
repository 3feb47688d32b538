"""What can be concluded from frames alone. It reads events, so live traffic and a saved file get the same findings."""

from inspector.checks.client import check_client_frame
from inspector.checks.server import check_server_frame
from inspector.checks.state import CheckedConversation, Observed
from inspector.wire.recent import Recent
from refserver.events.types import Classification, Frame
from refserver.protocol import headers
from refserver.protocol.errors import Problem

# What passes the tap on its way to another path than the MCP endpoint, such as OAuth.
OTHER_HTTP = "http-other"


def inferred(exchange: int, problem: Problem, time: float) -> Classification:
    row = problem.error_class
    return Classification(
        time=time,
        exchange=exchange,
        name=row.name,
        detail=problem.detail,
        party=row.party,
        effect="observed",
        offset=problem.offset,
        inferred=True,
    )


class Checker:
    """Feed it the frames of one capture, in order."""

    def __init__(self) -> None:
        self._conversations: Recent[str, CheckedConversation] = Recent()
        self._exchanges: Recent[int, Observed] = Recent()
        # Stateless requests share nothing but what the server has said of itself.
        self._stateless = CheckedConversation()

    def feed(self, frame: Frame) -> list[Classification]:
        if frame.transport == OTHER_HTTP:
            return []
        seen = self._exchanges.get(frame.exchange) or self._begin(frame)
        if frame.session and frame.session not in self._conversations and frame.direction == "to-client":
            self._conversations[frame.session] = seen.conversation  # initialize has been given its id
        check = check_client_frame if frame.direction == "to-server" else check_server_frame
        return [inferred(frame.exchange, problem, frame.time) for problem in check(seen, frame)]

    def _begin(self, frame: Frame) -> Observed:
        is_http = frame.transport == "http"
        key = frame.session if is_http else frame.session or frame.connection or ""
        if key is None or (is_http and frame.era == "modern"):
            conversation = CheckedConversation(server=self._stateless.server)
        else:
            conversation = self._conversations[key] = self._conversations.get(key) or CheckedConversation()
        sent = headers.combine(frame.headers or []) if is_http else None
        seen = self._exchanges[frame.exchange] = Observed(frame.exchange, conversation, sent, frame.method)
        return seen

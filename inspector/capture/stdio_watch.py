"""The watch of a process."""

from collections.abc import Sequence
from typing import Any

from inspector.capture.recorder import LARGEST_RECORDED, TrafficRecorder
from inspector.capture.watch import Watch, era_fields, harmless
from inspector.masking.masker import masked_command
from inspector.system import platform
from inspector.traffic.conversation import Conversation
from inspector.traffic.ending import Ending
from inspector.traffic.pairing import Relation
from inspector.traffic.stderr import StderrGrouper, headline
from inspector.values.lenient import is_request, loads, messages_in
from inspector.values.recent import Pending, Recent
from refserver.events.types import Direction
from refserver.protocol.framing import LineSplitter, RawFrame
from refserver.protocol.messages import Json, is_response
from refserver.protocol.routing import UNREAD

_NO_BYTES = RawFrame(b"", 0)


class StdioWatch(Watch):
    """Records both directions of a process, or of an HTTP+SSE session.

    A frame from the server joins the exchange of the request that it is about.
    """

    def __init__(
        self,
        recorder: TrafficRecorder | None,
        connection: str,
        transport: str = "stdio",
        command: Sequence[str] = (),
    ) -> None:
        self.recorder = recorder
        # The exchange of the client's latest frame.
        self.latest_exchange: int | None = None
        self._connection = connection
        self._transport = transport
        self._command = command

        self._input = LineSplitter(LARGEST_RECORDED)
        self._output = LineSplitter(LARGEST_RECORDED)
        self._stderr = StderrGrouper()

        self._conversation = Conversation()
        # The exchanges that wait for a response, each with the probe's case that sent it.
        self._open: Pending[int, str | None] = Pending()
        # The exchanges that may get an error with no id.
        self._unreadable: Recent[int, None] = Recent()

        # When the client ended its input, and when it began to end the server by force.
        self._input_ended_at: float | None = None
        self._client_left_at: float | None = None

    @harmless
    def from_client(self, chunk: bytes) -> None:
        """An empty chunk is the end of input."""
        assert self.recorder
        for line in self._input.feed(chunk):
            self.client_frame(line)
        self._input_ended_at = None if chunk else self.recorder.now()

    def client_frame(self, line: RawFrame, **fields: Any) -> None:
        assert self.recorder
        if self.latest_exchange is None and self._command:
            fields["command"] = platform.join_command(masked_command(self._command))

        number = self.latest_exchange = next(self.recorder.numbers)
        value = loads(line.data)
        messages = messages_in(value)

        # Pairing finds the route of a lone request. Any other frame is routed before it is paired.
        is_lone_request = isinstance(value, dict) and is_request(value) and not is_response(value)
        route = None if is_lone_request else self._conversation.route_of(value or UNREAD)

        parent = None
        for message in messages:
            relation, request = self._conversation.client_sent(message, number)
            if relation is not Relation.REQUEST and request:
                parent = request.exchange
            elif request and is_request(message):
                self._open[number] = self.case
                self._open.trim()
                route = route or request.route

        if not messages or not all("method" in each or is_response(each) for each in messages):
            self._unreadable[number] = None

        fields.update(era_fields(route), final=number not in self._open, parent=parent)
        self._record(number, "to-server", line, **fields)

    def server_wrote(self, chunk: bytes) -> None:
        for line in self._output.feed(chunk):
            self.from_server(line)

    @harmless
    def from_server(
        self, line: RawFrame, fault: str | None = None, sent_instead: list[bytes] | None = None
    ) -> None:
        """With a `fault`, `line` is what the server said, or empty if it never saw the request."""
        assert self.recorder
        replacements = sent_instead or [b""]
        messages = messages_in(loads(line.data or replacements[0]))

        number = self._pair(messages)
        if number is None and not line.data:
            number = next(reversed(self._open), None)

        is_final = number is None or not line.data or any(map(is_response, messages))
        number = number or next(self.recorder.numbers)
        if is_final:
            self._open.pop(number, None)

        # The client's response to a question joins the exchange that the question was put in.
        for message in filter(is_request, messages):
            question = self._conversation.server_requests.with_id(message["id"])
            if question:
                question.exchange = number

        if line.data:
            self._record(number, "to-client", line, final=is_final)
        if fault:
            for data in replacements:
                self._record(number, "to-client", RawFrame.of(data), final=is_final, injected=fault)
            self._note_fault(number, fault)

    def _pair(self, messages: list[Json]) -> int | None:
        """Pair each message, and return the exchange that the first belongs to."""
        pairings = [self._conversation.server_sent(message) for message in messages]
        if not pairings:
            return None

        message = messages[0]
        relation, request = pairings[0]
        if request and relation is not Relation.REQUEST:
            return request.exchange

        has_no_id = is_response(message) and message.get("id") is None
        if has_no_id and self._unreadable:
            oldest, _ = self._unreadable.popitem(last=False)
            return oldest

        # stdio does not say which call these belong to, unless only one is running.
        is_log = message.get("method") == "notifications/message"
        if (has_no_id or is_log or relation is Relation.REQUEST) and len(self._open) == 1:
            [(number, case)] = self._open.items()
            if case == self.case:
                return number
        return None

    @harmless
    def stderr(self, chunk: bytes) -> None:
        """An empty chunk says that stderr has gone quiet."""
        assert self.recorder
        for text in self._stderr.feed(chunk):
            self.recorder.report(self._connection, "server-stderr", headline(text), text)

    @harmless
    def stop_waiting(self, exchange: int, ending: Ending) -> None:
        """The client no longer waits for this exchange: `timed out`, `flood` or `exit`."""
        self._open.pop(exchange, None)
        self._record(exchange, "to-client", _NO_BYTES, final=True, ending=ending)

    @harmless
    def client_leaves(self) -> None:
        """The client is ending the server by force, so missing responses are not its fault."""
        assert self.recorder
        self._client_left_at = self._client_left_at or self.recorder.now()

    @harmless
    def end(self, how: str, status: int | None = None) -> None:
        """A server that exits after its input has ended owes no responses, whatever its status.

        `status` is negative for a server that was killed by a signal, and None if it is unknown.
        """
        assert self.recorder
        self.stderr(b"")

        left_at = self._client_left_at
        was_killed = status is not None and status < 0
        if left_at or not was_killed:
            # The time that the server took to go is not time that the client waited.
            left_at = self._input_ended_at or left_at
        ending = Ending.HUNG_UP if left_at else Ending.EXIT

        for number in list(self._open):
            self._record(number, "to-client", _NO_BYTES, final=True, ending=ending, time=left_at)
        if self._transport == "stdio":
            summary = f"The server ended: {how}"
            self.recorder.report(self._connection, "server-exit", summary, exit_status=status)

    def _record(self, number: int, direction: Direction, line: RawFrame, **fields: Any) -> None:
        assert self.recorder
        self.recorder.frame(
            number,
            direction,
            line.data,
            size=line.size if line.is_oversized else None,
            transport=self._transport,
            connection=self._connection,
            case=self.case,
            **fields,
        )

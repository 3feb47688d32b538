"""Turns the bytes of a process into frames for a recorder."""

from collections.abc import Sequence

from inspector.capture.recorder import LARGEST_RECORDED, TrafficRecorder
from inspector.masking.masker import masked_command
from inspector.system import platform
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.events import Frame, Report
from inspector.traffic.message import NO_MESSAGE, Message
from inspector.traffic.recent_calls import RecentCalls
from inspector.traffic.spoiling import ByHand
from inspector.traffic.stderr import EXIT, STDERR, StderrGrouper, headline, is_exception
from inspector.traffic.transcript import UNPLACED, Transcript
from inspector.values.lenient import is_request
from refserver.events.types import Direction
from refserver.protocol.framing import LineSplitter, RawFrame
from refserver.protocol.headers import Headers


class StdioWatch:
    """Records both directions of a process, or of an HTTP+SSE session."""

    def __init__(
        self,
        recorder: TrafficRecorder,
        connection: str,
        transport: str = "stdio",
        command: Sequence[str] = (),
    ) -> None:
        self.recorder = recorder
        # The probe's case that the frames belong to.
        self.case: str | None = None
        # The exchange of the client's latest frame.
        self.latest_exchange: int | None = None

        self._connection = connection
        self._transport = transport
        self._command = command

        # The exchange of each frame that the tap holds, by the number of its hold.
        self._held: dict[int, int] = {}

        self._input = LineSplitter(LARGEST_RECORDED)
        self._output = LineSplitter(LARGEST_RECORDED)
        self._stderr = StderrGrouper()
        self._calls = RecentCalls()

        # When the client ended its input, and when it began to end the server by force.
        self._input_ended_at: float | None = None
        self._client_left_at: float | None = None

    # The client's side.

    def from_client(self, chunk: bytes, is_own: bool = False) -> list[Entry]:
        """An empty chunk is the end of input."""
        entries = [self.client_frame(line, is_own) for line in self._input.feed(chunk)]
        self._input_ended_at = None if chunk else self.recorder.now()
        return entries

    def client_frame(
        self, line: RawFrame, is_own: bool = False, post: tuple[str, Headers] | None = None
    ) -> Entry:
        """On HTTP+SSE, `post` has the path and the headers of the POST that has carried it."""
        message = Message.of(line.data)
        frame = self._new_frame(next(self.recorder.numbers), "to-server", line)
        frame.own = is_own
        frame.final = not any(map(is_request, message.objects))

        if post:
            frame.method = "POST"
            frame.path, frame.headers = post
        if self.latest_exchange is None and self._command:
            frame.command = platform.join_command(masked_command(self._command))

        self.latest_exchange = frame.exchange
        entry = self.recorder.record(frame, message)
        self._calls.client_sent(entry)
        return entry

    def stop_waiting(self, exchange: int, ending: Ending, moment: float | None = None) -> None:
        """The client no longer waits for this exchange."""
        frame = self._new_frame(exchange, "to-client")
        frame.time = moment or frame.time
        frame.final = True
        frame.ending = ending
        self.recorder.record(frame, NO_MESSAGE)

    def client_leaves(self) -> None:
        """The client is ending the server by force, so missing responses are not its fault."""
        self._client_left_at = self._client_left_at or self.recorder.now()

    # The server's side.

    def server_wrote(self, chunk: bytes) -> None:
        for line in self._output.feed(chunk):
            self.from_server(line)

    def from_server(self, line: RawFrame) -> Entry:
        frame = self._new_frame(UNPLACED, "to-client", line)
        entry = self.recorder.record(frame, Message.of(line.data))
        self._calls.server_sent(entry)
        return entry

    # What a tap or a probe does to the traffic.

    def hold(self, hold_number: int, line: RawFrame | None = None) -> None:
        """`line` is the server's response. With none, the client's latest frame is held."""
        number = self.from_server(line).frame.exchange if line else self.latest_exchange
        assert number is not None
        self._held[hold_number] = number
        self._inject(number, "to-client", ByHand.HELD, b"")

    def fault(
        self,
        name: str,
        sent_instead: list[bytes],
        line: RawFrame | None = None,
        hold_number: int | None = None,
    ) -> None:
        """`line` is what the server has said. With none, it never saw the request, or is held."""
        frames = sent_instead or [b""]
        if hold_number is not None:
            number = self._held.pop(hold_number)
        elif line:
            number = self.from_server(line).frame.exchange
        else:
            number = self._transcript.exchange_of_a_fault(self._connection, Message.of(frames[0]))

        for data in frames:
            self._inject(number, "to-client", name, data, is_final=True)
        self.recorder.note_fault(number, name, self.case)

    def forward(self, name: str, edited: bytes, hold_number: int | None = None) -> None:
        """The server gets the request after all. `edited` is empty if its bytes are the same."""
        number = self.latest_exchange if hold_number is None else self._held.pop(hold_number)
        assert number is not None
        self._inject(number, "to-server", name, edited)
        self.recorder.note_fault(number, name, self.case)

    def tell(self, name: str, data: bytes) -> None:
        """The client gets a message that the server has not sent."""
        number = next(self.recorder.numbers)
        self._inject(number, "to-client", name, data, is_final=True)
        self.recorder.note_fault(number, name, self.case)

    def _inject(
        self, number: int, direction: Direction, name: str, data: bytes, *, is_final: bool = False
    ) -> None:
        frame = self._new_frame(number, direction)
        frame.injected = str(name)
        frame.final = is_final
        self.recorder.record(frame, Message.of(data) if data else NO_MESSAGE)

    def stderr(self, chunk: bytes) -> None:
        """An empty chunk says that stderr has gone quiet."""
        for printed in self._stderr.feed(chunk, self.recorder.now()):
            text = printed.text
            call, is_guess, _ = self._calls.attribute(printed, is_exception=is_exception(text))

            report = self._new_report(STDERR, headline(text), call.exchange if call else None)
            report.time = printed.time
            report.traceback = text
            report.guessed = is_guess
            self.recorder.report(report)

    def end(self, how: str, status: int | None = None) -> None:
        """A server that exits after its input has ended owes no responses, whatever its status.

        `status` is negative for a server that was killed by a signal, and None if it is unknown.
        """
        self.stderr(b"")

        left_at = self._client_left_at
        was_killed = status is not None and status < 0
        if left_at or not was_killed:
            # The time that the server took to go is not time that the client waited.
            left_at = self._input_ended_at or left_at
        ending = Ending.HUNG_UP if left_at else Ending.EXIT

        for exchange in self._transcript.unfinished_exchanges(self._connection):
            self.stop_waiting(exchange.number, ending, left_at)
        if self._transport == "stdio":
            report = self._new_report(EXIT, f"The server ended: {how}")
            report.exit_status = status
            self.recorder.report(report)

    @property
    def _transcript(self) -> Transcript:
        return self.recorder.checker_of(self.case).transcript

    def _new_report(self, class_name: str, summary: str, number: int | None = None) -> Report:
        """Without the number of a call's exchange, it gets an exchange of its own."""
        return Report(
            time=self.recorder.now(),
            exchange=number or next(self.recorder.numbers),
            name=class_name,
            exception=summary,
            connection=self._connection,
        )

    def _new_frame(self, number: int, direction: Direction, line: RawFrame | None = None) -> Frame:
        return Frame(
            time=self.recorder.now(),
            exchange=number,
            direction=direction,
            transport=self._transport,
            connection=self._connection,
            case=self.case,
            size=line.size if line and line.is_oversized else None,
        )

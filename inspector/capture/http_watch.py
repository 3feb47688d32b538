"""Turns the bytes of one HTTP request and its response into frames for a recorder."""

from collections.abc import Iterator
from urllib.parse import urljoin, urlsplit

from inspector.capture.recorder import LARGEST_RECORDED, TrafficRecorder, note_era
from inspector.capture.stdio_watch import StdioWatch
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.events import OTHER_HTTP, Frame
from inspector.traffic.message import Message
from inspector.traffic.spoiling import ByHand
from inspector.traffic.sse import SseEvent, SseParser
from refserver.events.types import Direction
from refserver.protocol import headers, routing
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame


class HttpWatch:
    """Records one HTTP request, at once, and its response as it arrives.

    Attributes:
        request: The entry of the request. None if it is not MCP.
        largest_body: How much of a body it keeps. A client, which needs all of it, raises this.
    """

    def __init__(
        self,
        recorder: TrafficRecorder,
        connection: str,
        method: str,
        path: str,
        sent: headers.Headers,
        body: bytes,
        is_mcp: bool = True,
        *,
        is_tls: bool = False,
        is_own: bool = False,
        case: str | None = None,
    ) -> None:
        self.largest_body = LARGEST_RECORDED
        self.parser = SseParser()
        self._recorder = recorder
        self._case = case
        self._connection = connection
        self._path = path
        self._transport = "http" if is_mcp else OTHER_HTTP

        # The response's status and headers, while they wait to be recorded with the body.
        self._head: tuple[int, headers.Headers] | None = None
        self._body = bytearray()

        # Set if this is the stream of an HTTP+SSE session: its watch, and where its client posts.
        self._sse_session: StdioWatch | None = None
        self._sse_endpoint = ""

        # A POST of HTTP+SSE only carries its frame. The response arrives on the session's stream.
        session = recorder.sse_sessions.get(path) if method == "POST" else None
        self._is_only_a_carrier = session is not None
        if session:
            self.request: Entry | None = session.client_frame(
                RawFrame.of(body), is_own, (path, sent)
            )
            return

        self._number = next(recorder.numbers)
        by_name = headers.combine(sent)
        self._session = by_name.get(headers.SESSION)

        frame = self._new_frame("to-server")
        frame.method = method
        frame.path = path
        frame.headers = sent
        frame.scheme = "https" if is_tls else None
        frame.own = is_own

        message = Message.of(body)
        evidence = routing.Evidence(is_http=True, headers=by_name)
        note_era(frame, routing.choose(message.value or routing.UNREAD, evidence))
        self.request = self._record(frame, message)

    def head(self, status: int, received: headers.Headers) -> None:
        if self._is_only_a_carrier:
            return

        by_name = headers.combine(received)
        self._session = self._session or by_name.get(headers.SESSION)
        self._head = status, received
        if headers.media_type(by_name.get("content-type", "")) == headers.SSE:
            self._record_response(b"")

    # A stream.

    def stream(self, chunk: bytes) -> None:
        if self.parser.buffered <= 2 * LARGEST_RECORDED:
            for event in self.parser.feed(chunk):
                self.event(event)

    def events_in(self, chunk: bytes) -> Iterator[tuple[SseEvent, Entry | None]]:
        """For a client, which acts on each event."""
        for event in self.parser.feed(chunk):
            yield event, self.event(event)

    def event(self, event: SseEvent) -> Entry | None:
        if self._is_only_a_carrier:
            return None
        if event.name == "endpoint" and not self._sse_session:
            return self._begin_sse_session(event)
        if event.name != "message":
            return None

        if self._sse_session:
            return self._sse_session.from_server(RawFrame.of(event.data)) if event.data else None
        if not event.data and not event.id and event.retry_ms is None:
            return None

        frame = self._new_frame("to-client")
        frame.event_id = event.id
        frame.retry_ms = event.retry_ms
        return self._record(frame, Message.of(event.data))

    def _begin_sse_session(self, event: SseEvent) -> Entry | None:
        """The event is no MCP message, so its entry is paired with nothing."""
        endpoint = urlsplit(urljoin(self._path, event.data.decode(errors="replace").strip()))
        self._sse_endpoint = f"{endpoint.path}?{endpoint.query}".removesuffix("?")
        self._sse_session = StdioWatch(self._recorder, f"sse-{self._number}", "http+sse")
        self._recorder.sse_sessions[self._sse_endpoint] = self._sse_session

        self._transport = OTHER_HTTP
        message = Message.of(event.data)
        self._record(self._new_frame("to-client"), message)
        return self._entry_outside_the_transcript(message)

    def _entry_outside_the_transcript(self, message: Message) -> Entry | None:
        if self.request is None:
            return None

        exchange = self.request.exchange
        frame = Frame(
            time=self._recorder.now(),
            exchange=exchange.number,
            direction="to-client",
            transport=OTHER_HTTP,
        )
        return Entry(frame, message, exchange)

    # A body, and the end.

    def body(self, chunk: bytes) -> None:
        if len(self._body) <= self.largest_body:
            self._body += chunk

    def time_out(self) -> None:
        """The client has waited for the response as long as it would."""
        if not self._is_only_a_carrier:
            frame = self._new_frame("to-client")
            frame.ending = Ending.TIMED_OUT
            self._record(frame, Message.of(b""))

    def end(
        self, ending: Ending, refusal: tuple[Problem, int, bytes] | None = None
    ) -> Entry | None:
        """Returns the entry of the body.

        With a `refusal`, the tap has responded in the server's place, with that status and body.
        """
        if self._is_only_a_carrier:
            return self._entry_outside_the_transcript(Message.of(bytes(self._body)))
        if self._sse_session:
            self._end_sse_session(self._sse_session, ending)

        # A disconnect may cut an event short. One that looks whole lacked only its blank line.
        rest = self.parser.unfinished
        if rest:
            looks_whole = ending is Ending.COMPLETE or rest.rstrip().endswith(b"}")
            self._record_response(rest, Ending.UNTERMINATED if looks_whole else Ending.PARTIAL)

        entry = None
        if ending is not Ending.REFUSED:
            entry = self._record_response(bytes(self._body), ending, is_final=True)
            self._body = bytearray()
        if refusal:
            problem, status, body = refusal
            self._head = status, []
            self._record_response(body, Ending.REFUSED, is_final=True)
            self._recorder.classify(self._number, problem)
        return entry

    def _end_sse_session(self, session: StdioWatch, ending: Ending) -> None:
        if ending in (Ending.HUNG_UP, Ending.FLOOD):
            session.client_leaves()
        session.end(ending)
        self._recorder.sse_sessions.pop(self._sse_endpoint, None)

    def fault(self, name: str, sent_instead: list[bytes], status: int | None = None) -> None:
        """With a `status`, the server never saw the request."""
        if self._is_only_a_carrier:
            return
        if self._body:  # the server's own response is recorded first
            self._record_response(bytes(self._body))
            self._body = bytearray()

        for data in sent_instead or [b""]:
            frame = self._new_frame("to-client")
            frame.injected = str(name)
            frame.status = status
            self._record(frame, Message.of(data))
        if name != ByHand.HELD:
            self._recorder.note_fault(self._number, name, self._case)

    def forward(self, name: str, edited: bytes) -> None:
        """The server gets the request after all. `edited` is empty if its bytes are the same."""
        if not self._is_only_a_carrier:
            frame = self._new_frame("to-server")
            frame.injected = str(name)
            self._record(frame, Message.of(edited))
            self._recorder.note_fault(self._number, name, self._case)

    # Recording.

    def _record_response(
        self, data: bytes, ending: Ending | None = None, *, is_final: bool = False
    ) -> Entry | None:
        """It takes the head with it, if that has not been recorded yet."""
        frame = self._new_frame("to-client")
        frame.ending = ending
        frame.final = is_final

        if self._head:
            frame.status, received = self._head
            frame.headers = received or None
            self._head = None
        return self._record(frame, Message.of(data))

    def _record(self, frame: Frame, message: Message) -> Entry | None:
        if frame.transport != OTHER_HTTP:
            return self._recorder.record(frame, message)

        self._recorder.record_other(frame, message.data)
        return None

    def _new_frame(self, direction: Direction) -> Frame:
        return Frame(
            time=self._recorder.now(),
            exchange=self._number,
            direction=direction,
            transport=self._transport,
            connection=self._connection,
            session=self._session,
            case=self._case,
        )

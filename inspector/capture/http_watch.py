"""The watch of an HTTP request."""

from typing import Any
from urllib.parse import urljoin, urlsplit

from inspector.capture.recorder import LARGEST_RECORDED, TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.capture.watch import Watch, era_fields, harmless
from inspector.traffic.conversation import Conversation
from inspector.traffic.ending import Ending
from inspector.traffic.events import OTHER_HTTP
from inspector.traffic.sse import SseEvent, SseParser
from inspector.values.lenient import dig, id_key, is_request, loads
from inspector.values.recent import Recent
from refserver.events.types import Direction
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import CANCELLED, is_response
from refserver.protocol.routing import UNREAD


class HttpWatch(Watch):
    """Records one HTTP request and its response."""

    def __init__(
        self,
        recorder: TrafficRecorder | None,
        connection: str,
        method: str,
        path: str,
        sent: headers.Headers,
        body: bytes,
        is_mcp: bool = True,
        is_tls: bool = False,
        case: str | None = None,
    ) -> None:
        self.recorder = recorder
        self.case = case
        # The number of its exchange. Zero if nothing is recorded.
        self.number = 0
        self._connection = connection
        self._path = path
        self._transport = "http" if is_mcp else OTHER_HTTP

        # The response's status and headers, while they wait to be recorded with the body.
        self._head: dict[str, Any] = {}
        self._body = bytearray()
        self._parser = SseParser()

        # Set if this is the stream of an HTTP+SSE session: its watch, and where its client posts.
        self._sse_session: StdioWatch | None = None
        self._sse_endpoint = ""

        self._begin(method, sent, body, is_tls)

    @harmless
    def _begin(self, method: str, sent: headers.Headers, body: bytes, is_tls: bool) -> None:
        assert self.recorder
        head = {"method": method, "path": self._path, "headers": sent}

        sse_session = self.recorder.sse_sessions.get(self._path)
        if method == "POST" and sse_session:
            # The POST only carries the frame. The response arrives on the session's stream.
            sse_session.client_frame(RawFrame.of(body), **head)
            self.recorder = None
            return

        self.number = next(self.recorder.numbers)
        by_name = headers.combine(sent)
        self._session = by_name.get(headers.SESSION)

        message = loads(body)
        route = Conversation().route_of(message or UNREAD, by_name)
        scheme = "https" if is_tls else None
        parent = self._parent_of(message)
        self._record("to-server", body, scheme=scheme, parent=parent, **head, **era_fields(route))
        self._note_request(self.recorder.client_requests, message)

    def _parent_of(self, message: Any) -> int | None:
        """In a session, a response or a cancellation comes in an HTTP request of its own."""
        assert self.recorder
        if not self._session or not isinstance(message, dict):
            return None

        if message.get("method") == CANCELLED:
            cancelled_id = dig(message, "params", "requestId")
            return self.recorder.client_requests.get((self._session, id_key(cancelled_id)))
        if is_response(message):
            return self.recorder.server_requests.get((self._session, id_key(message.get("id"))))
        return None

    def _note_request(self, requests: Recent[tuple[str, str], int], message: Any) -> None:
        if self._session and isinstance(message, dict) and is_request(message):
            requests[self._session, id_key(message["id"])] = self.number

    @harmless
    def head(self, status: int, received: headers.Headers) -> None:
        by_name = headers.combine(received)
        self._session = self._session or by_name.get(headers.SESSION)

        if headers.media_type(by_name.get("content-type", "")) == headers.SSE:
            self._record("to-client", b"", status=status, headers=received)
        else:
            self._head = {"status": status, "headers": received}

    def stream(self, chunk: bytes) -> None:
        if self._parser.buffered <= 2 * LARGEST_RECORDED:
            for event in self._parser.feed(chunk):
                self.event(event)

    @harmless
    def event(self, event: SseEvent) -> None:
        if event.name == "endpoint" and not self._sse_session:
            self._begin_sse_session(event)
        elif event.name != "message":
            return
        elif self._sse_session:
            if event.data:
                self._sse_session.from_server(RawFrame.of(event.data))
        elif event.data or event.id or event.retry_ms is not None:
            self._record("to-client", event.data, event_id=event.id, retry_ms=event.retry_ms)
            if self._session and b'"method"' in event.data:  # a response may be large
                assert self.recorder
                self._note_request(self.recorder.server_requests, loads(event.data))

    def _begin_sse_session(self, event: SseEvent) -> None:
        assert self.recorder
        endpoint = urlsplit(urljoin(self._path, event.data.decode(errors="replace").strip()))
        self._sse_endpoint = f"{endpoint.path}?{endpoint.query}".removesuffix("?")
        self._sse_session = StdioWatch(self.recorder, f"sse-{self.number}", "http+sse")
        self.recorder.sse_sessions[self._sse_endpoint] = self._sse_session

        self._transport = OTHER_HTTP
        self._record("to-client", event.data)

    @harmless
    def body(self, chunk: bytes) -> None:
        if len(self._body) <= LARGEST_RECORDED:
            self._body += chunk

    @harmless
    def time_out(self) -> None:
        """The client has waited for the response as long as it would."""
        self._record("to-client", b"", ending=Ending.TIMED_OUT)

    @harmless
    def end(self, ending: Ending, refusal: tuple[Problem, int, bytes] | None = None) -> None:
        """`ending` is complete, cut, hung up, flood, unreachable or refused.

        With a `refusal`, the tap has responded in the server's place, with that status and body.
        """
        assert self.recorder
        if self._sse_session:
            if ending == Ending.HUNG_UP:
                self._sse_session.client_leaves()
            self._sse_session.end(ending)
            self.recorder.sse_sessions.pop(self._sse_endpoint, None)

        # A disconnect may cut an event short. One that looks whole lacked only its blank line.
        rest = self._parser.unfinished
        if rest and (ending == Ending.COMPLETE or rest.rstrip().endswith(b"}")):
            self._record("to-client", rest, ending=Ending.UNTERMINATED)
        elif rest:
            self._record("to-client", rest, ending=Ending.PARTIAL)

        if ending != Ending.REFUSED:
            self._record("to-client", bytes(self._body), final=True, ending=ending, **self._head)
        if refusal:
            problem, status, body = refusal
            self._record("to-client", body, status=status, final=True, ending=Ending.REFUSED)
            self.recorder.classify(self.number, problem)

    @harmless
    def fault(self, name: str, sent_instead: list[bytes], status: int | None = None) -> None:
        """With a `status`, the server never saw the request."""
        if self._body:  # the server's own response is recorded first
            self._record("to-client", bytes(self._body), **self._head)
            self._body = bytearray()
            self._head = {}

        for data in sent_instead or [b""]:
            self._record("to-client", data, injected=name, status=status)
        self._note_fault(self.number, name)

    def _record(self, direction: Direction, data: bytes, **fields: Any) -> None:
        assert self.recorder
        self.recorder.frame(
            self.number,
            direction,
            data,
            transport=self._transport,
            connection=self._connection,
            session=self._session,
            case=self.case,
            **fields,
        )

"""A watch turns the bytes of one process, or of one HTTP request, into frames for a recorder."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urljoin, urlsplit

from inspector import system
from inspector.capture.recorder import LARGEST_RECORDED, TrafficRecorder
from inspector.checks.checker import OTHER_HTTP
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import is_request, loads, messages_in
from inspector.wire.pairing import Relation
from inspector.wire.recent import Pending, Recent
from inspector.wire.sse import SseEvent, SseParser
from inspector.wire.stderr import StderrGrouper, headline
from refserver.events.capture import warn
from refserver.events.types import Direction
from refserver.protocol import headers
from refserver.protocol.credentials import Masker
from refserver.protocol.errors import Problem
from refserver.protocol.framing import LineSplitter, RawFrame
from refserver.protocol.messages import Json, is_response
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.routing import UNREAD, Route
from refserver.protocol.text import describe

P = ParamSpec("P")
W = TypeVar("W", bound="_Watch")

_NO_BYTES = RawFrame(b"", 0)


class _Watch:
    recorder: TrafficRecorder | None
    # The probe's case that the frames belong to.
    case: str | None = None

    def _note_fault(self, exchange: int, fault: str) -> None:
        # Only `probe-client` injects a fault during a case. The tap has no cases.
        if self.case:
            detail = f"probe-client broke this response on purpose, for the case {fault}"
        else:
            detail = f"the tap injected the fault {fault}"

        assert self.recorder
        self.recorder.classify(exchange, ObservedProblem("fault-injected", detail))


def _harmless(method: Callable[Concatenate[W, P], None]) -> Callable[Concatenate[W, P], None]:
    """Watching never breaks the traffic: if it fails, it says so once and stops."""

    @functools.wraps(method)
    def guarded(self: W, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self.recorder is None or self.recorder.is_broken:
            return

        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self.recorder.is_broken = True
            warn(f"refinspect: capturing has stopped, but traffic goes on: {describe(error)}")

    return guarded


def _era_fields(route: Route | None) -> dict[str, Any]:
    if route is None or not route.reason:
        return {}
    return {
        "era": route.era,
        "era_reason": f"inferred: {route.reason}",
        "era_guessed": route.is_guess,
    }


class StdioWatch(_Watch):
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

    @_harmless
    def from_client(self, chunk: bytes) -> None:
        """An empty chunk is the end of input."""
        assert self.recorder
        for line in self._input.feed(chunk):
            self.client_frame(line)
        self._input_ended_at = None if chunk else self.recorder.now()

    def client_frame(self, line: RawFrame, **fields: Any) -> None:
        assert self.recorder
        if self.latest_exchange is None and self._command:
            fields["command"] = system.join_command(Masker().command(self._command))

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

        fields.update(_era_fields(route), final=number not in self._open, parent=parent)
        self._record(number, "to-server", line, **fields)

    def server_wrote(self, chunk: bytes) -> None:
        for line in self._output.feed(chunk):
            self.from_server(line)

    @_harmless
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

    @_harmless
    def stderr(self, chunk: bytes) -> None:
        """An empty chunk says that stderr has gone quiet."""
        assert self.recorder
        for text in self._stderr.feed(chunk):
            self.recorder.report("server-stderr", headline(text), text)

    @_harmless
    def stop_waiting(self, exchange: int, ending: str) -> None:
        """The client no longer waits for this exchange: `timed out`, `flood` or `exit`."""
        self._open.pop(exchange, None)
        self._record(exchange, "to-client", _NO_BYTES, final=True, ending=ending)

    @_harmless
    def client_leaves(self) -> None:
        """The client is ending the server by force, so missing responses are not its fault."""
        assert self.recorder
        self._client_left_at = self._client_left_at or self.recorder.now()

    @_harmless
    def end(self, how: str, has_failed: bool = False) -> None:
        """A server that exits after its input has ended owes no responses, whatever its status.

        `has_failed` is for a server that was killed by a signal.
        """
        assert self.recorder
        self.stderr(b"")

        left_at = self._client_left_at
        if left_at or not has_failed:
            # The time that the server took to go is not time that the client waited.
            left_at = self._input_ended_at or left_at
        ending = "hung up" if left_at else "exit"

        for number in list(self._open):
            self._record(number, "to-client", _NO_BYTES, final=True, ending=ending, time=left_at)
        if self._transport == "stdio":
            self.recorder.report("server-exit", f"The server ended: {how}")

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


class HttpWatch(_Watch):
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

    @_harmless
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

        route = Conversation().route_of(loads(body) or UNREAD, by_name)
        scheme = "https" if is_tls else None
        self._record("to-server", body, scheme=scheme, **head, **_era_fields(route))

    @_harmless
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

    @_harmless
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

    def _begin_sse_session(self, event: SseEvent) -> None:
        assert self.recorder
        endpoint = urlsplit(urljoin(self._path, event.data.decode(errors="replace").strip()))
        self._sse_endpoint = f"{endpoint.path}?{endpoint.query}".removesuffix("?")
        self._sse_session = StdioWatch(self.recorder, f"sse-{self.number}", "http+sse")
        self.recorder.sse_sessions[self._sse_endpoint] = self._sse_session

        self._transport = OTHER_HTTP
        self._record("to-client", event.data)

    @_harmless
    def body(self, chunk: bytes) -> None:
        if len(self._body) <= LARGEST_RECORDED:
            self._body += chunk

    @_harmless
    def time_out(self) -> None:
        """The client has waited for the response as long as it would."""
        self._record("to-client", b"", ending="timed out")

    @_harmless
    def end(self, ending: str, refusal: tuple[Problem, int, bytes] | None = None) -> None:
        """`ending` is complete, cut, hung up, flood, unreachable or refused.

        With a `refusal`, the tap has responded in the server's place, with that status and body.
        """
        assert self.recorder
        if self._sse_session:
            if ending == "hung up":
                self._sse_session.client_leaves()
            self._sse_session.end(ending)
            self.recorder.sse_sessions.pop(self._sse_endpoint, None)

        # A disconnect may cut an event short. One that looks whole lacked only its blank line.
        rest = self._parser.unfinished
        if rest and (ending == "complete" or rest.rstrip().endswith(b"}")):
            self._record("to-client", rest, ending="unterminated")
        elif rest:
            self._record("to-client", rest, ending="partial")

        if ending != "refused":
            self._record("to-client", bytes(self._body), final=True, ending=ending, **self._head)
        if refusal:
            problem, status, body = refusal
            self._record("to-client", body, status=status, final=True, ending="refused")
            self.recorder.classify(self.number, problem)

    @_harmless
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

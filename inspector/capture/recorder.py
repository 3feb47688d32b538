"""Turning traffic that is seen from outside into the events that refserver writes about its own."""

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import urljoin, urlsplit

from inspector.checks.checker import OTHER_HTTP, Checker, inferred
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import id_key, is_request, loads, messages_in
from inspector.wire.recent import Recent
from inspector.wire.sse import SseEvent, SseParser
from inspector.wire.stderr import StderrGrouper, headline
from refserver.events.capture import Capture, warn
from refserver.events.types import Classification, Direction, Event, Frame, Report
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED, LineSplitter, RawFrame
from refserver.protocol.messages import Json, is_response
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.routing import UNREAD, Route
from refserver.protocol.text import describe, shorten, visible

LARGEST_RECORDED = 32 * 2**20

P = ParamSpec("P")
W = TypeVar("W", bound="_Watch")


@dataclass
class SignInStep:
    """One request of a sign-in, and its whole response."""

    authority: str
    method: str
    path: str
    sent: headers.Headers
    body: bytes = b""
    is_tls: bool = False
    began: float = field(default_factory=time.time)
    status: int | None = None
    received: headers.Headers = field(default_factory=list)
    response_body: bytes = b""


def _injected_fault(name: str, case: str | None) -> ObservedProblem:
    """Only `probe-client` injects a fault during a case. The tap has no cases."""
    if case:
        detail = f"probe-client broke this response on purpose, for the case {name}"
    else:
        detail = f"the tap injected the fault {name}"
    return ObservedProblem("fault-injected", detail)


class TrafficRecorder:
    """Writes traffic to a capture, if there is one, and checks it.

    `on_finding` is called with each finding and the frame that caused it.
    """

    def __init__(self, capture: Capture | None) -> None:
        self.capture = capture
        self.on_finding: Callable[[Frame, Classification], None] = lambda frame, finding: None
        # The HTTP+SSE sessions that are open, by the path and query to which their clients post.
        self.sse_sessions: Recent[str, StdioWatch] = Recent()
        self.numbers = itertools.count(1)
        self.is_broken = False
        # When the frames now being recorded passed, if that was earlier.
        self.moment: float | None = None
        self._checker: Checker | None = Checker()
        self._latest_of_sign_in = 0

    def frame(self, exchange: int, direction: Direction, data: bytes, **fields: Any) -> None:
        if len(data) > LARGEST_RECORDED:
            data, fields["size"] = data[:KEPT_OF_OVERSIZED], len(data)
        fields["time"] = fields.get("time") or self.moment or time.time()
        frame = Frame(exchange=exchange, direction=direction, **fields).holding(data)
        if frame.transport == OTHER_HTTP or frame.status in (401, 403):
            self._latest_of_sign_in = exchange
        # Check before writing: a masked Mcp-Param-* header would not match its argument.
        findings = self._checker.feed(frame) if self._checker else []
        self._write(frame)
        for finding in findings:
            self._write(finding)
            self.on_finding(frame, finding)

    def _write(self, event: Event) -> None:
        if self.capture:
            self.capture.write(event)

    def put_off_checks(self) -> None:
        """Stop checking for good: after missed frames, the checks would give false findings."""
        if self._checker:
            self._checker, remedy = (
                None,
                f"run `refinspect check {self.capture and self.capture.path}`",
            )
            self.classify(
                next(self.numbers),
                ObservedProblem("checks-put-off", f"the checks fell behind; {remedy}"),
            )
            warn(f"refinspect: the checks fell behind the traffic and have stopped; {remedy}")

    def unreadable_http(self, connection: str, problem: Problem, received: bytes) -> None:
        self.frame(
            number := next(self.numbers),
            "to-server",
            received,
            transport="http",
            connection=connection,
            final=True,
        )
        self.classify(number, problem)

    def sign_in_step(self, step: SignInStep) -> None:
        number, where = next(self.numbers), {"transport": OTHER_HTTP, "connection": step.authority}
        head = {
            "method": step.method,
            "path": step.path,
            "headers": step.sent,
            "scheme": "https" if step.is_tls else None,
        }
        self.frame(number, "to-server", step.body, time=step.began, **head, **where)
        ending = "complete" if step.status else "unreachable"
        self.frame(
            number,
            "to-client",
            step.response_body,
            status=step.status,
            headers=step.received,
            final=True,
            ending=ending,
            **where,
        )

    def classify_sign_in(self, problem: Problem) -> None:
        """Attach the problem to the latest step, or to the refusal that started the sign-in."""
        self.classify(self._latest_of_sign_in or next(self.numbers), problem)

    def classify(self, exchange: int, problem: Problem) -> None:
        event = inferred(exchange, problem, self.moment or time.time())
        event.inferred = False
        self._write(event)

    def report(self, class_name: str, summary: str, text: str = "") -> None:
        summary, text = visible(shorten(summary, 300)), visible(text, multiline=True)
        self._write(
            Report(
                time=self.moment or time.time(),
                exchange=next(self.numbers),
                name=class_name,
                exception=summary,
                traceback=text,
            )
        )


class _Watch:
    recorder: TrafficRecorder | None
    # The probe's case that the frames belong to.
    case: str | None = None


def _harmless(method: Callable[Concatenate[W, P], None]) -> Callable[Concatenate[W, P], None]:
    """Watching never breaks the traffic: if it fails, it says so once and stops."""

    @functools.wraps(method)
    def guarded(self: W, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self.recorder is not None and not self.recorder.is_broken:
            try:
                method(self, *args, **kwargs)
            except Exception as error:
                self.recorder.is_broken = True
                warn(f"refinspect: capturing has stopped, but traffic goes on: {describe(error)}")

    return guarded


def _era(route: Route) -> dict[str, Any]:
    return (
        {"era": route.era, "era_reason": f"inferred: {route.reason}", "era_guessed": route.is_guess}
        if route.reason
        else {}
    )


class StdioWatch(_Watch):
    """Records both directions of a process or an HTTP+SSE session.

    A frame from the server joins the exchange that it refers to.
    """

    def __init__(
        self, recorder: TrafficRecorder | None, connection: str, transport: str = "stdio"
    ) -> None:
        self.recorder, self._connection, self._transport = recorder, connection, transport
        # When the client ended its input, and when it began to end the server by force.
        self._input_ended: float | None = None
        self._client_left: float | None = None
        self._splitter, self._output = (
            LineSplitter(LARGEST_RECORDED),
            LineSplitter(LARGEST_RECORDED),
        )
        self._stderr = StderrGrouper()
        self._conversation = Conversation()
        self._open: Recent[int, None] = Recent()
        self._unreadable: Recent[int, None] = Recent()

    def client_leaves(self) -> None:
        """The client is ending the server by force, so missing responses are not its fault."""
        self._client_left = self._client_left or self._now()

    def _now(self) -> float:
        return (self.recorder and self.recorder.moment) or time.time()

    def server_wrote(self, chunk: bytes) -> None:
        for line in self._output.feed(chunk):
            self.from_server(line)

    @_harmless
    def from_client(self, chunk: bytes) -> None:
        """An empty chunk is the end of input."""
        for line in self._splitter.feed(chunk):
            self.client_frame(line)
        self._input_ended = None if chunk else self._now()

    def client_frame(self, line: RawFrame, **fields: Any) -> None:
        assert self.recorder
        number, value = next(self.recorder.numbers), loads(line.data)
        messages, parent, route = (
            messages_in(value),
            None,
            self._conversation.route_of(value or UNREAD),
        )
        for message in messages:
            if about := self._conversation.request_about(message, "to-server"):
                parent = about.exchange
            if self._conversation.client_sent(message, number) and is_request(message):
                self._open[number] = None
        if not messages or not all("method" in each or is_response(each) for each in messages):
            self._unreadable[number] = None
        self._record(
            number,
            "to-server",
            line,
            final=number not in self._open,
            parent=parent,
            **_era(route),
            **fields,
        )

    @_harmless
    def from_server(
        self, line: RawFrame, fault: str | None = None, sent_instead: list[bytes] | None = None
    ) -> None:
        """With a `fault`, `line` is what the server said, or empty if it never saw the request."""
        assert self.recorder
        messages = messages_in(loads(line.data or (sent_instead or [b""])[0]))
        number = self._exchange_of(messages[0]) if messages else None
        if number is None and not line.data:
            number = next(reversed(self._open), None)
        is_final = number is None or not line.data or any(map(is_response, messages))
        number = number or next(self.recorder.numbers)
        for message in messages:
            self._conversation.server_sent(message, number)
        if is_final:
            self._open.pop(number, None)
        if line.data:
            self._record(number, "to-client", line, final=is_final)
        if fault:
            for data in sent_instead or [b""]:
                self._record(
                    number, "to-client", RawFrame(data, len(data)), final=is_final, injected=fault
                )
            self.recorder.classify(number, _injected_fault(fault, self.case))

    @_harmless
    def stderr(self, chunk: bytes) -> None:
        """An empty chunk says that stderr has gone quiet."""
        assert self.recorder
        for text in self._stderr.feed(chunk):
            self.recorder.report("server-stderr", headline(text), text)

    @_harmless
    def end(self, how: str, has_failed: bool = False) -> None:
        """A server that ends cleanly after the end of its input owes no more responses."""
        assert self.recorder
        self.stderr(b"")
        left = self._client_left or (None if has_failed else self._input_ended)
        for number in list(self._open):
            self._record(
                number,
                "to-client",
                RawFrame(b"", 0),
                final=True,
                ending="hung up" if left else "exit",
                time=left,
            )
        if self._transport == "stdio":
            self.recorder.report("server-exit", f"The server ended: {how}")

    def _exchange_of(self, message: Json) -> int | None:
        if is_response(message) and message.get("id") is None:
            return (
                self._unreadable.popitem(last=False)[0] if self._unreadable else self._only_open()
            )
        if request := self._conversation.request_about(message, "to-client"):
            return request.exchange
        if is_response(message):  # its id may be the request's in another type
            response_id = message["id"]
            request = self._conversation.requests.get(
                response_id if isinstance(response_id, str) else id_key(str(response_id))
            )
            return request.exchange if request else None
        # stdio does not say which call a question or a log line belongs to.
        return (
            self._only_open()
            if is_request(message) or message.get("method") == "notifications/message"
            else None
        )

    def _only_open(self) -> int | None:
        return next(iter(self._open)) if len(self._open) == 1 else None

    def _record(self, number: int, direction: Direction, line: RawFrame, **fields: Any) -> None:
        assert self.recorder
        size = line.size if line.size > len(line.data) else None
        where = {"transport": self._transport, "connection": self._connection, "case": self.case}
        self.recorder.frame(number, direction, line.data, size=size, **where, **fields)


class HttpWatch(_Watch):
    """One request and its response."""

    def __init__(
        self,
        recorder: TrafficRecorder | None,
        connection: str,
        method: str,
        path: str,
        sent: list[tuple[str, str]],
        body: bytes,
        is_mcp: bool = True,
        is_tls: bool = False,
        case: str | None = None,
    ) -> None:
        self.recorder, self._connection, self.case = recorder, connection, case
        self._scheme = "https" if is_tls else None
        # Set if this is the stream of an HTTP+SSE session: its watch, and where its client posts.
        self._sse_session: tuple[StdioWatch, str] | None = None
        self._path = path
        self._transport = "http" if is_mcp else OTHER_HTTP
        self._head: dict[str, Any] = {}
        self._body, self._parser = bytearray(), SseParser()
        self._begin(method, path, sent, body)

    @_harmless
    def _begin(self, method: str, path: str, sent: list[tuple[str, str]], body: bytes) -> None:
        assert self.recorder
        if method == "POST" and (session := self.recorder.sse_sessions.get(path)):
            session.client_frame(RawFrame.of(body), method=method, path=path, headers=sent)
            # The POST only carries the frame. The response arrives on the session's stream.
            self.recorder = None
            return
        self._number, named = next(self.recorder.numbers), headers.combine(sent)
        self._session = named.get(headers.SESSION)
        route = Conversation().route_of(loads(body) or UNREAD, named)
        self._record(
            "to-server",
            body,
            method=method,
            path=path,
            headers=sent,
            scheme=self._scheme,
            **_era(route),
        )

    @_harmless
    def head(self, status: int, received: list[tuple[str, str]]) -> None:
        named = headers.combine(received)
        self._session = self._session or named.get(headers.SESSION)
        self._head = {"status": status, "headers": received}
        if headers.media_type(named.get("content-type", "")) == "text/event-stream":
            self._record("to-client", b"", **self._head)
            self._head = {}

    def stream(self, chunk: bytes) -> None:
        for event in (
            self._parser.feed(chunk) if self._parser.buffered <= 2 * LARGEST_RECORDED else ()
        ):
            self.event(event)

    @_harmless
    def event(self, event: SseEvent) -> None:
        assert self.recorder
        if event.name == "endpoint" and not self._sse_session:
            parts = urlsplit(urljoin(self._path, event.data.decode(errors="replace").strip()))
            watch = StdioWatch(self.recorder, f"sse-{self._number}", "http+sse")
            self._sse_session, self._transport = (
                (watch, f"{parts.path}?{parts.query}".removesuffix("?")),
                OTHER_HTTP,
            )
            self.recorder.sse_sessions[self._sse_session[1]] = watch
            self._record("to-client", event.data)
        elif event.name == "message" and event.data and self._sse_session:
            self._sse_session[0].from_server(RawFrame.of(event.data))
        elif event.name == "message" and (event.data or event.id):
            self._record("to-client", event.data, event_id=event.id)

    @_harmless
    def body(self, chunk: bytes) -> None:
        if len(self._body) <= LARGEST_RECORDED:
            self._body += chunk

    @_harmless
    def end(self, ending: str, refusal: tuple[Problem, int, bytes] | None = None) -> None:
        """`ending` is complete, cut, hung up, flood, unreachable or refused.

        With a `refusal`, the tap responds instead of the server.
        """
        assert self.recorder
        if self._sse_session:
            if ending == "hung up":
                self._sse_session[0].client_leaves()
            self._sse_session[0].end(ending)
            self.recorder.sse_sessions.pop(self._sse_session[1], None)
        # A disconnect may cut an event short. One that parses lacked only its terminator.
        if (rest := self._parser.unfinished) and (
            ending == "complete" or rest.rstrip().endswith(b"}")
        ):
            self._record("to-client", rest, ending="unterminated")
        elif rest:
            self._record("to-client", rest, ending="partial")
        if ending != "refused":
            self._record("to-client", bytes(self._body), final=True, ending=ending, **self._head)
        if refusal:
            self._record("to-client", refusal[2], status=refusal[1], final=True, ending="refused")
            self.recorder.classify(self._number, refusal[0])

    @_harmless
    def fault(self, name: str, sent_instead: list[bytes], status: int | None = None) -> None:
        """With a `status`, the server never saw the request."""
        assert self.recorder
        if self._body:  # the server's own response is recorded first
            self._record("to-client", bytes(self._body), **self._head)
            self._body, self._head = bytearray(), {}
        for data in sent_instead or [b""]:
            self._record("to-client", data, injected=name, status=status)
        self.recorder.classify(self._number, _injected_fault(name, self.case))

    def _record(self, direction: Direction, data: bytes, **fields: Any) -> None:
        assert self.recorder
        self.recorder.frame(
            self._number,
            direction,
            data,
            transport=self._transport,
            connection=self._connection,
            session=self._session,
            case=self.case,
            **fields,
        )

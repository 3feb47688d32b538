"""One request on its way through the HTTP tap, and its response on the way back."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import trio

from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.client.link import ending_of
from inspector.client.target import Target
from inspector.oauth.bearer import Bearer
from inspector.oauth.sign_in import SignInFailed
from inspector.system import raw_http
from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut, HttpResponse
from inspector.system.http_retry import Hop, send_until_served
from inspector.system.url import Url
from inspector.tap.gate import Gate, Hold
from inspector.tap.key import TapKey
from inspector.tap.rules import Call, Passing, call_in
from inspector.tap.streams import OpenStreams
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.ending import Ending
from inspector.traffic.requests import override, protocol_headers
from inspector.traffic.spoiling import ByHand, Spoiled
from inspector.traffic.sse import SseEvent, SseParser
from inspector.traffic.summary import summarize
from inspector.values.lenient import is_request, loads, messages_in
from refserver.protocol import codec, headers, messages, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE, Headers
from refserver.protocol.messages import is_response
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import is_preflight

_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
# Accept-Encoding is removed, so that responses are not compressed.
_SET_BY_THE_TAP = {"host", "content-length", "accept-encoding", "expect"}
_ENDS_OF_AN_EVENT = (b"\n\n", b"\r\n\r\n", b"\r\r")
_RELATIVE_ENDPOINT = re.compile(rb"event: ?endpoint\s+data: ?(?!//|\w+:)\S+")


def path_of(url: Url) -> str:
    """Its target without the query."""
    return url.target.partition("?")[0]


def _end_to_end(sent: Headers, dropped: set[str]) -> Headers:
    """The headers that a proxy passes on, less those in `dropped`."""
    connection = headers.combine(sent).get("connection", "")
    named_in_connection = {name.strip().lower() for name in connection.split(",")}

    left_out = _HOP_BY_HOP | named_in_connection | dropped
    return [(name, value) for name, value in sent if name.lower() not in left_out]


def _on_one_line(frame: bytes) -> bytes:
    return re.sub(rb"[\r\n]", b" ", frame)


def _json_headers(body: bytes) -> Headers:
    return [("content-type", JSON), ("content-length", str(len(body)))]


def _with_headers_of(edited: bytes, head: Headers) -> Headers:
    """A modern server refuses a request whose method or name differs from that in its headers."""
    version = headers.combine(head).get(headers.VERSION)
    if version is None or version not in revisions.MODERN:
        return head

    due = dict(protocol_headers(edited, version))
    return override(head, {name: due.get(name) for name in ("Mcp-Method", "Mcp-Name")})


@dataclass
class Surroundings:
    """What all passages of one tap share."""

    gate: Gate
    streams: OpenStreams
    recorder: TrafficRecorder
    key: TapKey | None = None
    # The server is ours, and is to see the Host that the client has sent.
    keeps_host: bool = False


class Passage:
    def __init__(
        self, request: HttpRequest, watch: HttpWatch, upstream: Target, around: Surroundings
    ) -> None:
        assert upstream.url
        # Whether the server responded with 401 to a request that had no credentials.
        self.is_challenged = False
        self.session = request.headers.get(headers.SESSION)

        self._request = request
        self._watch = watch
        self._upstream = upstream
        self._url = upstream.url
        self._around = around
        self._gate = around.gate
        self._key = around.key

        self._has_started = False
        self._may_spoil = self._gate.is_active and is_request(self._message)

        # For a stream. Cancelling the scope cuts it.
        self._streaming = trio.CancelScope()
        self._is_inside_an_event = False
        self._waiting_events = b""
        self._writing = trio.StrictFIFOLock()

    @cached_property
    def _call(self) -> Call:
        """Parsed only for a rule or a refusal, since a large body would delay other traffic."""
        return call_in(self._request.body.data, "http", self.session)

    @property
    def _message(self) -> messages.Json:
        return self._call.message

    @property
    def request_id(self) -> str:
        return summarize(self._message).id

    async def refuse(self, problem: Problem, ending: Ending = Ending.REFUSED) -> None:
        """Respond with an error, in the server's place."""
        version = self._request.headers.get(headers.VERSION)
        revision = version if version in revisions.ALL else None
        request_id = messages.id_for_error(self._message)
        error = problem.error("legacy") or {}

        body = codec.encode(messages.error_response(request_id, error, revision))
        status = problem.error_class.status_in("legacy") or 400
        self._watch.end(ending, (problem, status, body))
        await self._request.respond(status, _json_headers(body), body)

    async def run(self) -> None:
        if is_preflight(self._request) and self._request.extra_headers:
            self._watch.end(Ending.COMPLETE)
            await self._request.respond(204, [])
            return

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_on_disconnect, nursery.cancel_scope)
            await self._pass_and_end()

    async def _cancel_on_disconnect(self, scope: trio.CancelScope) -> None:
        await self._request.wait_until_closed(keep_alive=False)
        scope.cancel()

    async def _pass_and_end(self) -> None:
        """However the exchange ends, the watch is told once."""
        try:
            await self._pass_request()
        except SignInFailed as failure:
            await self.refuse(ObservedProblem("tap-not-signed-in", str(failure)))
        except (Cut, Unreachable) as error:
            await self._report_upstream_failure(error)
        except BaseException:
            self._watch.end(Ending.HUNG_UP)
            raise
        else:
            self._watch.end(Ending.COMPLETE)
            await self._request.end()

    async def _report_upstream_failure(self, error: Cut | Unreachable) -> None:
        ending = ending_of(error)
        if self._has_started:
            self._watch.end(ending)
            await self._cut()
        else:
            await self.refuse(ObservedProblem("upstream-unreachable", str(error)), ending)

    # From the client to the server.

    async def _pass_request(self) -> None:
        body = self._request.body.data
        if not self._gate.is_active:
            await self._send_upstream(body)
            return

        if self._gate.takes_response(self._message):
            self._watch.fault(ByHand.ANSWERED, [], 202)
            await self._request.start(202, [("content-length", "0")])
            return

        spoiled = await self._examine(Passing("requests", body, self._call))
        if spoiled is None:
            await self._send_upstream(body)
        elif spoiled.is_for_the_server:
            [new_body] = spoiled.frames
            self._watch.forward(spoiled.fault, b"" if new_body == body else new_body)
            await trio.sleep(spoiled.delay)
            await self._send_upstream(new_body)
        else:
            await self._respond_with_fault(spoiled)

    async def _examine(self, passing: Passing) -> Spoiled | None:
        """If the frame is held, this waits for the user's decision."""
        hold = self._gate.examine(passing)
        if not isinstance(hold, Hold):
            return hold

        decisions, decided = trio.open_memory_channel[Spoiled](1)
        token = trio.lowlevel.current_trio_token()

        def decide(spoiled: Spoiled) -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(decisions.send_nowait, spoiled)

        self._watch.fault(ByHand.HELD, [])
        self._gate.keep(hold, decide)
        try:
            return await decided.receive()
        finally:
            self._gate.forget(hold.number)

    async def _respond_with_fault(self, spoiled: Spoiled) -> None:
        self._watch.fault(spoiled.fault, spoiled.frames, spoiled.status)
        if not spoiled.frames:
            await trio.sleep_forever()

        body = spoiled.frames[0]
        await self._request.start(spoiled.status or 200, _json_headers(body))
        await self._request.write(body)

    async def _send_upstream(self, body: bytes) -> None:
        """Send the request, and send it again after a sign-in."""
        method = self._request.method
        target = self._upstream_target()
        head = self._upstream_headers(body)

        bearer = None
        if self._upstream.sign_in:
            bearer = Bearer(self._upstream.sign_in, self._around.recorder)
            head = override(head, {"Authorization": None})

        async def send(hop: Hop) -> None:
            async with raw_http.request(hop.url, method, target, hop.headers, body) as response:
                if await hop.is_final(response):
                    await self._pass_response(response, hop.headers)

        await send_until_served(send, self._url, head, credentials=bearer)

    def _upstream_target(self) -> str:
        # A query in --url, such as a key, goes with each request to that path.
        if self._request.target == path_of(self._url):
            return self._url.target
        return self._request.target

    def _upstream_headers(self, body: bytes) -> Headers:
        request = self._request
        configured = dict(self._upstream.headers)
        replaced = _SET_BY_THE_TAP | {name.lower() for name in configured}

        host = request.headers.get("host", "") if self._around.keeps_host else self._url.authority
        head = [("Host", host)]
        head += _end_to_end(request.raw_headers, replaced)
        head += configured.items()
        if body or "content-length" in request.headers:
            head.append(("Content-Length", str(len(body))))
        return head if body == request.body.data else _with_headers_of(body, head)

    # From the server to the client.

    async def _pass_response(self, response: HttpResponse, request_head: Headers) -> None:
        if response.status == 401:
            self.is_challenged = "authorization" not in headers.combine(request_head)
        self._watch.head(response.status, response.headers)

        if response.media_type == SSE:
            await self._pass_stream(response)
        elif self._may_spoil:
            await self._pass_body_with_faults(response)
        else:
            await self._pass_body(response)

    async def _start(self, response: HttpResponse, length: int | None = None) -> None:
        """Send the status and the headers to the client."""
        dropped = {"date"} | {name for name, _ in self._request.extra_headers}
        if response.is_compressed:
            dropped |= {"content-encoding", "content-length"}
        if self._may_spoil:
            dropped.add("content-length")

        head: Headers = []
        for name, value in _end_to_end(response.headers, dropped):
            if name.lower() == "location":
                value = self._rewrite_location(value)
            head.append((name, value))
        if length is not None:
            head.append(("content-length", str(length)))

        self._has_started = True
        await self._request.start(response.status, head)

    def _rewrite_location(self, location: str) -> str:
        """Rewrite Location, so that a redirect does not bypass the tap."""
        authority = re.escape(self._url.authority)
        found = re.fullmatch(
            rf"(?P<origin>https?://{authority})?(?P<target>/(?![/\\]).*)", location
        )
        if not found:
            return location

        own_origin = f"http://{self._request.headers['host']}" if found["origin"] else ""
        return own_origin + self._with_key(found["target"])

    def _rewrite_endpoint(self, chunk: bytes) -> bytes:
        """Make an HTTP+SSE endpoint relative, since a full URL would bypass the tap."""
        authority = re.escape(self._url.authority.encode())
        pattern = rb"(event: ?endpoint\s+data: ?)https?://%s/" % authority
        return re.sub(pattern, rb"\1/", chunk)

    def _endpoint_with_key(self, chunk: bytes) -> bytes:
        def with_key(event: re.Match[bytes]) -> bytes:
            return self._with_key(event[0].decode("latin-1")).encode("latin-1")

        return _RELATIVE_ENDPOINT.sub(with_key, chunk)

    def _with_key(self, target: str) -> str:
        return self._key.added_to(target) if self._key else target

    async def _pass_body(self, response: HttpResponse) -> None:
        await self._start(response)
        while chunk := await response.read_some():
            self._watch.body(chunk)
            await self._request.write(chunk)

    async def _pass_body_with_faults(self, response: HttpResponse) -> None:
        """A fault needs the whole body, so nothing is sent until all of it has arrived."""
        received = bytearray()
        while chunk := await response.read_some():
            self._watch.body(chunk)
            received += chunk
        body = bytes(received)

        spoiled = await self._spoil(body, response.status)
        if spoiled:
            await self._send_spoiled_body(response, spoiled, len(body))
        else:
            await self._start(response, len(body))
            await self._request.write(body)

    async def _send_spoiled_body(
        self, response: HttpResponse, spoiled: Spoiled, original_length: int
    ) -> None:
        frames = spoiled.frames
        if len(frames) > 1:
            # A JSON body cannot hold two responses, but a stream can.
            other_headers = _end_to_end(response.headers, {"content-type"})
            response.headers = [*other_headers, ("content-type", SSE)]
            frames = [sse_event(frame) for frame in frames]

        data = b"".join(frames)
        if not data:
            await trio.sleep_forever()

        # A cut body announces its full length, so that the client can tell that some is missing.
        length = original_length if spoiled.is_cut else len(data)
        await self._start(response, length)
        await self._request.write(data)
        if spoiled.is_cut:
            await self._cut()

    async def _pass_stream(self, response: HttpResponse) -> None:
        await self._start(response)

        self._around.streams.open[self] = None
        try:
            with self._streaming:
                await self._pass_events(response)
        finally:
            del self._around.streams.open[self]
        if self._streaming.cancelled_caught:
            await self._cut()

    async def insert(self, data: bytes) -> None:
        """Send the client an event of the user's, between two of the server's."""
        self._watch.fault(ByHand.SENT, [data])
        self._waiting_events += sse_event(_on_one_line(data))
        if not self._is_inside_an_event:
            await self._write_events(b"")

    def cut_by_hand(self) -> None:
        self._watch.fault(ByHand.CUT, [])
        self._streaming.cancel()

    async def _write_events(self, chunk: bytes) -> None:
        async with self._writing:
            if chunk:
                self._is_inside_an_event = not chunk.endswith(_ENDS_OF_AN_EVENT)
            if not self._is_inside_an_event:
                chunk += self._waiting_events
                self._waiting_events = b""
            await self._request.write(chunk)

    async def _pass_events(self, response: HttpResponse) -> None:
        parser = SseParser()
        # The first event of HTTP+SSE says where the client must POST.
        may_name_endpoint = self._request.method == "GET"

        while chunk := await response.read_some():
            if may_name_endpoint:
                chunk = self._rewrite_endpoint(chunk)

            if not self._may_spoil:
                self._watch.stream(chunk)
                if may_name_endpoint:
                    may_name_endpoint = b"data:" not in chunk
                    chunk = self._endpoint_with_key(chunk)
                await self._write_events(chunk)
            elif parser.buffered <= self._upstream.limits.frame_bytes:
                for event in parser.feed(chunk):
                    self._watch.event(event)
                    await self._pass_event(event)

    async def _pass_event(self, event: SseEvent) -> None:
        spoiled = await self._spoil(event.data, 200)
        if not spoiled:
            await self._write_events(event.raw)
            return

        if not spoiled.frames:
            # A stream that ended would spare the client its timeout.
            await trio.sleep_forever()

        lines = [_on_one_line(frame) for frame in spoiled.frames]
        data = b"".join(sse_event(line, event_id=event.id) for line in lines)
        if spoiled.is_cut:
            await self._request.write(data.rstrip(b"\n"))
            await self._cut()
        else:
            await self._write_events(data)

    async def _spoil(self, frame: bytes, status: int) -> Spoiled | None:
        """Apply the faults, and wait out their delay. None if the frame is to pass unchanged."""
        has_response = any(is_response(message) for message in messages_in(loads(frame)))
        if not has_response:
            return None

        spoiled = await self._examine(Passing("responses", frame, self._call, status))
        if spoiled:
            self._watch.fault(spoiled.fault, spoiled.frames)
            await trio.sleep(spoiled.delay)
        return spoiled

    async def _cut(self) -> None:
        """Close the connection in the middle of the response."""
        await self._request.connection.outbox.flush()
        self._request.connection.cut()
        await trio.lowlevel.checkpoint()

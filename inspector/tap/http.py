"""The HTTP tap: a reverse proxy for one upstream, behind the same guards as the server."""

import dataclasses
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import trio

from inspector.capture.watches import HttpWatch
from inspector.client import raw_http
from inspector.client.oauth.challenge import Challenge
from inspector.client.oauth.sign_in import Attempt, SignInFailed
from inspector.client.raw_http import Cut, HttpResponse, Unreachable
from inspector.client.target import Target
from inspector.tap.faults import Faults
from inspector.tap.recorder_process import RecorderProcess
from inspector.wire.lenient import dig, loads, messages_in
from inspector.wire.requests import override
from inspector.wire.spoiling import Spoiled
from inspector.wire.sse import SseEvent, SseParser
from refserver.core.settings import Settings
from refserver.events.capture import warn
from refserver.protocol import codec, headers, messages, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE, Headers
from refserver.protocol.messages import is_response
from refserver.protocol.observed import ALL_CLASSES, ObservedProblem
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard, is_preflight
from refserver.transports.http.hypercorn_fixes import HttpServer, Receive, Send, TcpConnection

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
_LIMITS = Settings()


async def run(
    upstream: Target,
    port: int,
    origins: tuple[str, ...],
    recorder_process: RecorderProcess,
    faults: Faults,
    started: Callable[[str], None],
) -> None:
    assert upstream.url
    guard = Guard("127.0.0.1", origins, no_auth=True)
    server = HttpServer(
        await trio.open_tcp_listeners(port, host="127.0.0.1"), _LIMITS.write_timeout
    )
    if (upstream.url.host, upstream.url.port) in {
        (host, int(server.address.rpartition(":")[2])) for host in ("127.0.0.1", "localhost")
    }:
        raise ValueError("--url is the tap's own address; give the server's URL")
    started(server.address + upstream.url.target.partition("?")[0])
    await server.run(_Proxy(upstream, guard, recorder_process, faults))


def _end_to_end(sent: Headers, dropped: set[str]) -> Headers:
    named = {
        name.strip().lower() for name in headers.combine(sent).get("connection", "").split(",")
    }
    return [
        (name, value) for name, value in sent if name.lower() not in _HOP_BY_HOP | named | dropped
    ]


class _Proxy:
    def __init__(
        self, upstream: Target, guard: Guard, recorder_process: RecorderProcess, faults: Faults
    ) -> None:
        self._upstream, self._guard, self._recorder_process, self._faults = (
            upstream,
            guard,
            recorder_process,
            faults,
        )
        # The token is for the MCP endpoint alone.
        self._without_sign_in = dataclasses.replace(upstream, sign_in=None)
        self._has_explained = bool(upstream.sign_in)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request, refusal = HttpRequest(connection, scope, receive, send), None
        try:
            self._guard.check(request)
            if not request.target.startswith("/"):
                raise ObservedProblem(
                    "unknown-path", f"the tap serves one upstream, not {quote(request.target)}"
                )
            await request.read_body(self._upstream.limits.frame_bytes, _LIMITS.body_timeout)
            if request.body.is_oversized:
                size = request.body.size
                limit = f"{self._upstream.limits.frame_bytes} (--max-frame-bytes)"
                detail = f"the frame has at least {size} bytes; the tap's limit is {limit}"
                raise ObservedProblem("frame-too-large", detail)
        except Problem as problem:
            refusal = problem
        assert self._upstream.url
        endpoint = self._upstream.url.target.partition("?")[0].rstrip("/")
        is_mcp = request.path == endpoint or (not endpoint and b'"jsonrpc"' in request.body.data)
        sent = request.method, request.target, request.raw_headers, request.body.data
        watch = self._recorder_process.watch(HttpWatch, connection.name, *sent, is_mcp)
        passage = _Passage(
            request,
            watch,
            self._upstream if is_mcp else self._without_sign_in,
            self._faults,
            self._recorder_process,
        )
        await (passage.refuse(refusal) if refusal else passage.run())
        if passage.is_challenged and not self._has_explained:
            self._has_explained, row = True, ALL_CLASSES["tap-needs-sign-in"]
            self._recorder_process.recorder.classify_sign_in(
                ObservedProblem(row.name, "the server responded with HTTP 401")
            )
            warn(f"refinspect: {row.summary} {row.remedy}")

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        self._recorder_process.recorder.unreadable_http(connection.name, problem, received)


class _Passage:
    """One request on its way through."""

    def __init__(
        self,
        request: HttpRequest,
        watch: HttpWatch,
        upstream: Target,
        faults: Faults,
        recorder_process: RecorderProcess,
    ) -> None:
        self._recorder_process, self.is_challenged = recorder_process, False
        self._request, self._watch, self._upstream, self._faults = request, watch, upstream, faults
        self._has_started = False
        self._may_spoil = (
            bool(faults) and "id" in self._message and faults.may_spoil(self._message.get("method"))
        )

    @cached_property
    def _message(self) -> messages.Json:
        """Parsed only for a fault or a refusal, since a large body would delay other traffic."""
        return next(iter(messages_in(loads(self._request.body.data))), {})

    async def refuse(self, problem: Problem, ending: str = "refused") -> None:
        version = self._request.headers.get(headers.VERSION)
        request_id, error = messages.id_for_error(self._message), problem.error("legacy") or {}
        body = codec.encode(
            messages.error_response(
                request_id, error, version if version in revisions.ALL else None
            )
        )
        status = problem.error_class.status_in("legacy") or 400
        self._watch.end(ending, (problem, status, body))
        await self._respond(status, body)

    async def run(self) -> None:
        if is_preflight(self._request) and self._request.extra_headers:
            self._watch.end("complete")
            return await self._request.respond(204, [])
        ending = "hung up"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_on_disconnect, nursery.cancel_scope)
            try:
                await self._pass_on()
                ending = "complete"
            except SignInFailed as failure:
                ending = "refused"
                return await self.refuse(ObservedProblem("tap-not-signed-in", str(failure)))
            except (Cut, Unreachable) as error:
                ending = "cut" if isinstance(error, Cut) else "unreachable"
                if self._has_started:
                    self._watch.end(ending)
                    await self._cut()
                else:
                    await self.refuse(ObservedProblem("upstream-unreachable", str(error)), ending)
                return None
            finally:
                if ending in ("hung up", "complete"):
                    self._watch.end(ending)
            await self._request.end()
        return None

    async def _cancel_on_disconnect(self, scope: trio.CancelScope) -> None:
        await self._request.wait_until_closed(keep_alive=False)
        scope.cancel()

    async def _pass_on(self) -> None:
        request, url = self._request, self._upstream.url
        assert url
        if self._faults and (
            spoiled := self._faults.intercept(self._message, request.headers.get(headers.SESSION))
        ):
            self._watch.fault(spoiled.fault, spoiled.frames, spoiled.status)
            if not spoiled.frames:
                await trio.sleep_forever()
            body = spoiled.frames[0]
            await request.start(
                spoiled.status or 200, [("content-type", JSON), ("content-length", str(len(body)))]
            )
            return await request.write(body)
        own = dict(self._upstream.headers)
        sent = [
            ("Host", url.authority),
            *_end_to_end(request.raw_headers, _SET_BY_THE_TAP | set(map(str.lower, own))),
            *own.items(),
        ]
        if request.body.data or "content-length" in request.headers:
            sent.append(("Content-Length", str(request.body.size)))
        # A query in --url, such as a key, goes with each request to that path.
        target = url.target if request.target == url.target.partition("?")[0] else request.target
        sign_in, attempt = self._upstream.sign_in, Attempt()
        while True:
            head = (
                override(sent, {"Authorization": None, **sign_in.header_for(attempt)})
                if sign_in
                else sent
            )
            async with raw_http.request(
                url, request.method, target, head, request.body.data
            ) as response:
                challenge = await Challenge.read(response, head) if sign_in else None
                if not sign_in or not challenge:
                    self.is_challenged = (
                        response.status == 401 and "authorization" not in headers.combine(head)
                    )
                    self._watch.head(response.status, response.headers)
                    return await (
                        self._pass_stream(response)
                        if response.media_type == SSE
                        else self._pass_body(response)
                    )
            await sign_in.renew(attempt, challenge, self._recorder_process.recorder)

    async def _start(self, response: HttpResponse, length: int | None = None) -> None:
        dropped = {"date", *(name for name, _ in self._request.extra_headers)}
        dropped |= {"content-encoding", "content-length"} if response.is_compressed else set()
        passed = _end_to_end(
            response.headers, dropped | ({"content-length"} if self._may_spoil else set())
        )
        passed = [
            (name, self._through_the_tap(value) if name.lower() == "location" else value)
            for name, value in passed
        ]
        self._has_started = True
        await self._request.start(
            response.status, passed + ([] if length is None else [("content-length", str(length))])
        )

    def _through_the_tap(self, location: str) -> str:
        """Rewrite Location, so that a redirect does not bypass the tap."""
        assert self._upstream.url
        found = re.fullmatch(rf"https?://{re.escape(self._upstream.url.authority)}(/.*)", location)
        return f"http://{self._request.headers['host']}{found[1]}" if found else location

    async def _pass_body(self, response: HttpResponse) -> None:
        body = bytearray()
        if not self._may_spoil:
            await self._start(response)
        while chunk := await response.read_some():
            self._watch.body(chunk)
            if self._may_spoil:
                body += chunk
            else:
                await self._request.write(chunk)
        if self._may_spoil:
            spoiled = await self._spoil(bytes(body))
            if (
                spoiled and len(spoiled.frames) > 1
            ):  # a JSON body cannot hold two responses, but a stream can
                response.headers = [
                    *_end_to_end(response.headers, {"content-type"}),
                    ("content-type", SSE),
                ]
                spoiled.frames = list(map(sse_event, spoiled.frames))
            data = b"".join(spoiled.frames) if spoiled else bytes(body)
            if spoiled and not data:
                await trio.sleep_forever()
            await self._start(response, len(body if spoiled and spoiled.is_cut else data))
            await self._request.write(data)
            if spoiled and spoiled.is_cut:
                await self._cut()

    async def _pass_stream(self, response: HttpResponse) -> None:
        await self._start(response)
        parser, is_first = SseParser(), True
        while chunk := await response.read_some():
            if (
                is_first and self._upstream.url
            ):  # an HTTP+SSE endpoint, given in full, would bypass the tap
                own = rb"(event: ?endpoint\s+data: ?)https?://%s/" % re.escape(
                    self._upstream.url.authority.encode()
                )
                chunk, is_first = re.sub(own, rb"\1/", chunk), False
            if not self._may_spoil:
                self._watch.stream(chunk)
                await self._request.write(chunk)
            for event in (
                parser.feed(chunk)
                if self._may_spoil and parser.buffered <= self._upstream.limits.frame_bytes
                else ()
            ):
                self._watch.event(event)
                await self._pass_event(event)

    async def _pass_event(self, event: SseEvent) -> None:
        if not (spoiled := await self._spoil(event.data)):
            return await self._request.write(event.raw)
        if not spoiled.frames:
            await trio.sleep_forever()  # a stream that ended would spare the client its timeout
        data = b"".join(
            sse_event(re.sub(rb"[\r\n]", b" ", frame), event_id=event.id)
            for frame in spoiled.frames
        )
        await self._request.write(data.rstrip(b"\n") if spoiled.is_cut else data)
        return await self._cut() if spoiled.is_cut else None

    async def _spoil(self, frame: bytes) -> Spoiled | None:
        has_response = "id" in self._message and any(map(is_response, messages_in(loads(frame))))
        spoiled = self._faults.spoil(dig(self._message, "method"), frame) if has_response else None
        if spoiled:
            self._watch.fault(spoiled.fault, spoiled.frames)
            await trio.sleep(spoiled.delay)
        return spoiled

    async def _cut(self) -> None:
        await self._request.connection.outbox.flush()
        self._request.connection.cut()
        await trio.lowlevel.checkpoint()

    async def _respond(self, status: int, body: bytes) -> None:
        await self._request.respond(
            status, [("content-type", JSON), ("content-length", str(len(body)))], body
        )

"""The HTTP tap: a reverse proxy for one upstream, behind the same guards as the server."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import trio

from inspector.capture.http_watch import HttpWatch
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.tap import control
from inspector.tap.gate import Gate
from inspector.tap.key import TapKey
from inspector.tap.passage import Passage, Surroundings, path_of
from inspector.tap.recorder_process import RecorderProcess
from inspector.tap.streams import OpenStreams
from inspector.traffic.classes import ALL_CLASSES, ObservedProblem
from refserver.core.settings import Settings
from refserver.events.capture import warn
from refserver.protocol.errors import Problem
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard
from refserver.transports.http.hypercorn_fixes import HttpServer, Receive, Send, TcpConnection

_HOST = "127.0.0.1"
_LIMITS = Settings()


async def run(
    upstream: Target,
    port: int,
    origins: tuple[str, ...],
    recorder_process: RecorderProcess,
    gate: Gate,
    started: Callable[[str], None],
) -> None:
    """Serve until cancelled. `started` is called with the URL that a client should use."""
    assert upstream.url
    guard = Guard(_HOST, origins, no_auth=True)
    listeners = await trio.open_tcp_listeners(port, host=_HOST)
    server = HttpServer(listeners, _LIMITS.write_timeout)

    if _points_at(upstream.url, server):
        raise ValueError("--url is the tap's own address; give the server's URL")

    key = TapKey() if TapKey.is_needed_for(upstream) else None
    url = server.address + path_of(upstream.url)
    started(key.added_to(url) if key else url)

    around = Surroundings(gate, OpenStreams(gate), recorder_process.recorder, key)
    # With no capture, no inspector sees the traffic.
    with (
        control.listening(gate, around.streams) if recorder_process.is_recording else nullcontext()
    ):
        await server.run(_Proxy(upstream, guard, around, recorder_process))


def _points_at(url: Url, server: HttpServer) -> bool:
    own_port = int(server.address.rpartition(":")[2])
    return url.host in (_HOST, "localhost") and url.port == own_port


class _Proxy:
    """Checks each request, and then refuses it or passes it on."""

    def __init__(
        self,
        upstream: Target,
        guard: Guard,
        around: Surroundings,
        recorder_process: RecorderProcess,
    ) -> None:
        self._upstream = upstream
        self._guard = guard
        self._around = around
        self._key = around.key
        self._recorder_process = recorder_process

        # The token is for the MCP endpoint alone.
        self._without_sign_in = dataclasses.replace(upstream, sign_in=None)
        self._should_explain_sign_in = not upstream.sign_in

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        refusal = None
        try:
            await self._check_and_read(request)
        except Problem as problem:
            refusal = problem

        passage = self._passage_for(request, connection)
        if refusal:
            await passage.refuse(refusal)
        else:
            await passage.run()

        if passage.is_challenged and self._should_explain_sign_in:
            self._explain_sign_in()

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        self._recorder_process.recorder.unreadable_http(connection.name, problem, received)

    async def _check_and_read(self, request: HttpRequest) -> None:
        """Raises a `Problem` if the request must not be passed on."""
        self._guard.check(request)
        if self._key:
            self._key.take_from(request)
        if not request.target.startswith("/"):
            detail = f"the tap serves one upstream, not {quote(request.target)}"
            raise ObservedProblem("unknown-path", detail)

        limit = self._upstream.limits.frame_bytes
        await request.read_body(limit, _LIMITS.body_timeout)
        if request.body.is_oversized:
            detail = (
                f"the frame has at least {request.body.size} bytes; "
                f"the tap's limit is {limit} (--max-frame-bytes)"
            )
            raise ObservedProblem("frame-too-large", detail)

    def _passage_for(self, request: HttpRequest, connection: TcpConnection) -> Passage:
        is_mcp = self._is_mcp(request)
        watch = self._recorder_process.watch(
            HttpWatch,
            connection.name,
            request.method,
            request.target,
            request.raw_headers,
            request.body.data,
            is_mcp,
        )

        upstream = self._upstream if is_mcp else self._without_sign_in
        return Passage(request, watch, upstream, self._around)

    def _is_mcp(self, request: HttpRequest) -> bool:
        assert self._upstream.url
        endpoint = path_of(self._upstream.url).rstrip("/")
        if request.path == endpoint:
            return True

        # If --url has no path, only the body can tell.
        return not endpoint and b'"jsonrpc"' in request.body.data

    def _explain_sign_in(self) -> None:
        self._should_explain_sign_in = False

        error_class = ALL_CLASSES["tap-needs-sign-in"]
        problem = ObservedProblem(error_class.name, "the server responded with HTTP 401")
        self._recorder_process.recorder.classify_sign_in(problem)
        warn(f"refinspect: {error_class.summary} {error_class.remedy}")

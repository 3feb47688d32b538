"""Where a driver finds the scripted server of one trial."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.mock.incoming import ENDPOINT
from inspector.mock.serving import HttpApp, serve_stdio
from inspector.probe.clients.protection import ProtectedSite
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.message import NO_MESSAGE
from refserver.transports.http.hypercorn_fixes import HttpServer

_RELAY = Path(__file__).with_name("relay.py")
_WRITE_TIMEOUT_SECONDS = 30


@dataclass
class Stage:
    """It has a URL or a command."""

    server: ScriptedServer
    url: str = ""
    command: list[str] = field(default_factory=list)


@asynccontextmanager
async def open_stage(
    server: ScriptedServer, transport: str, recorder: TrafficRecorder, label: str | None
) -> AsyncIterator[Stage]:
    async with server.running() as nursery:
        if transport == "http":
            yield Stage(server, url=await _serve_http(nursery, server, recorder, label))
        else:
            yield Stage(server, command=await _serve_relays(nursery, server, recorder, label))
        await server.finish()

    if not server.received:
        _record_silence(recorder, transport, label)


def _record_silence(recorder: TrafficRecorder, transport: str, label: str | None) -> None:
    """A finding belongs to an exchange, and this client has not begun any."""
    frame = Frame(
        time=recorder.now(),
        exchange=next(recorder.numbers),
        direction="to-client",
        transport=transport,
        case=label,
        final=True,
        ending=Ending.TIMED_OUT,
    )
    recorder.record(frame, NO_MESSAGE)


async def _serve_http(
    nursery: trio.Nursery, server: ScriptedServer, recorder: TrafficRecorder, label: str | None
) -> str:
    http_server, origin = await _listen_for_http()
    app = HttpApp(server, recorder, label)
    if not server.case.is_protected:
        nursery.start_soon(http_server.run, app)
        return origin + ENDPOINT

    of_the_issuer, issuer_origin = await _listen_for_http()
    site = ProtectedSite(server, app, origin, issuer_origin, recorder, label)
    nursery.start_soon(http_server.run, site)
    nursery.start_soon(of_the_issuer.run, site)
    return site.url


async def _listen_for_http() -> tuple[HttpServer, str]:
    listeners, port = await _listen()
    return HttpServer(listeners, _WRITE_TIMEOUT_SECONDS), f"http://127.0.0.1:{port}"


async def _serve_relays(
    nursery: trio.Nursery, server: ScriptedServer, recorder: TrafficRecorder, label: str | None
) -> list[str]:
    async def serve_relay(stream: trio.SocketStream) -> None:
        server.note_end_of_process(
            await serve_stdio(server, stream, stream.send_all, recorder, label)
        )

    listeners, port = await _listen()
    nursery.start_soon(trio.serve_listeners, serve_relay, listeners)

    process = server.case.process
    numbers = (port, process.stderr_lines, process.exit_seconds)
    return [sys.executable, "-IS", str(_RELAY), *map(str, numbers)]


async def _listen() -> tuple[list[trio.SocketListener], int]:
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    return listeners, listeners[0].socket.getsockname()[1]

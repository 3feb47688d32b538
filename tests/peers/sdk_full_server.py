"""A server on the official Python SDK with each kind of tool that the scenarios call.

It serves stdio, or HTTP with resumable streams if given `http`.
"""

import math
import socket
import sys
from importlib.metadata import version
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.resolve import Elicit, Resolve
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel

STEP_SECONDS = 0.2

server = MCPServer("python-sdk", version=version("mcp"), log_level="CRITICAL")


@server.tool(structured_output=False)
async def echo(text: str) -> str:
    return text


@server.tool(structured_output=False)
async def sleep(seconds: float, context: Context) -> str:
    steps = max(1, math.ceil(seconds / STEP_SECONDS))
    for step in range(steps):
        await context.report_progress(step, steps)
        await anyio.sleep(seconds / steps)
    return "awake"


class Name(BaseModel):
    name: str


def who() -> Elicit[Name]:
    return Elicit("Who is there?", Name)


@server.tool(structured_output=False)
async def ask(answer: Annotated[Name, Resolve(who)]) -> str:
    return f"Hello, {answer.name}!"


@server.tool(structured_output=False)
async def crash() -> str:
    raise RuntimeError("on purpose")


@server.tool(structured_output=False)
async def change(context: Context) -> str:
    await context.notify_tools_changed()
    return "announced"


class Events(EventStore):
    """The SDK gives all sessions this one store, and names a stream by its request's id alone."""

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        if not last_event_id.isdecimal() or not 0 < int(last_event_id) <= len(self.events):
            return None

        position = int(last_event_id)
        wanted, _ = self.events[position - 1]
        while position < len(self.events):
            stream_id, message = self.events[position]
            position += 1
            if stream_id == wanted and message is not None:
                await send_callback(EventMessage(message, str(position)))
        return wanted


if sys.argv[1:] == ["http"]:
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    port = listener.getsockname()[1]
    print(f"listening on http://127.0.0.1:{port}/mcp", file=sys.stderr, flush=True)

    app = server.streamable_http_app(event_store=Events())
    config = uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
else:
    server.run()

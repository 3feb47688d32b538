"""An echo server on the official Python SDK. It serves stdio, or HTTP if given `http`."""

import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("python-sdk-echo", log_level="ERROR")


@server.tool(structured_output=False)
async def echo(text: str) -> str:
    return text


@server.tool(structured_output=False)
async def sleep(seconds: float) -> str:
    await anyio.sleep(seconds)
    return "awake"


if sys.argv[1:] == ["http"]:
    # With the protocol named, asyncio sets TCP_NODELAY, as it does on a socket that uvicorn makes.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.bind(("127.0.0.1", 0))
    listener.listen(1024)
    print(
        f"listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp",
        file=sys.stderr,
        flush=True,
    )
    config = uvicorn.Config(
        server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1
    )
    uvicorn.Server(config).run([listener])
else:
    server.run()

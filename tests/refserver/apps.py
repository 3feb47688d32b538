"""A server whose handlers misbehave. `--app tests.refserver.apps:server` serves it."""

import json
import subprocess
import sys
import time

import trio

from refserver import ClientError, Context, Server, ToolError
from refserver.showcase import basics


def register(server):
    basics.register(server)

    @server.tool
    async def bad_decode():
        b"\xff".decode()

    @server.tool
    async def bad_json():
        json.loads("{")

    @server.tool
    async def code_points(text: str):
        return " ".join(f"{ord(each):x}" for each in text)

    @server.tool
    async def bad_progress(context: Context):
        await context.progress(1, message="\ud800")
        await context.progress(2, message="fine")
        return "done"

    @server.tool
    async def bad_question(context: Context):
        try:
            await context.elicit("name", "\ud800", basics.Name)
        except ClientError:
            return "not asked"

    @server.tool
    async def forgiving(context: Context):
        try:
            await context.elicit("name", "Who?", basics.Name)
        except ClientError:
            return "caught"

    @server.tool
    async def exits():
        sys.exit(3)

    @server.tool
    def exits_in_thread():
        sys.exit(3)

    @server.tool
    def prints():
        print("from print")
        subprocess.run(
            [sys.executable, "-c", "import sys; print('from a child', sys.stdin.read())"],
            check=True,
        )
        return "printed"

    @server.tool
    async def group():
        raise BaseExceptionGroup("several", [ValueError("a"), SystemExit(1), ToolError("b")])

    @server.tool
    async def blocks_the_loop(context: Context):
        await context.progress(1)
        await trio.sleep(0.1)
        time.sleep(60)

    return server


server = register(Server("misbehaving"))

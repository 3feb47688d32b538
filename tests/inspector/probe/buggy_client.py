"""A driver for both eras, whose bugs can be switched on. It shares no code with refserver.

python buggy_client.py BUG[,BUG…] URL|COMMAND…

With the bug `none` it is correct. Each bug is an `if bug("…")`, and bugs.py says what finds it.
"""

import asyncio
import itertools
import json
import os
import sys
from contextlib import suppress
from urllib.parse import urlsplit

BUGS = set(sys.argv[1].split(","))
TARGET = sys.argv[2:]

MODERN = "2026-07-28"
MODERN_ERRORS = (-32020, -32021, -32022)
CAPABILITIES = {"roots": {}}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
}
ROOTS = {"roots": [{"uri": "file:///a"}]}


def bug(name):
    return name in BUGS


class Failure(Exception):
    """Its arguments are a JSON-RPC error, or an HTTP status."""


class Stdio:
    # A legacy server may never respond to server/discover.
    discover_seconds = 2.5

    async def open(self, client):
        pipe = asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(
            *TARGET, stdin=pipe, stdout=pipe, limit=2**24
        )
        client.in_background(self.read(client))

    async def read(self, client):
        size = 0
        async for line in self.process.stdout:
            size += len(line)
            if bug("one-megabyte-in-all") and size > 2**20:
                return
            client.take(json.loads(line))

    async def send(self, client, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def close(self, client):
        self.process.stdin.close()


class Http:
    discover_seconds = None

    async def open(self, client):
        self.url = urlsplit(TARGET[0])
        self.session = None

    async def start(self, client, method, headers, body=b""):
        """Return the status, the headers, and the reader of the body."""
        headers = {"Host": self.url.netloc, "Content-Length": len(body), **headers}
        headers["Accept"] = "application/json, text/event-stream"
        if self.session:
            headers["Mcp-Session-Id"] = self.session
        if client.revision:
            headers["MCP-Protocol-Version"] = client.revision

        # HTTP/1.0 gets a body that is not in chunks.
        lines = [f"{method} /mcp HTTP/1.0", *(f"{name}: {text}" for name, text in headers.items())]
        reader, writer = await asyncio.open_connection(
            self.url.hostname, self.url.port, limit=2**24
        )
        writer.write("\r\n".join([*lines, "", ""]).encode() + body)
        reader.writer = writer  # or it would be collected, and close the connection

        status_line, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        received = dict(line.lower().split(": ", 1) for line in lines)
        self.session = received.get("mcp-session-id", self.session)
        return int(status_line.split()[1]), received, reader

    async def send(self, client, message):
        headers = {"Content-Type": "application/json"}
        if client.revision == MODERN:
            headers["Mcp-Method"] = message["method"]
            if "name" in message["params"]:
                headers["Mcp-Name"] = message["params"]["name"]

        sending = self.start(client, "POST", headers, json.dumps(message).encode())
        if "method" in message and "id" in message:
            client.in_background(self.read_response(client, message["id"], sending))
        else:
            await sending

    async def read_response(self, client, request_id, sending):
        status, headers, reader = await sending
        if headers.get("content-type") == "text/event-stream":
            await self.read_stream(client, request_id, reader)
        elif body := await reader.read():
            client.take(json.loads(body))

        if not bug("waits-after-a-cut"):
            client.fail(request_id, status)

    async def read_stream(self, client, request_id, reader):
        stream = {"id": None, "retry": 100}
        await self.read_events(client, reader, stream)

        if bug("always-resumes") and stream["id"]:
            await self.start(client, "GET", {"Last-Event-ID": stream["id"]})

        while stream["id"] and request_id in client.waiting:
            await asyncio.sleep(0 if bug("ignores-retry") else int(stream["retry"]) / 1000)
            status, _, reader = await self.start(client, "GET", {"Last-Event-ID": stream["id"]})
            if bug("forgets-the-event-id") or status != 200:
                stream["id"] = None
            await self.read_events(client, reader, stream)

    async def read_events(self, client, reader, stream):
        with suppress(ConnectionError):
            async for line in reader:
                field, _, value = line.decode().partition(":")
                value = value.strip()
                if field == "id" and bug("keeps-the-first-event-id"):
                    stream["id"] = stream["id"] or value
                elif field in ("id", "retry"):
                    stream[field] = value
                elif field == "data" and value:
                    client.take(json.loads(value))

    async def close(self, client):
        if self.session:
            status, _, _ = await self.start(client, "DELETE", {})
            if status == 405 and bug("dies-of-refused-delete"):
                await asyncio.Event().wait()


class Client:
    def __init__(self, transport):
        self.transport = transport
        self.revision = MODERN
        self.ids = itertools.count(1)
        # For each open request: its method, and the future of its result.
        self.waiting = {}
        self.background = set()

        self.answering = set()
        self.answers_nothing = False
        self.notifications = 0
        self.round = {}

    def in_background(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.background.add(task)
        task.add_done_callback(self.background.discard)

    def is_waiting_for(self, method):
        return any(each == method for each, _ in self.waiting.values())

    # What the server sends.

    def take(self, message):
        if "method" not in message:
            self.take_response(message)
        elif "id" in message:
            self.take_request(message)
        else:
            self.take_notification(message["method"], message.get("params", {}))

    def take_response(self, response):
        request_id = response["id"]
        if request_id not in self.waiting and bug("late-response-is-fatal"):
            os._exit(1)
        if bug("takes-any-response"):
            request_id = next(iter(self.waiting), None)
        if bug("small-queue") and self.notifications > 100:
            return

        if "error" in response:
            self.fail(request_id, response["error"])
        elif request_id in self.waiting:
            self.waiting.pop(request_id)[1].set_result(response["result"])

    def fail(self, request_id, why):
        if request_id in self.waiting:
            self.waiting.pop(request_id)[1].set_exception(Failure(why))

    def take_request(self, request):
        if bug("one-request-at-a-time") and self.answering:
            return
        if bug("answers-only-in-a-call") and not self.is_waiting_for("tools/call"):
            return
        if not self.answers_nothing:
            self.answering.add(repr(request["id"]))
            self.in_background(self.respond(request))

    async def respond(self, request):
        await asyncio.sleep(0.3 if bug("one-request-at-a-time") else 0)
        request_id = str(request["id"]) if bug("ids-as-strings") else request["id"]
        result = ROOTS if request["method"] == "roots/list" else {}

        await self.transport.send(self, {"jsonrpc": "2.0", "id": request_id, "result": result})
        self.answering.discard(repr(request["id"]))

    def take_notification(self, method, params):
        self.notifications += 1
        if method == "notifications/cancelled":
            self.answers_nothing = bug("cancel-stops-answers")
            if bug("cancel-hits-own-call"):
                self.fail(params["requestId"], "cancelled")

        is_old_progress = "progressToken" in params and params["progressToken"] not in self.waiting
        if is_old_progress and bug("dies-of-old-progress"):
            os._exit(1)
        if method.endswith("list_changed") and bug("dies-of-change-in-list"):
            os._exit(1)

    # What the client sends.

    async def request(self, method, params, seconds=None):
        request_id = next(self.ids)
        meta = {"progressToken": request_id} if method == "tools/call" else {}
        if self.revision == MODERN:
            meta.update(ENVELOPE)

        result = asyncio.Future()
        self.waiting[request_id] = (method, result)
        message = {"jsonrpc": "2.0", "id": request_id, "method": method}
        await self.transport.send(self, {**message, "params": {**params, "_meta": meta}})
        try:
            return await asyncio.wait_for(result, seconds)
        finally:
            self.waiting.pop(request_id, None)

    async def connect(self):
        await self.transport.open(self)
        try:
            await self.request("server/discover", {}, self.transport.discover_seconds)
            return
        except TimeoutError:
            pass
        except Failure as failure:
            [why] = failure.args
            is_modern_error = isinstance(why, dict) and why["code"] in MODERN_ERRORS
            if is_modern_error and not bug("always-falls-back"):
                raise
            if why == 404 and bug("no-fallback-after-404"):
                raise

        self.revision = None
        params = {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES}
        params["clientInfo"] = {"name": "buggy", "version": "1"}
        self.revision = (await self.request("initialize", params))["protocolVersion"]
        await self.transport.send(self, {"jsonrpc": "2.0", "method": "notifications/initialized"})

    async def list_tools(self):
        page = await self.request("tools/list", {})
        while "nextCursor" in page and (page["tools"] or not bug("stops-at-an-empty-page")):
            page = await self.request("tools/list", {"cursor": page["nextCursor"]})

    async def echo(self, text):
        if not bug("state-outlives-its-call"):
            self.round = {}

        while True:
            params = {"name": "echo", "arguments": {"text": text}, **self.round}
            result = await self.request("tools/call", params)
            is_final = result.get("resultType") != "input_required"
            if is_final or (bug("meta-makes-it-final") and "_meta" in result):
                return result.get("content")
            self.take_round(result)

    def take_round(self, result):
        earlier_state = self.round.get("requestState")
        state = result.get("requestState")
        if bug("keeps-the-first-state"):
            state = earlier_state or state
        if bug("keeps-the-last-state"):
            state = state or earlier_state

        keys = list(result.get("inputRequests", ()))
        if bug("answers-one-question"):
            keys = keys[:1]

        self.round = {"requestState": state} if state else {}
        if keys:
            self.round["inputResponses"] = dict.fromkeys(keys, ROOTS)


async def main():
    client = Client(Http() if TARGET[0].startswith("http") else Stdio())
    await client.connect()
    await client.list_tools()

    for text in ("first", "second"):
        try:
            line = {"content": await client.echo(text)}
        except Failure as failure:
            line = {"error": str(failure)}
        print(json.dumps(line), flush=True)

    await client.transport.close(client)
    os._exit(0)


asyncio.run(main())

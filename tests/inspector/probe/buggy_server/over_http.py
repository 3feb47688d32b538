"""Streamable HTTP, with sessions and resumption. Each connection carries one request."""

import asyncio
import json
import secrets
import socket
import sys
from contextlib import nullcontext

import dispatch
import lifecycle
from basics import PREFIX, Peer, bug, die, encode

SESSIONS = {}
WRITE_LOCK = asyncio.Lock()
MODERN_STATUSES = {-32601: 404, -32021: 400, -32022: 400}
senders_by_id = {}
events_of_all = []


class Connection:
    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer
        self.has_head = False
        self.done = asyncio.Event()

    def head(self, status, media_type=None, session_id=None):
        lines = [f"HTTP/1.1 {status} X", "Connection: close"]
        if media_type:
            lines.append(f"Content-Type: {media_type}")
        if session_id:
            lines.append(f"Mcp-Session-Id: {session_id}")
        self.writer.write("\r\n".join([*lines, "", ""]).encode())
        self.has_head = True

    def respond(self, status, message=None):
        self.head(status, message and "application/json")
        self.writer.write(encode(message) if message else b"")

    async def write(self, data):
        async with WRITE_LOCK if bug("one-write-lock") else nullcontext():
            try:
                if self.writer.is_closing():
                    raise ConnectionError
                self.writer.write(data)
                await self.writer.drain()
            except ConnectionError:
                if bug("dies-of-a-closed-connection"):
                    die()

    async def stay_open(self):
        """Return whether it was the client that closed it."""
        waits = [asyncio.create_task(self.reader.read()), asyncio.create_task(self.done.wait())]
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for task in waits:
            if not task.cancel():
                task.exception()
        return not self.done.is_set()


class Stream:
    """The events of one legacy request, or of a session's GET."""

    def __init__(self, session, request_id=None):
        self.session = session
        self.request_id = request_id
        self.connection = None
        self.is_over = False
        self.times_resumed = 0

    async def send(self, message):
        """An empty message primes the stream."""
        event_id = str(len(self.session.events) + 1)
        event = b"id: %s\ndata: %s\n\n" % (event_id.encode(), encode(message) if message else b"")
        self.session.events.append((event_id, self, event))

        is_last = bool(message) and "method" not in message
        connection = self.connection
        self.is_over = self.is_over or is_last
        if connection:
            await connection.write(event)
            if is_last and not bug("progress-after-result"):
                connection.done.set()

    async def attach(self, connection):
        if self.connection:
            self.connection.done.set()
        self.connection = connection
        was_closed_by_client = await connection.stay_open()

        if self.connection is connection and not bug("dies-of-a-closed-connection"):
            self.connection = None
        return was_closed_by_client


class Session(Peer):
    def __init__(self):
        self.id = secrets.token_hex(8)
        self.events = events_of_all if bug("one-store-of-events") else []
        self.get_stream = Stream(self)
        self.streams = [self.get_stream]
        self.has_had_get = False
        super().__init__(self.get_stream.send)


async def serve_modern(connection, message):
    async def send(outgoing):
        is_last = "method" not in outgoing
        if is_last and not connection.has_head:
            code = outgoing.get("error", {}).get("code")
            connection.head(MODERN_STATUSES.get(code, 200), "application/json")
            await connection.write(encode(outgoing))
        else:
            if not connection.has_head:
                connection.head(200, "text/event-stream")
            await connection.write(b"data: %s\n\n" % encode(outgoing))
        if is_last:
            connection.done.set()

    call = dispatch.take(Peer(), message, routed(message, send))
    if await connection.stay_open() and call:
        dispatch.cancel(call)


def routed(request, send):
    if not bug("one-table-of-ids"):
        return send
    senders_by_id[request["id"]] = send
    return lambda message: senders_by_id[request["id"]](message)


async def serve_post(connection, session, message):
    if "method" not in message or "id" not in message:
        dispatch.take(session, message, None)
        connection.respond(202)
        return

    if bug("new-call-drops-old-events"):
        for stream in session.streams:
            if stream.connection is None:
                stream.send = Stream(session).send

    stream = Stream(session, message["id"])
    session.streams.append(stream)
    connection.head(200, "text/event-stream", session.id)
    stream.connection = connection
    if session.revision == "2025-11-25":
        await stream.send(None)
    stream.connection = None

    call = dispatch.take(session, message, routed(message, lambda each: stream.send(each)))
    if call:
        call.task.add_done_callback(lambda _: end_of_call(session, stream))
    if await stream.attach(connection) and call and bug("disconnect-cancels"):
        dispatch.cancel(call)


def end_of_call(session, stream):
    if stream.connection:
        stream.connection.done.set()
    if bug("session-comes-back"):
        SESSIONS[session.id] = session


async def serve_get(connection, session):
    is_taken = session.get_stream.connection is not None
    if is_taken or (bug("get-stream-never-freed") and session.has_had_get):
        connection.respond(409)
        return

    session.has_had_get = True
    connection.head(200, "text/event-stream")
    await session.get_stream.attach(connection)


async def serve_resumption(connection, session, last_event_id):
    ids = [event_id for event_id, _, _ in session.events]
    if last_event_id not in ids:
        connection.respond(400)
        return

    position = ids.index(last_event_id)
    _, stream, _ = session.events[position]
    stream.times_resumed += 1
    connection.head(200, "text/event-stream")

    if bug("resumes-once") and stream.times_resumed > 1:
        return
    if bug("forgets-a-finished-stream") and stream.is_over:
        return

    start = 0 if bug("replays-from-the-start") else position + 1
    for _, owner, event in session.events[start:]:
        if owner.request_id == stream.request_id or bug("replays-other-streams"):
            connection.writer.write(event)
    if not stream.is_over:
        await stream.attach(connection)


def serve_delete(connection, session):
    del SESSIONS[session.id]
    connection.respond(200)

    if bug("delete-ends-all-calls"):
        dispatch.abort(call for call in dispatch.ALL_CALLS if call.peer is not session)
    if not bug("session-comes-back"):
        for call in session.calls.values():
            dispatch.cancel(call)
    for stream in session.streams:
        if stream.connection and not bug("stream-outlives-its-session"):
            stream.connection.done.set()


async def read_request(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    request_line, *lines = head.decode().strip().split("\r\n")
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()

    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return request_line.split()[0], headers, body


def is_only_modern():
    return bug("refuses-initialize-mutely") or bug("modern-get-is-400")


async def serve_request(connection):
    method, headers, body = await read_request(connection.reader)
    try:
        message = json.loads(body or "{}")
    except ValueError:
        connection.respond(400, dispatch.take_bad_frame())
        return

    session = SESSIONS.get(headers.get("mcp-session-id"))
    if message.get("method") == "initialize" and is_only_modern():
        await serve_modern(connection, message)
        return
    if message.get("method") == "initialize":
        session = Session()
        SESSIONS[session.id] = session

    version = headers.get("mcp-protocol-version")
    if PREFIX + "protocolVersion" in message.get("params", {}).get("_meta", {}):
        await serve_modern(connection, message)
    elif session is None:
        connection.respond(404 if "mcp-session-id" in headers else 400)
    elif bug("one-revision-for-all") and version not in (None, lifecycle.shared["revision"]):
        connection.respond(400)
    elif method == "POST":
        await serve_post(connection, session, message)
    elif method == "DELETE":
        serve_delete(connection, session)
    elif "last-event-id" in headers:
        await serve_resumption(connection, session, headers["last-event-id"])
    else:
        await serve_get(connection, session)


async def serve_connection(reader, writer):
    # With a small buffer, a client that does not read holds up a write at once.
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * 1024)
    try:
        await serve_request(Connection(reader, writer))
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def serve():
    server = await asyncio.start_server(serve_connection, "127.0.0.1", 0, backlog=1024)
    port = server.sockets[0].getsockname()[1]
    print(f"listening on http://127.0.0.1:{port}/mcp", file=sys.stderr, flush=True)
    await server.serve_forever()

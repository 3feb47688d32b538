"""The stdio transport."""

import asyncio
import json
import os
import sys
import time

import dispatch
import tools
from basics import Peer, bug, die, encode

PIECE = 64 * 1024


class Output(asyncio.Protocol):
    def __init__(self):
        self.has_room = asyncio.Event()
        self.has_room.set()
        self.transport = None
        self.writes = 0

    def connection_made(self, transport):
        self.transport = transport

    def pause_writing(self):
        self.has_room.clear()

    def resume_writing(self):
        self.has_room.set()

    async def send(self, message):
        data = encode(message) + b"\n"
        is_full = not self.has_room.is_set()

        if bug("drops-when-full") and is_full:
            return
        if bug("progress-waits-for-room") and is_full and "method" in message:
            dispatch.in_background(self.send_when_there_is_room(data))
        elif bug("unlocked-writes"):
            await self.send_in_pieces(data)
        else:
            self.transport.write(data)

    async def send_in_pieces(self, data):
        """After the first piece it waits for another write, so that the race is always lost."""
        self.writes += 1
        self.transport.write(data[:PIECE])

        if len(data) > PIECE:
            before = self.writes
            deadline = time.monotonic() + 2
            while self.writes == before and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
            self.writes += 1
            self.transport.write(data[PIECE:])

    async def send_when_there_is_room(self, data):
        await self.has_room.wait()
        self.transport.write(data)


class Input:
    def __init__(self, reader):
        self.reader = reader
        self.buffer = b""

    async def lines(self):
        while chunk := await self.reader.read(PIECE):
            if bug("decodes-each-piece"):
                chunk = chunk.decode(errors="replace").encode()
            *lines, self.buffer = (self.buffer + chunk).split(b"\n")
            for line in lines:
                yield line


async def serve():
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    _, output = await loop.connect_write_pipe(Output, sys.stdout)
    source = Input(reader)

    async def send(message):
        if bug("write-clears-the-input"):
            source.buffer = b""
        await output.send(message)

    peer = Peer(send)
    is_first = True
    async for line in source.lines():
        is_opening = b'"refinspect-1"' in line
        if bug("dies-of-the-first-frame") and is_first and not is_opening:
            die()
        is_first = False

        try:
            message = json.loads(line)
        except ValueError:
            await send(dispatch.take_bad_frame())
            continue

        call = dispatch.take(peer, message, send)
        if call and bug("one-at-a-time") and call.params.get("name") == "sleep":
            await call.task

    is_asking = peer.questions or tools.shared["is_in_round"]
    if bug("waits-for-an-answer-at-the-end") and is_asking:
        await asyncio.Event().wait()

    await asyncio.sleep(0.05)
    if bug("hangs-at-the-end-when-full") and not output.has_room.is_set():
        await asyncio.Event().wait()
    while output.transport.get_write_buffer_size():
        await asyncio.sleep(0.01)
    os._exit(0)

"""Puts latency in front of a server. Each chunk is late by SECONDS, in each direction.

delay.py SECONDS URL
delay.py SECONDS COMMAND...
"""

import os
import queue
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

SECONDS = float(sys.argv[1])
CHUNK_BYTES = 2**16
# A link holds only so much. Without a limit, no server would ever meet back-pressure.
CHUNKS_IN_FLIGHT = 64


def carry(read, write, end):
    """Returns the thread that writes. It ends after the last chunk."""
    chunks = queue.Queue(CHUNKS_IN_FLIGHT)

    def read_all():
        with suppress(OSError):
            while chunk := read(CHUNK_BYTES):
                chunks.put((time.monotonic() + SECONDS, chunk))
        chunks.put((time.monotonic() + SECONDS, b""))

    def write_all():
        while True:
            due, chunk = chunks.get()
            time.sleep(max(0, due - time.monotonic()))
            with suppress(OSError):
                write(chunk) if chunk else end()
            if not chunk:
                return

    threading.Thread(target=read_all, daemon=True).start()
    writer = threading.Thread(target=write_all, daemon=True)
    writer.start()
    return writer


def write_whole(file, chunk):
    file.write(chunk)
    file.flush()


def serve_stdio(command):
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    carry(partial(os.read, 0), partial(write_whole, server.stdin), server.stdin.close)
    carry(server.stdout.read1, partial(write_whole, sys.stdout.buffer), lambda: None).join()
    os._exit(server.wait())


def relay(client, url):
    with client, socket.create_connection((url.hostname, url.port)) as server:
        directions = [
            carry(source.recv, sink.sendall, partial(sink.shutdown, socket.SHUT_WR))
            for source, sink in ((client, server), (server, client))
        ]
        for direction in directions:
            direction.join()


def serve_http(url):
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    port = listener.getsockname()[1]
    print(f"listening on http://127.0.0.1:{port}{url.path}", file=sys.stderr, flush=True)

    while True:
        client, _ = listener.accept()
        threading.Thread(target=relay, args=(client, url), daemon=True).start()


if sys.argv[2].startswith("http://"):
    serve_http(urlsplit(sys.argv[2]))
else:
    serve_stdio(sys.argv[2:])

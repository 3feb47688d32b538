"""Load from plain sockets and pipes, so that the client costs little beside the server."""

import re
import selectors
import socket
import statistics
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from inspector.client.client import Client
from inspector.system.url import Url
from inspector.traffic.requests import initialize_params, protocol_headers
from inspector.values.lenient import dumps
from tests.support import LEGACY, MODERN, ROOT

MARK = b"marco-polo"


def echo_call(request_id, revision=MODERN, text="marco-polo"):
    return dumps(
        Client(None, revision).build(
            "tools/call", {"name": "echo", "arguments": {"text": text}}, request_id
        )
    )


def memory_mb(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextmanager
def started(command):
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=ROOT
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def round_trip(process, frame):
    start = time.perf_counter()
    process.stdin.write(frame + b"\n")
    process.stdin.flush()
    assert MARK in process.stdout.readline()
    return time.perf_counter() - start


def start_ms(command):
    start = time.perf_counter()
    with started(command) as process:
        round_trip(process, echo_call(0))
        return (time.perf_counter() - start) * 1000


def round_trip_us(process, count=2000, average=statistics.median):
    frames = [echo_call(number) for number in range(count)]
    return average([round_trip(process, frame) for frame in frames][count // 2 :]) * 1e6


def pipelined(process, count):
    """Calls a second, with all of them written at once."""
    flood = b"".join(echo_call(f"p{number}") + b"\n" for number in range(count))
    writer = threading.Thread(target=lambda: (process.stdin.write(flood), process.stdin.flush()))
    start = time.perf_counter()
    writer.start()
    assert all(MARK in process.stdout.readline() for _ in range(count))
    writer.join()
    return count / (time.perf_counter() - start)


def http_request(url, body, revision, session=None):
    headers = [
        ("Host", url.authority),
        *protocol_headers(body, revision, session),
        ("Content-Length", len(body)),
    ]
    head = "".join(f"{name}: {value}\r\n" for name, value in headers)
    return f"POST {url.target} HTTP/1.1\r\n{head}\r\n".encode() + body


def is_whole(response):
    head, separator, body = response.partition(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    return bool(separator) and (
        len(body) >= int(length[1]) if length else response.endswith(b"\r\n0\r\n\r\n")
    )


def exchange(connection, request):
    connection.sendall(request)
    response = b""
    while not is_whole(response):
        chunk = connection.recv(2**20)
        assert chunk, response
        response += chunk
    return response


def open_session(connection, url, capabilities=None):
    client = Client(None, LEGACY)
    opened = exchange(
        connection,
        http_request(
            url,
            dumps(client.build("initialize", initialize_params(LEGACY, capabilities or {}), 0)),
            LEGACY,
        ),
    )
    found = re.search(rb"(?i)mcp-session-id: (\S+)", opened)
    session = found and found[1].decode()
    exchange(
        connection,
        http_request(url, dumps(client.build("notifications/initialized")), LEGACY, session),
    )
    return session


def connect(url):
    connection = socket.create_connection((url.host, url.port), timeout=60)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def http_rate(address, revision, connections=16, seconds=3.0, warm_up=1.0):
    """Calls a second, each connection with one in flight."""
    url, selector = Url.parse(address), selectors.DefaultSelector()
    for _ in range(connections):
        connection = connect(url)
        session = open_session(connection, url) if revision == LEGACY else None
        request = http_request(url, echo_call("0" * 9, revision), revision, session)
        selector.register(connection, selectors.EVENT_READ, (request, bytearray()))
        connection.sendall(request)
    done, sent, start = 0, 0, time.perf_counter() + warm_up
    while (now := time.perf_counter()) < start + seconds:
        for key, _ in selector.select(1):
            request, response = key.data
            response += key.fileobj.recv(65536)
            if is_whole(response):
                assert MARK in response, response
                response.clear()
                done, sent = done + (now >= start), sent + 1
                key.fileobj.sendall(request.replace(b"0" * 9, b"%09d" % sent))
    for key in selector.get_map().values():
        key.fileobj.close()
    return done / seconds

"""100,000 good and bad requests beside 1,000 open streams, with abrupt disconnects.

Run `python -m tests.bench.soak`.
"""

import gc
import json
import os
import random
import re
import resource
import socket
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from inspector.system.url import Url
from refserver import Server
from refserver.showcase import basics
from tests.bench import load
from tests.refserver.transports.http.test_hypercorn_fixes import count_tasks
from tests.support import LEGACY, MODERN, http_process, modern

WORKERS, ROUNDS, STREAMS = 8, 4, 1000
REQUESTS = int(sys.argv[1]) if __name__ == "__main__" and sys.argv[1:] else 100_000

server = Server("soak", exception_reporter=lambda *_: None)
basics.register(server)


@server.tool
async def vitals():
    gc.collect()
    counts = {
        "tasks": count_tasks(),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "blocks": sys.getallocatedblocks(),
    }
    return {**counts, "MB": round(load.memory_mb(os.getpid()))}


# How to spoil an echo call, and what must then be in the answer.
KINDS = [
    *[(b"", b"", load.MARK)] * 5,
    (b'"text"', b'"\xff"', b"-32700"),
    (load.MARK, b"\xff", b"-32603"),
    (b'"params":{', b'"params":{"_meta":0},"x":{', b"-32602"),
    (b'"echo"', b'"crash"', b"-32603"),
    (b'"2.0"', b'"1.0"', b"-32600"),
    (b'"text"', b'"txt"', b'"isError":true'),
]


def abandon(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def work(url, seed, count):
    chance, connection = random.Random(seed), load.connect(url)
    session = load.open_session(connection, url)
    for number in range(count):
        revision, (old, new, due) = chance.choice([LEGACY, MODERN]), chance.choice(KINDS)
        body = load.echo_call(number, revision).replace(old, new)
        response = load.exchange(connection, load.http_request(url, body, revision, session))
        assert due in response and (
            due == b"-32700" or re.search(rb'"id":%d,' % number, response)
        ), (body, response)
        if chance.random() < 0.02:
            request = load.http_request(
                url, modern("tools/call", name="sleep", arguments={"seconds": 600}), MODERN
            )
            (rude := load.connect(url)).sendall(
                request[: chance.choice([len(request), chance.randrange(len(request))])]
            )
            abandon(rude)
    ending = load.http_request(url, b"", LEGACY, session).replace(b"POST", b"DELETE", 1)
    assert load.exchange(connection, ending).startswith(b"HTTP/1.1 200")
    connection.close()


def vitals_of(url):
    time.sleep(2)
    with load.connect(url) as connection:
        response = load.exchange(
            connection, load.http_request(url, modern("tools/call", name="vitals"), MODERN)
        )
    return json.loads(response.partition(b"\r\n\r\n")[2])["result"]["structuredContent"]


def main():
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with http_process("--app", "tests.bench.soak:server") as process:
        url = Url.parse(process.url)
        print("start", start := vitals_of(url))
        for number in range(ROUNDS):
            streams = [load.connect(url) for _ in range(STREAMS)]
            for stream in streams:
                stream.sendall(
                    load.http_request(url, modern("subscriptions/listen", notifications={}), MODERN)
                )
                assert stream.recv(65536).startswith(b"HTTP/1.1 200")
            with ThreadPoolExecutor(WORKERS) as pool:
                jobs = [
                    pool.submit(work, url, number * WORKERS + each, REQUESTS // ROUNDS // WORKERS)
                    for each in range(WORKERS)
                ]
                [job.result() for job in jobs]
            for stream in streams:
                abandon(stream)
            print(f"after {(number + 1) * REQUESTS // ROUNDS:,}", now := vitals_of(url), flush=True)
            assert (now["tasks"], now["descriptors"]) == (start["tasks"], start["descriptors"])
    assert process.said == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["REFSERVER_CAPTURE_DIR"]:
        main()

"""The tables of docs/performance.md: `python -m tests.bench.speed`.

Linux only. It needs the Node peers.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from inspector.client.target import own_server
from tests.bench import load
from tests.peers.node import PEERS
from tests.support import LEGACY, MODERN, REFINSPECT, listening

ROUNDS = 5
BARE = [sys.executable, Path(__file__).with_name("bare.py")]
PYTHON, NODE = [sys.executable, PEERS / "sdk_server.py"], ["node", PEERS / "sdk_server.mjs"]
HTTP = own_server("http", "--port", "0")
SERVERS = {
    "Python SDK": (PYTHON, [*PYTHON, "http"]),
    "TypeScript SDK": (NODE, [*NODE, "http"]),
    "bare stack": (BARE, [*BARE, "http"]),
    "refserver": (own_server("stdio"), HTTP),
    "refserver, no capture": (own_server("stdio", "--no-capture"), [*HTTP, "--no-capture"]),
}


def measure(name, stdio, http):
    with load.started(stdio) as process:
        yield "stdio round trip, µs", load.round_trip_us(process)
        yield "stdio memory, MB", load.memory_mb(process.pid)
    with load.started(stdio) as process:
        load.round_trip(process, load.echo_call(0))
        yield "stdio, pipelined, first 5,000, calls/s", load.pipelined(process, 5000)
        more = 3000 if name == "Python SDK" else 50_000
        yield "stdio, pipelined, warm, calls/s", load.pipelined(process, more)
    with listening(*http) as process:
        yield "HTTP, modern, calls/s", load.http_rate(process.url, MODERN)
        yield "HTTP, legacy SSE, calls/s", load.http_rate(process.url, LEGACY)
    if name.startswith("refserver"):
        with listening(*http, "--json-response") as process:
            yield "HTTP, legacy JSON, calls/s", load.http_rate(process.url, LEGACY)


def compare():
    figures = defaultdict(lambda: defaultdict(list))
    # In turn, so that a slow spell of the machine hits all alike.
    for _ in range(5 * ROUNDS):
        for name, (stdio, _http) in SERVERS.items():
            figures["start to first answer, ms"][name].append(load.start_ms(stdio))
    for _ in range(ROUNDS):
        for name, commands in SERVERS.items():
            for what, figure in measure(name, *commands):
                figures[what][name].append(figure)
    print(f"| | {' | '.join(SERVERS)} |\n" + "|---" * (len(SERVERS) + 1) + "|")
    for what, by_server in figures.items():
        cells = [
            f"{statistics.median(by_server[name]):,.0f}" if by_server[name] else ""
            for name in SERVERS
        ]
        print(f"| {what} | {' | '.join(cells)} |")


def sizes():
    for megabytes in (1, 10, 30):
        frame = load.echo_call(1, text="marco-polo" * 100_000 * megabytes)
        with load.started(own_server("stdio")) as process:
            took = statistics.median(load.round_trip(process, frame) for _ in range(7))
        print(f"echo of {megabytes} MB over stdio: {took * 1000:.0f} ms")
    with load.started(own_server("stdio")) as process:
        load.pipelined(process, 100_000)
        print(
            "100,000 piped requests, all served: "
            f"peak {load.memory_mb(process.pid, 'VmHWM'):.0f} MB"
        )
    with load.started(own_server("stdio")) as process:
        for _ in range(500):
            process.stdin.write(b"x" * 1_000_000)
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert b"frame-too-large" in process.stdout.readline()
        print(f"a 500 MB line, refused: peak {load.memory_mb(process.pid, 'VmHWM'):.0f} MB")


def tap():
    server = own_server("stdio", "--no-capture")
    with (
        load.started(server) as direct,
        load.started([*REFINSPECT, "tap", "--", *server]) as tapped,
    ):
        for average in (statistics.median, statistics.mean):
            turns = [
                [load.round_trip_us(each, 1000, average) for each in (direct, tapped)]
                for _ in range(8 * ROUNDS)
            ]
            plain, added = map(
                statistics.median, zip(*((one, other - one) for one, other in turns), strict=True)
            )
            print(
                f"{average.__name__} round trip: {plain:.0f} µs direct; the tap adds {added:.0f} µs"
            )


def call():
    """Needs the official Inspector's `mcp-inspector` on the path."""
    server = [Path(sys.executable).with_name("refserver"), "stdio"]
    official = ["--method", "tools/call", "--tool-name", "echo", "--tool-arg", "text=marco"]
    commands = {
        "refinspect call": [*REFINSPECT, "call", "echo", "text=marco", "--", *server],
        "mcp-inspector --cli": ["mcp-inspector", "--cli", *server, *official],
    }
    times = defaultdict(list)
    for _ in range(3 * ROUNDS):
        for name, command in commands.items():
            started = time.perf_counter()
            assert b"marco" in subprocess.run(command, capture_output=True, check=True).stdout
            times[name].append(time.perf_counter() - started)
    for name, each in times.items():
        print(f"{name}, start to exit: {statistics.median(each) * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["REFSERVER_CAPTURE_DIR"]:
        for part in (compare, sizes, tap, call):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part()

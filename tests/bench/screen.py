"""The inspector at scale, in a real terminal: `python -m tests.bench.screen`. Linux only."""

import fcntl
import os
import pty
import re
import select
import shlex
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from inspector.client.target import own_server
from tests.bench import load
from tests.inspector.commands.test_limits import UNRULY
from tests.support import MODERN, REFINSPECT, ROOT, listening

ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[ -/]*[@-~]")
CTRL_S = b"\x13"


class Terminal:
    def __init__(self, leader, pid):
        self.leader, self.pid = leader, pid

    def seconds_until(self, text, keys=b"", timeout=60):
        """From these keys, or from now, until the text is drawn."""
        while keys and select.select([self.leader], [], [], 0)[0]:
            os.read(self.leader, 2**20)
        start, drawn = time.perf_counter(), b""
        os.write(self.leader, keys)
        while text.encode() not in ESCAPES.sub(b"", drawn):
            assert time.perf_counter() < start + timeout, f"{text!r} was never drawn"
            if select.select([self.leader], [], [], 0.1)[0]:
                drawn = drawn[-2000:] + os.read(self.leader, 2**20)
        return time.perf_counter() - start

    def idle(self, seconds):
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            if select.select([self.leader], [], [], left)[0]:
                os.read(self.leader, 2**20)

    def key_times(self, count):
        """`r` redraws the detail pane, and its border says raw or pretty."""
        times = []
        for number in range(count):
            times.append(self.seconds_until(" pretty " if number % 2 else " raw ", b"r") * 1000)
            self.idle(0.13)
        median, high = statistics.median(times), sorted(times)[int(count * 0.95) - 1]
        return f"median {median:.0f} ms, 95th percentile {high:.0f} ms, worst {max(times):.0f} ms"


@contextmanager
def inspector(*arguments):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("HHHH", 48, 160, 0, 0))
    with subprocess.Popen(
        [*REFINSPECT, *arguments], stdin=follower, stdout=follower, stderr=follower, cwd=ROOT
    ) as process:
        try:
            yield Terminal(leader, process.pid)
        finally:
            process.kill()


def big_capture(directory):
    """The frames of real HTTP exchanges, headers and all, repeated under new numbers."""
    seed, path = directory / "seed", directory / "big"
    with listening(*own_server("http", "--port", "0", "--capture", str(seed))) as server:
        load.http_rate(server.url, MODERN, 1, 0.1, 0)
    header, request, answer = seed.read_bytes().splitlines(keepends=True)[:3]
    with path.open("wb") as file:
        file.write(header)
        for number in range(1, 100_001):
            pair = (request + answer).replace(b'"exchange":1,', b'"exchange":%d,' % number)
            file.write(pair.replace(load.MARK, b"needle" if number % 1000 == 0 else load.MARK))
    with inspector("open", path) as terminal:
        first = terminal.seconds_until("tools/call echo")
        whole = first + terminal.seconds_until("100,000 exchanges")
        terminal.idle(1)
        filters = [
            terminal.seconds_until("100 of 100,000", b"/needle\r"),
            terminal.seconds_until(" 0 of 100,000", b"/ is:reported\r"),
        ]
        peak = load.memory_mb(terminal.pid, "VmHWM")
    print(
        f"100,000 exchanges: first screen {first:.1f} s, all read {whole:.1f} s, peak {peak:.0f} MB"
    )
    print(f"filtered by a word {filters[0]:.2f} s, by a token {filters[1]:.2f} s")


def feed(process, rate, stop):
    start, sent = time.perf_counter(), 0
    while not stop.is_set():
        process.stdin.write(
            b"".join(load.echo_call(sent + number) + b"\n" for number in range(rate // 50))
        )
        process.stdin.flush()
        sent += sum(bool(process.stdout.readline()) for _ in range(rate // 50))
        stop.wait(max(0, start + sent / rate - time.perf_counter()))


def live(directory):
    with inspector("--no-server") as terminal, load.started(own_server("stdio")) as server:
        terminal.seconds_until("mcpServers")
        feeder = threading.Thread(
            target=feed, args=(server, 2000, stop := threading.Event()), daemon=True
        )
        feeder.start()
        terminal.idle(10)
        print(f"a key at 2,000 exchanges a second: {terminal.key_times(100)}")
        stop.set()
        feeder.join()
        load.round_trip(server, load.echo_call("big", text="marco-polo" * 1_000_000))
        shown = terminal.seconds_until("Response · 10,000,")
        print(
            f"a 10 MB frame each way: shown after {shown:.2f} s; "
            f"a key on it: {terminal.key_times(20)}"
        )
        for _ in range(6):
            load.pipelined(server, 100_000)
            terminal.idle(10)
        load.round_trip(server, load.echo_call("the-last"))
        terminal.seconds_until("the-last", timeout=180)
        print(f"after 600,000 more exchanges: peak {load.memory_mb(terminal.pid, 'VmHWM'):.0f} MB")


def big_result(directory):
    server = shlex.join([*UNRULY, "large", "12000000"])
    with inspector("--no-server", "--target", server) as terminal:
        terminal.seconds_until("Browse")
        terminal.seconds_until("inputSchema", b"b")
        terminal.seconds_until("ctrl+s sends", b"\r")

        times = []
        for _ in range(7):
            terminal.idle(2)
            running = terminal.seconds_until("running", CTRL_S)
            times.append(running + terminal.seconds_until("xxxxxxxx"))

    median = statistics.median(times)
    print(f"a result of 12 MB: shown after median {median:.2f} s, worst of 7 {max(times):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["REFSERVER_CAPTURE_DIR"]:
        for part in (big_capture, live, big_result):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(os.environ["REFSERVER_CAPTURE_DIR"]))

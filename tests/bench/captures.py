"""Time and memory of `diff` and `serve` on large captures.

python -m tests.bench.captures [EXCHANGES]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support import REFINSPECT, modern

CALLS_TIMED = 2000


def echo(number, text=None):
    arguments = {"text": text or f"text {number}"}
    return modern("tools/call", number, name="echo", arguments=arguments) + b"\n"


def record(path, exchanges):
    command = [sys.executable, "-m", "refserver", "stdio", "--capture", path]
    requests = b"".join(map(echo, range(exchanges)))
    subprocess.run(command, input=requests, stdout=subprocess.DEVNULL, check=True)


def time_diff(before, after):
    began = time.monotonic()
    process = subprocess.Popen([*REFINSPECT, "diff", before, after], stdout=subprocess.PIPE)
    summary = process.stdout.read().decode().splitlines()[-1]
    _, _, usage = os.wait4(process.pid, 0)
    print(f"diff: {time.monotonic() - began:.1f} s, {usage.ru_maxrss // 1024} MB: {summary}")


def time_serve(path, exchanges):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}

    with subprocess.Popen([*REFINSPECT, "serve", path, "--no-capture"], **pipes) as process:

        def round_trip(request, expected):
            began = time.perf_counter()
            process.stdin.write(request)
            process.stdin.flush()
            assert expected in process.stdout.readline()
            return time.perf_counter() - began

        start = round_trip(echo(0), b"result")
        numbers = [turn * 7919 % exchanges for turn in range(CALLS_TIMED)]
        hit = statistics.median(round_trip(echo(each), b"result") for each in numbers)
        miss = statistics.median(round_trip(echo(each, "new"), b"error") for each in numbers[:50])

    print(
        f"serve, {exchanges:,} exchanges: starts in {start:.1f} s; "
        f"a response takes {hit * 1e6:.0f} µs, and an error for a miss {miss * 1e3:.1f} ms"
    )


def main(exchanges="100000"):
    with tempfile.TemporaryDirectory() as folder:
        small, before, after = (Path(folder, name) for name in ("small", "before", "after"))
        record(small, 100)
        record(before, int(exchanges))
        record(after, int(exchanges))

        time_diff(before, after)
        after.write_bytes(
            after.read_bytes().replace(
                b'"text\\",\\"text\\":\\"text', b'"text\\",\\"text\\":\\"other'
            )
        )
        time_diff(before, after)

        time_serve(small, 100)
        time_serve(before, int(exchanges))


if __name__ == "__main__":
    main(*sys.argv[1:])

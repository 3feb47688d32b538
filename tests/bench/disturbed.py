"""Probes refserver and the Python SDK on a disturbed machine, and compares with a quiet run.

python -m tests.bench.disturbed DIRECTORY [DISTURBANCE...]

The reports are kept in DIRECTORY. A quiet report that is already there is not made again.
"""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.peers.probe_table import PROBE_OPTIONS, SERVERS
from tests.support import ROOT, listening

BUSY_LOOPS = 16
LONGEST_BUSY_SECONDS = 3600
LATENCY_SECONDS = 0.3
PAUSE_SECONDS = 3
RUN_SECONDS = 4
REPEATS = 2

DISTURBANCES = ("busy", "latency", "server-paused", "probe-paused")
DELAY = [sys.executable, "-IS", str(Path(__file__).with_name("delay.py")), str(LATENCY_SECONDS)]
TARGETS = [
    (name, transport)
    for name in SERVERS
    if "TypeScript" not in name
    for transport in ("stdio", "http")
]


@contextmanager
def busy_loops():
    loop = f"import time\nend = time.time() + {LONGEST_BUSY_SECONDS}\nwhile time.time() < end: pass"
    loops = [subprocess.Popen([sys.executable, "-c", loop]) for _ in range(BUSY_LOOPS)]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()


@contextmanager
def pausing(find_processes):
    is_over = threading.Event()

    def pause_again_and_again():
        while not is_over.wait(RUN_SECONDS):
            paused = []
            with suppress(psutil.Error):
                paused = find_processes()
            signal_each(paused, psutil.Process.suspend)
            time.sleep(PAUSE_SECONDS)
            signal_each(paused, psutil.Process.resume)

    thread = threading.Thread(target=pause_again_and_again)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def signal_each(processes, send):
    for process in processes:
        with suppress(psutil.Error):
            send(process)


def probe(name, transport, disturbance, path):
    stdio_command, http_command = SERVERS[name]
    has_latency = disturbance == "latency"

    with ExitStack() as stack:
        server = None
        if transport == "stdio":
            target = ["--", *(DELAY if has_latency else ()), *stdio_command]
        else:
            server = stack.enter_context(listening(*http_command))
            front = stack.enter_context(listening(*DELAY, server.url)) if has_latency else server
            target = ["--url", front.url]

        command = [sys.executable, "-m", "inspector", "probe", *PROBE_OPTIONS, "-o", path, *target]
        run = psutil.Popen(list(map(str, command)), cwd=ROOT, stderr=subprocess.DEVNULL)
        if disturbance == "probe-paused":
            stack.enter_context(pausing(lambda: [run]))
        elif disturbance == "server-paused" and server:
            stack.enter_context(pausing(lambda: [psutil.Process(server.pid)]))
        elif disturbance == "server-paused":
            stack.enter_context(pausing(lambda: run.children(recursive=True)))
        run.wait()


def accusations_in(report):
    rows = [row for row in report["findings"] if row["verdict"] in ("fails", "warns")]
    return {f"{row['verdict']} {row['name']}" for row in rows}


def compare(directory, name, transport, disturbance, number):
    path = directory / f"{name} {transport} {disturbance} {number}.json"
    probe(name, transport, disturbance, path)

    report = json.loads(path.read_text())
    quiet = json.loads((directory / f"{name} {transport} quiet.json").read_text())
    extra = accusations_in(report) - accusations_in(quiet)
    missing = accusations_in(quiet) - accusations_in(report)

    verdict = f"extra {sorted(extra)}, missing {sorted(missing)}" if extra | missing else "the same"
    more_skipped = report["summary"]["skipped"] - quiet["summary"]["skipped"]
    counts = f"{report['summary']['unconfirmed']} unconfirmed, {more_skipped} more skipped"
    print(f"{path.stem}: {verdict}; {counts}; {report['seconds']:.0f} s", flush=True)
    return not extra | missing


def main():
    directory = Path(sys.argv[1])
    directory.mkdir(exist_ok=True)
    for name, transport in TARGETS:
        path = directory / f"{name} {transport} quiet.json"
        if not path.exists():
            probe(name, transport, "quiet", path)

    agreements = []
    for disturbance in sys.argv[2:] or DISTURBANCES:
        with ExitStack() as stack:
            if disturbance == "busy":
                stack.enter_context(busy_loops())

            # The runs go at the same time, which only adds to the disturbance.
            pool = stack.enter_context(ThreadPoolExecutor(REPEATS * len(TARGETS)))
            runs = [
                pool.submit(compare, directory, *target, disturbance, number)
                for number in range(1, REPEATS + 1)
                for target in TARGETS
            ]
            agreements += [run.result() for run in runs]
    sys.exit(not all(agreements))


if __name__ == "__main__":
    main()

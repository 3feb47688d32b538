"""How many of the buggy server's bugs `probe --explore` finds, with no written scenario.

python -m tests.bench.explore [SECONDS [SEED]]

Each bug gets its own run, on the transport of its first row in bugs.py and in both eras. A run is
interrupted at its first finding. The server with no bug comes first, and must have none.
"""

import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from inspector.cases.named_tools import as_flags
from tests.inspector.probe.bugs import BUGGY_SERVER, SERVER_BUGS, TOOLS
from tests.support import REFINSPECT, listening

RUNS_AT_ONCE = 3


def first_finding(bug, transport, seconds, seed):
    with ExitStack() as stack:
        target = ["--", *BUGGY_SERVER, bug]
        if transport == "http":
            target = ["--url", stack.enter_context(listening(*BUGGY_SERVER, bug, "http")).url]

        options = ["--explore", seconds, "--seed", seed, "--no-capture", *as_flags(TOOLS)]
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        probe = subprocess.Popen(
            [*REFINSPECT, "probe", *options, *target],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

        began = time.monotonic()
        class_name = None
        for line in stack.enter_context(probe).stderr:
            found = re.search(r"shows ([\w-]+) in", line)
            if found and class_name is None:
                class_name = found[1]
                print(f"{bug} on {transport}: {class_name}, {time.monotonic() - began:.0f} s")
                probe.send_signal(signal.SIGINT)

    if class_name is None:
        print(f"{bug} on {transport}: nothing")
    return class_name


def main(seconds="60", seed="1"):
    transports = {row.bug: row.transport for row in reversed(SERVER_BUGS)}
    runs = [("none", "stdio"), ("none", "http"), *reversed(transports.items())]

    with ThreadPoolExecutor(RUNS_AT_ONCE) as pool:
        classes = list(pool.map(lambda run: first_finding(*run, seconds, seed), runs))

    print(f"false findings: {[name for name in classes[:2] if name]}")
    print(f"found {sum(name is not None for name in classes[2:])} of {len(transports)} bugs")


if __name__ == "__main__":
    main(*sys.argv[1:])

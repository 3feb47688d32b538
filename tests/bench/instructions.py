"""Machine instructions for one piped `echo` call on stdio: `python -m tests.bench.instructions`.

Timings are noisy, and this count is not. Give the folders of other checkouts to compare with them.
It needs valgrind.
"""

import os
import re
import subprocess
import sys
import tempfile

from inspector.traffic.requests import initialize_params
from inspector.values.lenient import dumps
from refserver.protocol.messages import notification, request
from tests.bench.load import MARK, echo_call
from tests.support import LEGACY, MODERN, ROOT

FEW, MANY = 500, 2500


def opening(revision):
    if revision == MODERN:
        return []
    return [
        dumps(request("opening", "initialize", initialize_params(revision, {}))),
        dumps(notification("notifications/initialized", {})),
    ]


def instructions_for(checkout, revision, calls):
    """For a whole process, from its start to its exit."""
    frames = opening(revision) + [echo_call(number, revision) for number in range(calls)]
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    with tempfile.TemporaryDirectory() as captures:
        environment = {"PYTHONHASHSEED": "0", "REFSERVER_CAPTURE_DIR": captures}
        done = subprocess.run(
            [*counter, sys.executable, "-m", "refserver", "stdio", "--grace", "600"],
            input=b"\n".join(frames),
            capture_output=True,
            cwd=checkout,
            env={"PATH": os.environ["PATH"], **environment},
        )
    assert done.stdout.count(MARK) == calls, done.stderr
    return int(re.search(rb"I\s+refs:\s+([\d,]+)", done.stderr)[1].replace(b",", b""))


def report(checkout):
    # Compile the source first, so that the first count does not include that.
    subprocess.run([sys.executable, "-m", "compileall", "-q", "refserver"], cwd=checkout)
    for revision in (MODERN, LEGACY):
        few = instructions_for(checkout, revision, FEW)
        many = instructions_for(checkout, revision, MANY)
        for_a_call = (many - few) // (MANY - FEW)
        for_the_rest = (few - FEW * for_a_call) // 10**6
        print(f"{checkout}, {revision}: {for_a_call:,} a call; {for_the_rest} million to start")


if __name__ == "__main__":
    for checkout in sys.argv[1:] or [ROOT]:
        report(checkout)

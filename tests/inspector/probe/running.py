"""Running `refinspect probe` against the broken server, or any other."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.inspector.probe.agreement import assert_check_agrees
from tests.support import TIMEOUT, listening, run_cli

BROKEN = (sys.executable, "-IS", str(Path(__file__).with_name("broken_server.py")))

# A server that hangs does so for ever, so any timeout shows it.
HANG_TIMEOUT = 0.2


def run_probe(*arguments, timeout=TIMEOUT):
    return run_cli("refinspect", "probe", "--timeout", timeout, *arguments)


def probe(*arguments, timeout=TIMEOUT, capture=None):
    """Return the exit status and the report. With a capture, `check` must agree with them."""
    options = ["--capture", capture] if capture else []
    done = run_probe("--json", *options, *arguments, timeout=timeout)
    assert done.stdout, done.stderr

    report = json.loads(done.stdout)
    if capture:
        assert_check_agrees(report, capture)
    return done.returncode, report


@contextmanager
def target_of(transport, stdio, http):
    if transport == "stdio":
        yield "--", *stdio
    else:
        with listening(*http) as process:
            yield "--url", process.url


def broken(faults, transport):
    return target_of(transport, (*BROKEN, faults), (*BROKEN, faults, "http"))


def only(*patterns):
    options = []
    for pattern in patterns:
        options += ["--only", pattern]
    return options

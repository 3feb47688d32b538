"""Running `refinspect probe` against the broken server, or any other."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import trio

from inspector.cases import catalogue
from inspector.client.target import Target
from inspector.probe import report
from inspector.probe.run import Probe
from inspector.probe.setup import Setup
from inspector.system.url import Url
from refserver.events.capture import Capture
from tests.inspector.probe.agreement import assert_check_agrees
from tests.support import TIMEOUT, listening, run_cli

BROKEN = (sys.executable, "-ES", str(Path(__file__).with_name("broken_server.py")))

# A server that hangs does so for ever, so any timeout shows it.
HANG_TIMEOUT = 0.2


def run_probe(*arguments, timeout=TIMEOUT):
    return run_cli("refinspect", "probe", "--timeout", timeout, *arguments)


def probe(*arguments, timeout=TIMEOUT, capture=None):
    """Return the exit status and the report. With a capture, `check` must agree with them."""
    options = ["--capture", capture] if capture else []
    done = run_probe("--json", *options, *arguments, timeout=timeout)
    assert done.stdout, done.stderr

    whole = json.loads(done.stdout)
    if capture:
        assert_check_agrees(whole, capture)
    return done.returncode, whole


def as_report(one_run, target=""):
    """The JSON report of a probe that has run in this process."""
    about = report.About(target, "", one_run.eras)
    return json.loads(report.as_json(about, one_run.results(), lambda result: {"again": ""}))


def row_for(faults, transport, name, capture, timeout=TIMEOUT):
    """Run one case against the broken server, without the cost of starting the command."""
    cases = [case for case in catalogue.server_cases() if case.name == name]
    tools = {"echo": ("echo", "text"), "slow": ("sleep", "seconds")}

    async def run_case(target):
        one_run = Probe(Setup(target, tools, timeout), Capture("refinspect probe", capture))
        await one_run.find_eras(("legacy",))
        await one_run.run(one_run.plan(cases), lambda result: None)
        return as_report(one_run, str(target))

    if transport == "stdio":
        whole = trio.run(run_case, Target(command=(*BROKEN, faults)))
    else:
        with listening(*BROKEN, faults, "http") as server:
            whole = trio.run(run_case, Target(Url.parse(server.url)))

    assert_check_agrees(whole, capture)
    lists, row = whole["findings"]
    assert lists["verdict"] == "passes"
    return row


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

"""A driver that takes commands. Our own client passes each case, and a naive one fails it."""

import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
import trio

from inspector.cases import catalogue, files, for_clients
from inspector.probe.clients.command_driver import CommandDriver
from inspector.probe.clients.run import ClientProbe
from inspector.system.clock import WakingClock
from refserver.events.capture import Capture
from tests.inspector.probe.agreement import assert_check_agrees
from tests.inspector.probe.bugs import CLIENT_BUGS
from tests.inspector.probe.running import as_report, only
from tests.peers.node import PEERS, REASON, has_peers
from tests.support import TIMEOUT, forked, need, run_cli

NAIVE = (sys.executable, "-ES", str(Path(__file__).with_name("naive_driver.py")))
CASES = catalogue.client_cases()
# The scenarios that the buggy client has a bug for, and the single responses, have other tests.
WITH_A_BUG = {row.case for row in CLIENT_BUGS}
FOR_THE_NAIVE = [case for case in CASES if case.is_scenario and case.name not in WITH_A_BUG]

# The naive client stalls for ever, so a short timeout shows it.
SHORT_TIMEOUT = 0.4


def report_of(command, transport, cases, capture, eras=("modern", "legacy"), timeout=TIMEOUT):
    driver = CommandDriver(tuple(map(str, command)), transport, TIMEOUT, TIMEOUT)
    probe = ClientProbe(driver, Capture("refinspect probe-client", capture))

    async def run():
        async with driver.running():
            await probe.find_eras(eras)
            driver.timeout = timeout
            await probe.run(probe.plan(cases), lambda result: None)

    trio.run(run, clock=WakingClock())
    whole = as_report(probe)
    assert_check_agrees(whole, capture)
    return whole["findings"]


def impatient(case):
    """The naive client has no timeouts of its own to wait out."""
    row = files.as_rows([case])[0]
    return for_clients.read({**row, "patience": 0})


def first_transport(case):
    return "http" if "http" in case.transports else "stdio"


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_our_own_client_passes_every_case(transport, capture):
    cases = [case for case in CASES if first_transport(case) == transport]
    # Nothing tells a client which call has failed, so these end only with the probe's timeout.
    cases = [case for case in cases if transport == "http" or case.conduct.expect != "wait"]

    rows = report_of(forked("inspector.driver"), transport, cases, capture)

    assert {row["case"] for row in rows} == {case.name for case in cases}
    assert [row for row in rows if row["verdict"] not in ("passes", "differs")] == []

    # The checks agree that all that is called valid is so. A content type of the future is not,
    # nor an embedded resource from a server that has not declared resources, nor a result that
    # repeats the application's URI although that is not ASCII.
    invalid = {row["case"] for row in rows if not row["valid_input"]}
    unusual = {case.name for case in cases if case.conduct.family == "unusual"}
    assert invalid & unusual <= {"block-unknown", "block-resource", "headers/uri-not-ascii"}


PARTS = 4


@pytest.mark.parametrize("part", range(PARTS))
def test_each_case_fails_a_naive_client(part, tmp_path):
    unfailed = {case.name: impatient(case) for case in FOR_THE_NAIVE[part::PARTS]}

    for mood in ("brittle", "careless", "eager"):
        for transport in ("http", "stdio"):
            cases = [case for case in unfailed.values() if transport in case.transports]
            capture = tmp_path / f"{mood}-{transport}.jsonl"
            rows = report_of((*NAIVE, mood), transport, cases, capture, timeout=SHORT_TIMEOUT)
            for row in rows:
                if row["verdict"] in ("fails", "warns"):
                    unfailed.pop(row["case"], None)

    assert list(unfailed) == []


# A driver around the naive one. It ends when a command has this text, or stops reading.
MOODY = f"""
import os, sys, time
mood, text = sys.argv[1:]
class Input:
    def __iter__(self):
        for line in sys.__stdin__:
            if text in line and mood == "raises":
                raise KeyError("kiwi")
            if text in line:
                os._exit(3) if mood == "dies" else time.sleep(600)
            yield line
sys.stdin = Input()
sys.argv = ["", "careless"]
exec(open({NAIVE[-1]!r}).read())
"""
AROUND = [
    "tools/error-needs-no-output",
    "crossing/twenty-calls",
    "capabilities/*",
    "headers/uri-escaped",
]


@pytest.mark.parametrize(
    ("mood", "verdict", "class_name"),
    [("dies", "fails", "client-died"), ("blocks", "warns", "client-mishandles-response")],
)
def test_only_the_case_that_stops_the_process_is_blamed(mood, verdict, class_name, capture):
    cases = [case for case in CASES if any(fnmatchcase(case.name, glob) for glob in AROUND)]
    cases = [case for case in cases if case.name != "capabilities/completion-before-its-capability"]
    command = (sys.executable, "-c", MOODY, mood, "note://Host")

    rows = report_of(command, "http", cases, capture, ("modern",), timeout=1.5)

    accused = [row for row in rows if row["verdict"] in ("fails", "warns")]
    assert [(row["case"], row["verdict"], row["classes"]) for row in accused] == [
        ("headers/uri-escaped", verdict, [class_name])
    ]


def test_one_crash_in_cases_about_different_things_is_one_cause(capture):
    cases = [case for case in CASES if case.name in ("headers/uri-escaped", "rounds/of-read")]
    command = (sys.executable, "-c", MOODY, "raises", '"read"')

    rows = report_of(command, "http", cases, capture, ("modern",))

    first, second = [row for row in rows if row["verdict"] == "fails"]
    assert first["cause"] == second["cause"]
    assert first["crash"].startswith("KeyError: 'kiwi'")


def test_a_token_in_the_query_is_named(capture):
    cases = [case for case in CASES if case.name == "sign-in/plain"]

    rows = report_of((*NAIVE, "leaky"), "http", cases, capture, ("modern",))

    assert [row["classes"] for row in rows if row["case"] != "plain"] == [["token-in-query"]]


def test_a_short_driver_under_commands_is_told_what_to_write():
    done = run_cli("refinspect", "probe-client", "--commands", "--", sys.executable, "-c", "pass")

    assert done.returncode == 2
    assert b"does not take commands: it exited with status 0" in done.stderr


@pytest.mark.parametrize(
    ("program", "name"), [(sys.executable, "commands.py"), ("node", "commands.mjs")]
)
def test_the_drivers_of_the_official_clients_use_each_command(program, name):
    need(program != "node" or has_peers(), REASON)
    cases = only("sign-in/refresh", "subscriptions/delivers", "withheld/call", "tasks/completes")
    cases += only("shapes/*-least", "shapes/answer-[fitrn]*")

    options = ["--commands", "--json", "--timeout", TIMEOUT, *cases]
    done = run_cli("refinspect", "probe-client", *options, "--", program, PEERS / "drivers" / name)

    rows = json.loads(done.stdout)["findings"]
    unpassed = [(row["case"], row.get("skipped")) for row in rows if row["verdict"] != "passes"]
    lacks_tasks = [("tasks/completes", "the client does not declare tasks")]
    # It ends a subscription by closing the stream, and sends the notification as well.
    cancels_twice = [("subscriptions/delivers", None)]
    assert unpassed == (cancels_twice if program == "node" else lacks_tasks)

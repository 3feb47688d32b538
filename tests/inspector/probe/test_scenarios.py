"""Every scenario finds a bug of the buggy server, and none accuses it when it has no bug."""

import re
from contextlib import ExitStack

import pytest
import trio

from inspector.capture.reader import CaptureReader
from inspector.cases import catalogue
from inspector.cases.named_tools import OWN_TOOLS
from inspector.client.target import Target
from inspector.commands.opening import _case_in
from inspector.probe import run, schedule
from inspector.probe.setup import Setup
from inspector.system.url import Url
from refserver.events.capture import Capture
from tests.inspector.commands.test_limits import UNRULY
from tests.inspector.probe.agreement import assert_check_agrees
from tests.inspector.probe.bugs import BUGGY_SERVER, HERE, SERVER_BUGS, TOOLS
from tests.inspector.probe.running import as_report, run_probe
from tests.inspector.ui.driving import drive
from tests.support import MODERN, TIMEOUT, forked, http_process, listening

CASES = {case.name: case for case in catalogue.server_cases()}
# test_derived.py has those that use what a server offers.
SCENARIOS = [case for case in catalogue.server_scenarios() if not case.uses_offers]
A_RACE = "cancellation/as-calls-end"
BOTH_ERAS = ("modern", "legacy")
# The bugs wait for most of their time, so many run at once.
BATCHES = 4
# A bug that loses a response does so for ever, so a short timeout shows it.
SHORT_TIMEOUT = 1


def target_with(bug, transport, servers):
    if transport == "stdio":
        return Target(command=(*BUGGY_SERVER, bug))
    server = servers.enter_context(listening(*BUGGY_SERVER, bug, "http"))
    return Target(Url.parse(server.url))


async def report_of(target, cases, eras, timeout, capture, tools=TOOLS):
    probe = run.Probe(Setup(target, tools, timeout), Capture("refinspect probe", capture))
    await probe.find_eras(eras)
    await probe.run(probe.plan(cases), lambda result: None)
    return as_report(probe)


def test_every_scenario_and_every_bug_has_a_row():
    sources = "".join(path.read_text() for path in (HERE / "buggy_server").glob("[!_]*.py"))
    assert set(re.findall(r'bug\("([\w-]+)"\)', sources)) == {row.bug for row in SERVER_BUGS}
    assert {case.name for case in SCENARIOS} <= {row.case for row in SERVER_BUGS}


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_each_bug_is_named(batch, tmp_path):
    rows = SERVER_BUGS[batch::BATCHES]
    captures = {row: tmp_path / f"{index}.jsonl" for index, row in enumerate(rows)}
    reports = {}

    async def try_bug(row, target):
        cases = [] if row.case == "lists" else [CASES[row.case]]
        reports[row] = await report_of(target, cases, (row.era,), SHORT_TIMEOUT, captures[row])

    with ExitStack() as servers:
        targets = [target_with(row.bug, row.transport, servers) for row in rows]
        async with trio.open_nursery() as nursery:
            for row, target in zip(rows, targets, strict=True):
                nursery.start_soon(try_bug, row, target)
                await trio.sleep(0.1)

    misnamed = []
    for row in rows:
        assert_check_agrees(reports[row], captures[row])
        result = reports[row]["findings"][-1]
        is_named = result["verdict"] in ("fails", "warns") and row.class_name in result["classes"]
        is_scenario = row.case in CASES and CASES[row.case].is_scenario
        if not is_named or (is_scenario and not result["proof"]):
            misnamed.append((row, result))
    assert misnamed == []


def not_passed(report):
    """On a busy machine a case may have to run again, and a race may not take place."""
    rows = [row for row in report["findings"] if row["verdict"] not in ("passes", "unconfirmed")]
    return [row for row in rows if (row["case"], row["verdict"]) != (A_RACE, "skipped")]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_with_no_bug_every_scenario_passes(transport, capture):
    with ExitStack() as servers:
        target = target_with("none", transport, servers)
        whole = await report_of(target, SCENARIOS, BOTH_ERAS, TIMEOUT, capture)

    assert_check_agrees(whole, capture)
    assert not_passed(whole) == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_refserver_passes_every_scenario(transport, capture):
    with ExitStack() as servers:
        app = "refserver.showcase.whole_suite:server"
        options = ["--page-size", 20, "--no-capture", "--app", app]
        target = Target(command=forked("refserver", "stdio", *options))
        if transport == "http":
            server = servers.enter_context(http_process(*options))
            target = Target(Url.parse(server.url))
        whole = await report_of(target, SCENARIOS, BOTH_ERAS, TIMEOUT, capture, OWN_TOOLS)

    # The conformance suite wants a schema of this server that some hosts refuse.
    assert [row for row in not_passed(whole) if row["case"] != "lists/schema-not-portable"] == []


def test_a_finding_is_one_sentence_with_the_frames_that_prove_it(capture):
    options = ["--only", "cancellation/id-zero", "--era", "modern", "--capture", capture]

    done = run_probe(*options, "--slow-tool", "sleep", "--", *BUGGY_SERVER, "cancel-of-id-zero")

    text = done.stdout.decode()
    assert re.search(r"why +notifications/progress for id 0 was sent .* its cancellation\n", text)
    assert f"refinspect open {capture} --case cancellation/id-zero@modern" in text

    proof = re.findall(r"^ +(\d+\.\d+) s ([→←] \S+)", text, re.MULTILINE)
    times = [float(time) for time, _ in proof]
    frames = [frame for _, frame in proof]
    assert times == sorted(times)
    assert (frames[0], frames[-1]) == ("→ tools/call", "← progress")
    assert "→ cancelled" in frames
    assert len(frames) <= 10

    async def see_the_picture(user):
        await user.sees("the case cancellation/id-zero@modern", "sent-after-cancel:", "id 0")
        await user.press("escape")
        await user.sees("Causes and cases")
        await user.press("escape", "z")
        await user.sees("tools/call sleep · cancellation/id-zero ")

    picture = _case_in(capture, "cancellation/id-zero")
    drive(see_the_picture, file=CaptureReader(capture), picture=picture)


async def test_a_tool_that_refuses_a_call_by_itself_is_not_blamed_for_the_sequence(capture):
    wrong_argument = {"slow": ("sleep", "minutes")}
    target = Target(command=(*BUGGY_SERVER, "none"))
    cases = [CASES["concurrency/finish-together"]]

    whole = await report_of(target, cases, ("modern",), TIMEOUT, capture, wrong_argument)

    assert whole["findings"][-1]["skipped"] == "the --slow-tool fails this call by itself too"


def test_over_http_a_large_frame_runs_alone_and_a_change_runs_apart_from_the_pages():
    planned = schedule.plan(catalogue.server_cases(), {"modern": MODERN}, "http")
    groups = [{planned[at][0].name for at in phase} for phase in schedule.phases(planned, "http")]

    assert sum(len(group) for group in groups) == len(planned)
    for name in ("frame-too-large", "concurrency/large-responses"):
        assert {name} in groups
    assert not any({"paging/cursor-twice", "subscriptions/delivers"} <= group for group in groups)


async def test_a_scenario_that_stops_after_a_fault_of_every_session_does_not_pass(capture):
    target = Target(command=(*UNRULY, "chatters"))
    cases = [CASES["progress/two-calls"]]
    tools = {"slow": ("t0", "seconds")}

    whole = await report_of(target, cases, ("legacy",), SHORT_TIMEOUT, capture, tools)

    assert [row["verdict"] for row in whole["findings"]] == ["fails", "skipped"]

"""The probe for clients. `check` must agree with each of its verdicts."""

import json
import sys
from pathlib import Path

import msgspec
import pytest

from inspector.cases import catalogue, for_clients
from inspector.probe.clients.run import ClientProbe
from inspector.probe.clients.short_driver import ShortDriver
from refserver.events.capture import Capture
from refserver.protocol import revisions
from tests.inspector.probe.agreement import assert_check_agrees
from tests.inspector.probe.running import as_report, only
from tests.peers.node import PEERS, REASON, has_peers
from tests.support import (
    ROOT,
    TIMEOUT,
    events_in,
    eventually,
    forked,
    is_running,
    listening,
    need,
    run_cli,
)

FAULTY = (sys.executable, "-ES", str(Path(__file__).with_name("faulty_client.py")))
CASES = {case.name: case for case in catalogue.client_cases()}
# HTTP is first, because it needs one process less.
LEGACY_FIRST = [("http", "legacy"), ("http", "modern"), ("stdio", "legacy"), ("stdio", "modern")]


def applies(case, transport, era):
    eras = case.eras or [revisions.ERAS[each] for each in case.revisions or revisions.ALL]
    return transport in case.transports and era in eras


def cases_for(way, preferred_ways):
    """To save time, each case runs only in the first of the ways to which it applies."""
    cases = []
    for case in CASES.values():
        applying = [each for each in preferred_ways if applies(case, *each)]
        if applying[:1] == [way]:
            cases.append(case)
    return cases


def ways_with_cases(preferred_ways):
    return [way for way in preferred_ways if cases_for(way, preferred_ways)]


def shortened(case):
    """Length makes no difference to the faulty client."""
    if case.name not in ("result-12-mb", "blocks-many"):
        return case

    frames = []
    for step in case.frames:
        frame = step.send.replace("${repeat:12000000:", "${repeat:1200000:")
        frames.append(frame.replace("${repeat:5000:,", "${repeat:50:,"))
    return for_clients.read({**msgspec.to_builtins(case.written), "send": frames})


def probe_client(capture, *arguments):
    options = ["--json", "--timeout", TIMEOUT, "--capture", capture]
    done = run_cli("refinspect", "probe-client", *options, *arguments)
    assert done.stdout, done.stderr

    whole = json.loads(done.stdout)
    assert_check_agrees(whole, capture)
    return done.returncode, whole["findings"]


async def rows_for(client, era, cases, capture):
    """Like `probe_client`, without the cost of starting the command."""
    probe = ClientProbe(client, Capture("refinspect probe-client", capture))
    await probe.find_eras((era,))
    await probe.run(probe.plan(cases), lambda result: None)

    whole = as_report(probe)
    assert_check_agrees(whole, capture)
    return whole["findings"]


def faulty(faults, transport="stdio", timeout=TIMEOUT):
    return ShortDriver((*FAULTY, faults), transport, timeout, TIMEOUT)


@pytest.mark.parametrize(("transport", "era"), ways_with_cases(LEGACY_FIRST))
async def test_check_agrees_on_every_case_against_a_faulty_client(transport, era, capture):
    cases = cases_for((transport, era), LEGACY_FIRST)
    cases = [shortened(case) for case in cases if not case.is_scenario]
    faults = f"{era},capable,misreads,dies,trims,no-initialized"

    # This client often waits for ever. The two must agree even where it was only slow.
    rows = await rows_for(faulty(faults, transport, timeout=0.5), era, cases, capture)

    assert {row["case"] for row in rows} >= {case.name for case in cases}
    assert [row["name"] for row in rows if row["verdict"] == "skipped"] == []


@pytest.mark.parametrize(
    ("faults", "case", "symptom", "verdict", "level"),
    [
        ("none", "cut-short", "recovers", "passes", None),
        ("logs", "notification-first", "recovers", "passes", None),
        ("joins", "text-escaped", "recovers", "passes", None),
        ("retries", "error-plain", "recovers", "passes", None),
        ("floods", "cut-short", "stalls", "fails", None),
        ("is-killed", "cut-short", "dies", "fails", None),
        ("none", "ping", "recovers", "fails", "MUST"),
        ("capable", "request-roots", "recovers", "fails", "MUST"),
        # A fault in every session hides no other.
        ("no-initialized", "ping", "recovers", "fails", "MUST"),
        ("no-initialized,capable", "request-roots", "recovers", "fails", "MUST"),
        ("capable,trims", "cursor-opaque", "recovers", "fails", "MUST"),
        ("any-line", "log-first", "misreads", "fails", "MUST"),
        # No clause says what a client must do with these, so they break only our policy.
        ("any-line", "notification-first", "misreads", "warns", "advice"),
        ("dies", "a-key-in-result", "dies", "warns", "advice"),
        ("exits-13", "a-key-in-result", "stalls", "warns", "advice"),
        ("gives-up", "cut-short", "gives up the session", "warns", "advice"),
        ("misreads", "id-unknown-first", "misreads", "warns", "advice"),
        ("none", "request-roots", None, "skipped", None),
    ],
)
async def test_each_symptom_is_caught(faults, case, symptom, verdict, level, capture):
    *_, row = await rows_for(faulty(faults), "legacy", [CASES[case]], capture)

    assert (row["symptom"], row["verdict"], row["level"]) == (symptom, verdict, level)


@pytest.mark.parametrize(
    ("case", "verdict", "level"),
    [("session-none", "passes", None), ("session-expired", "fails", "MUST")],
)
async def test_a_new_session_is_needed_only_after_a_404(case, verdict, level, capture):
    [row] = await rows_for(faulty("capable", "http"), "legacy", [CASES[case]], capture)

    assert (row["verdict"], row["level"]) == (verdict, level)


@pytest.mark.parametrize(
    "case", ["round-state-only", "round-roots", "rounds/three", "rounds/with-meta"]
)
async def test_a_client_need_not_retry_after_input_required(case, capture):
    *_, row = await rows_for(faulty("modern,capable"), "modern", [CASES[case]], capture)

    assert (row["symptom"], row["verdict"]) == ("recovers", "differs")
    assert "allowed" in row["why"]


async def test_a_stall_that_does_not_recur_is_unconfirmed(capture, tmp_path, monkeypatch):
    monkeypatch.setenv("MARK_FILE", str(tmp_path / "mark"))
    client = faulty("stalls-once", timeout=2)

    *_, row = await rows_for(client, "legacy", [CASES["cut-short"]], capture)

    assert (row["verdict"], row["classes"]) == ("unconfirmed", [])


async def test_a_client_that_stalls_gets_a_warning_and_its_children_are_ended(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("CHILD_FILE", str(tmp_path / "child"))
    stalling = faulty("stalls")
    probe = ClientProbe(stalling)
    await probe.find_eras(("legacy",))

    # The plain session has had ample time. The stall never ends, so any timeout shows it.
    stalling.timeout = 0.1
    await probe.run(probe.plan([CASES["cut-short"]]), lambda result: None)

    result = probe.results()[-1]
    assert (result.symptom, result.verdict) == ("stalls", "warns")
    child = int((tmp_path / "child").read_text())
    await eventually(lambda: not is_running(child))


def test_what_the_client_sends_is_reported_once_and_the_run_is_a_capture(capture):
    options = ["--transport", "stdio", *only("bom", "round-state-only")]
    status, rows = probe_client(capture, *options, "--", *FAULTY, "no-initialized")

    assert status == 1
    failed = [row["name"] for row in rows if row["verdict"] == "fails"]
    assert failed == ["sends/initialized-missing@legacy"]
    assert rows[-1]["skipped"] == "the client does not support the modern era"

    labels = {frame["case"] for frame in events_in(capture, "frame")}
    assert labels == {"plain@modern", "plain@legacy", "bom@legacy"}


def test_a_driver_that_fails_the_plain_session_is_told_why():
    done = run_cli("refinspect", "probe-client", "--transport", "stdio", "--", *FAULTY, "one-call")

    assert done.returncode == 2
    assert b'never called echo with the text "second"' in done.stderr


def test_one_case_is_served_until_stopped():
    serve = forked("inspector", "probe-client", "--serve", "c-meta-string")
    with listening(*serve, "--port", 0) as server:
        over_http = ["--url", server.url]
        over_stdio = ["--", *serve, "--transport", "stdio"]

        for target in (over_http, over_http, over_stdio):
            done = run_cli("refinspect", "call", "echo", "text=a", *target)
            assert b"_meta is not an object" in done.stderr


@pytest.mark.parametrize(
    ("program", "name", "transport", "era"),
    [(sys.executable, "driver.py", "stdio", "legacy"), ("node", "driver.mjs", "http", "modern")],
    ids=["python", "typescript"],
)
def test_the_drivers_in_the_docs_run(program, name, transport, era, capture):
    need(program != "node" or has_peers(), REASON)
    script = PEERS / "drivers" / name
    assert script.read_text() in (ROOT / "docs/probe-client.md").read_text()

    options = ["--transport", transport, "--era", era, "--only", "plain"]
    _, rows = probe_client(capture, *options, "--", program, script)

    assert [row["verdict"] for row in rows] == ["passes"]

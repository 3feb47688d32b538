"""The probe for clients."""

import json
import sys
from pathlib import Path

import pytest
import trio

from inspector.capture.follow import read_whole
from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.raw_http import Unreachable, Url
from inspector.client.session import CallFailed, open_session
from inspector.client.target import Target
from inspector.probe.clients import catalogue, driver
from inspector.probe.clients.run import ClientProbe
from inspector.wire.examples import answer_to
from refserver.events.capture import Capture
from refserver.handlers.exceptions import leaves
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

FAULTY = (sys.executable, "-IS", str(Path(__file__).with_name("faulty_client.py")))


def probe_client(*arguments):
    done = run_cli("refinspect", "probe-client", "--json", "--timeout", TIMEOUT, *arguments)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["findings"]


def faulty(fault, *options):
    return probe_client("--transport", "stdio", *options, "--", *FAULTY, fault)


class OwnClient(driver.Driver):
    """Runs the inspector's client as a task, to save hundreds of process starts."""

    async def _run_process(self, stage, server, is_busy):
        run = driver.Run(stage)
        if self.transport == "stdio":
            target = Target(command=tuple(server))
        else:
            target = Target(Url.parse(server[0]))

        # Era detection falls back to legacy after two seconds, which a busy machine may exceed.
        is_modern = stage.eras == ("modern",)
        contact = Contact(target, None, CAPABILITIES, "modern" if is_modern else None)

        is_busy(False)
        try:
            async with open_session(contact, 600) as session:
                session.answer = answer
                await session.listed("tools/list")
                may_stall = stage.case.expect == "wait" and stage.case.family == "broken"
                if may_stall and self.transport == "stdio":
                    lines = await call_twice_without_waiting(session, stage)
                else:
                    lines = [await echo(session, "first"), await echo(session, "second")]
            run.printed = [driver._printed(json.dumps(line).encode()) for line in lines]
            run.status = 0
        except* (Unreachable, CallFailed) as raised:
            run.status = 1
            run.stderr = str(leaves(raised)[0])
        return run


async def answer(question):
    return answer_to(question)


async def echo(session, text):
    try:
        return await session.request("tools/call", {"name": "echo", "arguments": {"text": text}})
    except CallFailed as failure:
        return {"error": str(failure)}


async def call_twice_without_waiting(session, stage):
    """For a case that lets the first call wait for ever.

    stdio keeps order, so the second response proves that the client has read the broken frame.
    """
    lines = [{"error": "no response"}]

    async def call_first():
        lines[0] = await echo(session, "first")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call_first)
        while not stage.is_delivered:
            await stage.changed.park()
        lines.append(await echo(session, "second"))
        nursery.cancel_scope.cancel()
    return lines


@pytest.mark.parametrize(
    ("transport", "era"), [("stdio", "modern"), ("stdio", "legacy"), ("http", None)]
)
async def test_the_inspectors_own_client_has_no_fails_and_no_warns(transport, era, tmp_path):
    probe = ClientProbe(OwnClient((), transport, TIMEOUT, TIMEOUT), Capture("test", tmp_path / "c"))
    await probe.find_eras((era,) if era else ("modern", "legacy"))
    await probe.run(probe.plan(catalogue.built_in()), lambda finding: None)
    assert [
        (each.name, each.reason)
        for each in probe.findings
        if each.verdict not in ("passes", "differs")
    ] == []
    assert len(probe.findings) > 90
    # What is called valid is so by the checks too, but for a content type of the future.
    accused = {
        each.case.partition("@")[0]
        for each in read_whole(tmp_path / "c")[0].exchanges
        if any(note.party == "server" for note in each.notes)
    }
    assert accused & {case.name for case in catalogue.built_in() if case.family == "unusual"} == {
        "block-unknown"
    }


def test_the_released_sample_loads():
    assert len(catalogue.load([ROOT / "tests/samples/client-cases-v1.toml"], [])) == 2


@pytest.mark.parametrize(
    ("fault", "case", "symptom", "verdict"),
    [
        ("none", "cut-short", "recovers", "passes"),
        ("floods", "cut-short", "stalls", "fails"),
        ("dies", "a-key-in-result", "dies", "fails"),
        ("gives-up", "cut-short", "gives up the session", "warns"),
        ("misreads", "id-unknown-first", "misreads", "warns"),
        ("logs", "notification-first", "recovers", "passes"),
        ("joins", "text-escaped", "recovers", "passes"),
        ("retries", "error-plain", "recovers", "passes"),
        ("none", "ping", "recovers", "fails"),
        ("none", "round-state-only", None, "skipped"),
        ("none", "request-roots", None, "skipped"),
    ],
)
def test_each_symptom_is_caught(fault, case, symptom, verdict):
    status, [finding] = faulty(fault, "--only", case)
    assert (finding["symptom"], finding["verdict"], status) == (
        symptom,
        verdict,
        verdict == "fails",
    )


async def test_a_client_that_stalls_gets_a_warning_and_its_children_are_ended(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("CHILD_FILE", str(tmp_path / "child"))
    probe = ClientProbe(driver.Driver((*FAULTY, "stalls"), "stdio", TIMEOUT, TIMEOUT))
    await probe.find_eras(("legacy",))

    # The plain session has had ample time. The stall never ends, so any timeout shows it.
    probe.driver.timeout = 0.1
    cases = [case for case in catalogue.built_in() if case.name == "cut-short"]
    await probe.run(probe.plan(cases), lambda finding: None)

    [finding] = probe.findings
    assert (finding.symptom, finding.verdict) == ("stalls", "warns")
    child = int((tmp_path / "child").read_text())
    await eventually(lambda: not is_running(child))


def test_a_client_that_takes_any_line_for_its_response_is_found_by_the_wire_alone():
    _, findings = faulty("any-line", "--only", "notification*", "--only", "*-first")
    assert (
        sum((each["verdict"], each["symptom"]) == ("fails", "misreads") for each in findings) >= 5
    )


def test_what_the_client_sends_is_checked_and_the_run_is_a_capture(tmp_path):
    status, findings = faulty("no-initialized", "--only", "bom", "--capture", tmp_path / "c")
    assert (status, findings[0]["name"]) == (1, "sends/initialized-missing@legacy")
    assert {frame["case"] for frame in events_in(tmp_path / "c", "frame")} == {
        "plain@modern",
        "plain@legacy",
        "bom@legacy",
    }


def test_a_driver_that_fails_the_plain_session_is_told_why():
    done = run_cli("refinspect", "probe-client", "--transport", "stdio", "--", *FAULTY, "one-call")
    assert done.returncode == 2 and b'never called echo with the text "second"' in done.stderr


def test_one_case_is_served_until_stopped():
    serve = forked("inspector", "probe-client", "--serve", "c-meta-string")
    with listening(*serve, "--port", 0) as server:
        for target in (
            ["--url", server.url],
            ["--url", server.url],
            ["--", *serve, "--transport", "stdio"],
        ):
            assert (
                b"_meta is not an object"
                in run_cli("refinspect", "call", "echo", "text=a", *target).stderr
            )


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    "command", [(sys.executable, "driver.py"), ("node", "driver.mjs")], ids=["python", "typescript"]
)
def test_the_drivers_in_the_docs_run(command, transport):
    need(command[0] != "node" or has_peers(), REASON)
    script = PEERS / "drivers" / command[1]
    _, findings = probe_client(
        "--transport",
        transport,
        "--only",
        "cursor-opaque",
        "--",
        command[0],
        script,
    )
    assert {each["verdict"] for each in findings} == {"passes"} and script.read_text() in (
        ROOT / "docs/probe.md"
    ).read_text()

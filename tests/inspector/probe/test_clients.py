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
    REFINSPECT,
    ROOT,
    TIMEOUT,
    events_in,
    eventually,
    is_running,
    listening,
    need,
    run_cli,
)

FAULTY = (sys.executable, "-IS", str(Path(__file__).with_name("faulty_client.py")))


def probe_client(*arguments):
    done = run_cli("refinspect", "probe-client", "--json", *arguments)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["findings"]


def faulty(fault, *options):
    return probe_client("--transport", "stdio", *options, "--", *FAULTY, fault)


class OwnClient(driver.Driver):
    """The inspector's client as a task, and not a process, which spares hundreds of starts. The wire is the same."""

    async def _run_process(self, stage, server, is_busy):
        async def answer(question):
            return answer_to(question)

        async def stop_waiting(scope):
            while not stage.is_delivered:
                await stage.changed.park()
            scope.deadline = trio.current_time() + 1

        run, target = (
            driver.Run(stage),
            Target(command=tuple(server)) if server[1:] else Target(Url.parse(server[0])),
        )
        is_busy(False)
        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.deadline = trio.current_time() + 3 * TIMEOUT
            # It stalls only where a case lets it, so no other wait needs to be short.
            if stage.case.expect == "wait" and stage.case.family == "broken":
                nursery.start_soon(stop_waiting, nursery.cancel_scope)
            try:
                async with open_session(Contact(target, None, CAPABILITIES), 600) as session:
                    session.answer = answer
                    await session.listed("tools/list")
                    for text in ("first", "second"):
                        try:
                            line = await session.request(
                                "tools/call", {"name": "echo", "arguments": {"text": text}}
                            )
                        except CallFailed as failure:
                            line = {"error": str(failure)}
                        run.printed.append(driver._printed(json.dumps(line).encode()))
                run.status = 0
            except* (Unreachable, CallFailed) as raised:
                run.status, run.stderr = 1, str(leaves(raised)[0])
            nursery.cancel_scope.cancel()
        return run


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


def test_there_are_enough_cases_and_the_released_sample_loads():
    cases = catalogue.built_in()
    assert (
        len(cases) > 100
        and sum("stdio" in each.transports and not (each.eras or each.revisions) for each in cases)
        > 60
    )
    assert len(catalogue.load([ROOT / "tests/samples/client-cases-v1.toml"], [])) == 2


@pytest.mark.parametrize(
    ("fault", "case", "symptom", "verdict"),
    [
        ("none", "cut-short", "recovers", "passes"),
        ("stalls", "cut-short", "stalls", "warns"),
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
def test_each_symptom_is_caught(fault, case, symptom, verdict, tmp_path, monkeypatch):
    monkeypatch.setenv("CHILD_FILE", str(tmp_path / "child"))
    status, [finding] = faulty(
        fault, "--only", case, "--timeout", 1 if fault == "stalls" else TIMEOUT
    )
    assert (finding["symptom"], finding["verdict"], status) == (
        symptom,
        verdict,
        verdict == "fails",
    )
    if fault == "stalls":
        trio.run(eventually, lambda: not is_running(int((tmp_path / "child").read_text())))


def test_a_client_that_takes_any_line_for_its_answer_is_found_by_the_wire_alone():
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
    serve = (*REFINSPECT, "probe-client", "--serve", "c-meta-string")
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
        "--timeout",
        TIMEOUT,
        "--",
        command[0],
        script,
    )
    assert {each["verdict"] for each in findings} == {"passes"} and script.read_text() in (
        ROOT / "docs/probe.md"
    ).read_text()

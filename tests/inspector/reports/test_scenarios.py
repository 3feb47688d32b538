"""A conversation that is exported as a scenario, and the bug report."""

import json

import pytest
import trio

from inspector.client.client import Client
from inspector.client.contact import CAPABILITIES
from inspector.client.links import open_link
from inspector.ui.own_server.demo import tour
from tests import support
from tests.inspector.compare.scripted import HANDSHAKE, call, text, write_capture
from tests.inspector.compare.test_run import recording
from tests.inspector.probe.running import probe
from tests.support import MODERN, forked, run_cli


def run_exported(capture):
    cases = capture.with_suffix(".json")
    run_cli("refinspect", "export", capture, "--format", "cases", "-o", cases)
    server = ("--", *forked("refserver", "stdio", "--no-capture"))
    _, report = probe("--cases", cases, "--only", "mine/conversation", *server)
    return json.loads(cases.read_text()), report["findings"]


async def test_the_demo_passes_as_scenarios_with_its_questions_and_its_cancellation(tmp_path):
    async with recording("stdio", tmp_path / "c") as target:
        await tour(target)

    cases, rows = run_exported(tmp_path / "c")
    verbs = {next(iter(step)) for case in cases["case"] for step in case.get("steps", ())}
    assert verbs >= {"request", "expect", "cancel"}
    assert [row.get("why", row["verdict"]) for row in rows] == ["passes"] * 2


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_answers_and_task_ids_are_carried_along(transport, tmp_path):
    async with recording(transport, tmp_path / "c") as target, open_link(target) as link:
        stateless = Client(link, MODERN, CAPABILITIES)
        task_id = (await support.call(stateless, "slow_compute", seconds=0.2))["result"]["taskId"]
        while "working" in str(await support.ask(stateless, "tasks/get", taskId=task_id)):
            await trio.sleep(0.05)

        session = Client(link, support.LEGACY, CAPABILITIES)
        await session.handshake()
        sent = await support.start_call(session, "ask", 77)
        question = await support.message_of(sent, "elicitation/create")
        answer = {"action": "accept", "content": {"name": "${Ada} \\x41"}}
        await session.send({"jsonrpc": "2.0", "id": question["id"], "result": answer})
        await support.answer_of(sent, 77)

    cases, rows = run_exported(tmp_path / "c")
    assert task_id not in json.dumps([case for case in cases["case"] if "steps" in case])
    assert [row.get("why", row["verdict"]) for row in rows] == ["passes"] * 2


def test_a_scenario_fails_where_another_text_is_returned(tmp_path):
    capture = write_capture(tmp_path / "c", *HANDSHAKE, call(1, "echo", text="a"), text(1, "b"))

    _, [row] = run_exported(capture)
    assert row["verdict"] == "fails"
    assert 'result.content[0].text is "a", not "b"' in row["why"]


def test_a_bug_report_leads_with_the_cause_and_folds_the_rest(tmp_path):
    server = forked("refserver", "stdio", "--no-capture")
    run_cli("refinspect", "call", "crash", "--capture", tmp_path / "c", "--", *server)

    done = run_cli("refinspect", "export", tmp_path / "c", "--filter", "tool:crash")
    unfolded, _, folded = done.stdout.decode().partition("<details>")

    assert unfolded.count("\n") < 20
    assert unfolded.index("error -32603") < unfolded.index("refserver stdio --no-capture")
    assert "s → tools/call crash" in unfolded
    assert "What the server printed" in folded and "RuntimeError" in folded


def test_a_bug_report_has_a_cancellation_in_its_place(tmp_path):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    capture = write_capture(
        tmp_path / "c", *HANDSHAKE, call(1, "a"), ("client", cancel), text(1, "late")
    )

    report = run_cli("refinspect", "export", capture, "--filter", "tool:a").stdout.decode()
    for marks in (
        ("tools/call a,", "→ notifications/cancelled", "result, id 1"),
        ('"a"', "requestId", "late"),
    ):
        positions = [report.rindex(mark) for mark in marks]
        assert positions == sorted(positions)

"""A call that is exported with what should happen, as a case that fails until it does."""

import json

import pytest
import trio

from inspector.cases import files, for_servers, project_file
from inspector.client.client import Client
from inspector.client.contact import CAPABILITIES
from inspector.client.links import open_link
from tests import support
from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.compare.scripted import HANDSHAKE, call, text, write_capture
from tests.inspector.compare.test_run import recording
from tests.inspector.probe.running import probe
from tests.support import MODERN, forked, run_cli


def exported(capture, *options):
    done = run_cli("refinspect", "export", capture, "--format", "cases", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["case"]


def verdicts_of(cases, tmp_path):
    """On refserver. Each case gets its position as its name."""
    named = [{**case, "name": f"mine/{number}"} for number, case in enumerate(cases)]
    (tmp_path / "cases.json").write_text(json.dumps({"version": 2, "case": named}))

    server = ("--", *forked("refserver", "stdio", "--no-capture"))
    _, report = probe("--cases", tmp_path / "cases.json", "--only", "mine/", *server)
    return [row["verdict"] for row in report["findings"]]


def test_a_case_expects_what_is_wished_and_not_what_was_recorded(tmp_path):
    capture = write_capture(tmp_path / "c", *HANDSHAKE, call(1, "echo", text="${a}"), text(1, "b"))
    wishes = {
        ("result",): "passes",
        ("result", "--expect-text", "${a}"): "passes",
        ("result", "--expect-text", "a"): "fails",
        ("result", "--expect-part", "{a}"): "passes",
        ("result", "--expect-part", "kiwi"): "fails",
        ("tool-error",): "fails",
        ("error",): "fails",
        ("same",): "fails",
    }

    cases = [case for wish in wishes for case in exported(capture, "--expect", *wish)]
    assert {case["name"] for case in cases} == {"mine/echo"}
    assert verdicts_of(cases, tmp_path) == list(wishes.values())


def test_a_frame_that_is_not_json_is_kept_byte_for_byte(tmp_path):
    chosen = ("--filter", "class:key-not-utf8 id:7")
    [refused] = exported(SAMPLE, *chosen, "--expect", "error", "--expect-part", "-32700")
    [served] = exported(SAMPLE, *chosen, "--expect", "result")

    assert r"\xff" in refused["steps"][0]["send"]
    assert verdicts_of([refused, served], tmp_path) == ["passes", "fails"]


async def test_a_question_and_a_task_are_followed_to_the_end_of_the_call(tmp_path):
    async with recording("stdio", tmp_path / "c") as target, open_link(target) as link:
        stateless = Client(link, MODERN, CAPABILITIES)
        task_id = (await support.call(stateless, "slow_compute", seconds=0.2))["result"]["taskId"]
        while "working" in str(await support.ask(stateless, "tasks/get", taskId=task_id)):
            await trio.sleep(0.05)

        session = Client(link, support.LEGACY, CAPABILITIES)
        await session.handshake()
        sent = await support.start_call(session, "ask", 77)
        question = await support.message_of(sent, "elicitation/create")
        answer = {"action": "accept", "content": {"name": "Ada"}}
        await session.send({"jsonrpc": "2.0", "id": question["id"], "result": answer})
        await support.answer_of(sent, 77)

    capture = tmp_path / "c"
    greeting = ("--filter", "tool:ask", "--expect", "result", "--expect-text")
    cases = [
        *exported(capture, *greeting, "Hello, Ada!"),
        *exported(capture, *greeting, "Hello, Bob!"),
        *exported(capture, "--filter", "tool:slow", "--expect", "result"),
    ]
    assert verdicts_of(cases, tmp_path) == ["passes", "fails", "passes"]


def test_an_export_says_when_a_case_expects_a_failure():
    failing = run_cli("refinspect", "export", SAMPLE, "--format", "cases", "--filter", "tool:crash")
    working = run_cli("refinspect", "export", SAMPLE, "--format", "cases", "--filter", "tool:ask")
    assert b"--expect" in failing.stderr and working.stderr == b""


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("--expect result", "needs --format cases"),
        ("--format cases --name a", "need --expect"),
        ("--format cases --expect result --name a@b", "--name takes"),
        ("--format cases --expect same --expect-text a", "takes no text"),
        ("--format cases --expect result --filter no-such-word", "there is no request"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused(options, why):
    done = run_cli("refinspect", "export", SAMPLE, *options.split())
    assert (done.returncode, done.stdout) == (2, b"") and why in done.stderr.decode()


CASE = {"name": "mine/b", "steps": [{"request": "ping"}]}
EARLIER = '{"name": "mine/a", "steps": [{"request": "ping"}]}'


@pytest.mark.parametrize("ending", ["", ",", " // the last", ", /* the last */"])
def test_the_projects_file_keeps_its_own_text(ending, tmp_path):
    before = f'// ours\n{{"version": 2, "case": [{EARLIER}{ending}'
    path = tmp_path / "cases.json"
    path.write_text(before + "\n]}")

    project_file.add(CASE, path)
    assert path.read_text().startswith(before)
    assert [case.name for case in files.load([path], for_servers.read)] == ["mine/a", "mine/b"]


@pytest.mark.parametrize(
    "content",
    [
        "junk",
        '{"version": 1, "case": []}',
        json.dumps({"version": 2, "case": [CASE]}),
        '{"version": 2, "case": [], "classes": []}',
    ],
)
def test_a_file_that_cannot_take_the_case_is_left_alone(content, tmp_path):
    path = tmp_path / "cases.json"
    path.write_text(content)

    with pytest.raises(ValueError, match=r"cases\.json"):
        project_file.add(CASE, path)
    assert path.read_text() == content

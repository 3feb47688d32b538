import json
from xml.etree import ElementTree

import pytest

from inspector.ui.own_server.demo import tour
from tests.inspector.compare.scripted import (
    HANDSHAKE,
    call,
    notification,
    request,
    result,
    text,
    write_capture,
)
from tests.inspector.compare.test_run import recording
from tests.support import forked, run_cli


@pytest.fixture
def diff(tmp_path):
    def run(before, after, *options):
        files = [tmp_path / "before", tmp_path / "after"]
        for file, script in zip(files, (before, after), strict=True):
            if not file.exists():
                write_capture(file, *HANDSHAKE, *script)
        return run_cli("refinspect", "diff", *files, *options)

    return run


def paths_in(done):
    rows = json.loads(done.stdout)["requests"]
    return [each["path"] for row in rows for each in row["differences"]]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_two_runs_of_the_demo_have_no_difference(transport, tmp_path):
    for name in "ab":
        async with recording(transport, tmp_path / name) as target:
            await tour(target)

    done = run_cli("refinspect", "diff", tmp_path / "a", tmp_path / "b")
    assert (done.returncode, done.stdout.split()[1:]) == (
        0,
        b"requests compared, no difference".split(),
    )


def test_requests_are_aligned_whatever_their_order_id_and_meta(diff):
    before = [call(1, "a", n=2), text(1, "A"), call(2, "b"), text(2, "B")]
    after = [
        call("x", "b"),
        call("y", "a", {"progressToken": 1}, n=2.0),
        text("y", "A"),
        text("x", "!"),
    ]

    done = diff(before, after)
    assert done.returncode == 1
    assert done.stdout.decode().split("\n") == [
        "differs #4 tools/call b (legacy)",
        "  result.content[0].text",
        '    before "B"',
        '    after  "!"',
        "3 requests compared, 1 differ",
        "",
    ]


def test_the_pages_of_a_list_are_compared_as_one(diff):
    def pages(cursor, first, second):
        return [
            request(1, "tools/list"),
            result(1, tools=[{"name": name} for name in first], nextCursor=cursor),
            request(2, "tools/list", cursor=cursor),
            result(2, tools=[{"name": name} for name in second]),
        ]

    done = diff(pages("one", "bc", "d"), pages("two", "ab", "cd"), "--json")
    assert paths_in(done) == ["result.tools[a]"]


def test_a_task_is_compared_at_its_last_poll(diff):
    def task(task_id, statuses):
        script = [call(1, "t"), result(1, task={"taskId": task_id, "createdAt": task_id})]
        for number, status in enumerate(statuses, 2):
            script += [request(number, "tasks/get", taskId=task_id), result(number, status=status)]
        return script

    done = diff(task("a", ["working", "working", "completed"]), task("b", ["completed"]))
    assert done.returncode == 0


@pytest.mark.parametrize(
    ("after", "path"),
    [
        ([call(1, "a")], "response"),
        ([call(1, "a"), text(1, "A"), text(1, "A")], "response"),
        ([call(1, "a"), ("server", b"debug"), text(1, "A")], "unreadable[0]"),
        ([call(1, "a"), text(1, "A"), call(2, "b"), text(2, "B")], "request"),
        ([call(1, "a"), text(1, "A"), call(2, "a"), text(2, "B")], "result.content[0].text"),
        (
            [call(1, "a"), ("server", request(9, "elicitation/create")[1]), text(1, "A")],
            "questions[0]",
        ),
    ],
)
def test_what_only_one_run_has_is_a_difference(diff, after, path):
    assert paths_in(diff([call(1, "a"), text(1, "A")], after, "--json")) == [path]


def test_notifications_are_compared_on_request_and_without_their_tokens(diff):
    def run(token, step):
        progress = notification("progress", progressToken=token, progress=step)
        return [call(1, "a", {"progressToken": token}), progress, text(1, "A")]

    assert diff(run("x", 1), run("y", 2)).returncode == 0
    assert paths_in(diff(None, None, "--notifications", "--json")) == [
        "notifications[0].params.progress"
    ]


def test_an_ignored_pattern_also_aligns_the_requests_that_hold_it(diff):
    def run(job):
        return [call(1, "status", job=f"job-{job}"), text(1, f"job-{job} is done")]

    assert diff(run(1), run(2)).returncode == 1
    assert diff(None, None, "--ignore-text", r"job-\d+").returncode == 0


def test_each_format_keeps_outside_text_as_text(diff, tmp_path):
    hostile = "\x1b[2J```<b>"
    diff([call(1, hostile), text(1, "A")], [call(1, hostile), text(1, hostile)])

    for kind in ("text", "json", "junit", "markdown"):
        done = diff(None, None, "-v", "--format", kind, "-o", tmp_path / kind)
        assert done.returncode == 1
        assert b"\x1b" not in (tmp_path / kind).read_bytes()

    assert "same    #1 initialize" in (tmp_path / "text").read_text()
    assert ElementTree.parse(tmp_path / "junit").getroot().get("failures") == "1"


def test_a_file_with_no_request_or_as_the_output_is_refused(tmp_path):
    empty = write_capture(tmp_path / "empty")
    assert b"has no requests" in run_cli("refinspect", "diff", empty, empty).stderr
    assert b"is in use" in run_cli("refinspect", "diff", empty, empty, "-o", empty).stderr


@pytest.mark.parametrize("capturing", [["--no-capture"], []])
def test_replay_compares_notifications_on_request(tmp_path, capturing):
    recorded = write_capture(
        tmp_path / "recorded",
        *HANDSHAKE,
        call(1, "echo", text="hi"),
        notification("message", level="info", data="only then"),
        text(1, "hi"),
    )
    options = ["--ignore", "result.*", "--json", *capturing]
    server = ["--", *forked("refserver", "stdio", "--no-capture")]

    assert run_cli("refinspect", "replay", recorded, *options, *server).returncode == 0
    done = run_cli("refinspect", "replay", recorded, "--notifications", *options, *server)
    assert paths_in(done) == ["notifications[0]"]


def test_the_capture_of_a_replay_can_be_compared_with_the_first(tmp_path):
    server = ["--", *forked("refserver", "stdio", "--no-capture")]
    run_cli("refinspect", "call", "echo", "text=hi", "--capture", tmp_path / "a", *server)
    run_cli("refinspect", "replay", tmp_path / "a", "--capture", tmp_path / "b", *server)

    done = run_cli("refinspect", "diff", "--notifications", tmp_path / "a", tmp_path / "b")
    assert done.stdout == b"3 requests compared, no difference\n"

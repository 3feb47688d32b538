import re
import sys
from contextlib import asynccontextmanager

import pytest
import trio

from inspector.capture.follow import read_whole
from inspector.client.client import Client
from inspector.client.contact import CAPABILITIES
from inspector.client.links import open_link
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.ui.own_server.demo import tour
from tests.inspector.capture.test_captures import SAMPLE, rows
from tests.inspector.reports.test_formats import exported
from tests.support import (
    LEGACY,
    MODERN,
    ask,
    call,
    classes_in,
    forked,
    http_process,
    run_cli,
)


def replay(capture, transport, *server_options):
    if transport == "stdio":
        return run_cli(
            "refinspect", "replay", capture, "--", *forked("refserver", "stdio", *server_options)
        )
    with http_process(*server_options) as server:
        return run_cli("refinspect", "replay", capture, "--url", server.url)


@asynccontextmanager
async def recording(transport, capture):
    if transport == "stdio":
        yield Target(command=forked("refserver", "stdio", "--capture", str(capture)))
    else:
        with http_process("--capture", capture) as server:
            yield Target(Url.parse(server.url))


@pytest.mark.parametrize("recorded", ["stdio", "http"])
@pytest.mark.parametrize("replayed", ["stdio", "http"])
async def test_the_demo_replays_against_a_fresh_server_with_no_difference(
    recorded, replayed, tmp_path
):
    async with recording(recorded, tmp_path / "c") as target:
        await tour(target)
    assert {
        "key-not-utf8",
        "response-unencodable",
        "meta-not-object",
        "cancelled",
        "handler-exception",
    } < set(classes_in(tmp_path / "c"))
    done = replay(tmp_path / "c", replayed)

    # stdio has no DELETE.
    has_delete_left = (recorded, replayed) == ("http", "stdio")
    summary = b"0 differ, 1 skipped" if has_delete_left else b"no difference"
    assert re.search(rb"^2\d exchanges replayed, " + summary, done.stdout, re.MULTILINE), (
        done.stdout
    )
    assert done.returncode == 0


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_task_ids_are_rebound_and_the_polls_read_as_one_call(transport, tmp_path):
    async with recording(transport, tmp_path / "c") as target, open_link(target) as link:
        client = Client(link, MODERN, CAPABILITIES)
        task_id = (await call(client, "slow_compute", seconds=0.3))["result"]["taskId"]
        while (await ask(client, "tasks/get", taskId=task_id))["result"]["status"] == "working":
            await trio.sleep(0.1)
    first, *polls = read_whole(tmp_path / "c")[0].exchanges
    assert first.followers == polls and polls[-1].outcome_text == "completed"
    assert (done := replay(tmp_path / "c", transport)).returncode == 0, done.stdout


def test_replay_shows_where_the_answers_differ_and_exits_1():
    done = replay(SAMPLE, "http", "--strict")
    assert done.returncode == 1 and re.search(
        rb"error.code\n +recorded -32603\n +now +-32700", done.stdout
    )


def test_a_smaller_capture_brings_its_handshake_and_replays(tmp_path):
    (tmp_path / "small").write_text(
        exported(SAMPLE, "capture", "--filter", "tool:crash era:legacy")
    )
    assert [row[0] for row in rows(tmp_path / "small")[0]] == [
        "initialize",
        "notifications/initialized",
        "tools/call",
    ]
    with (
        http_process() as server
    ):  # the sample is from a release that had no tasks on this revision
        done = run_cli(
            "refinspect",
            "replay",
            tmp_path / "small",
            "--url",
            server.url,
            "--ignore",
            "result.capabilities.tasks",
        )
    assert done.stdout == b"3 exchanges replayed, no difference\n"


@pytest.mark.parametrize(
    ("recorded", "now", "path"),
    [
        ('"nextCursor":"a"', ['"nextCursor":"b"'], None),
        ('"nextCursor":"a"', [""], b"result.nextCursor"),
        ('"data":{"taskId":"a"}', ['"data":{"taskId":"b"}'], b"result.data.taskId"),
        ("", ["", ""], b"recorded none"),
    ],
)
def test_replay_ignores_only_what_a_server_makes_up(recorded, now, path, tmp_path):
    def server(*results):
        lines = "".join(f'{{"jsonrpc":"2.0","id":1,"result":{{{each}}}}}\n' for each in results)
        return (
            sys.executable,
            "-Sc",
            f"import sys; input(); print({lines!r}, flush=True); sys.stdin.read()",
        )

    run_cli(
        "refinspect",
        "tap",
        "--capture",
        tmp_path / "c",
        "--",
        *server(recorded),
        input=b'{"jsonrpc":"2.0","id":1,"method":"a"}\n',
    )
    done = run_cli("refinspect", "replay", tmp_path / "c", "--", *server(*now))
    assert done.returncode == bool(path) and (path or b"no difference") in done.stdout


async def test_replay_over_http_resumes_streams_and_mirrors_arguments(tmp_path):
    async with recording("stdio", tmp_path / "c") as target, open_link(target) as link:
        await ask(stateless := Client(link, MODERN), "tools/list")
        await call(stateless, "test_mirrored_header", region="eu")
        await (session := Client(link, LEGACY)).handshake()
        await call(session, "test_reconnection")
    assert (done := replay(tmp_path / "c", "http")).returncode == 0, done.stdout

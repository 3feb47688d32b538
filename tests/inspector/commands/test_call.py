"""`list` and `call`."""

import json
import sys

import pytest

from inspector.capture.follow import read_whole
from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.client.target import Target
from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.commands.running import refinspect
from tests.inspector.commands.test_limits import UNRULY
from tests.inspector.probe.test_probe import BROKEN, probe
from tests.support import (
    LEGACY,
    TIMEOUT,
    events_in,
    forked,
    http_process,
    http_target,
    modern,
    run_cli,
)


@pytest.fixture(scope="module")
def url():
    with http_process("--no-capture", "--page-size", 7) as server:
        yield server.url


def test_list_has_every_page_of_all_four(url):
    listed = json.loads(refinspect("list", "--json", "--url", url).stdout)
    assert listed.pop("skills") == []
    assert list(listed) == ["tools", "resources", "resourceTemplates", "prompts"]
    assert all(listed.values())
    assert len(listed["tools"]) > 40 and b"  add(a, b)\n" in refinspect("list", "--url", url).stdout


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("echo text=007", 0, "007\n"),
        ("echo text=true --era legacy", 0, "true\n"),
        ("add a=1 b:=2e0 --json", 0, '"total": 3'),
        ("echo text:=7", 1, "expected `str`"),
        ("fail", 1, "always fails"),
        ("nope", 1, "-32602"),
        ("echo text=a txet=b", 0, "schema has no txet"),
        ("echo text", 2, "neither NAME=VALUE"),
        ("echo text:=seven", 2, "not JSON"),
        ("test_mirrored_header region=zürich", 0, "zürich"),
        ("slow_compute seconds=0", 0, "Finished"),
        ("--resource rules://c", 0, "_meta is an object"),
        ("--resource rules://{letter} letter=a", 0, "parse error"),
        ("--prompt test_simple_prompt", 0, "user: "),
    ],
)
def test_call(words, status, said, url):
    done = refinspect("call", *words.split(), "--url", url)
    assert done.returncode == status and said in (done.stdout + done.stderr).decode()


@pytest.mark.parametrize("fault", ["none", "silent", "dies-of-discover"])
async def test_era_detection_falls_back_to_legacy(fault, monkeypatch):
    if fault == "silent":
        monkeypatch.setattr("inspector.client.eras.DISCOVER_SECONDS", 0.05)
    async with open_session(Contact(Target(command=(*BROKEN, fault))), TIMEOUT) as session:
        assert session.client.revision == LEGACY


async def test_a_new_session_is_opened_after_a_404():
    async with (
        http_target() as target,
        open_session(Contact(target, era="legacy"), TIMEOUT) as session,
    ):
        ended = session.client.session
        await session.client.end_session()
        assert await session.once("ping", {}) == {} and session.client.session != ended


def test_a_config_gives_the_command_its_env_and_a_secret_is_not_written(tmp_path, captures):
    entry = {
        "command": sys.executable,
        "args": ["-c", "import os; exit('bad ' + os.environ['API_KEY'] + os.environ['N'])"],
    }
    servers = {
        "mine": {**entry, "env": {"API_KEY": "sk-0123456789", "N": 7}},
        "other": {"command": "false"},
    }
    (path := tmp_path / "claude_desktop_config.json").write_text(
        json.dumps({"mcpServers": servers})
    )
    done = refinspect("list", "--config", path, "--server", "mine")
    assert (
        done.returncode == 2
        and b"bad [masked]7" in done.stderr
        and "sk-0" not in str(events_in(captures))
    )
    assert b"mine, other" in refinspect("probe", "--config", path).stderr


def test_an_internal_error_comes_with_the_servers_stderr():
    done = refinspect("call", "crash", "--", *forked("refserver", "stdio"))
    assert (
        done.returncode == 1
        and b"RuntimeError: a secret" in done.stderr
        and b"refinspect open" in done.stderr
    )


def test_what_a_server_writes_as_it_ends_is_shown_and_captured(captures):
    last_words = (
        "import subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print('last', 'words', file=sys.stderr)"
    )
    server = [sys.executable, "-c", last_words, *forked("refserver", "stdio", "--no-capture")]
    assert b"last words" in refinspect("call", "crash", "--", *server).stderr
    assert b"last words" in next(captures.iterdir()).read_bytes()


def test_sent_frames_are_saved_as_cases_that_pass(tmp_path):
    refinspect(
        "export",
        SAMPLE,
        "--format",
        "cases",
        "--filter",
        "tool:echo",
        "-o",
        tmp_path / "mine.json",
    )
    _, report = probe(
        "--cases", tmp_path / "mine.json", "--only", "mine/", "--", *forked("refserver", "stdio")
    )
    server_frames = [each for each in report["findings"] if "conversation" not in each["name"]]
    assert [each["verdict"] for each in server_frames] == ["passes"] * 7
    assert {each["verdict"] for each in report["findings"]} == {"passes"}


def test_an_era_that_is_a_guess_is_marked(captures):
    odd = b'{"jsonrpc":"2.0","id":2,"method":"tools/list","params":{"_meta":[]}}'
    run_cli("refserver", "stdio", input=modern("tools/list") + b"\n" + odd)
    exchanges = read_whole(next(captures.iterdir()))[0].exchanges
    assert [(each.era, each.is_era_guessed) for each in exchanges] == [
        ("modern", False),
        ("modern", True),
    ]


def test_an_entry_on_the_deprecated_transport_is_called(url, tmp_path):
    entry = {"type": "sse", "url": url.replace("/mcp", "/sse")}
    (tmp_path / "c.json").write_text(json.dumps({"mcpServers": {"old": entry}}))

    assert refinspect("call", "echo", "text=hi", "--config", tmp_path / "c.json").stdout == b"hi\n"
    assert refinspect("call", "echo", "text=hi", "--url", entry["url"]).stdout == b"hi\n"


def test_the_inspectors_own_era_detection_is_not_shown_as_a_problem(captures):
    refinspect("call", "t0", "--", *UNRULY, "none")
    traffic, _ = read_whole(next(captures.iterdir()))

    assert traffic.exchanges[0].outcome == "other era"
    assert not any(exchange.is_problem for exchange in traffic.exchanges)
    assert "→ unruly 1" in traffic.exchanges[0].client.describe()


def test_a_server_that_exits_with_a_failure_is_a_problem_and_is_named(captures):
    refinspect("call", "t0", "--", *UNRULY, "dies-mid-frame")
    traffic, _ = read_whole(next(captures.iterdir()))

    [ending] = [exchange for exchange in traffic.exchanges if exchange.is_reported]
    assert ending.is_problem
    assert ending.client is traffic.exchanges[0].client


def test_a_call_that_fails_shows_what_the_checks_have_found():
    faulty = (*forked("inspector"), "tap", "--no-capture", "--fault", "bad-key:tools/call")
    done = refinspect("call", "t0", "--", *faulty, "--", *UNRULY, "none")

    assert done.returncode == 1
    assert b"fails output-not-utf8: key at byte 2" in done.stderr

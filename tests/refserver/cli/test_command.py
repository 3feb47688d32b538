"""The server as a process: stdio under strain, signals, captures and the command line."""

import gc
import json
import os
import pty
import re
import signal
import socket
import stat
import subprocess
import sys
import termios

import click
import pytest

import refserver
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.target import Target
from inspector.commands.main import refinspect
from inspector.system.url import Url
from inspector.traffic.classes import ALL_CLASSES
from inspector.values.lenient import dumps
from refserver.core.call import Call
from tests.refserver import apps
from tests.support import (
    LEGACY,
    MODERN,
    ROOT,
    TIMEOUT,
    answer_of,
    ask,
    call,
    class_of,
    classes_in,
    client_on,
    events_in,
    eventually,
    forked,
    http_process,
    message_of,
    modern,
    new_showcase,
    open_get_stream,
    run_cli,
    start_call,
    text_of,
)

APP = "tests.refserver.apps:server"
ECHO = modern("tools/call", name="echo", arguments={"text": "x"}) + b"\n"
LISTEN = modern("subscriptions/listen", "s", notifications={}) + b"\n"


def answers(completed):
    return [json.loads(line) for line in completed.stdout.split(b"\n")[:-1]]


def start_stdio(*arguments, **options):
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        **options,
    }
    return subprocess.Popen(forked("refserver", "stdio", *arguments), cwd=ROOT, **pipes)


@pytest.mark.parametrize("tool", ["echo", "add"])
def test_a_flood_is_answered_in_full_under_a_small_in_flight_limit(tool):
    flood = b"".join(
        modern("tools/call", number, name=tool, arguments={"text": "x", "a": 1, "b": 2}) + b"\n"
        for number in range(1000)
    )
    done = run_cli("refserver", "stdio", "--max-in-flight", 8, input=flood)
    assert sorted(each["id"] for each in answers(done) if "result" in each) == list(range(1000))


async def test_at_the_in_flight_limit_a_reply_and_a_cancellation_get_through():
    async with client_on("stdio", LEGACY, None, {"elicitation": {}}, max_in_flight=2) as client:
        asking, _ = (
            await start_call(client, "ask", 1),
            await start_call(client, "sleep", 2, seconds=600),
        )
        assert class_of(await call(client, "echo", text="x")) == "over-capacity"
        assert "result" in await ask(client, "ping")
        await client.tell(client.build("notifications/cancelled", {"requestId": 2}))
        await client.tell({"jsonrpc": "2.0", "id": "server-1", "result": {"action": "cancel"}})
        assert (await answer_of(asking))["result"]["isError"]
        assert text_of(await call(client, "echo", text="x")) == "x"


async def test_subscriptions_are_limited():
    async with client_on("in-process", MODERN, max_subscriptions=1) as client:
        await message_of(await client.send(LISTEN), "notifications/subscriptions/acknowledged")
        assert (
            class_of(await ask(client, "subscriptions/listen", notifications={})) == "over-capacity"
        )


def test_refusals_just_before_the_end_of_input_are_written():
    assert len(answers(run_cli("refserver", "stdio", input=b"{\n" * 50 + b"{"))) == 51


@pytest.mark.parametrize(
    ("tool", "text"), [("crash", ""), ("missing", ""), ("echo", "\udcff"), ("fail", "")]
)
async def test_a_failed_request_is_freed_without_the_collector(tool, text):
    gc.disable()
    try:
        async with apps.register(
            refserver.Server("test", exception_reporter=lambda *_: None)
        ).connect() as connection:
            await connection.handle_json(modern("tools/call", name=tool, arguments={"text": text}))

        # `isinstance` would raise for a dead weak proxy that another test has left.
        calls = [each for each in gc.get_objects() if issubclass(type(each), Call)]
        assert not [each for each in calls if each.exchange.runtime is connection._peer.runtime]
    finally:
        gc.enable()


def test_what_a_handler_prints_stays_off_the_wire():
    done = run_cli("refserver", "stdio", "--app", APP, input=modern("tools/call", name="prints"))
    assert [text_of(each) for each in answers(done)] == ["printed"]
    assert b"from print" in done.stderr and b"from a child" in done.stderr


def test_stdin_and_stdout_may_be_files(tmp_path):
    (tmp_path / "in").write_bytes(ECHO)
    with (
        open(tmp_path / "in") as stdin,
        open(tmp_path / "out", "w") as stdout,
        start_stdio(stdin=stdin, stdout=stdout) as process,
    ):
        assert process.wait(TIMEOUT) == 0
    assert text_of(json.loads((tmp_path / "out").read_bytes())) == "x"


def test_a_closed_stdout_ends_the_server_quietly():
    with start_stdio() as process:
        process.stdout.close()
        process.stdin.write(ECHO)
        process.stdin.flush()
        assert (process.wait(TIMEOUT), process.stderr.read()) == (0, b"")


async def test_a_client_that_stops_reading_is_noted_and_loses_nothing(tmp_path):
    with start_stdio("--write-timeout", 0.1, "--capture", tmp_path / "c") as process:
        process.stdin.write(ECHO.replace(b'"x"', b'"%s"' % (b"x" * 500_000)))
        process.stdin.flush()
        assert await eventually(lambda: classes_in(tmp_path / "c")) == ["client-not-reading"]
        assert len(text_of(json.loads(process.stdout.readline()))) == 500_000


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_subscriptions_gracefully_and_leaves_the_terminal_sane(number):
    leader, follower = pty.openpty()
    before = termios.tcgetattr(follower)
    with start_stdio(stdin=follower) as process:
        os.write(
            leader,
            LISTEN
            + modern("tools/call", name="sleep", arguments={"seconds": 600})
            + b"\n"
            + modern("server/discover", 2)
            + b"\n",
        )
        assert process.stdout.readline() and process.stdout.readline()
        process.send_signal(number)
        output, errors = process.communicate(timeout=TIMEOUT)
    ended, cut = map(json.loads, output.splitlines())
    assert (ended["id"], ended["result"]["resultType"], class_of(cut)) == (
        "s",
        "complete",
        "shutting-down",
    )
    assert (process.returncode, errors, os.get_blocking(follower), termios.tcgetattr(follower)) == (
        0,
        b"",
        True,
        before,
    )
    os.close(leader)
    os.close(follower)


async def test_a_signal_ends_http_streams_before_their_connections():
    with http_process() as process:
        async with open_link(Target(Url.parse(process.url))) as link:
            await (session := Client(link, LEGACY)).handshake()
            streams = [await Client(link, MODERN).send(LISTEN), await open_get_stream(session)]
            await message_of(streams[0], "notifications/subscriptions/acknowledged")
            process.terminate()
            for stream in streams:
                await stream.wait(timeout=TIMEOUT)
        assert [stream.ending for stream in streams] == ["complete", "complete"] and streams[
            0
        ].response_to("s")
        assert (process.wait(TIMEOUT), process.said) == (0, [])


def test_a_signal_ends_a_server_whose_handler_blocks_the_loop():
    request = json.loads(modern("tools/call", name="blocks_the_loop"))
    request["params"]["_meta"]["progressToken"] = 1
    with start_stdio("--app", APP) as process:
        process.stdin.write(dumps(request) + b"\n")
        process.stdin.flush()
        process.stdout.readline()
        process.terminate()
        assert process.wait(TIMEOUT) == 0


def test_a_capture_is_private_exact_and_opens_after_a_kill(captures):
    with start_stdio() as process:
        process.stdin.write(b'{"\xff":1}\r\n')
        process.stdin.flush()
        process.stdout.readline()
        process.kill()
    [file] = captures.iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (captures, file)] == [0o700, 0o600]
    assert [event["kind"] for event in events_in(file)] == [
        "header",
        "frame",
        "classification",
        "frame",
    ]
    assert events_in(file)[1]["base64"] == "eyL/IjoxfQ0="
    assert b"key-not-utf8" in run_cli("refinspect", "export", file).stdout


@pytest.mark.parametrize("fault", ["full disk", "unwritable directory"])
def test_a_failing_capture_warns_once_and_serving_goes_on(fault, captures):
    if fault == "full disk" and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    captures.write_text("a file, where the directory should be")
    done = run_cli(
        "refserver",
        "stdio",
        *(["--capture", "/dev/full"] if fault == "full disk" else []),
        input=ECHO + ECHO.replace(b'"id":1', b'"id":2'),
    )
    assert (len(answers(done)), done.stderr.count(b"\n"), done.returncode) == (2, 1, 0)


async def test_the_library_captures_only_when_asked(captures):
    async with new_showcase().connect() as connection:
        await connection.handle_json(ECHO)
    assert not captures.exists()


async def test_an_exception_in_the_callers_block_comes_back_as_it_was():
    with pytest.raises(KeyError):
        async with new_showcase().connect():
            raise KeyError


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["http", "--capture", "pyproject.toml"], "never overwritten"),
        (["stdio", "--capture", "no/such/directory"], "No such file"),
        (["stdio", "--capture", "x", "--no-capture"], "exclude"),
        (["stdio", "--app", "nowhere:server"], "No module named 'nowhere'"),
        (["stdio", "--app", "os:sep"], "not a refserver.Server"),
        (["stdio", "--app", "os"], "MODULE:NAME"),
        (["stdio", "--max-batch", "0"], "--max-batch must be"),
        (["stdio", "--era", "old"], "'old' is not one of"),
        (["http", "--host", "0.0.0.0"], "REFSERVER_TOKEN"),
        (["http", "--allow-origin", "*"], "not an origin"),
        (["http", "--port", "TAKEN"], "cannot listen"),
        (["explain", "key-not-utf"], "did you mean key-not-utf8"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_cli(
            "refserver",
            *(taken.getsockname()[1] if each == "TAKEN" else each for each in arguments),
        )
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (
        2,
        b"",
        1,
    ) and cause in done.stderr.decode()


def test_explain_finds_a_class_or_a_code_and_the_doc_is_current():
    assert b"rfc8259" in run_cli("refserver", "explain", "key-not-utf8").stdout
    assert run_cli("refserver", "explain", "-32020").stdout.startswith(b"header-mismatch\n")
    assert all(
        name.encode() in table
        for table in [run_cli("refserver", "explain").stdout]
        for name in ALL_CLASSES
    )
    assert (
        run_cli("refserver", "explain", "--markdown").stdout
        == (ROOT / "docs/errors.md").read_bytes()
    )


def test_codes_are_spelled_in_the_table_alone_and_each_class_named_is_in_it():
    source = "\n".join(
        path.read_text()
        for path in (ROOT / "refserver").rglob("*.py")
        if "showcase" not in path.parts
    )
    assert not re.findall(r"-32\d{3}", source)
    source += "\n".join(path.read_text() for path in (ROOT / "inspector").rglob("*.py"))
    assert set(re.findall(r'(?<!`)Problem\(\s*"([\w-]+)"', source)) <= set(ALL_CLASSES)


def test_the_public_names_are_those_that_were_released():
    names = (
        "ClientError Connection Content Context Declined InvalidParams ReportContext "
        "ResourceNotFound RpcError Server Settings"
    )
    assert [getattr(refserver, name).__name__ for name in refserver.__all__] == refserver.__all__
    assert sorted(refserver.__all__) == [
        "Caller",
        *names.split(),
        "ToolError",
        "ToolResult",
        "serve_http",
        "serve_stdio",
    ]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("refserver.cli.command", "textual inspector hypercorn mcp"),
        ("inspector.commands.main, inspector.tap.http", "textual mcp"),
        ("inspector.commands.call", "textual hypercorn jinja2 refserver.server"),
        (
            "inspector.commands.main",
            "hypercorn h11 inspector.capture inspector.client inspector.probe",
        ),
        (
            "inspector.commands.export, inspector.commands.check",
            "hypercorn h11 inspector.client inspector.probe",
        ),
        ("inspector.commands.tap", "hypercorn inspector.reports inspector.probe"),
        ("inspector.commands.probe, inspector.commands.replay", "hypercorn textual inspector.tap"),
    ],
)
def test_what_is_not_imported(module, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True, cwd=ROOT
    )
    assert not set(unwanted.split()) & set(loaded.split())


def test_the_help_lists_each_subcommand_with_its_own_summary():
    context = click.Context(refinspect)
    listed = " ".join(run_cli("refinspect", "--help").stdout.decode().split())

    for name in refinspect.list_commands(context):
        summary = refinspect.get_command(context, name).get_short_help_str(100)
        assert f"{name} {summary}" in listed

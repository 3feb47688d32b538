"""Ctrl-C and SIGTERM end every wait: no traceback, no process left, no damaged file."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest
import trio

from tests.inspector.commands.running import refinspect
from tests.inspector.commands.test_limits import UNRULY
from tests.support import (
    TIMEOUT,
    events_in,
    eventually,
    forked,
    http_process,
    is_running,
    listening,
)

SIGNALS = [signal.SIGINT, signal.SIGTERM]


@contextmanager
def in_a_terminal(*words):
    keyboard, terminal = pty.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(forked("inspector", *words), stdin=terminal, **pipes) as process:
        process.keyboard = keyboard
        try:
            yield process
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)


def interrupt(words, pids, number):
    """Once the peer, which writes its process id to `pids`, has begun to hang."""
    with in_a_terminal(*words) as process:
        trio.run(eventually, lambda: pids.exists() and pids.read_text())
        process.send_signal(number)
        output, errors = process.communicate(timeout=TIMEOUT)

    assert b"Traceback" not in errors
    assert b"Fatal" not in errors
    assert process.returncode > 0
    trio.run(eventually, lambda: not any(map(is_running, pids.read_text().split())))
    return output


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize(
    ("command", "way"),
    [
        ("list", "hangs-at-initialize"),
        ("list", "hangs-at-tools/list"),
        ("call t0", "hangs-at-tools/call"),
        ("call t0", "asks"),
        ("probe", "hangs-at-initialize"),
        ("probe --explore 60 --echo-tool t0", "hangs-at-tools/call"),
        ("replay CAPTURE", "hangs-at-tools/call"),
    ],
)
def test_a_command_that_waits_for_a_server(command, way, number, tmp_path, captures):
    recorded = tmp_path / "recorded.jsonl"
    if "CAPTURE" in command:
        refinspect("call", "t0", "--capture", recorded, "--", *UNRULY, "none")

    pids = tmp_path / "pids"
    words = command.replace("CAPTURE", str(recorded)).split()
    interrupt([*words, "--", *UNRULY, way, pids], pids, number)
    assert events_in(captures)


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("command", ["probe", "probe-client"])
def test_an_interrupted_report_says_so_and_the_baseline_is_kept(command, number, tmp_path):
    pids = tmp_path / "pids"
    baseline = tmp_path / "baseline.txt"
    baseline.write_text("# old\n")

    peers = {
        "probe": [*UNRULY, "hangs-at-tools/call", pids],
        "probe-client": ["sh", "-c", f"echo $$ >> {pids}; exec sleep 60"],
    }
    flags = ["--json", "--write-baseline", baseline]
    if command == "probe":
        flags += ["--echo-tool", "t0"]

    output = interrupt([command, *flags, "--", *peers[command]], pids, number)
    assert json.loads(output)["interrupted"] is True
    assert baseline.read_text() == "# old\n"


@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize(
    "command",
    [
        "issuer --port 0",
        "serve tests/samples/capture-v1.jsonl --port 0",
        "tap --port 0 --url http://127.0.0.1:1/mcp",
    ],
)
def test_a_command_that_listens(command, number):
    with listening(*forked("inspector", *command.split())) as process:
        process.send_signal(number)
        assert process.wait(TIMEOUT) >= 0
    assert b"Traceback" not in b"".join(process.said)


@pytest.mark.parametrize("number", SIGNALS)
def test_over_http_the_call_is_cancelled_and_the_session_is_ended(number, tmp_path):
    served = tmp_path / "served.jsonl"

    def received():
        frames = [each for each in events_in(served, "frame") if each["direction"] == "to-server"]
        return [json.loads(each["text"] or "{}").get("method", each["method"]) for each in frames]

    with http_process("--capture", served) as server:
        words = ["call", "sleep", "seconds=600", "--era", "legacy", "--url", server.url]
        with in_a_terminal(*words) as process:
            trio.run(eventually, lambda: "tools/call" in received())
            process.send_signal(number)
            process.communicate(timeout=TIMEOUT)
        trio.run(eventually, lambda: received()[-2:] == ["notifications/cancelled", "DELETE"])


def test_an_optional_field_that_is_left_alone_is_not_sent(tmp_path):
    with in_a_terminal("call", "t0", "--", *UNRULY, "asks", tmp_path / "pids") as process:
        os.write(process.keyboard, b"Ada\n\n")
        output, _ = process.communicate(timeout=TIMEOUT)
    assert json.loads(output) == {"action": "accept", "content": {"name": "Ada"}}

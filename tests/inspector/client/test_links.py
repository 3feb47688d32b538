"""A server that floods or will not end costs bounded memory, and is never left running."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
import trio

from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.client.target import Target
from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.commands.running import refinspect
from tests.inspector.probe.test_probe import BROKEN, target_of
from tests.support import ROOT, TIMEOUT, eventually, forked, is_running


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_flood_is_reported_as_one(transport, monkeypatch):
    monkeypatch.setattr("inspector.client.flood._FLOOD_BYTES", 2**20)
    monkeypatch.setattr("inspector.client.flood._FLOOD_BYTES_A_SECOND", 0)
    options = [
        "--json",
        "--no-capture",
        "--timeout",
        TIMEOUT,
        "--era",
        "legacy",
        "--only",
        "id-zero",
    ]
    with target_of(transport, (*BROKEN, "floods"), (*BROKEN, "floods", "http")) as target:
        probed = refinspect("probe", *options, *target)
        replayed = refinspect("replay", SAMPLE, *target)

    findings = json.loads(probed.stdout)["findings"]
    symptoms = {each["symptom"] for each in findings if each["verdict"] == "fails"}
    assert probed.returncode == 1 and symptoms == {"flood"}
    assert replayed.returncode == 1 and b"a flood" in replayed.stdout


async def test_large_notifications_are_not_all_kept_and_are_no_flood_by_themselves(monkeypatch):
    monkeypatch.setattr("inspector.client.sent._KEPT_BYTES", 30_000_000)
    code = """
input()
print('{"method":"a","params":"%s"}\\n' % ("x" * 20_000_000) * 3, '{"id":1,"result":{}}')
"""
    async with open_link(Target(command=(sys.executable, "-c", code))) as link:
        sent = await link.send(Outgoing(b'{"id":1,"method":"ping"}'))
        await sent.wait(timeout=TIMEOUT)
    assert sent.response_to(1)
    assert len(sent.frames) == 2
    assert not link.is_flooded


# Notes the end of input and TERM, and heeds neither.
STUBBORN = """
import os, signal, sys, time
def note(word):
    with open(sys.argv[1], "a") as file:
        print(word, file=file)
signal.signal(signal.SIGTERM, lambda *_: note('"TERM"'))
sys.stdin.readline()
note(os.getpid())
sys.stdin.read()
note('"end of input"')
time.sleep(60)
"""


@pytest.mark.parametrize(
    "command", [("probe", "--era", "legacy"), ("replay", SAMPLE)], ids=["probe", "replay"]
)
def test_a_signal_ends_each_server_by_degrees(command, tmp_path):
    """The runs overlap, because each waits twice for its server to end."""
    numbers = [signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGKILL]
    with ExitStack() as processes:
        for number in numbers:
            notes = tmp_path / number.name
            notes.touch()
            arguments = forked("inspector", *command, "--", sys.executable, "-Sc", STUBBORN, notes)
            process = subprocess.Popen(arguments, cwd=ROOT, stderr=subprocess.DEVNULL)
            processes.enter_context(process)

            trio.run(eventually, notes.read_text)
            process.send_signal(number)

    for number in numbers:
        pid, *noted = map(json.loads, (tmp_path / number.name).read_text().splitlines())
        trio.run(eventually, lambda pid=pid: not is_running(pid))
        if number != signal.SIGKILL:
            assert noted == ["end of input", "TERM"], number.name

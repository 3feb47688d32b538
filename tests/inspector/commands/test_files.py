"""No command damages a file."""

import json
import os
import resource
import signal
import subprocess

import pytest

from inspector.cases import files, for_servers
from inspector.values import placeholders
from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.commands.running import refinspect
from tests.inspector.commands.test_limits import UNRULY
from tests.support import REFINSPECT, ROOT, TIMEOUT, forked


@pytest.fixture
def config(tmp_path):
    """Its server leaves the file `started`."""
    path = tmp_path / "c.json"
    entry = {"command": "touch", "args": [str(tmp_path / "started")]}
    path.write_text(json.dumps({"mcpServers": {"a": entry}}))
    return path


@pytest.mark.parametrize("flag", ["-o", "--write-baseline", "--capture"])
@pytest.mark.parametrize("way", ["itself", "link"])
def test_an_input_is_not_written_over(flag, way, config, tmp_path):
    before = config.read_bytes()
    (tmp_path / "link").symlink_to(config)

    done = refinspect(
        "probe", "--config", config, flag, config if way == "itself" else tmp_path / way
    )
    assert done.returncode == 2
    assert b"is in use by this command" in done.stderr
    assert config.read_bytes() == before


@pytest.mark.parametrize("command", ["export", "diff FILE", "replay --url http://127.0.0.1:1/"])
def test_a_capture_is_not_written_over(command, tmp_path):
    capture = tmp_path / "capture.jsonl"
    capture.write_bytes(SAMPLE.read_bytes())
    words = [capture if word == "FILE" else word for word in command.split()]

    assert b"is in use by this command" in refinspect(*words, capture, "-o", capture).stderr
    assert capture.read_bytes() == SAMPLE.read_bytes()


@pytest.mark.parametrize("flag", ["-o", "--write-baseline"])
def test_a_bad_path_is_found_before_the_run(flag, config, tmp_path):
    done = refinspect("probe", "--config", config, flag, tmp_path / "nowhere/file")
    assert b"there is no directory" in done.stderr
    assert not (tmp_path / "started").exists()


def test_a_full_disk_leaves_the_old_file(tmp_path):
    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    output = tmp_path / "out/report.md"
    output.parent.mkdir()
    output.write_text("old")

    command = [*REFINSPECT, "export", SAMPLE, "-o", output]
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        command, preexec_fn=allow_only_small_files, capture_output=True, cwd=ROOT, env=environment
    )
    assert done.returncode == 2
    assert b"cannot write" in done.stderr
    assert [path.read_text() for path in output.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "words", [["cases"], ["export", SAMPLE], ["call", "t0", "--", *UNRULY, "large", 300_000]]
)
def test_a_closed_pipe_ends_a_command_quietly(words):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = forked("inspector", *words)
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, timeout=TIMEOUT)
    assert done.stderr == b""


def test_a_byte_escape_in_a_json_case_file_is_that_byte(tmp_path):
    path = tmp_path / "cases.json"
    case = r'{"name": "mine/a", "send": "caf\xe9", "expect": "error"}'
    path.write_text(f'{{"version": 1, "case": [{case}]}}')

    [case] = [each for each in files.load([path], for_servers.read) if each.name == "mine/a"]
    assert placeholders.fill(case.frames[0].send, {}) == b"caf\xe9"

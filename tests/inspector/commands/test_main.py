"""A user's mistake gets one line."""

import sys

import pytest

from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.commands.running import refinspect
from tests.support import forked


@pytest.mark.parametrize("command", ["open", "export", "check"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"\x89PNG\n", "not a capture"),
        (b'{"kind":"header","version":2}\n', "format version 2"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line(command, content, cause, tmp_path):
    if content is not None:
        (tmp_path / "c").write_bytes(content)
    done = refinspect(command, tmp_path / "c")
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1) and cause in done.stderr.decode()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "needs a terminal"),
        (["--demo", "--no-server"], "cannot be used with"),
        (["probe"], "name one target"),
        (["probe", "--url", "localhost:1"], "not an http"),
        (["probe", "--only", "nothing-like-it", "--", "true"], "matches no case"),
        (["probe", "--", "no-such-program"], "cannot start"),
        (["probe", "--", sys.executable, "-c", "raise SystemExit('needs a key')"], "needs a key"),
        (["replay", SAMPLE, "--", "no-such-program"], "cannot start"),
        (["replay", SAMPLE, "--", "false"], "sent no response"),
        (["replay", SAMPLE, "--timeout", "nan", "--", "true"], "positive number"),
        (
            ["probe", "--echo-tool", "ecko", "--", *forked("refserver", "stdio")],
            "lists no tool 'ecko'",
        ),
        (["tap", "--", "no-such-program"], "cannot start"),
        (["tap", "--url", "http://127.0.0.1:1"], "must be used together"),
        (["tap", "--fault", "slow", "--", "true"], "there is no fault 'slow'"),
        (["export", SAMPLE, "--filter", "era:old"], "takes legacy, modern"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause):
    done = refinspect(*arguments)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1) and cause in done.stderr.decode()

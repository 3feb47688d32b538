"""Every kind of file is decoded alike, and each error names the file and the cause."""

import json
import shutil

import pytest

from inspector.client.config.file import Config
from inspector.system.text_files import FileError, read_parsed, read_text
from inspector.ui.composer.draft import Draft
from inspector.ui.composer.history import History
from refserver.events.directory import state_directory
from tests.inspector.probe.running import probe
from tests.support import ROOT, forked, run_cli

SAMPLES = ROOT / "tests/samples"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.fixture
def history_path():
    state_directory().mkdir(parents=True, exist_ok=True)
    return state_directory() / "history.json"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_config_and_the_files_that_it_names_may_be_saved_on_windows(encoding, tmp_path):
    entry = {"type": "local", "command": ["café", "{file:key}"], "envFile": "env"}
    texts = {"c.json": json.dumps({"mcp": {"a": entry}}), "env": "A=é\r\nB=2\r\n", "key": "k\r\n"}
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode(encoding))

    target = Config(tmp_path / "c.json").target("a")
    assert target.command == ("café", "k")
    assert dict(target.env) == {"A": "é", "B": "2"}


@pytest.mark.parametrize(
    "command",
    [
        ["list", "--config", "FILE"],
        ["cases", "--cases", "FILE"],
        ["probe", "--baseline", "FILE", "--", "no-server"],
        ["report", "FILE"],
    ],
)
def test_each_command_names_the_file_and_the_line(command, tmp_path):
    path = tmp_path / "latin.json"
    path.write_bytes(b"\xef\xbb\xbf\n\ncaf\xe9")

    done = run_cli("refinspect", *[path if word == "FILE" else word for word in command])
    [line] = done.stderr.decode().splitlines()
    assert done.returncode == 2
    assert line.endswith(f"{path}: line 3 is not UTF-8; save the file as UTF-8")


def test_a_missing_a_huge_and_a_deep_file_are_named(tmp_path):
    path = tmp_path / "f"
    with pytest.raises(FileError, match="f: No such file"):
        read_text(path)

    path.write_text("[" * 100_000)
    with pytest.raises(FileError, match="f: it is nested too deeply"):
        read_parsed(path, json.loads)

    with path.open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    with pytest.raises(FileError, match="f: it is over 64 MiB"):
        read_text(path)


def test_a_damaged_history_is_left_alone_until_it_is_deleted(history_path):
    history = History()
    history_path.write_text('[[{"head": "')

    history.add(Draft("", "1"), [])
    assert history_path.read_text() == '[[{"head": "'
    assert str(history.damage).startswith(f"{history_path}: ")
    assert len(history.entries) == 1

    history_path.unlink()
    history.add(Draft("", "2"), [])
    assert history.damage is None
    assert History().entries == [(Draft("", "2"), [])]


def test_the_history_of_the_release_opens_and_is_added_to(history_path):
    shutil.copy(SAMPLES / "history-1.2.json", history_path)
    History().add(Draft("", "new"), [])

    over_http, on_stdio, added = History().entries
    assert over_http[0].head == "POST /mcp\nHost: 127.0.0.1:8000\nX-Trace: 7"
    assert over_http[1] == [("Host", "127.0.0.1:8000")]
    assert on_stdio[0] == Draft("", '{"é\\xff', newline=False, end_input=True, is_compact=False)
    assert added[0].body == "new"


def test_the_pinned_cases_of_the_release_run():
    server = forked("refserver", "stdio")
    status, report = probe(
        "--pinned", SAMPLES / "pinned-1.2.json", "--slow-tool", "sleep", "--", *server
    )

    verdicts = {(row["case"], row["verdict"]) for row in report["findings"]}
    assert status == 0
    assert {("id-zero", "passes"), ("cancellation/running-call", "passes")} <= verdicts

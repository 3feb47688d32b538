"""Reading, filtering and following captures."""

import os
from unittest import mock

import pytest

from inspector.capture import filter as filters
from inspector.capture import traffic as grouping
from inspector.capture.follow import Follower, read_whole
from inspector.capture.traffic import Traffic
from inspector.capture.view import View
from inspector.traffic.events import Frame
from inspector.traffic.summary import summarize
from refserver.events import directory
from refserver.events.capture import Capture
from tests.support import (
    ROOT,
    TIMEOUT,
)

SAMPLE = ROOT / "tests/samples/capture-v1.jsonl"
LINES = SAMPLE.read_bytes().splitlines(keepends=True)
HOSTILE = "[/x][red] \x1b[2J \x9b '\"; $(touch hacked) `touch hacked` ``` %s \\n\n# <b>"


def rows(path):
    traffic, reader = read_whole(path)
    return [
        (each.method, each.target, each.outcome_text, [note.name for note in each.notes])
        for each in traffic.exchanges
    ], reader.damage


def test_a_capture_of_the_first_format_opens_whole():
    traffic, reader = read_whole(SAMPLE)
    assert (reader.damage, sum(len(each.events()) for each in traffic.exchanges)) == (
        None,
        len(LINES) - 1,
    )
    assert rows(SAMPLE)[0][-1] == (
        "tools/call",
        "echo",
        "-32603",
        ["value-not-utf8", "response-unencodable", "response-unencodable"],
    )


@pytest.mark.parametrize(
    ("content", "damage"),
    [
        (b"\xef\xbb\xbf" + b"".join(LINES), None),
        (b"".join(LINES).replace(b"\n", b"\r\n"), None),
        (b"\n" + b"\n \n".join(LINES), None),
        (b"".join(LINES).rstrip(), None),
        (b"".join(LINES).decode().encode("utf-16"), None),
        (
            b"".join(LINES).replace(b'{"kind":"frame",', b'{"new":[1],"kind":"frame",')
            + b'{"kind":"later"}\n',
            "skipped 1 of an unknown kind",
        ),
        (b"".join(LINES) + LINES[1][:40], "the last line is cut short"),
        (
            b"".join([*LINES[:3], b"\xff junk\n", b'{"kind":"frame"}\n', *LINES[3:]]),
            "skipped 2 damaged lines (4, 5)",
        ),
    ],
    ids=[
        "bom",
        "crlf",
        "blank lines",
        "no last newline",
        "utf-16",
        "unknown kinds and fields",
        "cut",
        "damaged",
    ],
)
def test_a_flaw_loses_nothing_else(content, damage, tmp_path):
    (tmp_path / "c").write_bytes(content)
    assert rows(tmp_path / "c") == (rows(SAMPLE)[0], damage)


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("tool:crash", 2),
        ("tool:crash era:modern", 1),
        ("tool:crash -era:modern transport:http", 1),
        ("method:initialize", 2),
        ("id:105", 1),
        ("class:key-not-utf8", 2),
        ("class:utf8", 4),
        ("status:4xx", 3),
        ("code:-32603", 4),
        ("-32700", 2),
        ("is:reported", 4),
        ("is:pending", 0),
        ('"RULE b"', 2),
        (r"\xff", 4),
        ("readOnlyHint", 2),
    ],
)
def test_the_filter(query, count):
    assert len(list(filter(filters.parse(query), read_whole(SAMPLE)[0].exchanges))) == count


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("metod:x", "did you mean method"),
        ("is:slow", "takes pending"),
        ("tool:", "needs a value"),
        ('"a b', "not closed"),
        ("status:ok", "404"),
        ("class:cancelld", "did you mean cancelled"),
    ],
)
def test_a_bad_filter_says_what_is_wrong(query, cause):
    with pytest.raises(filters.BadFilter, match=cause):
        filters.parse(query)


def test_live_and_new_captures_are_followed_across_parts_and_memory_is_bounded(
    captures, monkeypatch
):
    def write(capture, number):
        capture.write(
            Frame(time=1, exchange=number, direction="to-server", transport="stdio", text="{}")
        )

    monkeypatch.setattr(directory, "PART_SIZE", 1000)
    monkeypatch.setattr(grouping, "MOST_EVENTS", 100)
    write(finished := Capture("finished"), 1)
    finished.close()
    write(live := Capture("live"), 1)
    view, follower = View(traffic := Traffic()), Follower(traffic, [], captures)
    write(later := Capture("later"), 1)
    for number in range(2, 500):
        write(later, number)
    later.close()
    follower.read(TIMEOUT)
    assert sorted(each.number for each in traffic.exchanges) == [1, *range(1, 500)]
    assert sum(each.is_pending for each in traffic.exchanges) == 1
    view.update()
    assert (
        view.exchanges == traffic.exchanges and len(view.exchanges) == 90 == 500 - traffic.dropped
    )
    live.close()


def test_a_directory_that_does_not_change_is_not_listed_again(captures):
    captures.mkdir()
    for number in range(100):
        (captures / f"{number}.jsonl").touch()
    os.utime(captures, (1, 1))
    traffic = Traffic()
    follower = Follower(traffic, [], captures)

    with mock.patch("os.listdir", wraps=os.listdir) as listdir:
        for _ in range(10):
            follower.scan()
        assert listdir.call_count == 1

    (captures / "new.jsonl").write_bytes(SAMPLE.read_bytes())
    follower.scan()
    follower.read(TIMEOUT)
    assert len(traffic.exchanges) == 23


@pytest.mark.parametrize(("error", "shown"), [({"code": 0}, "0"), ({}, "error"), ("", "error")])
def test_an_errors_code_is_its_outcome(error, shown):
    assert summarize({"error": error}).outcome_text == shown

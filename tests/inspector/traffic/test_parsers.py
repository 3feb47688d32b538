"""Our parsers, on generated input. `--hypothesis-profile fuzz` runs them for longer."""

import itertools
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.capture import filter as filters
from inspector.capture.follow import read_whole
from inspector.commands.check import findings_in
from inspector.reports.export import FORMATS, export
from inspector.traffic.sse import SseParser
from inspector.ui.composer.draft import Draft, body_text
from inspector.ui.overview import detail_text
from inspector.ui.widgets.look import _DARK
from inspector.values.escapes import to_bytes, to_text
from refserver.protocol import codec, skimming
from refserver.protocol.errors import Problem
from refserver.protocol.framing import LineSplitter
from refserver.protocol.json_faults import is_encodable
from refserver.protocol.text import visible
from tests.inspector.capture.test_captures import LINES, SAMPLE
from tests.refserver.test_properties import frames, values


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.binary(max_size=2), max_size=20).map(b"".join)


def in_chunks(data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    return [chunk for start, end in itertools.pairwise(edges) if (chunk := data[start:end])]


cuts = st.lists(st.integers(0, 60), max_size=6)


@given(made_of(b"\n", b"\r", b" ", b"{}", b"\xc2\x85", b"x" * 9), cuts)
def test_framing_is_the_same_however_the_stream_is_cut(data, cuts):
    splitter = LineSplitter(limit=8)
    lines = [line for chunk in [*in_chunks(data, cuts), b""] for line in splitter.feed(chunk)]
    assert [(line.data, line.size) for line in lines] == [
        (line[:8], len(line)) for line in data.split(b"\n") if line.strip(b" \t\r") or len(line) > 8
    ]


@given(
    made_of(b"\n", b"\r", b"\r\n", b"data", b":", b" ", b"id", b"event", b"\xef\xbb\xbf", b"\n\n"),
    cuts,
)
def test_sse_is_the_same_however_the_stream_is_cut_and_loses_no_byte(data, cuts):
    parser = SseParser()
    events = [event for chunk in in_chunks(data, cuts) for event in parser.feed(chunk)]
    assert [event[:3] for event in events] == [event[:3] for event in SseParser().feed(data)]
    assert b"".join(event.raw for event in events) == data[: len(data) - parser.buffered]


def test_sse_fields():
    events = SseParser().feed(b": hi\r\rid: 7\nevent:e\ndata:  a\xe2\x80\xa8\r\ndata\n\n")
    assert [event[:3] for event in events] == [
        (b"", "message", None),
        (b" a\xe2\x80\xa8\n", "e", "7"),
    ]


@given(
    made_of(
        b"\\",
        b"x",
        b"41",
        b"\xff",
        b"\x1b",
        b"\n",
        b"\r",
        b"\xe2\x80\xa8",
        b"\xc3\xa9",
        b"${repeat:2:a}",
    )
)
def test_any_bytes_survive_the_composer_and_are_safe_to_show(data):
    assert (
        Draft("", body_text(data), is_compact=False).outgoing(is_http=False).body
        == to_bytes(to_text(data, multiline=False))
        == data
    )
    assert visible(to_text(data), multiline=True) == to_text(data)


def test_the_escapes():
    assert to_bytes(r"\xff \\xff \x5cxff \u00e9 é") == b"\xff \\\\xff \\xff \\u00e9 \xc3\xa9"


EXCHANGES = read_whole(SAMPLE)[0].exchanges


@given(
    st.lists(
        st.sampled_from(
            [*'-!:" \\x', "is", "status", "class", "code", "tool", "4xx", "32600", "pending"]
        )
        | st.text(max_size=2),
        max_size=8,
    )
)
def test_any_filter_is_applied_or_explained(pieces):
    try:
        holds = filters.parse("".join(pieces))
    except filters.BadFilter as error:
        assert str(error)
    else:
        assert holds is None or {holds(each) for each in EXCHANGES} <= {True, False}


@given(
    made_of(
        b'"',
        b"\\",
        b"\\u",
        b"d800",
        b"dc00",
        b"\xff",
        b"{",
        b"}",
        b"[",
        b"]",
        b":",
        b",",
        b"1",
        b'"id"',
        b'{"a":"',
        b'"}',
    )
)
def test_the_decoder_raises_nothing_but_problems_and_misses_no_bad_text(data):
    assert isinstance(skimming.skim(data), dict)
    with suppress(Problem):
        value, tolerated = codec.decode(data, 10)
        assert tolerated or is_encodable(json.dumps(value, ensure_ascii=False))


FIELDS = sorted(
    {key for line in LINES for key in json.loads(line)} | {"parent", "size", "ending", "injected"}
)
changes = st.tuples(st.sampled_from(FIELDS), values) | st.tuples(
    st.just("text"), frames().map(lambda data: data.decode(errors="replace"))
)


@settings(max_examples=settings().max_examples // 2)  # each example is slow
@given(st.lists(st.tuples(st.integers(1, len(LINES) - 1), changes), min_size=1, max_size=6))
def test_any_capture_is_shown_checked_and_exported(tmp_path_factory, edits):
    events = [json.loads(line) for line in LINES]
    for index, (key, value) in edits:
        events[index][key] = value
    touched = [json.loads(LINES[index])["exchange"] for index, _ in edits]
    kept = [
        event
        for event, line in zip(events, LINES, strict=True)
        if json.loads(line).get("exchange", 1) in [1, *touched]
    ]
    path = tmp_path_factory.getbasetemp() / "fuzzed.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in kept))
    traffic, _ = read_whole(path)
    findings_in(traffic)
    shown = ["".join(export(traffic.exchanges, kind, ["name"])) for kind in FORMATS][:2]
    for exchange in traffic.exchanges:
        loaded = exchange.events()
        shown += [
            detail_text.summary(exchange, loaded, _DARK, 74).plain,
            detail_text.reports(loaded, _DARK).plain,
        ]
        shown += [
            detail_text.frames(loaded, way, 0, _DARK, pretty=True).plain
            for way in ("to-server", "to-client")
        ]
    assert all(visible(text, multiline=True) == text for text in shown)

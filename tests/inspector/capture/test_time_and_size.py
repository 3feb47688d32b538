"""Filtering and sorting by time and size, overlaps, and what a list has changed."""

import pytest

from inspector.capture import filter as filters
from inspector.capture import traffic as traffic_module
from inspector.capture.follow import read_whole
from inspector.capture.reader import CaptureReader
from inspector.capture.traffic import Traffic
from inspector.capture.view import Order, View
from inspector.traffic.requests import initialize_params
from inspector.ui.sequence.spans import bars_of, spans_of
from inspector.values.lenient import dumps
from refserver.protocol import envelope
from refserver.protocol.messages import request
from tests.inspector.capture.test_stderr_of_calls import Shop, ids_matching
from tests.inspector.commands.running import refinspect
from tests.support import LEGACY, MODERN, run_cli


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def busy_shop(path):
    shop = Shop(path)
    shop.calls(1, 1, "slow")
    shop.calls(1.5, 2, "large", text="x" * 20_000)
    shop.responds(2.25, 2)
    shop.responds(4, 1)
    shop.calls(50, 3, "quick")
    shop.responds(50.25, 3)
    return shop


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("took:>500ms", ["1", "2"]),
        ("took:>3s", []),
        ("took:>=3s", ["1"]),
        ("took:>.5S took:<2s", ["2"]),
        ("took:<1min -is:setup", ["1", "2", "3"]),
        ("size:>10kb", ["2"]),
        ("size:>1mb", []),
        ("-size:>1000 tool:l", ["1"]),
        ("is:setup", ["hello", ""]),
    ],
)
def test_the_filter(text, ids, tmp_path):
    shop = busy_shop(tmp_path / "c")
    shop.calls(60, 4, "pending")
    assert ids_matching(shop.traffic(), text) == ids


@pytest.mark.parametrize("text", ["took:500ms", "took:>500", "took:>1kb", "size:>1s", "size:>-1"])
def test_a_wrong_bound_is_explained(text):
    with pytest.raises(filters.BadFilter, match="takes a bound such as >"):
        filters.parse(text)


def test_an_export_takes_both_terms(tmp_path):
    path = busy_shop(tmp_path / "c").closed()
    arguments = ["--format", "mermaid", "--filter", "took:>500ms size:<10kb"]
    exported = refinspect("export", str(path), *arguments).stdout
    assert b"slow" in exported
    assert b"large" not in exported and b"quick" not in exported


@pytest.mark.parametrize(("order", "first"), [(Order.SLOWEST, "1"), (Order.LARGEST, "2")])
@pytest.mark.parametrize("most_events", [1000, 7])
def test_a_sorted_view_stays_sorted_as_traffic_comes_and_goes(
    order, first, most_events, tmp_path, monkeypatch
):
    monkeypatch.setattr(traffic_module, "MOST_EVENTS", most_events)
    reader = CaptureReader(busy_shop(tmp_path / "c").closed())

    traffic = Traffic()
    view = View(traffic)
    view.order = order
    for event, place in reader.events(is_complete=True):
        traffic.add(event, place)
        view.update()

    kept_up = list(view.exchanges)
    assert [view.position_of(row) for row in kept_up] == list(range(len(kept_up)))
    view.rebuild()
    assert view.exchanges == kept_up
    assert kept_up[0].id == first


def test_calls_overlap_and_pauses_take_no_room(tmp_path):
    spans = spans_of(busy_shop(tmp_path / "c").traffic().exchanges, now=0)
    assert [span.overlaps for span in spans] == [0, 1, 1, 0]
    assert bars_of(spans[1:], 13) == [range(12), range(2, 5), range(12, 13)]


def test_a_list_is_compared_whole_however_it_is_paged(tmp_path):
    shop = Shop(tmp_path / "c")
    lists = [
        [[tool("a"), tool("b")], [tool("c")]],
        [[tool("c")], [tool("b"), tool("a")]],
        [[tool("a", n={"type": "integer"})], [tool("c"), tool("d")]],
    ]
    for number, (first_page, last_page) in enumerate(lists, 1):
        shop.asks(number, f"{number}a", "tools/list")
        shop.responds(number + 0.1, f"{number}a", tools=first_page, nextCursor="more")
        shop.asks(number + 0.2, f"{number}b", "tools/list", cursor="more")
        shop.responds(number + 0.3, f"{number}b", tools=last_page)

    [changed] = [each for each in shop.traffic().exchanges if each.list_change]
    change = changed.list_change
    assert (changed.id, change.added, change.removed, change.changed) == ("3b", ["d"], ["b"], ["a"])


def test_the_lists_of_two_eras_on_one_process_are_not_compared(tmp_path):
    meta = {envelope.VERSION: MODERN, envelope.CAPABILITIES: {}}
    frames = [
        request(1, "initialize", initialize_params(LEGACY, {})),
        request(2, "tools/list", {}),
        request(3, "tools/list", {"_meta": meta}),
    ]
    lines = b"\n".join(map(dumps, frames))
    run_cli("refserver", "stdio", "--capture", tmp_path / "c", input=lines)

    traffic, _ = read_whole(tmp_path / "c")
    lists = [each for each in traffic.exchanges if each.method == "tools/list"]
    assert [(each.is_error, each.list_change) for each in lists] == [(False, None)] * 2

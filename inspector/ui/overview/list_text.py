"""For a list of tools, prompts or resources: what it has changed, and how large each entry is."""

from rich.text import Text

from inspector.capture.model import CapturedExchange, ListChange
from inspector.traffic.events import Frame
from inspector.traffic.listings import LISTS, entries_by_name
from inspector.ui.widgets.look import Palette, byte_count, safe
from inspector.values.difference import entry_differences
from inspector.values.lenient import dig, dumps, loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

# What is shown has limits, so that no list can freeze the screen.
_MOST_BYTES_READ = 1_000_000
_MOST_NAMES = 12
_MOST_DIFFERENCES = 4
_LONGEST_NAME = 60


def list_lines(exchange: CapturedExchange, palette: Palette) -> list[Text]:
    if exchange.method not in LISTS:
        return []

    change = exchange.list_change
    lines = _change_lines(change, palette) if change else []
    return lines + _size_lines(_entries_in([exchange]), palette)


def _change_lines(change: ListChange, palette: Palette) -> list[Text]:
    lines = [Text(f"Changed since the list #{change.before[0].number}", "bold")]
    if change.added:
        lines.append(safe(f"  + added    {_some_of(change.added)}", palette.good))
    if change.removed:
        lines.append(safe(f"  - removed  {_some_of(change.removed)}", palette.bad))
    if not change.changed:
        return lines

    before = _entries_in(change.before)
    after = _entries_in(change.after)
    for name in change.changed[:_MOST_NAMES]:
        line = safe(f"  ~ changed  {shorten(name, _LONGEST_NAME)}", palette.warning)
        if name in before and name in after:
            line.append(f"  {_what_differs(before[name], after[name])}", palette.muted)
        lines.append(line)

    if len(change.changed) > _MOST_NAMES:
        lines.append(Text(f"  ~ and {len(change.changed) - _MOST_NAMES:,} more", palette.warning))
    return lines


def _what_differs(before: Json, after: Json) -> str:
    texts = []
    for each in entry_differences(before, after)[:_MOST_DIFFERENCES]:
        what = each.summary or f"{each.before} → {each.after}"
        texts.append(f"{each.path}: {what}")
    return "; ".join(texts)


def _size_lines(entries: dict[str, Json], palette: Palette) -> list[Text]:
    if not entries:
        return []

    sizes = {name: len(dumps(entry)) for name, entry in entries.items()}
    largest_first = sorted(sizes, key=lambda name: -sizes[name])
    labels = [f"{shorten(name, _LONGEST_NAME)} {byte_count(sizes[name])}" for name in largest_first]

    total = f"{len(sizes):,} listed, in {byte_count(sum(sizes.values()))}: "
    return [Text.assemble((total, palette.muted), safe(_some_of(labels)))]


def _some_of(names: list[str]) -> str:
    shown = ", ".join(shorten(name, 2 * _LONGEST_NAME) for name in names[:_MOST_NAMES])
    rest = len(names) - _MOST_NAMES
    return f"{shown}, and {rest:,} more" if rest > 0 else shown


def _entries_in(pages: list[CapturedExchange]) -> dict[str, Json]:
    if sum(page.size for page in pages) > _MOST_BYTES_READ:
        return {}

    entries: dict[str, Json] = {}
    for page in pages:
        for event in page.events():
            if isinstance(event, Frame) and event.direction == "to-client" and event.data:
                entries |= entries_by_name(page.method, dig(loads(event.data), "result"))
    return entries

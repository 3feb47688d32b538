"""A frame as rows of a given width. Plain strings keep the layout of 10 MB fast."""

import re
import textwrap
from functools import partial

import msgspec

from inspector.wire.lenient import text_of
from refserver.protocol.text import visible

# Starts a row of text, after its indent.
TEXT = "│ "
_STRING_VALUE = re.compile(r'( *)("(?:[^"\\]++|\\.)*+": )?("(?:[^"\\]++|\\.)*+"),?')
# Bytes in a frame. It is slow.
_WRAPPED_BY_WORDS = 200_000


class Folded(str):
    hidden: list[str]


def rows_of(data: bytes, width: int, *, is_raw: bool = False) -> list[str]:
    width = max(20, width)
    try:
        source, is_json = data if is_raw else msgspec.json.format(data, indent=2), not is_raw
    except (ValueError, RecursionError):
        source, is_json = data, False
    wrapped = partial(_wrapped, by_words=len(data) < _WRAPPED_BY_WORDS)
    rows, lines = [], source.decode(errors="surrogateescape").split("\n")
    for line in lines:
        if len(line) <= width and line.isascii() and line.isprintable() and "\\" not in line:
            rows.append(line)
        elif is_json and (found := _STRING_VALUE.fullmatch(line)):
            indent, key, text = found[1][: width // 2], found[2] or "", text_of(found[3])
            if len(line) <= width // 2 and "\\" not in found[3]:
                rows.append(visible(line))
                continue
            rows += wrapped(indent + key + "↓", width)
            room = width - len(indent) - 4
            rows += [
                f"{indent}  {TEXT}{part}"
                for each in text.split("\n")
                for part in wrapped(each.expandtabs(4), room)
            ]
        else:
            rows += wrapped(line, width)
    return rows


def _wrapped(line: str, width: int, by_words: bool) -> list[str]:
    line = line if line.isascii() and line.isprintable() else visible(line)
    if not line.isascii() and re.search("[\u1100-\U0010ffff](?<![\u2000-\u25ff])", line):
        width //= 2  # such a character may take two cells
    if len(line) <= width:
        return [line]
    if by_words and " " in line.strip():
        return textwrap.wrap(line, width, drop_whitespace=False, break_on_hyphens=False)
    return [line[start : start + width] for start in range(0, len(line), width)]


def _depth(row: str) -> int:
    return len(row) - len(row.lstrip(" "))


def toggle_fold(rows: list[str], index: int) -> int:
    """Fold or unfold the row, or else fold the one that it is within. Returns the index of that."""
    if isinstance(row := rows[index], Folded):
        rows[index : index + 1] = row.hidden
        return index
    if index + 1 == len(rows) or _depth(rows[index + 1]) <= _depth(row):
        index = next((at for at in reversed(range(index)) if _depth(rows[at]) < _depth(row)), index)
    inside = " " * (_depth(rows[index]) + 1)
    end = next(
        (at for at in range(index + 1, len(rows)) if not rows[at].startswith(inside)), len(rows)
    )
    if end > index + 1:
        folded = Folded(f"{rows[index]} … {end - index - 1:,} rows")
        folded.hidden, rows[index:end] = rows[index:end], [folded]
    return index


def unfolded(rows: list[str]) -> list[str]:
    if Folded not in map(type, rows):
        return rows
    return [
        each
        for row in rows
        for each in (unfolded(row.hidden) if isinstance(row, Folded) else [row])
    ]


def find(rows: list[str], needle: str, start: int, step: int) -> int | None:
    """The next or previous row with a match, which may run on into the next row. It wraps round."""
    pattern = re.compile(rf"(?:\n *{TEXT}|\n)?".join(map(re.escape, needle.lower())))
    for first, end in (
        ((start + 1, len(rows)), (0, start + 1)) if step > 0 else ((0, start), (start, len(rows)))
    ):
        text = "\n".join(rows[first:end]).lower()
        found = (
            pattern.search(text) if step > 0 else next(reversed(list(pattern.finditer(text))), None)
        )
        if found:
            return first + text.count("\n", 0, found.start())
    return None

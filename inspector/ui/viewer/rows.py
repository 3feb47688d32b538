"""A frame as rows of a given width. Plain strings keep the layout of 10 MB fast."""

import io
import re
import textwrap
from collections.abc import Iterator

import msgspec

from inspector.wire.json_source import text_of
from refserver.protocol.text import visible

# Starts a row of text, after its indent.
TEXT = "│ "

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_VALUE = re.compile(rf"(?P<indent> *)(?P<key>{_STRING}: )?(?P<value>{_STRING}),?")
_NARROWEST = 20
# Wrapping by words is slow, so a larger frame is cut at the width.
_LARGEST_WRAPPED_BY_WORDS = 200_000
_PIECE_LENGTH = 50_000


class Folded(str):
    hidden: list[str]


def rows_of(data: bytes, width: int, *, is_raw: bool = False) -> Iterator[str]:
    """Each row is laid out only when it is asked for."""
    width = max(_NARROWEST, width)
    by_words = len(data) < _LARGEST_WRAPPED_BY_WORDS
    formatted = None if is_raw else _formatted(data)

    for line in _lines_in((formatted or data).decode(errors="surrogateescape")):
        if len(line) <= width and _is_plain(line) and "\\" not in line:
            yield line
        elif formatted and (member := _STRING_VALUE.fullmatch(line)):
            yield from _rows_of_string(member, width, by_words)
        else:
            yield from _wrapped(line, width, by_words)


def _formatted(data: bytes) -> bytes | None:
    try:
        return msgspec.json.format(data, indent=2)
    except (ValueError, RecursionError):
        return None


def _lines_in(text: str) -> Iterator[str]:
    for line in io.StringIO(text + "\n", newline="\n"):
        yield line[:-1]


def _is_plain(line: str) -> bool:
    return line.isascii() and line.isprintable()


def _rows_of_string(member: re.Match[str], width: int, by_words: bool) -> Iterator[str]:
    """A long string is shown as the text that it stands for."""
    if len(member[0]) <= width // 2 and "\\" not in member["value"]:
        yield visible(member[0])
        return

    indent = member["indent"][: width // 2]
    yield from _wrapped(f"{indent}{member['key'] or ''}↓", width, by_words)

    room = width - len(indent) - 4
    for line in _lines_in(text_of(member["value"])):
        for part in _wrapped(line.expandtabs(4), room, by_words):
            yield f"{indent}  {TEXT}{part}"


def _wrapped(line: str, width: int, by_words: bool) -> Iterator[str]:
    if by_words:
        shown = visible(line)
        if len(shown) > width and " " in shown.strip():
            yield from textwrap.wrap(shown, width, drop_whitespace=False, break_on_hyphens=False)
            return

    # A piece at a time, so that the first row of a very long line does not wait for the rest.
    rest = ""
    for start in range(0, len(line), _PIECE_LENGTH):
        piece = line[start : start + _PIECE_LENGTH]
        rest += piece if _is_plain(piece) else visible(piece)

        whole_rows = (len(rest) - 1) // width
        yield from (rest[row * width : (row + 1) * width] for row in range(whole_rows))
        rest = rest[whole_rows * width :]
    yield rest


def _depth(row: str) -> int:
    return len(row) - len(row.lstrip(" "))


def toggle_fold(rows: list[str], index: int) -> int:
    """Fold or unfold the row, or else fold the one that it is within. Returns the index of that."""
    row = rows[index]
    if isinstance(row, Folded):
        rows[index : index + 1] = row.hidden
        return index

    has_rows_inside = index + 1 < len(rows) and _depth(rows[index + 1]) > _depth(row)
    if not has_rows_inside:
        outer = (at for at in reversed(range(index)) if _depth(rows[at]) < _depth(row))
        index = next(outer, index)

    inside = " " * (_depth(rows[index]) + 1)
    outside = (at for at in range(index + 1, len(rows)) if not rows[at].startswith(inside))
    end = next(outside, len(rows))

    if end > index + 1:
        folded = Folded(f"{rows[index]} … {end - index - 1:,} rows")
        folded.hidden = rows[index:end]
        rows[index:end] = [folded]
    return index


def unfolded(rows: list[str]) -> list[str]:
    if Folded not in map(type, rows):
        return rows

    result = []
    for row in rows:
        result += unfolded(row.hidden) if isinstance(row, Folded) else [row]
    return result


def find(rows: list[str], needle: str, start: int, step: int) -> int | None:
    """The next or previous row with a match, which may run on into the next row. It wraps round."""
    row_break = rf"(?:\n *{TEXT}|\n)?"
    pattern = re.compile(row_break.join(map(re.escape, needle.lower())))

    if step > 0:
        parts = [(start + 1, len(rows)), (0, start + 1)]
    else:
        parts = [(0, start), (start, len(rows))]

    for first, end in parts:
        text = "\n".join(rows[first:end]).lower()
        matches = pattern.finditer(text)
        found = next(matches if step > 0 else reversed(list(matches)), None)
        if found:
            return first + text.count("\n", 0, found.start())
    return None

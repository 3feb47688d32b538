"""A frame as rows of a given width. Plain strings keep the layout of 10 MB fast."""

import io
import re
import textwrap
from collections.abc import Iterator
from itertools import chain

import msgspec
from rich.cells import cell_len, chop_cells

from inspector.values.json_source import text_of
from refserver.protocol.text import visible

# Starts a row of text, after its indent.
TEXT = "│ "

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_VALUE = re.compile(rf"(?P<indent> *)(?P<key>{_STRING}: )?(?P<value>{_STRING}),?")
_NARROWEST = 20
# Wrapping by words is slow, so a larger frame is cut at the width.
_LARGEST_WRAPPED_BY_WORDS = 200_000
_PIECE_LENGTH = 50_000

_KEYS_OF_BASE64 = ('"data": ', '"blob": ')
_SHORTEST_FOLDED = 400
_BASE64 = re.compile(r"[A-Za-z0-9+/=]+")


class Folded(str):
    """A row that stands for several."""

    hidden: list[str]

    @classmethod
    def of(cls, text: str, hidden: list[str]) -> "Folded":
        row = cls(text)
        row.hidden = hidden
        return row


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
    text = text_of(member["value"])
    heading = f"{indent}{member['key'] or ''}"

    rows = chain(
        _wrapped(f"{heading}↓", width, by_words), _text_rows(text, indent, width, by_words)
    )
    is_long_data = member["key"] in _KEYS_OF_BASE64 and len(text) > _SHORTEST_FOLDED
    if is_long_data and _BASE64.fullmatch(text):
        yield Folded.of(f"{heading}… {len(text):,} characters of base64", list(rows))
    else:
        yield from rows


def _text_rows(text: str, indent: str, width: int, by_words: bool) -> Iterator[str]:
    room = width - len(indent) - 4
    for line in _lines_in(text):
        for part in _wrapped(line.expandtabs(4), room, by_words):
            yield f"{indent}  {TEXT}{part}"


def _wrapped(line: str, width: int, by_words: bool) -> Iterator[str]:
    return _wrapped_by_words(visible(line), width) if by_words else _cut(line, width)


def _wrapped_by_words(line: str, width: int) -> Iterator[str]:
    columns = cell_len(line)
    if columns <= width:
        yield line
        return

    # `textwrap` counts characters, and some of them take two columns.
    characters = min(width, width * len(line) // columns)
    for row in textwrap.wrap(line, characters, drop_whitespace=False, break_on_hyphens=False):
        yield from chop_cells(row, width)


def _cut(line: str, width: int) -> Iterator[str]:
    """A piece at a time, so that the first row of a very long line does not wait for the rest."""
    rest = ""
    for start in range(0, len(line), _PIECE_LENGTH):
        piece = line[start : start + _PIECE_LENGTH]
        rest += piece if _is_plain(piece) else visible(piece)

        has_wide_characters = not rest.isascii() and cell_len(rest) > len(rest)
        length = width // 2 if has_wide_characters else width

        whole_rows = (len(rest) - 1) // length
        yield from (rest[row * length : (row + 1) * length] for row in range(whole_rows))
        rest = rest[whole_rows * length :]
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
        rows[index:end] = [Folded.of(f"{rows[index]} … {end - index - 1:,} rows", rows[index:end])]
    return index


def unfolded(rows: list[str], needle: str = "") -> list[str]:
    """With a needle, only the folds that have a match are opened."""
    if Folded not in map(type, rows):
        return rows

    result = []
    for row in rows:
        inner = unfolded(row.hidden) if isinstance(row, Folded) else []
        if inner and (not needle or find(inner, needle, 0, 1) is not None):
            result += inner
        else:
            result.append(row)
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

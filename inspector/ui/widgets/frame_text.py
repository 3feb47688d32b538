"""A frame as coloured text. It is never parsed, so a bad frame is shown as it is."""

import re

from rich.style import Style
from rich.text import Text

from inspector.traffic.events import Frame
from inspector.ui.widgets.look import Palette, safe
from inspector.values.json_source import pieces
from inspector.values.lenient import loads

# Decoding with "surrogateescape" turns each byte that is not UTF-8 into one of these.
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_BYTE_ORDER_MARK = "\ufeff"
_WHITESPACE = " \t\r\n"
_OPENING = ("{", "[")
_CLOSING = ("}", "]")
_ESCAPE_LENGTH = len(r"\u0000")

_DEEPEST_INDENT = 16
_LONGEST_COLOURED_LINE = 2000
# A string is a key if a colon follows it within this many characters.
_COLON_WITHIN = 8

# These are in bytes.
_BEFORE_MARK = 200
_EXCERPT_BEFORE = 30
_EXCERPT_AFTER = 20
_READ_FOR_KIND = 8000


def frame_text(
    data: bytes, palette: Palette, *, pretty: bool, limit: int, offset: int | None = None
) -> Text:
    """At most `limit` bytes, taken so that the byte at `offset`, which is marked, is among them."""
    start = 0
    if offset is not None and offset >= limit - _BEFORE_MARK:
        start = max(0, offset - _BEFORE_MARK)

    shown = data[start : start + limit]
    source = _decode(shown)

    # The offset counts bytes, and the mark counts characters.
    mark = None
    if offset is not None:
        before_mark = shown[: max(0, offset - start)]
        mark = len(_decode(before_mark))

    text = Text(f"… {start:,} bytes before\n" if start else "", end="")
    text.stylize(palette.muted)

    looks_like_json = source.lstrip(_BYTE_ORDER_MARK + _WHITESPACE).startswith(_OPENING)
    if pretty and start == 0 and looks_like_json:
        _append_indented(text, source, mark, palette)
    else:
        for position, word in pieces(source):
            _append_word(text, source, position, word, mark, palette)

    if data and mark is not None and mark >= len(source):
        text.append("◀ ends here", palette.bad)

    remaining = len(data) - start - len(shown)
    if remaining > 0:
        text.append(f"\n… {remaining:,} more bytes; enter shows them all", palette.muted)
    return text


def kind_of(frame: Frame) -> str:
    """Request, Response or Notification, judged by the start of the frame."""
    data = frame.data
    message = loads(data[:_READ_FOR_KIND])
    fields = message if isinstance(message, dict) else {}

    if "method" in fields:
        # The id may be in the part that was not read.
        is_long_from_client = len(data) > _READ_FOR_KIND and frame.direction == "to-server"
        return "Request" if "id" in fields or is_long_from_client else "Notification"

    is_response = "result" in fields or "error" in fields or frame.direction == "to-client"
    return "Response" if is_response else "Request"


def colour(line: Text, palette: Palette) -> Text:
    """Colour one line of JSON in place, and return it."""
    source = line.plain[:_LONGEST_COLOURED_LINE]
    for position, word in pieces(source):
        style = _style_of(source, position, word, palette)
        if style:
            line.stylize(style, position, position + len(word))
    return line


def excerpt(data: bytes, offset: int, palette: Palette) -> Text:
    """The offending place, on one line."""
    start = max(0, offset - _EXCERPT_BEFORE)
    end = max(0, offset) + _EXCERPT_AFTER

    before = _decode(data[start:offset])
    marked, after = _split_off_marked(_decode(data[offset:end]))
    if start > 0:
        before = "…" + before
    if end < len(data):
        after += "…"

    text = safe(before)
    _append_marked(text, marked, palette)
    text.append(safe(after))
    return text


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _append_indented(text: Text, source: str, mark: int | None, palette: Palette) -> None:
    """Replace the source's own whitespace. An empty object or array stays on one line."""
    tokens = [(position, word) for position, word in pieces(source) if word.strip(_WHITESPACE)]

    depth = 0
    for index, (position, word) in enumerate(tokens):
        previous = tokens[index - 1][1] if index > 0 else ""
        following = tokens[index + 1][1] if index + 1 < len(tokens) else ""

        if word in _CLOSING:
            depth = max(0, depth - 1)
            if previous not in _OPENING:
                text.append(_new_line(depth))

        _append_word(text, source, position, word, mark, palette)

        if word in _OPENING:
            depth += 1
            if following not in _CLOSING:
                text.append(_new_line(depth))
        elif word == ",":
            text.append(_new_line(depth))
        elif word == ":":
            text.append(" ")


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)


def _append_word(
    text: Text, source: str, position: int, word: str, mark: int | None, palette: Palette
) -> None:
    """`position` and `mark` are indexes into `source`."""
    style = _style_of(source, position, word, palette) or ""

    if mark is not None and position <= mark < position + len(word):
        index = mark - position
        marked, after = _split_off_marked(word[index:])
        _append_styled(text, word[:index], style, palette)
        _append_marked(text, marked, palette)
        _append_styled(text, after, style, palette)
    else:
        _append_styled(text, word, style, palette)


def _style_of(source: str, position: int, word: str, palette: Palette) -> Style | None:
    if word.startswith('"'):
        end = position + len(word)
        is_key = source[end : end + _COLON_WITHIN].lstrip().startswith(":")
        return palette.accent if is_key else palette.good

    is_punctuation = word[0] in "{}[],:"
    return palette.muted if is_punctuation else None


def _split_off_marked(rest: str) -> tuple[str, str]:
    """The first character, or a whole Unicode escape, and what follows it."""
    length = _ESCAPE_LENGTH if rest.startswith("\\u") else 1
    return rest[:length], rest[length:]


def _append_marked(text: Text, marked: str, palette: Palette) -> None:
    text.append("▶", palette.bad)
    text.append(safe(marked, palette.mark))


def _append_styled(text: Text, word: str, style: Style | str, palette: Palette) -> None:
    """Bytes that are not UTF-8 are highlighted."""
    position = 0
    for stray in _STRAY_BYTES.finditer(word):
        text.append(safe(word[position : stray.start()], style, multiline=True))
        text.append(safe(stray[0], palette.mark))
        position = stray.end()

    text.append(safe(word[position:], style, multiline=True))

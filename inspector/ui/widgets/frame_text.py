"""A frame as coloured text. It is never parsed, so a bad frame is shown as it is."""

import re

from rich.style import Style
from rich.text import Text

from inspector.ui.widgets.look import Palette, safe
from inspector.wire.lenient import loads, pieces
from refserver.events.types import Frame

_STRAY_BYTES = re.compile("[\udc80-\udcff]+")
_BEFORE_MARK = 200
_DEEPEST_INDENT = 16


def frame_text(
    data: bytes, palette: Palette, *, pretty: bool, limit: int, offset: int | None = None
) -> Text:
    """At most `limit` bytes, taken so that the byte at `offset`, which is marked, is among them."""
    start = (
        max(0, offset - _BEFORE_MARK)
        if offset is not None and offset >= limit - _BEFORE_MARK
        else 0
    )
    shown = data[start : start + limit]
    source = shown.decode(errors="surrogateescape")
    marked = (
        None
        if offset is None
        else len(shown[: max(0, offset - start)].decode(errors="surrogateescape"))
    )
    text = Text(f"… {start:,} bytes before\n" if start else "", end="")
    text.stylize(palette.muted)
    pretty = pretty and not start and source.lstrip("\ufeff \t\r\n").startswith(("{", "["))
    depth = 0
    words = [(at, word) for at, word in pieces(source) if not pretty or word.strip(" \t\r\n")]
    for index, (position, word) in enumerate(words):
        before, after = (
            words[index - 1][1] if index else "",
            words[index + 1][1] if index + 1 < len(words) else "",
        )
        if pretty and word in ("}", "]"):
            depth = max(0, depth - 1)
            text.append("" if before in ("{", "[") else _new_line(depth))
        style = _style_of(word, source[position + len(word) : position + len(word) + 8], palette)
        if marked is not None and position <= marked < position + len(word):
            at = marked - position
            end = at + (6 if word.startswith("\\u", at) else 1)
            _append(text, word[:at], style, palette)
            text.append("▶", palette.bad).append(safe(word[at:end], palette.mark))
            _append(text, word[end:], style, palette)
        else:
            _append(text, word, style, palette)
        if pretty and word in ("{", "[", ",", ":"):
            depth += word in ("{", "[")
            is_empty = word != "," and after in ("}", "]")
            text.append(" " if word == ":" else "" if is_empty else _new_line(depth))
    if marked is not None and marked >= len(source) and data:
        text.append("◀ ends here", palette.bad)
    if (rest := len(data) - start - len(shown)) > 0:
        text.append(f"\n… {rest:,} more bytes; enter shows them all", palette.muted)
    return text


def kind_of(frame: Frame) -> str:
    fields = found if isinstance(found := loads(frame.data[:8000]), dict) else {}
    if "method" in fields:
        return (
            "Request"
            if "id" in fields or (len(frame.data) > 8000 and frame.direction == "to-server")
            else "Notification"
        )
    is_response = "result" in fields or "error" in fields or frame.direction == "to-client"
    return "Response" if is_response else "Request"


def colour(line: Text, palette: Palette) -> Text:
    """One line of JSON."""
    for position, word in pieces(source := line.plain[:2000]):
        if style := _style_of(
            word, source[position + len(word) : position + len(word) + 8], palette
        ):
            line.stylize(style, position, position + len(word))
    return line


def excerpt(data: bytes, offset: int, palette: Palette) -> Text:
    """The offending place, on one line."""
    start, end = max(0, offset - 30), max(0, offset) + 20
    before, rest = (
        part.decode(errors="surrogateescape") for part in (data[start:offset], data[offset:end])
    )
    length = 6 if rest.startswith("\\u") else 1
    text = (
        safe("…" * bool(start) + before)
        .append("▶", palette.bad)
        .append(safe(rest[:length], palette.mark))
    )
    return text.append(safe(rest[length:] + "…" * (end < len(data))))


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)


def _style_of(word: str, following: str, palette: Palette) -> Style | None:
    if word.startswith('"'):
        return palette.accent if following.lstrip().startswith(":") else palette.good
    return palette.muted if word[0] in "{}[],:" else None


def _append(text: Text, word: str, style: Style | None, palette: Palette) -> None:
    position = 0
    for stray in _STRAY_BYTES.finditer(word):
        text.append(safe(word[position : stray.start()], style or "", multiline=True)).append(
            safe(stray[0], palette.mark)
        )
        position = stray.end()
    text.append(safe(word[position:], style or "", multiline=True))

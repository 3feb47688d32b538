"""Outside text, made safe to store and to show."""

import json
import re

# Controls, the marks that reorder or break a line, and surrogates. Newline and tab are decided apart.
_UNSAFE = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff"
)
_UNSAFE_IN_BLOCK = re.compile(f"[{_UNSAFE}]")
_UNSAFE_IN_LINE = re.compile(f"[{_UNSAFE}\n\t]")
_URI = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20\x7f<>"{}|\\^`]*')
_QUOTE_LENGTH = 80


def _spell(match: re.Match[str]) -> str:
    point = ord(match[0])
    if 0xDC80 <= point <= 0xDCFF:  # a byte that surrogateescape carried
        return f"\\x{point - 0xDC00:02x}"
    return f"\\x{point:02x}" if point < 0x80 else f"\\u{point:04x}"


def visible(text: str, *, multiline: bool = False) -> str:
    r"""Spell out what a terminal would act on or UTF-8 cannot hold, as `\x1b`, `\xff` or `\ud800`."""
    return (_UNSAFE_IN_BLOCK if multiline else _UNSAFE_IN_LINE).sub(_spell, text)


def as_sent(text: str) -> bytes:
    """UTF-8, with the bytes that `surrogateescape` carried put back, and no refusal of other surrogates."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(value: object) -> str:
    """A decoded JSON value as it may stand in a sentence."""
    if isinstance(value, str):
        return f"'{visible(shorten(value, _QUOTE_LENGTH))}'"
    if isinstance(value, dict | list):
        return json_type(value)
    return shorten(json.dumps(value), _QUOTE_LENGTH)


def is_uri(text: str) -> bool:
    return _URI.fullmatch(text) is not None


def json_type(value: object) -> str:
    names = {
        dict: "an object",
        list: "an array",
        str: "a string",
        bool: "a boolean",
        type(None): "null",
    }
    return names.get(type(value), "a number")


def describe(exception: BaseException) -> str:
    """An exception in one line, even if its `__str__` raises."""
    try:
        text = str(exception)
    except Exception:
        text = "(no text)"
    return visible(shorten(f"{type(exception).__name__}: {text}".removesuffix(": "), 300))

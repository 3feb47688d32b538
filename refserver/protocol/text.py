"""Making untrusted text safe to store and to show."""

import json
import re
from collections.abc import Iterable

_UNSAFE_CHARACTERS = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f"  # control characters, except tab and newline
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # marks that change the direction of text
    "\u2028\u2029"  # line and paragraph separators
    "\ufeff"  # the byte order mark
    "\ud800-\udfff"  # surrogates, which UTF-8 cannot encode
)
_UNSAFE_IN_BLOCK = re.compile(f"[{_UNSAFE_CHARACTERS}]")
_UNSAFE_IN_LINE = re.compile(f"[{_UNSAFE_CHARACTERS}\n\t]")

# A scheme, a colon, and then none of the ASCII characters that a URI can never contain.
_URI = re.compile(r'[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20\x7f<>"{}|\\^`]*')

# Python's `surrogateescape` decodes an invalid byte to this code point plus the byte's value.
_ESCAPED_BYTE_BASE = 0xDC00

_QUOTE_LENGTH = 80
_DETAIL_LENGTH = 300

_JSON_TYPES: dict[type, str] = {
    dict: "an object",
    list: "an array",
    str: "a string",
    bool: "a boolean",
    type(None): "null",
}


def visible(text: str, *, multiline: bool = False) -> str:
    r"""Escape what a terminal would act on or UTF-8 cannot encode, as `\x1b`, `\xff` or `\ud800`.

    With `multiline`, newlines and tabs are kept.
    """
    unsafe = _UNSAFE_IN_BLOCK if multiline else _UNSAFE_IN_LINE
    return unsafe.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    if code_point < 0x80:
        return f"\\x{code_point:02x}"

    invalid_byte = code_point - _ESCAPED_BYTE_BASE
    if 0x80 <= invalid_byte <= 0xFF:
        return f"\\x{invalid_byte:02x}"

    return f"\\u{code_point:04x}"


def as_sent(text: str) -> bytes:
    """Encode as UTF-8, and restore the invalid bytes that `surrogateescape` decoded.

    This never fails. If the text has any other surrogate, all are encoded like normal characters.
    """
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def shorten(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[: length - 1] + "…"


def as_detail(text: str) -> str:
    """Untrusted text as one safe line, short enough for the detail of an error."""
    return visible(shorten(text, _DETAIL_LENGTH))


def quote(value: object) -> str:
    """A short, safe form of a decoded JSON value, for use in a sentence."""
    if isinstance(value, str):
        return f"'{visible(shorten(value, _QUOTE_LENGTH))}'"
    if isinstance(value, dict | list):
        return json_type(value)
    return shorten(json.dumps(value), _QUOTE_LENGTH)


def path_text(steps: Iterable[str | int]) -> str:
    """A place in a JSON value, such as `.content[0].text`."""
    text = ""
    for step in steps:
        text += f"[{step}]" if isinstance(step, int) else f".{step}"
    return text


def is_uri(text: str) -> bool:
    return _URI.fullmatch(text) is not None


def json_type(value: object) -> str:
    """The type of a decoded JSON value, such as "an array"."""
    return _JSON_TYPES.get(type(value), "a number")


def describe(exception: BaseException) -> str:
    """An exception in one line, even if its `__str__` raises."""
    try:
        text = str(exception)
    except Exception:
        text = "(no text)"

    line = f"{type(exception).__name__}: {text}"
    return as_detail(line.removesuffix(": "))

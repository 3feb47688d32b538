"""Reads the formats that people edit: TOML, and JSON with comments and trailing commas."""

import re
import tomllib
from typing import Any

_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*+|/\*.*?(?:\*/|\Z)|(?P<string>"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?)""",
    re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_UNUSUAL_SPACE = re.compile(r"[^\S \t\r\n]|\u200b")
# Those of JSON, and those of a quote or a line break that JSON5 adds.
_HARMLESS = frozenset("\"\\/bfnrt'\n\r")


def read_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not TOML: {error}{_note_on_spaces(text)}") from None


def _note_on_spaces(text: str) -> str:
    """Text from a web page may have spaces that TOML refuses, and that the user cannot see."""
    found = _UNUSUAL_SPACE.search(text)
    if found is None:
        return ""

    line = _line_at(text, found.start())
    return f"; line {line} has U+{ord(found[0]):04X}, which is not a plain space"


def read_json_with_comments(text: str, *, has_byte_escapes: bool = False) -> Any:
    """Raises ValueError. With `has_byte_escapes`, `\\xNN` stays in its string as it is written."""
    import pyjson5  # slow to import

    if "\\" in text:
        text = _with_checked_escapes(text, has_byte_escapes)
    try:
        return pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        raise ValueError(_in_plain_words(str(error.args[0]), text)) from None


def _with_checked_escapes(text: str, has_byte_escapes: bool) -> str:
    """The parser would drop the backslash of an unknown escape, and read `\\xNN` as a character."""

    def check_string(found: re.Match[str]) -> str:
        def check(escape: re.Match[str]) -> str:
            code = escape[1]
            if code in _HARMLESS or (code.startswith("u") and len(code) > 1):
                return escape[0]
            if has_byte_escapes and len(code) > 1:
                return "\\" + escape[0]

            line = _line_at(text, found.start() + escape.start())
            remedy = "write each backslash twice, or in a path use /"
            raise ValueError(f"on line {line}, {escape[0]} is not a JSON escape; {remedy}")

        return _ESCAPE.sub(check, found[0]) if found["string"] else found[0]

    return _COMMENT_OR_STRING.sub(check_string, text)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _in_plain_words(message: str, text: str) -> str:
    position = re.search(r"near (\d+)", message)
    where = f", on line {_line_at(text, int(position[1]))}" if position else ""

    message = message.replace("b'JSON5Value'", "a value")
    message = re.sub(r" near \d+|\bb(?=')", "", message)
    message = re.sub(r"U\+(\w+)", lambda code: repr(chr(int(code[1], 16))), message)
    return f"it is not JSON{where}: {message}"

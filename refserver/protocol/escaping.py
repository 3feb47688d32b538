"""Undoing escapes, so that a value can be found however an encoder has spelled it."""

import re

from refserver.protocol.text import as_sent

# An escape of JSON, of Python or of a URL. Text inside text has several backslashes.
ESCAPE = re.compile(
    rb"""
    \\++ (?: u(?P<high>[dD][89abAB][0-9a-fA-F]{2}) \\++u(?P<low>[dD][c-fC-F][0-9a-fA-F]{2})
           | u(?P<unit>[0-9a-fA-F]{4})
           | x(?P<byte>[0-9a-fA-F]{2})
           | (?P<letter>[bfnrt"'/])
         )?
    | %(?:25)*(?P<percent>[0-9a-fA-F]{2})
    """,
    re.VERBOSE,
)

_CONTROL_CHARACTERS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_BACKSLASH = b"\\"


def meaning_of(escape: re.Match[bytes]) -> bytes:
    """A backslash itself is dropped, since the number of times that it was doubled is unknown."""
    if escape["letter"]:
        return _CONTROL_CHARACTERS.get(escape["letter"], escape["letter"])

    digits = escape["byte"] or escape["percent"]
    if digits:
        return bytes.fromhex(digits.decode()).replace(_BACKSLASH, b"")

    units = escape["unit"] or (escape["high"] or b"") + (escape["low"] or b"")
    character = bytes.fromhex(units.decode()).decode("utf-16-be", errors="surrogatepass")
    return as_sent(character).replace(_BACKSLASH, b"")


def unescaped(data: bytes) -> bytes:
    return ESCAPE.sub(meaning_of, data)

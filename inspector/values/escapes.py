r"""Any bytes as text, for the composer and for case files.

`\xNN` is that byte. All else stands for itself in UTF-8, JSON's own escapes too, so `\\x41` is
not an escape. To send a backslash and then `x41`, write `\x5cx41`.
"""

import re

from refserver.protocol.text import visible

_ESCAPE = re.compile(rb"\\\\|\\x([0-9a-fA-F]{2})")
_BACKSLASHES = re.compile(r"(\\+)(?=(x[0-9a-fA-F]{2}|[^ -~])?)")
_NOT_PLAIN = re.compile(r"[^ -~\n]")


def to_bytes(text: str) -> bytes:
    raw = text.encode(errors="surrogatepass")
    return _ESCAPE.sub(
        lambda match: bytes.fromhex(match[1].decode()) if match[1] else match[0], raw
    )


def to_text(data: bytes, *, multiline: bool = True) -> str:
    """The inverse of `to_bytes`. The result is safe for a terminal."""
    text = _BACKSLASHES.sub(_guard_backslashes, data.decode(errors="surrogateescape"))
    text = _NOT_PLAIN.sub(_spell, text)
    return text if multiline else text.replace("\n", "\\x0a")


def _guard_backslashes(match: re.Match[str]) -> str:
    """An unpaired backslash would pair up with, or start, the escape that follows it."""
    return match[1][:-1] + "\\x5c" if len(match[1]) % 2 and match[2] else match[1]


def _spell(match: re.Match[str]) -> str:
    character = match[0]
    # The editor would split lines on, or hide, what is not printable.
    if character.isprintable() and visible(character) == character:
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="surrogateescape"))

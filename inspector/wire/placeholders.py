"""`${name}` and `${repeat:N:text}` in the frames of cases and faults."""

import re
from collections.abc import Container, Mapping

from inspector.wire.escapes import to_bytes

_PLACEHOLDER = re.compile(r"\$\{([\w.]+|\$)(?::(\d{1,9}):([^}]*))?\}")
_LARGEST = 128 * 2**20


def names_in(text: str) -> list[str]:
    return [found[1] for found in _PLACEHOLDER.finditer(text)]


def check(text: str, known: Container[str]) -> None:
    for found in _PLACEHOLDER.finditer(text):
        if not (_is_repeat(found) if found[2] else found[1] in known):
            raise ValueError(
                f"{found[0]} is not a placeholder, or expands to more than {_LARGEST} bytes"
            )


def fill_exactly(text: str, values: Mapping[str, bytes]) -> bytes:
    """As `fill`, but nothing within a value is read as an escape."""
    pieces, start = [], 0
    for found in _PLACEHOLDER.finditer(text):
        pieces += [
            to_bytes(text[start : found.start()]),
            to_bytes(found[3]) * int(found[2]) if found[2] else values[found[1]],
        ]
        start = found.end()
    return b"".join([*pieces, to_bytes(text[start:])])


def fill_text(text: str, values: Mapping[str, str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[2]:
            return found[3] * int(found[2])
        return values[found[1]]

    return _PLACEHOLDER.sub(value_of, text)


def fill(text: str, values: Mapping[str, str]) -> bytes:
    return to_bytes(fill_text(text, values))


def parts(text: str, values: Mapping[str, str]) -> list[tuple[bytes, int]]:
    """What `fill` makes, as pieces and how often each is repeated."""
    pieces, start = [], 0
    for found in filter(_is_repeat, _PLACEHOLDER.finditer(text)):
        pieces += [
            (fill(text[start : found.start()], values), 1),
            (to_bytes(found[3]), int(found[2])),
        ]
        start = found.end()
    return [*pieces, (fill(text[start:], values), 1)]


def fill_but_repeats(text: str, values: Mapping[str, str]) -> str:
    """For an editor, which could not hold what `${repeat:…}` makes."""
    return _PLACEHOLDER.sub(lambda m: m[0] if m[2] else values[m[1]], text)


def fill_repeats(text: str) -> bytes:
    return to_bytes(_PLACEHOLDER.sub(lambda m: m[3] * int(m[2]) if _is_repeat(m) else m[0], text))


def _is_repeat(found: re.Match[str]) -> bool:
    return found[1] == "repeat" and bool(found[2]) and int(found[2]) * len(found[3]) <= _LARGEST

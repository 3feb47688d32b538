"""Reads and edits JSON as text, so that the rest keeps its exact spelling.

The text may be invalid or cut short. Nothing here raises on bad input.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from refserver.protocol.skimming import TOKEN

# A string. If it is a key, the second group is its colon.
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:\s*+)?', re.DOTALL)


def pieces(source: str) -> Iterator[tuple[int, str]]:
    """All of a text, cut into tokens and the white space between them, each with its position."""
    position = 0
    for token in TOKEN.finditer(source):
        for cut in _cuts(token):
            if cut > position:
                yield position, source[position:cut]
                position = cut

    if position < len(source):
        yield position, source[position:]


def _cuts(token: re.Match[str]) -> tuple[int, ...]:
    """The token of a key includes its colon, which is a piece of its own."""
    is_key = token[2]
    if not is_key:
        return token.span()

    end_of_string = token.end(1)
    start_of_colon = token.end() - 1
    return token.start(), end_of_string, start_of_colon, token.end()


def text_of(token: str) -> str:
    """A token's value. For a string, quotes and readable escapes are removed."""
    if "\\" in token:
        with suppress(ValueError):
            return str(json.loads(token, strict=False))
    return token.removeprefix('"').removesuffix('"')


def _is_string_value(token: re.Match[str]) -> bool:
    string, colon = token.groups()
    return bool(string) and not colon


def strings_in(source: str) -> list[str]:
    """The string values in a piece of JSON, at any depth."""
    return [text_of(token[0]) for token in TOKEN.finditer(source) if _is_string_value(token)]


def replace_strings(source: str, change: Callable[[str], str]) -> str:
    """Pass each string value through `change`. One that it returns unchanged keeps its spelling."""

    def replace(token: re.Match[str]) -> str:
        if not _is_string_value(token):
            return token[0]

        text = text_of(token[0])
        changed = change(text)
        if changed == text:
            return token[0]
        return json.dumps(changed, ensure_ascii=False)

    return TOKEN.sub(replace, source)


def replace_members(
    source: str, keys: frozenset[str], change: Callable[[str], str], *, top_level: bool = False
) -> str:
    """Pass the source of these keys' values through `change`, and change nothing else."""
    output = []
    copied_until = 0
    position = 0
    depth = 0
    depth_known_until = 0

    while string := _STRING.search(source, position):
        position = string.end()
        is_key = string[2]
        if not is_key or text_of(string[1]) not in keys:
            continue

        if top_level:
            depth += _objects_opened(source, depth_known_until, string.start())
            depth_known_until = string.start()
            if depth != 1:
                continue

        start = position
        position = _end_of_value(source, start)
        if position > start:
            output += [source[copied_until:start], change(source[start:position])]
            copied_until = position

    output.append(source[copied_until:])
    return "".join(output)


def _end_of_value(source: str, start: int) -> int:
    """Where the value ends, or where the text ends if it is cut short."""
    depth = 0
    for token in TOKEN.finditer(source, start):
        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1

        if depth <= 0:
            return token.end()
    return len(source)


def _objects_opened(source: str, start: int, end: int) -> int:
    """How many more objects are opened than closed in this part of the text."""
    count = 0
    for token in TOKEN.finditer(source, start, end):
        if token[0] == "{":
            count += 1
        elif token[0] == "}":
            count -= 1
    return count

"""The one reader of frames that may be anything. Nothing here raises on bad input."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from refserver.protocol import json_limits, skimming
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

_DECODER = msgspec.json.Decoder()
_SKIMMED = 64 * 1024
_DEEPEST = 300
MOST_VALUES = 2_000_000


def loads(data: bytes | str) -> Any:
    """The frame's value; failing that, whichever of its top-level fields can be made out."""
    raw = as_sent(data) if isinstance(data, str) else data
    if is_too_dense(raw):
        return skimming.skim(raw[:_SKIMMED])
    try:
        if len(raw) < _DEEPEST or raw.count(b"{") + raw.count(b"[") <= _DEEPEST:
            return _DECODER.decode(raw)
    except (ValueError, RecursionError):
        pass
    try:
        value = json.loads(raw.decode("utf-8-sig", errors="surrogateescape"), strict=False)
        # Too deep a value would overflow the stack of whoever compares or prints it.
        if not json_limits.deeper_than(_DEEPEST, value):
            return value
    except (ValueError, RecursionError):
        pass
    return skimming.skim(raw[:_SKIMMED])


def is_json(data: bytes) -> bool:
    """Whether its syntax is right, so that `loads` has not had to guess."""
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def is_too_dense(data: bytes) -> bool:
    """Whether parsing it would take gigabytes."""
    return len(data) > MOST_VALUES and json_limits.has_more_values_than(MOST_VALUES, data)


def dumps(value: Any, *, indent: int | None = None) -> bytes:
    """Encode a value. Invalid bytes are restored, and other unpaired surrogates are escaped."""
    text = json.dumps(
        value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":")
    )
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def messages_in(value: Any) -> list[Json]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def id_key(value: Any) -> str:
    """An id or token as a dict key, under which 1, 1.0, true and "1" all differ."""
    return repr(value)


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def pieces(source: str) -> Iterator[tuple[int, str]]:
    """All of a text, cut into tokens and the white space between them, each with its position."""
    position = 0
    for token in skimming.TOKEN.finditer(source):
        for end in (
            token.start(),
            *((token.end(1), token.end() - 1) if token[2] else ()),
            token.end(),
        ):
            if end > position:
                yield position, source[position:end]
                position = end
    if position < len(source):
        yield position, source[position:]


def text_of(token: str) -> str:
    """A token's value. For a string, quotes and readable escapes are removed."""
    if "\\" in token:
        with suppress(ValueError):
            return str(json.loads(token, strict=False))
    return token.removeprefix('"').removesuffix('"')


def strings_in(source: str) -> list[str]:
    """The string values in a piece of JSON, at any depth."""
    return [
        text_of(token[1]) for token in skimming.TOKEN.finditer(source) if token[1] and not token[2]
    ]


def replace_strings(source: str, change: Callable[[str], str]) -> str:
    """Pass each string value through `change`. One that it returns unchanged keeps its spelling."""

    def replace(token: re.Match[str]) -> str:
        if not token[1] or token[2] or (changed := change(text := text_of(token[1]))) == text:
            return token[0]
        return json.dumps(changed, ensure_ascii=False)

    return skimming.TOKEN.sub(replace, source)


@lru_cache(maxsize=16)
def _key_pattern(keys: frozenset[str]) -> re.Pattern[str]:
    def spellings(character: str) -> str:
        escapes = {
            json.dumps(character)[1:-1],
            *(f"\\u{ord(each[0]):04x}" for each in (character.lower(), character.upper())),
        }
        return f"(?:{'|'.join(map(re.escape, [character, *escapes]))})"

    return re.compile(
        rf'"(?<!\\")(?:{"|".join("".join(map(spellings, key)) for key in keys)})"\s*+:\s*+',
        re.IGNORECASE,
    )


def replace_members(
    source: str, keys: frozenset[str], change: Callable[[str], str], *, top_level: bool = False
) -> str:
    """Pass the source of these keys' values through `change`, and change nothing else."""
    kept, position, depth = [], 0, 0
    while key := _key_pattern(keys).search(source, position):
        end, inside = len(source), 0
        for token in skimming.TOKEN.finditer(
            source, key.end()
        ):  # to the end of the value, or of a frame that is cut short
            if (inside := inside + (token[0] in "{[") - (token[0] in "}]")) <= 0:
                end = token.end()
                break
        if top_level:
            depth += sum(
                (each[0] == "{") - (each[0] == "}")
                for each in skimming.TOKEN.finditer(source, position, key.start())
            )
        value = source[key.end() : end]
        kept += [
            source[position : key.end()],
            change(value) if value and (depth == 1 or not top_level) else value,
        ]
        position = end
    return "".join([*kept, source[position:]])

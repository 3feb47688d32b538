"""The one reader of frames that may be anything. Nothing here raises on bad input."""

import json
from typing import Any

import msgspec

from refserver.protocol import json_limits, skimming
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

_DECODER = msgspec.json.Decoder()
_COMPACT_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_SKIMMED_BYTES = 64 * 1024
# A deeper value would overflow the stack of the code that compares or prints it.
_DEEPEST = 300
MOST_VALUES = 2_000_000


def loads(data: bytes | str) -> Any:
    """The frame's value; failing that, whichever of its top-level fields can be made out."""
    value, _ = read(as_sent(data) if isinstance(data, str) else data)
    return value


def read(data: bytes) -> tuple[Any, bool]:
    """The value as `loads` gives it, and whether the strict parser could read it."""
    # Each level of nesting takes two bytes, so most frames are too short to pass any limit.
    is_short = len(data) <= 2 * json_limits.DEEPEST
    if not is_short and is_too_dense(data):
        return skimming.skim(data[:_SKIMMED_BYTES]), False

    # The fast, strict parser. This runs for each frame, and `try` costs less than `suppress`.
    try:
        if is_short or data.count(b"{") + data.count(b"[") <= json_limits.DEEPEST:
            return _DECODER.decode(data), True
    except (ValueError, RecursionError):
        pass

    # The slower parser accepts a byte order mark, invalid UTF-8 and control characters.
    try:
        text = data.decode("utf-8-sig", errors="surrogateescape")
        value = json.loads(text, strict=False)
        if not json_limits.deeper_than(_DEEPEST, value):
            return value, False
    except (ValueError, RecursionError):
        pass

    return skimming.skim(data[:_SKIMMED_BYTES]), False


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
    encoder = json.JSONEncoder(ensure_ascii=False, indent=indent) if indent else _COMPACT_ENCODER
    text = encoder.encode(value)

    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace")


def messages_in(value: Any) -> list[Json]:
    """The objects in a list, or the value alone if it is an object."""
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return [value] if isinstance(value, dict) else []


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None if there is none."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


# An id or token as a dict key, under which 1, 1.0, true and "1" all differ.
id_key = repr


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message

"""Bytes to JSON and back. `decode` refuses a key that is not UTF-8 (rule A), and `encode` hides no fault (rule B)."""

import codecs
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from refserver.protocol.errors import Problem
from refserver.protocol.text import describe, quote, shorten, visible

# The most that `max_depth` may be. Past it, the schema validator and Python's own stack give out.
DEEPEST = 250

# A token of JSON that may be broken. Group 1 is a string, perhaps unclosed, and group 2 the colon that makes it a key.
TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[{}\[\],:]|[^\s"{}\[\],:]++', re.DOTALL)
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# The longest run of a string's source that holds no stray byte and no unpaired surrogate escape.
_SOUND_TEXT = re.compile(r"(?:[^\\\udc80-\udcff]++|\\[^u]|\\u(?![dD][89a-fA-F])|\\u[dD][89abAB]..\\u[dD][c-fC-F])*+")
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class _DuplicateKey(Exception):
    pass


def _unique_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise _DuplicateKey(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return value


def _finite_number(literal: str) -> float:
    if math.isinf(number := float(literal)):
        raise Problem("json-limit", f"the number {shorten(literal, 20)} does not fit a 64-bit float")
    return number


def _no_constant(literal: str) -> None:
    raise Problem("invalid-json", f"{literal} is not a JSON value")


_LAST_KEY_WINS = json.JSONDecoder(parse_float=_finite_number, parse_constant=_no_constant)
_UNIQUE_KEYS = json.JSONDecoder(
    parse_float=_finite_number, parse_constant=_no_constant, object_pairs_hook=_unique_object
)


def decode(frame: bytes, max_depth: int) -> tuple[Any, list[Problem]]:
    """The frame's value, and what had to be tolerated to read it. Raises `Problem` and nothing else."""
    if frame.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in frame[:2]:
        raise Problem("frame-not-utf8", f"the frame starts with {frame[:4].hex(' ')}, as UTF-16 or UTF-32", offset=0)
    tolerated = []
    try:
        text = frame.decode()
        suspect = "\\u" in text and _SURROGATE_ESCAPE.search(text) is not None
    except UnicodeDecodeError:
        text = frame.decode(errors="surrogateescape")
        suspect = True
    if frame.startswith(codecs.BOM_UTF8):
        tolerated.append(Problem("leading-bom", "the frame starts with EF BB BF", offset=0))
        text = "   " + text[1:]  # as many bytes, so that offsets hold

    try:
        try:
            value = _UNIQUE_KEYS.decode(text)
        except _DuplicateKey as duplicate:
            tolerated.append(Problem("duplicate-key", f"the key {quote(duplicate.args[0])} is repeated"))
            value = _LAST_KEY_WINS.decode(text)
    except json.JSONDecodeError as error:
        raise _syntax_problem(text, error) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    except ValueError:
        raise Problem("json-limit", "an integer has more than 4,300 digits") from None

    if frame.count(b"{") + frame.count(b"[") > max_depth and deeper_than(max_depth, value):
        raise _too_deep(max_depth)
    if suspect:
        tolerated.extend(_check_strings(text))
    return value, tolerated


def encode(value: object, class_name: str = "response-unencodable") -> bytes:
    """The value as UTF-8 JSON on one line. Nothing is replaced or escaped away: it raises `Problem`."""
    try:
        return _ENCODER.encode(value).encode()
    except Exception as error:
        raise Problem(class_name, _find_unencodable(value) or describe(error), cause=error) from error


def _find_unencodable(root: object) -> str | None:
    """Say which part of a value `encode` refused, since the encoder does not."""
    pending: list[tuple[str, Any, tuple[int, ...]]] = [("$", root, ())]
    while pending:
        path, value, ancestors = pending.pop()
        where = visible(shorten(path.removeprefix("$."), 120))
        if id(value) in ancestors:
            return f"{where} contains itself"
        if len(ancestors) > 1000:
            return f"{where} nests too deeply"
        if isinstance(value, dict):
            pending += [(f"{path}.{key}", item, (*ancestors, id(value))) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            pending += [(f"{path}[{at}]", item, (*ancestors, id(value))) for at, item in enumerate(value)]
        elif isinstance(value, str) and not is_encodable(value):
            return f"{where} is not valid UTF-8: {quote(value)}"
        elif isinstance(value, float) and not math.isfinite(value):
            return f"{where} is {value}"
        elif not isinstance(value, str | int | float | None):
            return f"{where} is of type {type(value).__name__}"
    return None


def is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _byte_offset(text: str, index: int) -> int:
    return len(text[:index].encode(errors="surrogateescape"))


def _syntax_problem(text: str, error: json.JSONDecodeError) -> Problem:
    offset = _byte_offset(text, error.pos)
    if not text.strip():
        detail = "the frame is empty"
    elif error.pos >= len(text):
        detail = f"the JSON is cut short at byte {offset}"
    else:
        what = error.msg.removesuffix(" at").lower()
        detail = f"{what} at byte {offset}: {quote(text[error.pos : error.pos + 20])}"
    return Problem("invalid-json", detail, offset=offset)


def _too_deep(max_depth: int) -> Problem:
    return Problem("json-limit", f"arrays and objects nest more than {max_depth} deep (--max-depth)")


def deeper_than(max_depth: int, value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        children = (child for item in level for child in (item.values() if type(item) is dict else item))
        level = [child for child in children if type(child) is dict or type(child) is list]
        if not level:
            return False
    return True


def _check_strings(text: str) -> Iterator[Problem]:
    """Raise for the first bad key; failing that, yield the first bad value. `text` is valid JSON."""
    first_value = None
    for string in TOKEN.finditer(text):
        sound = _SOUND_TEXT.match(text, *string.span(1)) if string.lastindex else None
        if sound is None or sound.end() == string.end(1):
            continue
        if string[2]:
            raise _bad_string("key", text, sound.end())
        first_value = first_value or _bad_string("value", text, sound.end())
    if first_value:
        yield first_value


def _bad_string(role: str, text: str, index: int) -> Problem:
    offset = _byte_offset(text, index)
    if text[index] == "\\":
        fault = f"has an unpaired surrogate ({text[index : index + 6]})"
    else:
        fault = f"is not UTF-8 (0x{ord(text[index]) - 0xDC00:02X})"
    return Problem(f"{role}-not-utf8", f"{role} at byte {offset} {fault}", offset=offset)


def skim(frame: bytes) -> dict[str, Any]:
    """A lenient read of a frame that `decode` refused: the top-level keys, with those values that are
    whole strings or integers."""
    found: dict[str, Any] = {}
    depth = -frame.lstrip().startswith(b"[")  # in a batch, the items are the top level
    text, key = frame.decode(errors="surrogateescape"), None
    for token in TOKEN.finditer(text):
        # A number at the very end may have lost digits.
        if key is not None and (token[1] or (token[0].lstrip("-").isdigit() and token.end() < len(text))):
            with suppress(ValueError):
                found[key] = json.loads(token[0], strict=False)
        depth += (token[0] in "{[") - (token[0] in "}]")
        if (key := token[1][1:-1] if token[2] and depth == 1 else None) is not None:
            found[key] = None
    return found

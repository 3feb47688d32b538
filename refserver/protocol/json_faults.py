"""Finding where a fault in JSON is, so that an error can name the byte or the field."""

import codecs
import json
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from refserver.protocol.errors import Problem
from refserver.protocol.json_limits import DEEPEST
from refserver.protocol.text import describe, quote, shorten, visible

# What `surrogateescape` makes of a byte that is not UTF-8.
STRAY_BYTE = re.compile("[\udc80-\udcff]")

# A surrogate escape with no partner, in text whose escaped backslashes have been blanked.
UNPAIRED_ESCAPE = re.compile(
    r"""
    \\u[dD]
    (?: [89abAB].. (?!\\u[dD][c-fC-F])           # a high surrogate with no low one after it
      | [c-fC-F] (?<!\\u[dD][89abAB]..\\u..) )   # a low surrogate with no high one before it
    """,
    re.VERBOSE,
)

_UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_LONGEST_PATH = 120


def is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def syntax_problem(text: str, error: json.JSONDecodeError) -> Problem:
    first_bytes = text[:4].encode(errors="surrogateescape")[:4]
    if first_bytes.startswith(_UTF16_BOMS) or 0 in first_bytes[:2]:
        detail = f"the frame starts with {first_bytes.hex(' ')}, as UTF-16 or UTF-32"
        return Problem("frame-not-utf8", detail, offset=0)

    offset = _byte_offset(text, error.pos)
    if not text.strip():
        detail = "the frame is empty"
    elif error.pos >= len(text):
        detail = f"the JSON is cut short at byte {offset}"
    else:
        reason = error.msg.removesuffix(" at").lower()
        excerpt = text[error.pos : error.pos + 20]
        detail = f"{reason} at byte {offset}: {quote(excerpt)}"
    return Problem("invalid-json", detail, offset=offset)


def find_bad_string(text: str, patterns: list[re.Pattern[str]]) -> Problem | None:
    """The first key that one of the patterns matches, or else the first value. `text` is JSON."""
    # Once the escaped quotes are blanked, each quote that is left opens or closes a string.
    text = text.replace("\\\\", "__").replace('\\"', "__")

    first_fault = _first_match(text, patterns)
    if first_fault is None:
        return None

    fault_in_key = _first_match_in_a_key(text, patterns)
    if fault_in_key is not None:
        return _string_problem("key", text, fault_in_key)
    return _string_problem("value", text, first_fault)


def _first_match(text: str, patterns: list[re.Pattern[str]]) -> int | None:
    matches = [pattern.search(text) for pattern in patterns]
    return min((match.start() for match in matches if match), default=None)


def _first_match_in_a_key(text: str, patterns: list[re.Pattern[str]]) -> int | None:
    # The pieces with odd indexes are strings. A string is a key if a colon follows it.
    pieces = text.split('"')
    string_indexes = range(1, len(pieces), 2)
    key_indexes = [index for index in string_indexes if pieces[index + 1].lstrip().startswith(":")]

    # One search through all keys is much quicker than a search for each.
    all_keys = '"'.join(pieces[index] for index in key_indexes)
    position = _first_match(all_keys, patterns)
    if position is None:
        return None

    keys_before = all_keys.count('"', 0, position)
    position_in_key = position - (all_keys.rfind('"', 0, position) + 1)
    text_before_key = '"'.join(pieces[: key_indexes[keys_before]]) + '"'
    return len(text_before_key) + position_in_key


def _string_problem(role: str, text: str, index: int) -> Problem:
    class_name = f"{role}-not-utf8"
    offset = _byte_offset(text, index)

    if text[index] == "\\":
        escape = text[index : index + 6]
        detail = f"{role} at byte {offset} has an unpaired surrogate ({escape})"
        # JSON's grammar allows this escape, and leaves the outcome to the parser.
        return Problem(class_name, detail, offset=offset, rule=("MAY", "rfc8259#section-8.2"))

    byte = ord(text[index]) - 0xDC00
    detail = f"{role} at byte {offset} is not UTF-8 (0x{byte:02X})"
    return Problem(class_name, detail, offset=offset)


def _byte_offset(text: str, index: int) -> int:
    return len(text[:index].encode(errors="surrogateescape"))


class _Fault(NamedTuple):
    path: str
    reason: str


def explain_unencodable(value: object, error: Exception) -> str:
    """Say which part of `value` made the encoder raise `error`, since the encoder does not."""
    fault = _find_unencodable(value, ancestors=set())
    if fault is None:
        return describe(error)

    path = fault.path.removeprefix(".") or "$"
    return f"{visible(shorten(path, _LONGEST_PATH))} {fault.reason}"


def _find_unencodable(value: object, ancestors: set[int]) -> _Fault | None:
    if not isinstance(value, (dict, list, tuple)):
        return _check_scalar(value)
    if id(value) in ancestors:
        return _Fault("", "contains itself")
    if len(ancestors) > 2 * DEEPEST:
        return _Fault("", "nests too deeply")

    children: Iterable[tuple[Any, Any]]
    if isinstance(value, dict):
        children = value.items()
        step_format = ".{}"
    else:
        children = enumerate(value)
        step_format = "[{}]"

    ancestors.add(id(value))
    for key, child in children:
        fault = _find_unencodable(child, ancestors)
        if fault:
            step = step_format.format(key)[:_LONGEST_PATH]
            return _Fault(step + fault.path, fault.reason)
    ancestors.remove(id(value))
    return None


def _check_scalar(value: object) -> _Fault | None:
    if isinstance(value, str) and not is_encodable(value):
        return _Fault("", f"is not valid UTF-8: {quote(value)}")
    if isinstance(value, float) and not math.isfinite(value):
        return _Fault("", f"is {value}")
    if value is not None and not isinstance(value, (str, int, float)):
        return _Fault("", f"is of type {type(value).__name__}")
    return None

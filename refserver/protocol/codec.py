"""Bytes to JSON and back. `decode` refuses a key that is not UTF-8 (rule A), and `encode` hides no fault (rule B)."""

import codecs
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from refserver.protocol.errors import Problem
from refserver.protocol.text import describe, quote, shorten, visible

# The most that `max_depth` may be. Past it, the schema validator and Python's own stack give out.
DEEPEST = 250

# A token of JSON that may be broken. Group 1 is a string, perhaps unclosed, and group 2 the colon that makes it a key.
TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[{}\[\],:]|[^\s"{}\[\],:]++', re.DOTALL)
# A surrogate escape with no partner, in text whose escaped backslashes have been blanked.
_UNPAIRED_ESCAPE = re.compile(
    r"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB]..\\u..))"
)
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_DIGITS_FOR_A_VALUE = 6
_SKIMMED_TOKENS = 100_000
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
        raise Problem(
            "json-limit", f"the number {shorten(literal, 20)} does not fit a 64-bit float"
        )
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
        raise Problem(
            "frame-not-utf8",
            f"the frame starts with {frame[:4].hex(' ')}, as UTF-16 or UTF-32",
            offset=0,
        )
    tolerated = []
    try:
        text, suspects = frame.decode(), []
    except UnicodeDecodeError:
        text, suspects = frame.decode(errors="surrogateescape"), [_STRAY_BYTE]
    if frame.startswith(codecs.BOM_UTF8):
        tolerated.append(Problem("leading-bom", "the frame starts with EF BB BF", offset=0))
        text = "   " + text[1:]  # as many bytes, so that offsets hold

    try:
        try:
            value = _UNIQUE_KEYS.decode(text)
        except _DuplicateKey as duplicate:
            tolerated.append(
                Problem("duplicate-key", f"the key {quote(duplicate.args[0])} is repeated")
            )
            value = _LAST_KEY_WINS.decode(text)
    except json.JSONDecodeError as error:
        raise _syntax_problem(text, error) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    except ValueError:
        raise Problem("json-limit", "an integer has more than 4,300 digits") from None

    if frame.count(b"{") + frame.count(b"[") > max_depth and deeper_than(max_depth, value):
        raise _too_deep(max_depth)
    if suspects := suspects + [_UNPAIRED_ESCAPE] * (b"\\u" in frame):
        tolerated.extend(_check_strings(text.replace("\\\\", "__").replace('\\"', "__"), suspects))
    return value, tolerated


def encode(value: object, class_name: str = "response-unencodable") -> bytes:
    """The value as UTF-8 JSON on one line. Nothing is replaced or escaped away: it raises `Problem`."""
    try:
        return _ENCODER.encode(value).encode()
    except Exception as error:
        path, fault = _find_unencodable(value, set()) or ("", None)
        where = visible(shorten(path.removeprefix(".") or "$", 120))
        raise Problem(
            class_name, f"{where} {fault}" if fault else describe(error), cause=error
        ) from error


def _find_unencodable(value: object, ancestors: set[int]) -> tuple[str, str] | None:
    """The path and the fault of the part that `encode` refused, since the encoder does not say."""
    if isinstance(value, str):
        return None if is_encodable(value) else ("", f"is not valid UTF-8: {quote(value)}")
    if isinstance(value, float) and not math.isfinite(value):
        return "", f"is {value}"
    if not isinstance(value, dict | list | tuple):
        return (
            None
            if isinstance(value, int | float | None)
            else ("", f"is of type {type(value).__name__}")
        )
    if id(value) in ancestors or len(ancestors) > 2 * DEEPEST:
        return "", "contains itself" if id(value) in ancestors else "nests too deeply"
    ancestors.add(id(value))
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if found := _find_unencodable(item, ancestors):
            return (f".{key}" if isinstance(value, dict) else f"[{key}]")[:120] + found[0], found[1]
    ancestors.remove(id(value))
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
    return Problem(
        "json-limit", f"arrays and objects nest more than {max_depth} deep (--max-depth)"
    )


def has_more_values_than(limit: int, frame: bytes) -> bool:
    """Counts keys and values without parsing, since the parse is what takes the time and the memory.

    A long number costs far more than a short one, so the digits in all are limited too.
    """
    if len(frame) < limit:
        return False
    # With the escapes gone, every other piece between quotes is outside the strings.
    plain = frame.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b'\\"' in frame else frame
    pieces = plain.split(b'"', 2 * limit + 1)
    outside = b"".join(pieces[::2])
    if len(pieces) > 2 * limit + 1 or 1 + sum(map(outside.count, (b",", b":", b"[", b"{"))) > limit:
        return True
    return len(outside) - len(outside.translate(None, b"0123456789")) > _DIGITS_FOR_A_VALUE * limit


def deeper_than(max_depth: int, value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        children = (
            child for item in level for child in (item.values() if type(item) is dict else item)
        )
        level = [child for child in children if type(child) is dict or type(child) is list]
        if not level:
            return False
    return True


def _check_strings(text: str, suspects: list[re.Pattern[str]]) -> Iterator[Problem]:
    """Raise for the first bad key; failing that, yield the first bad value. Each quote in `text` bounds a string."""

    def first_bad(part: str) -> int | None:
        return min(
            (bad.start() for suspect in suspects if (bad := suspect.search(part))), default=None
        )

    if (first := first_bad(text)) is None:
        return
    pieces = text.split('"')
    keys = [
        index for index in range(1, len(pieces), 2) if pieces[index + 1].lstrip().startswith(":")
    ]
    if first_bad('"'.join(pieces[index] for index in keys)) is not None:
        index, at = next(
            (index, at) for index in keys if (at := first_bad(pieces[index])) is not None
        )
        raise _bad_string("key", text, len('"'.join(pieces[:index])) + 1 + at)
    yield _bad_string("value", text, first)


def _bad_string(role: str, text: str, index: int) -> Problem:
    offset = _byte_offset(text, index)
    if text[index] == "\\":
        # JSON's grammar allows it, and leaves the outcome to the parser.
        fault, rule = (
            f"has an unpaired surrogate ({text[index : index + 6]})",
            ("MAY", "rfc8259#section-8.2"),
        )
    else:
        fault, rule = f"is not UTF-8 (0x{ord(text[index]) - 0xDC00:02X})", None
    return Problem(f"{role}-not-utf8", f"{role} at byte {offset} {fault}", offset=offset, rule=rule)


def skim(frame: bytes) -> dict[str, Any]:
    """A lenient read of a frame that `decode` refused: the top-level keys, with those values that are
    whole strings or integers."""
    found: dict[str, Any] = {}
    depth = -frame.lstrip().startswith(b"[")  # in a batch, the items are the top level
    text, key = frame.decode(errors="surrogateescape"), None
    for token in islice(TOKEN.finditer(text), _SKIMMED_TOKENS):
        # A number at the very end may have lost digits.
        if key is not None and (
            token[1] or (token[0].lstrip("-").isdigit() and token.end() < len(text))
        ):
            with suppress(ValueError):
                found[key] = json.loads(token[0], strict=False)
        depth += (token[0] in "{[") - (token[0] in "}]")
        if (key := token[1][1:-1] if token[2] and depth == 1 else None) is not None:
            found[key] = None
    return found

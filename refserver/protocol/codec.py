"""Bytes to JSON values, and back. The server decodes and encodes frames only here.

Rule A: `decode` refuses a key that is not UTF-8, like any other frame that is not JSON.
Rule B: `encode` raises for a value that JSON cannot hold. It never writes a substitute.
"""

import json
import math
from collections import Counter
from typing import Any

from refserver.protocol import json_faults, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.text import quote, shorten


def decode(frame: bytes, max_depth: int) -> tuple[Any, list[Problem]]:
    """Return the frame's value, and the problems that had to be tolerated to read it.

    Whatever is wrong with the frame, this raises `Problem` and nothing else.
    """
    tolerated: list[Problem] = []

    # What to search the strings for, once the text is known to be JSON.
    suspects = []
    try:
        text = frame.decode()
    except UnicodeDecodeError:
        # `surrogateescape` keeps each bad byte as a code point that no valid text has. So it can be
        # found later, and turned back into its byte. `errors="replace"` would lose it.
        text = frame.decode(errors="surrogateescape")
        suspects.append(json_faults.STRAY_BYTE)
    if "\\u" in text:
        suspects.append(json_faults.UNPAIRED_ESCAPE)

    if text.startswith("\ufeff"):
        tolerated.append(Problem("leading-bom", "the frame starts with EF BB BF", offset=0))
        text = "   " + text[1:]  # three spaces for three bytes, so that byte offsets stay right

    value = _parse(text, max_depth, tolerated)

    # Counting brackets is quick, and spares most frames the walk through the value.
    brackets = frame.count(b"{") + frame.count(b"[")
    if brackets > max_depth and json_limits.deeper_than(max_depth, value):
        raise _too_deep(max_depth)

    # Rule A. A bad key refuses the frame, even if a bad value comes before it.
    # A bad value alone is tolerated, and reaches the handler unchanged.
    if suspects:
        problem = json_faults.find_bad_string(text, suspects)
        if problem and problem.error_class.name == "key-not-utf8":
            raise problem
        if problem:
            tolerated.append(problem)

    return value, tolerated


def encode(value: object, class_name: str = "response-unencodable") -> bytes:
    """Return the value as UTF-8 JSON on one line, or raise a `Problem` of the given class."""
    try:
        return _ENCODER.encode(value).encode()
    except Exception as error:
        detail = json_faults.explain_unencodable(value, error)
        raise Problem(class_name, detail, cause=error) from error


def _parse(text: str, max_depth: int, tolerated: list[Problem]) -> Any:
    try:
        try:
            return _DECODER_OF_UNIQUE_KEYS.decode(text)
        except _DuplicateKey as duplicate:
            detail = f"the key {quote(duplicate.key)} is repeated"
            tolerated.append(Problem("duplicate-key", detail))
            return _DECODER_WHERE_LAST_KEY_WINS.decode(text)

    # A parser fails in more ways than a syntax error. Each of them is the client's parse error.
    except json.JSONDecodeError as error:
        raise json_faults.syntax_problem(text, error) from None
    except RecursionError:
        raise _too_deep(max_depth) from None
    except ValueError:
        raise Problem("json-limit", "an integer has more than 4,300 digits") from None


def _too_deep(max_depth: int) -> Problem:
    detail = f"arrays and objects nest more than {max_depth} deep (--max-depth)"
    return Problem("json-limit", detail)


# Python's `json` is more lenient than RFC 8259. What follows makes it strict.


class _DuplicateKey(Exception):
    def __init__(self, key: str) -> None:
        self.key = key


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        [(most_repeated, _)] = counts.most_common(1)
        raise _DuplicateKey(most_repeated)
    return value


def _finite_number(literal: str) -> float:
    number = float(literal)
    if math.isinf(number):
        detail = f"the number {shorten(literal, 20)} does not fit a 64-bit float"
        raise Problem("json-limit", detail)
    return number


def _refuse_nan_and_infinity(literal: str) -> None:
    raise Problem("invalid-json", f"{literal} is not a JSON value")


_DECODER_WHERE_LAST_KEY_WINS = json.JSONDecoder(
    parse_float=_finite_number,
    parse_constant=_refuse_nan_and_infinity,
)
_DECODER_OF_UNIQUE_KEYS = json.JSONDecoder(
    parse_float=_finite_number,
    parse_constant=_refuse_nan_and_infinity,
    object_pairs_hook=_object_with_unique_keys,
)

# The defaults would hide rule B's faults: they write NaN, and escape text that is not UTF-8.
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))

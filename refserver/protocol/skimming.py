"""A lenient read of a frame that cannot be parsed, to find out whose message it was."""

import json
import re
from itertools import islice
from typing import Any

# One token of JSON that may be broken.
TOKEN = re.compile(
    r"""
    ("(?:[^"\\]++|\\.)*+"?)  # group 1: a string, perhaps with no closing quote
    (\s*+:)?                 # group 2: the colon that makes that string a key
    | [{}\[\],:]             # punctuation
    | [^\s"{}\[\],:]++       # a number, a literal, or junk
    """,
    re.DOTALL | re.VERBOSE,
)

_MOST_TOKENS = 100_000


def skim(frame: bytes) -> dict[str, Any]:
    """The top-level keys. A key's value is None unless it is a whole string or integer."""
    text = frame.decode(errors="surrogateescape")
    found: dict[str, Any] = {}

    # In a batch, the keys of the items count as top-level keys.
    is_batch = frame.lstrip().startswith(b"[")
    top_level = 2 if is_batch else 1

    depth = 0
    key = None
    for token in islice(TOKEN.finditer(text), _MOST_TOKENS):
        if key is not None:
            found[key] = _simple_value(token)
            key = None

        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1
        elif token[2] and depth == top_level:
            key = token[1][1:-1]
            found[key] = None
    return found


def _simple_value(token: re.Match[str]) -> Any:
    is_string = token[1] is not None
    # A number at the very end of the frame may have lost some of its digits.
    is_whole_integer = token[0].lstrip("-").isdigit() and token.end() < len(token.string)
    if not is_string and not is_whole_integer:
        return None

    try:
        return json.loads(token[0], strict=False)
    except ValueError:
        return None

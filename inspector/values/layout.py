"""Formats JSON for editing and for sending. Only white space changes, so faults are kept."""

import json
import re
from typing import Any

from inspector.values.json_source import pieces
from refserver.protocol.text import visible

_MAY_BE_HIDDEN = re.compile(r"[^ -~\n]")


def indented(value: Any, indent: int | None = 2) -> str:
    """Safe to show: what a terminal would act on or hide is written as JSON's own escape."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)

    # `json.dumps` takes DEL for plain ASCII.
    return _MAY_BE_HIDDEN.sub(_escaped_if_hidden, text).replace("\x7f", "\\u007f")


def _escaped_if_hidden(found: re.Match[str]) -> str:
    character = found[0]
    if character.isprintable() and visible(character) == character:
        return character
    return json.dumps(character)[1:-1]


def compact(text: str) -> str:
    """Without the white space inside objects and arrays. Text on one line is left as it is."""
    if "\n" not in text:
        return text

    kept = []
    depth = 0
    for _, word in pieces(text):
        if word in ("{", "["):
            depth += 1
        elif word in ("}", "]"):
            depth -= 1

        if depth <= 0 or word.strip(" \t\r\n"):
            kept.append(word)
    return "".join(kept)


def spread(text: str) -> str:
    """The opposite of `compact`: a line for each member and each item."""
    kept = []
    depth = 0
    previous = ""
    for _, word in pieces(text):
        opens_a_level = previous in ("{", "[")
        closes_a_level = word in ("}", "]")
        depth += opens_a_level - closes_a_level

        is_empty_level = opens_a_level and closes_a_level
        if (opens_a_level or closes_a_level or previous == ",") and not is_empty_level:
            kept.append("\n" + "  " * max(depth, 0))
        kept.append(word + " " if word == ":" else word)
        previous = word if word.strip() else " "
    return "".join(kept)

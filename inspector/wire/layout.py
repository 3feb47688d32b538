"""Formats JSON for editing and for sending. Only white space changes, so faults are kept."""

import json
import re
from typing import Any

from inspector.wire.json_source import pieces
from refserver.protocol.text import visible

_MAY_BE_HIDDEN = re.compile(r"[^ -~\n]")


def indented(value: Any, indent: int | None = 2) -> str:
    """Safe to show: what a terminal would act on or hide is written as JSON's own escape."""

    def spell(found: re.Match[str]) -> str:
        return (
            found[0]
            if found[0].isprintable() and visible(found[0]) == found[0]
            else json.dumps(found[0])[1:-1]
        )

    return _MAY_BE_HIDDEN.sub(spell, json.dumps(value, indent=indent, ensure_ascii=False)).replace(
        "\x7f", "\\u007f"
    )


def compact(text: str) -> str:
    """Without the white space inside objects and arrays. Text on one line is left as it is."""
    if "\n" not in text:
        return text
    kept, depth = [], 0
    for _, word in pieces(text):
        depth += (word in ("{", "[")) - (word in ("}", "]"))
        if depth <= 0 or word.strip(" \t\r\n"):
            kept.append(word)
    return "".join(kept)

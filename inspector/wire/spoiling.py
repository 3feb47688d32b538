"""The one way to spoil an answer: frames written around its parts. The tap and the client cases share it."""

import re
from dataclasses import dataclass

from inspector.wire import placeholders
from inspector.wire.lenient import dumps, loads, replace_members
from refserver.protocol.text import as_sent

PARTS = ("$", "answer", "members", "half", "id", "result", "retyped")


@dataclass
class Spoiled:
    """What to send in an answer's place, when, and whether the stream ends there."""

    fault: str
    frames: list[bytes]
    delay: float = 0
    status: int | None = None
    is_cut: bool = False


def parts_of(answer: bytes) -> dict[str, bytes]:
    """Each keeps the answer's own bytes."""
    text, found = answer.decode(errors="surrogateescape"), {}

    def keep(key: str, source: str) -> str:
        found[key] = source
        return source

    replace_members(
        text, frozenset({"result"}), lambda source: keep("result", source), top_level=True
    )
    retyped = replace_members(
        text, frozenset({"id"}), lambda source: _retyped(keep("id", source)), top_level=True
    )
    return {
        "$": b"$",
        "answer": answer,
        "members": answer.strip()[1:-1],
        "half": answer[: len(answer) // 2],
        "id": as_sent(found.get("id", "null")),
        "result": as_sent(found.get("result", "{}")[1:-1]),
        "retyped": as_sent(retyped),
    }


def spoil(templates: list[str], answer: bytes, more: dict[str, bytes] | None = None) -> list[bytes]:
    values = {**parts_of(answer), **(more or {})}
    return [placeholders.fill_exactly(template, values) for template in templates]


def _retyped(source: str) -> str:
    if not isinstance(found := loads(source), str):
        return dumps(source).decode(errors="surrogateescape")
    return str(int(found)) if re.fullmatch(r"-?[0-9]{1,18}", found) else "0"

"""Builds faulty frames from the parts of a response, for the tap and the client cases."""

import re
from dataclasses import dataclass
from enum import StrEnum

from inspector.values import placeholders
from inspector.values.json_source import replace_members
from inspector.values.lenient import dumps, loads
from refserver.protocol.text import as_sent

PARTS = ("$", "answer", "members", "half", "id", "result", "retyped")


class ByHand(StrEnum):
    """What a user has had the tap do. Each is the `injected` of a frame, as a fault's name is."""

    HELD = "held"
    RELEASED = "released"
    EDITED = "edited"
    DELAYED = "delayed"
    DROPPED = "dropped"
    ANSWERED = "answered"
    SENT = "sent"
    CUT = "cut off"


BY_HAND = frozenset(ByHand)


@dataclass
class Spoiled:
    """What to send instead of a frame, when, and whether the stream then ends."""

    fault: str
    frames: list[bytes]
    delay: float = 0
    status: int | None = None
    is_cut: bool = False
    # The frames take the place of a request. Otherwise they go to the client.
    is_for_the_server: bool = False


def parts_of(response: bytes) -> dict[str, bytes]:
    """Each part keeps the response's exact bytes."""
    text = response.decode(errors="surrogateescape")
    found = {}

    def keep_result(source: str) -> str:
        found["result"] = source
        return source

    def keep_and_retype_id(source: str) -> str:
        found["id"] = source
        return _retyped(source)

    replace_members(text, frozenset({"result"}), keep_result, top_level=True)
    retyped = replace_members(text, frozenset({"id"}), keep_and_retype_id, top_level=True)

    return {
        "$": b"$",
        "answer": response,
        "members": response.strip()[1:-1],
        "half": response[: len(response) // 2],
        "id": as_sent(found.get("id", "null")),
        "result": as_sent(found.get("result", "{}")[1:-1]),
        "retyped": as_sent(retyped),
    }


def spoil(
    templates: list[str], response: bytes, more: dict[str, bytes] | None = None
) -> list[bytes]:
    values = {**parts_of(response), **(more or {})}
    return [placeholders.fill_exactly(template, values) for template in templates]


def _retyped(source: str) -> str:
    """A number as a string, or a string as a number."""
    request_id = loads(source)
    if not isinstance(request_id, str):
        return dumps(source).decode(errors="surrogateescape")
    return str(int(request_id)) if re.fullmatch(r"-?[0-9]{1,18}", request_id) else "0"

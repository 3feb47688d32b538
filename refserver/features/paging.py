"""Cutting a list into pages.

A cursor holds the position of the next item. So the server keeps no state for it, and a client
misses no other item when one is added or removed between two pages.
"""

import base64
import re
from collections.abc import Iterable
from typing import NamedTuple

from refserver.core.call import Call
from refserver.features.registry import Offer
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as
from refserver.protocol.text import quote


class Entry(NamedTuple):
    # Grows with each item that is added, and is never used again.
    position: int
    listing: Json


class _ListParams(Params):
    cursor: str | None = None


def entries_of(offers: Iterable[Offer]) -> list[Entry]:
    # Copy first, since another thread may register a handler meanwhile.
    return [Entry(offer.position, offer.listing) for offer in list(offers)]


def page(call: Call, key: str, entries: list[Entry]) -> Json:
    """The result of a list request, with the items under `key`."""
    cursor = read_as(_ListParams, call.params).cursor
    page_size = call.exchange.settings.page_size

    if cursor is not None:
        start = _position_in(cursor, key)
        entries = [entry for entry in entries if entry.position >= start]

    result: Json = {key: [entry.listing for entry in entries[:page_size]]}
    if len(entries) > page_size:
        result["nextCursor"] = _cursor_for(entries[page_size].position, key)
    return result


def _cursor_for(position: int, key: str) -> str:
    return base64.b64encode(f"{key}:{position}".encode()).decode()


def _position_in(cursor: str, key: str) -> int:
    try:
        text = base64.b64decode(cursor, validate=True).decode()
    except ValueError:
        text = ""

    match = re.fullmatch(re.escape(key) + r":([0-9]{1,18})", text)
    if match is None:
        raise Problem("invalid-cursor", f"{quote(cursor)} is not a cursor of {key}")
    return int(match[1])

"""What a server offers, and its lists. The decorators of `Server` fill it, and the features serve from it."""

import base64
import itertools
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from refserver.core.call import Call
from refserver.core.changes import Topic
from refserver.core.runtime import Runtime, open_runtime
from refserver.core.settings import Settings
from refserver.events.capture import Capture
from refserver.events.reporter import ExceptionReporter
from refserver.handlers.schemas import Schema
from refserver.handlers.signature import Signature
from refserver.protocol.errors import Problem
from refserver.protocol.headers import Mirrored
from refserver.protocol.messages import Json, Params, read_as
from refserver.protocol.templates import Template
from refserver.protocol.text import quote

# For each argument: its possible values, or a function of what is typed and of the other arguments.
Completers = Mapping[str, Sequence[str] | Callable[[str, dict[str, str]], Any]]


@dataclass
class Offer:
    """A tool, prompt or resource: its entry in a list, and the user's function."""

    listing: Json
    signature: Signature
    completers: Completers = field(default_factory=dict, kw_only=True)
    scopes: tuple[str, ...] = field(default=(), kw_only=True)
    # Its place in the order of registration, which cursors refer to.
    position: int = field(default=0, kw_only=True)


@dataclass
class Tool(Offer):
    input_schema: Schema
    output_schema: Schema | None
    returns_typed: bool
    mirrored: Mirrored


@dataclass
class Resource(Offer):
    # None for a resource with one fixed URI.
    template: Template | None


class Registry:
    def __init__(
        self, info: Json, instructions: str | None, exception_reporter: ExceptionReporter
    ) -> None:
        self.info, self.instructions, self._exception_reporter = (
            info,
            instructions,
            exception_reporter,
        )
        self.tools: dict[str, Tool] = {}
        self.prompts: dict[str, Offer] = {}
        self.resources: dict[str, Resource] = {}
        self.methods: dict[str, Signature] = {}
        self.notifications: dict[str, Signature] = {}
        self.positions = itertools.count()
        self._runtimes: set[Runtime] = set()

    @asynccontextmanager
    async def run(
        self, settings: Settings | None, capture: Capture | None = None
    ) -> AsyncIterator[Runtime]:
        """Open a runtime, whose clients hear of changes to this registry."""
        async with open_runtime(
            self.info, self._exception_reporter, settings or Settings(), capture
        ) as runtime:
            self._runtimes.add(runtime)
            try:
                yield runtime
            finally:
                self._runtimes.discard(runtime)

    def announce(self, topic: Topic, **params: str) -> None:
        for runtime in list(self._runtimes):
            runtime.announce(topic, params)


# A function that serves one method of the protocol.
Method = Callable[[Registry, Call], Awaitable[Json]]


class _List(Params):
    cursor: str | None = None


def page(call: Call, key: str, items: Iterable[tuple[int, Json]]) -> Json:
    """A page of entries, each with its position in the list. A cursor holds a position, so it needs no state on
    the server, and an item that is added or removed between pages makes the client miss no other."""
    cursor, size = read_as(_List, call.params).cursor, call.exchange.settings.page_size
    start = 0 if cursor is None else _position(cursor, key)
    rest = [item for item in items if item[0] >= start]
    result: Json = {key: [listing for _, listing in rest[:size]]}
    if len(rest) > size:
        result["nextCursor"] = base64.b64encode(f"{key}:{rest[size][0]}".encode()).decode()
    return result


def entries(offers: Iterable[Offer]) -> list[tuple[int, Json]]:
    return [(offer.position, offer.listing) for offer in list(offers)]


def _position(cursor: str, key: str) -> int:
    try:
        found = re.fullmatch(
            rf"{key}:([0-9]{{1,18}})", base64.b64decode(cursor, validate=True).decode()
        )
    except ValueError:
        found = None
    if found is None:
        raise Problem("invalid-cursor", f"{quote(cursor)} is not a cursor of {key}")
    return int(found[1])

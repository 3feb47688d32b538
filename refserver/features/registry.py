"""Everything that a server offers. The decorators of `Server` fill it, and the features read it."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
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
from refserver.protocol.headers import Mirrored
from refserver.protocol.messages import Json
from refserver.protocol.templates import Template

# For each argument: its possible values, or a function that suggests some. The function is given
# what the user has typed, and the other arguments.
Completers = Mapping[str, Sequence[str] | Callable[[str, dict[str, str]], Any]]


@dataclass(kw_only=True)
class Offer:
    """A tool, a prompt or a resource."""

    # Its item in the result of a list request.
    listing: Json
    # The user's function.
    signature: Signature
    completers: Completers = field(default_factory=dict)
    # The OAuth scopes that a caller needs to use it.
    scopes: tuple[str, ...] = ()
    # Its place in the order of registration, which cursors refer to.
    position: int = 0


@dataclass(kw_only=True)
class Tool(Offer):
    input_schema: Schema
    output_schema: Schema | None
    # Whether the return type holds a record, such as a dataclass.
    returns_typed: bool
    mirrored: Mirrored


@dataclass(kw_only=True)
class Resource(Offer):
    # None for a resource with one fixed URI.
    template: Template | None
    # The `_meta` of what a read returns.
    contents_meta: Json | None = None


@dataclass
class CustomMethod:
    """A method that the user has added."""

    signature: Signature
    # The key of the list in its result that is cut into pages, if it has one.
    paged: str | None
    # Who may share a cached result. None if it has no cache hints.
    cache_scope: str | None


class Registry:
    def __init__(
        self, info: Json, instructions: str | None, exception_reporter: ExceptionReporter
    ) -> None:
        self.info = info
        self.instructions = instructions
        self._exception_reporter = exception_reporter

        self.tools: dict[str, Tool] = {}
        self.prompts: dict[str, Offer] = {}
        self.resources: dict[str, Resource] = {}
        self.positions = itertools.count()

        # The user's own methods and notifications.
        self.methods: dict[str, CustomMethod] = {}
        self.notifications: dict[str, Signature] = {}

        # The settings of each extension that the user has declared, by its name.
        self.extensions: dict[str, Json] = {}

        # One server may be served several times at once, as on stdio and on HTTP.
        self._runtimes: set[Runtime] = set()

    @asynccontextmanager
    async def run(
        self, settings: Settings | None, capture: Capture | None = None
    ) -> AsyncIterator[Runtime]:
        """Open a runtime, whose clients are notified of changes to this registry."""
        settings = settings or Settings()
        async with open_runtime(self.info, self._exception_reporter, settings, capture) as runtime:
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

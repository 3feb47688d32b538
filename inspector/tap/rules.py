"""A rule: which requests or responses the tap changes on their way, and how."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec

from inspector.capture import filter as filters
from inspector.capture.model import CapturedExchange, ClientSummary, fold
from inspector.tap.faults import BEFORE_THE_SERVER, FAULTS, ONLY_ON
from inspector.traffic.summary import FAILURES, summarize
from inspector.values.lenient import loads, messages_in
from refserver.protocol import envelope
from refserver.protocol.messages import Json

Side = Literal["requests", "responses"]

# It waits for a person, so only the screen can set it.
HOLD = "hold"

# NAME[=SECONDS][:WHICH]
_SYNTAX = re.compile(r"([a-z0-9-]+)(?:=(\d{1,5}(?:\.\d+)?))?(?::(.+))?")
# Only the checks and the probes know these, and they see a frame after it has passed.
_UNKNOWN_KEYS = ("class", "case", "run")


@dataclass
class Call:
    """A request of the client's."""

    data: bytes
    message: Json
    transport: str
    # Its session's id, or on stdio the name of the process.
    session: str | None
    began: float


@dataclass
class Passing:
    """A request or its response, as the tap is about to pass it on."""

    side: Side
    data: bytes
    call: Call
    status: int | None = None

    @cached_property
    def row(self) -> CapturedExchange:
        """As the screen would list it now, so that a filter means the same here."""
        call = self.call
        request = summarize(call.message)

        row = CapturedExchange(0, "", 0, call.began, transport=call.transport)
        row.era = "modern" if envelope.is_in(call.message) else "legacy"
        row.kind = request.kind
        row.method = request.name
        row.target = request.target
        row.id = request.id
        row.client = ClientSummary("", call.session or "", call.transport)
        row.text = fold(call.data)
        row.size = len(call.data)
        row.is_pending = self.side == "requests"

        if self.side == "responses":
            response = summarize(loads(self.data))
            row.set_outcome(response.outcome, response.outcome_text)
            row.is_error = response.outcome in FAILURES
            row.status = self.status
            row.ended = time.time()
            row.text += b"\n" + fold(self.data)
            row.size += len(self.data)
        return row


def call_in(data: bytes, transport: str, session: str | None) -> Call:
    """Of a batch, its first message."""
    [message, *_] = messages_in(loads(data)) or [{}]
    return Call(data, message, transport, session, time.time())


class Rule(msgspec.Struct, frozen=True, dict=True):
    # HOLD, or the name of a fault.
    action: str
    side: Side
    # A filter, as on the screen.
    query: str = ""
    # Or the whole name of a method, a tool, a prompt or a resource.
    name: str = ""
    seconds: float = 2

    @classmethod
    def of_option(cls, text: str, transport: str) -> "Rule":
        """For `--fault`. Raises ValueError."""
        unknown = f"there is no fault {text!r}; the faults are {', '.join(FAULTS)}"
        found = _SYNTAX.fullmatch(text)
        if not found:
            raise ValueError(unknown)

        action, seconds, which = found.groups("")
        if action not in FAULTS or (seconds and action != "delay"):
            raise ValueError(unknown)

        needed_transport = ONLY_ON.get(action, transport)
        if needed_transport != transport:
            raise ValueError(f"the fault {action} needs {needed_transport}")

        side: Side = "requests" if action in BEFORE_THE_SERVER else "responses"
        is_a_filter = bool(filters.keys_in(which))
        query, name = (which, "") if is_a_filter else ("", which)
        rule = cls(action, side, query, name, float(seconds or 2))
        rule.check()
        return rule

    def check(self) -> None:
        """Raises ValueError."""
        try:
            filters.parse(self.query)
        except filters.BadFilter as error:
            raise ValueError(str(error)) from None

        for key in filters.keys_in(self.query):
            if key in _UNKNOWN_KEYS:
                raise ValueError(f"a rule cannot use {key}:, which is known only afterwards")

    @cached_property
    def _holds(self) -> filters.Predicate | None:
        return filters.parse(self.query)

    def matches(self, passing: Passing) -> bool:
        if passing.side != self.side:
            return False
        if self.name:
            return self.name in (passing.row.method, passing.row.target)
        return self._holds is None or self._holds(passing.row)

    def __str__(self) -> str:
        action = f"delay {self.seconds:g} s" if self.action == "delay" else self.action
        return f"{action} {self.side}: {self.query or self.name or 'all'}"

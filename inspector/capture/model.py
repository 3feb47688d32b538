"""The rows that the panes list: exchanges, notes and clients. Their frames stay on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from inspector.capture.reader import Place
from inspector.traffic.classes import ErrorClass, class_named
from inspector.traffic.conversation import Conversation, name_and_version
from inspector.traffic.events import Event
from inspector.traffic.methods import SETUP
from inspector.traffic.spoiling import ByHand
from inspector.traffic.summary import Kind, Outcome
from inspector.values.lenient import dumps
from refserver.protocol.text import shorten, visible

_LONGEST_CAPABILITIES = 500

_PARTIES_AT_FAULT = ("client", "server", "issuer")
_STREAM_METHODS = ("GET", "subscriptions/listen")


@dataclass(slots=True, eq=False)
class ClientSummary:
    """A stdio process, a session, or all the stateless requests of one client."""

    run: str
    name: str
    transport: str
    conversation: Conversation = field(default_factory=Conversation)
    # Empty unless the inspector has started the server.
    server_command: str = ""
    exchanges: int = 0
    last_seen: float = 0
    has_ended: bool = False
    # `initialize` and `notifications/initialized`, which an export needs in order to run.
    handshake: list["CapturedExchange"] = field(default_factory=list)

    @property
    def parties(self) -> str:
        """The client and the server, as far as each has named itself."""
        client = name_and_version(self.conversation.client_info)
        server = name_and_version(self.conversation.server.info)
        return f"{client} → {server}".strip() if server else client

    def describe(self) -> str:
        conversation = self.conversation
        facts = [
            self.parties,
            conversation.revision or conversation.latest_revision,
            "1 exchange" if self.exchanges == 1 else f"{self.exchanges:,} exchanges",
        ]

        if self.has_ended:
            facts.append("ended")
        if conversation.client_capabilities is not None:
            declared = dumps(conversation.client_capabilities).decode(errors="backslashreplace")
            facts.append(shorten(declared, _LONGEST_CAPABILITIES))

        return " · ".join(fact for fact in facts if fact)


# gc=False: a collection that scanned 100,000 of these would stall the screen.
# `Traffic.trim` breaks their reference cycles.
class CapturedExchange(msgspec.Struct, eq=False, gc=False):
    """A row of the traffic list: a request, with all the events that belong to it."""

    # The order of arrival, over all runs.
    serial: int
    run: str
    # Its number within the run.
    number: int
    time: float

    transport: str = ""
    era: str = ""
    # What its first frame is. None if it has no frame.
    kind: Kind | None = None
    # For what a server's process has written, or how it has ended: the class of that report.
    process_report: str = ""
    method: str = ""
    target: str = ""
    id: str = ""
    case: str = ""
    trial: int = 0

    status: int | None = None
    outcome: Outcome = Outcome.NONE
    # The outcome as it is shown, such as an error's code.
    outcome_text: str = ""
    is_error: bool = False
    is_pending: bool = False
    # The latest thing that the tap or a probe has done to it.
    injected: str = ""
    # The inspector has sent it for itself.
    is_own: bool = False
    is_era_guessed: bool = False
    ended: float | None = None
    # The bytes of all its frames, in both directions.
    size: int = 0
    # The latest ordinary line that the server has printed for this call.
    printed: str = ""
    # For the last page of a list: how that differs from the list before it.
    list_change: "ListChange | None" = None

    client: ClientSummary | None = None
    places: list[Place] = []
    # How many events were left out of `places` because there were too many.
    omitted: int = 0
    notes: tuple["Note", ...] = ()

    # For a later round, response or poll: the exchange that started the call.
    root: "CapturedExchange | None" = None
    # For the exchange that started a call: its later rounds, responses and polls.
    followers: "list[CapturedExchange] | None" = None

    # Its frames and reports in lower case, or None once they are too long to keep.
    text: bytes | None = b""

    @property
    def title(self) -> str:
        return f"#{self.number} {self.subject}".strip()

    @property
    def subject(self) -> str:
        words = [self.method, self.target, self.id and f"id={self.id}"]
        return visible(" ".join(filter(None, words)))

    @property
    def took(self) -> float | None:
        """In seconds. None if it has not ended, or has no response to wait for."""
        if self.ended is None or self.ended <= self.time:
            return None
        return self.ended - self.time

    @property
    def is_injected(self) -> bool:
        return bool(self.injected)

    @property
    def is_held(self) -> bool:
        return self.injected == ByHand.HELD

    @property
    def is_stream(self) -> bool:
        """Whether it is meant to stay open."""
        return self.method in _STREAM_METHODS

    @property
    def is_setup(self) -> bool:
        """Whether it only opens, lists or keeps a session. In a probe's case, any may be a test."""
        return self.is_own if self.case else self.method in SETUP

    @property
    def is_reported(self) -> bool:
        return any(note.is_report for note in self.notes)

    @property
    def is_problem(self) -> bool:
        return self.is_error or any(note.is_problem for note in self.notes)

    def set_outcome(self, outcome: Outcome, text: str = "") -> None:
        self.outcome = outcome
        self.outcome_text = text or outcome

    def whole_call(self) -> list["CapturedExchange"]:
        root = self.root or self
        return [root, *(root.followers or ())]

    def events(self) -> list[Event]:
        """Reads them from disk."""
        loaded = (place.load() for place in self.places)
        return [event for event in loaded if event]


@dataclass(slots=True)
class ListChange:
    """The names or URIs that a list of tools, prompts or resources has gained, lost or changed."""

    added: list[str]
    removed: list[str]
    changed: list[str]
    # The exchanges that have brought each list, one for each page.
    before: list[CapturedExchange]
    after: list[CapturedExchange]

    @property
    def counts(self) -> str:
        by_mark = {"+": self.added, "-": self.removed, "~": self.changed}
        return " ".join(f"{mark}{len(names)}" for mark, names in by_mark.items() if names)


class Note(msgspec.Struct, eq=False, gc=False):
    """A row of the Classifications pane or of the Exception reporter pane."""

    serial: int
    exchange: CapturedExchange
    time: float
    name: str
    text: str
    party: str = ""
    effect: str = ""
    is_report: bool = False
    is_inferred: bool = False
    # For an exception on stderr: the user's own line, such as "shop.py:19".
    place: str = ""
    # And whether it is only a guess that it belongs to the call of its exchange.
    is_guess: bool = False

    @property
    def error_class(self) -> ErrorClass:
        return class_named(self.name)

    @property
    def is_problem(self) -> bool:
        if self.is_report or self.party in _PARTIES_AT_FAULT:
            return True
        # A sign-in that is denied has failed, although nobody is at fault.
        return self.effect == "observed" and not self.error_class.is_remark


def events_of(exchanges: Iterable[CapturedExchange]) -> Iterator[Event]:
    for exchange in exchanges:
        yield from exchange.events()


def fold(data: bytes) -> bytes:
    """The bytes in lower case, for a search that ignores case."""
    if data.isascii():
        return data.lower()

    text = data.decode(errors="surrogateescape")
    return text.lower().encode(errors="surrogateescape")

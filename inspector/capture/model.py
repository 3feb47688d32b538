"""Events folded into exchanges: what the panes list. The frames themselves stay on disk."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import msgspec

from inspector.capture.reader import Place
from inspector.wire import stderr
from inspector.wire.conversation import Conversation, name_and_version, server_info_in
from inspector.wire.lenient import dig, dumps, loads
from inspector.wire.recent import Recent
from refserver.events.types import Classification, Event, Frame, Report
from refserver.protocol import envelope
from refserver.protocol.messages import CANCELLED, Json
from refserver.protocol.text import shorten

# Memory limits. Past the first, the oldest exchanges leave the view but stay in their file.
MOST_EVENTS = 400_000
MOST_EVENTS_OF_ONE = 1_000
_SEARCHABLE_IN_MEMORY = 768
_LARGEST_INTRODUCTION = 16_384
_LABEL = 120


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

    def describe(self) -> str:
        known = self.conversation
        declared = known.client_capabilities
        facts = [
            name_and_version(known.client_info),
            known.revision or known.latest_revision,
            "1 exchange" if self.exchanges == 1 else f"{self.exchanges:,} exchanges",
            "ended" * self.has_ended,
            None
            if declared is None
            else shorten(dumps(declared).decode(errors="backslashreplace"), 500),
        ]
        return " · ".join(filter(None, facts))


# gc=False: a collection that scanned 100,000 of these would stall the screen.
# `trim` breaks their reference cycles.
class CapturedExchange(msgspec.Struct, eq=False, gc=False):
    serial: int
    run: str
    number: int
    time: float
    transport: str = ""
    era: str = ""
    method: str = ""
    target: str = ""
    id: str = ""
    case: str = ""
    status: int | None = None
    outcome: str = ""
    is_error: bool = False
    is_pending: bool = False
    is_injected: bool = False
    is_era_guessed: bool = False
    ended: float | None = None
    client: ClientSummary | None = None
    places: list[Place] = []
    omitted: int = 0
    notes: tuple["Note", ...] = ()
    # For a later round, response or poll: the exchange that started the call. And the reverse.
    root: "CapturedExchange | None" = None
    followers: "list[CapturedExchange] | None" = None
    # Its frames in lower case, or None once they are too long to keep.
    text: bytes | None = b""

    @property
    def is_reported(self) -> bool:
        return any(note.is_report for note in self.notes)

    @property
    def is_problem(self) -> bool:
        return self.is_error or any(
            note.party in ("client", "server", "issuer") for note in self.notes
        )

    @property
    def shown_method(self) -> str:
        """`method` is "reply" for a response from the client, which replay relies on."""
        return "response" if self.method == "reply" else self.method

    def has_in_method(self, text: str) -> bool:
        return text in self.method.lower() or text in self.shown_method.lower()

    def whole_call(self) -> list["CapturedExchange"]:
        root = self.root or self
        return [root, *(root.followers or ())]

    def events(self) -> list[Event]:
        return [event for place in self.places if (event := place.load())]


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


class Traffic:
    def __init__(self, *, keep_all: bool = False) -> None:
        self._most_of_one = sys.maxsize if keep_all else MOST_EVENTS_OF_ONE
        self.exchanges: list[CapturedExchange] = []
        self.notes: list[Note] = []
        self.clients: Recent[tuple[str, str], ClientSummary] = Recent()
        self.class_counts: Counter[str] = Counter()
        self.dropped = 0
        # The exchanges that `add` has changed; for whoever shows them to take.
        self.changed: set[CapturedExchange] = set()
        self._by_number: dict[str, dict[int, CapturedExchange]] = {}
        self._by_handle: Recent[int, CapturedExchange] = Recent()
        self._serial = self._events = 0

    def add(self, event: Event, place: Place) -> None:
        run = place.reader.run
        numbers = self._by_number.get(run) or self._by_number.setdefault(run, {})
        if (exchange := numbers.get(event.exchange)) is None:
            self._serial += 1
            exchange = numbers[event.exchange] = CapturedExchange(
                self._serial, run, event.exchange, event.time
            )
            self.exchanges.append(exchange)
        if len(exchange.places) < self._most_of_one:
            self._events += 1
        else:
            del exchange.places[MOST_EVENTS_OF_ONE // 2]
            exchange.omitted += 1
        exchange.places.append(place)
        self.changed.add(exchange)
        if isinstance(event, Frame):
            self._add_frame(exchange, event)
        elif isinstance(event, Report) and stderr.is_ordinary(event):
            exchange.method = exchange.method or sys.intern(f"({event.name})")
            exchange.target = exchange.target or _label(event.exception)
        elif len(exchange.notes) < MOST_EVENTS_OF_ONE:
            self._add_note(exchange, event)

    def trim(self, *, everything: bool = False) -> bool:
        """If over the limit, drop the oldest tenth. Returns whether it did."""
        limit = 0 if everything else MOST_EVENTS
        if self._events <= limit:
            return False
        count = 0
        while count < len(self.exchanges) and self._events > limit * 0.9:
            exchange = self.exchanges[count]
            self._events -= len(exchange.places)
            del self._by_number[exchange.run][exchange.number]
            exchange.followers, exchange.notes = None, ()
            if not (
                exchange.client
                and exchange in exchange.client.handshake
                and not exchange.client.has_ended
            ):
                exchange.places = []  # which lets a pruned file close
            exchange.client = None
            count += 1
        del self.exchanges[:count]
        self._by_number = {run: numbers for run, numbers in self._by_number.items() if numbers}
        oldest = self.exchanges[0].serial if self.exchanges else self._serial + 1
        self.notes = [note for note in self.notes if note.exchange.serial >= oldest]
        self.class_counts = Counter(note.name for note in self.notes if not note.is_report)
        self.dropped += count
        return True

    def clear(self) -> None:
        self.trim(everything=True)
        self.dropped = 0
        self.changed.clear()

    def end_run(self, run: str) -> None:
        """Its process has ended, so no pending request will get a response."""
        for exchange in self._by_number.get(run, {}).values():
            if exchange.is_pending:
                exchange.is_pending, exchange.outcome = False, exchange.outcome or "no response"
                self.changed.add(exchange)
        for client in self.clients.values():
            client.has_ended = client.has_ended or client.run == run

    def _add_frame(self, exchange: CapturedExchange, frame: Frame) -> None:
        data = frame.data
        value = loads(data) if data else None
        if exchange.text is not None:
            is_short = len(exchange.text) + len(data) <= _SEARCHABLE_IN_MEMORY
            exchange.text = exchange.text + b"\n" + fold(data) if is_short else None
        if frame.direction == "to-server" or not exchange.transport:
            self._read_opening(exchange, frame, value)
        if frame.direction == "to-client":
            exchange.status = frame.status or exchange.status
            exchange.is_injected = exchange.is_injected or frame.injected is not None
            self._read_response(exchange, frame, value)
        if frame.final:
            exchange.is_pending, exchange.ended = False, frame.time

    def _read_opening(self, exchange: CapturedExchange, frame: Frame, value: Any) -> None:
        exchange.transport, exchange.era = (
            sys.intern(frame.transport[:20]),
            sys.intern((frame.era or "")[:20]),
        )
        exchange.is_pending, exchange.case = (
            frame.direction == "to-server",
            sys.intern(_label(frame.case or "")),
        )
        exchange.is_era_guessed = frame.era_guessed
        message: Json = value if isinstance(value, dict) else {}
        params = message.get("params")
        params = params if isinstance(params, dict) else {}
        if "id" in message:
            exchange.id = _label(message["id"])
        if "method" in message:
            exchange.method = sys.intern(_label(message["method"]))
            if (target := params.get("name") or params.get("uri")) is not None:
                exchange.target = _label(target)
        elif isinstance(value, list):
            exchange.method = f"batch of {len(value)}"
        elif "result" in message or "error" in message:
            exchange.method = "reply" if frame.direction == "to-server" else "response"
        elif frame.method and (
            frame.method != "POST"
            or frame.transport == "http-other"
            or not (frame.text or frame.base64)
        ):
            exchange.method, exchange.target = (
                _label(frame.method),
                _label((frame.path or "").partition("?")[0]),
            )
        else:
            exchange.method = "(unreadable)"
        handle = params.get("requestState") or params.get("taskId")
        if frame.parent is not None:
            self._follow(exchange, parent := self._by_number[exchange.run].get(frame.parent))
            if parent and parent.is_pending and exchange.method == CANCELLED:
                parent.is_pending, parent.ended, parent.outcome = False, frame.time, "cancelled"
                self.changed.add(parent)
        elif isinstance(handle, str):
            self._follow(exchange, self._by_handle.get(hash(handle)))
        self._join_client(exchange, frame, message)

    def _read_response(self, exchange: CapturedExchange, frame: Frame, value: Any) -> None:
        if exchange.method == "initialize" and exchange.client:
            self._name_session(exchange, exchange.client, frame, value)
        if isinstance(value, list):
            failed = sum(isinstance(item, dict) and "error" in item for item in value)
            exchange.outcome, exchange.is_error = (
                f"{failed} failed" if failed else "ok",
                bool(failed),
            )
        elif isinstance(value, dict) and "error" in value:
            said = dig(value, "error", "code") or (
                isinstance(value["error"], str) and value["error"]
            )  # OAuth's is a string
            exchange.outcome, exchange.is_error = _label(said or "error"), True
        elif isinstance(value, dict) and isinstance(result := value.get("result"), dict):
            exchange.outcome = _outcome_of(result)
            if exchange.client and exchange.client.conversation.server.info is None:
                exchange.client.conversation.server.info = server_info_in(result)
            exchange.is_error = exchange.outcome in ("tool error", "failed")
            if isinstance(
                handle := result.get("requestState")
                or result.get("taskId")
                or dig(result, "task", "taskId"),
                str,
            ):
                self._by_handle[hash(handle)] = exchange
        elif (frame.status or 0) >= 400:
            exchange.outcome, exchange.is_error = "refused", True
        elif frame.status and frame.transport == "http-other":
            exchange.outcome = "ok"
        elif frame.ending not in (None, "complete") and not exchange.outcome:
            exchange.outcome = _label("no response" if frame.ending == "exit" else frame.ending)

    def _follow(self, exchange: CapturedExchange, earlier: CapturedExchange | None) -> None:
        root = earlier and (earlier.root or earlier)
        if root is None or root is exchange or exchange.root:
            return
        exchange.root, exchange.target = root, exchange.target or root.target
        root.followers = [*(root.followers or [])[1 - MOST_EVENTS_OF_ONE :], exchange]
        self.changed.add(root)

    def _join_client(self, exchange: CapturedExchange, frame: Frame, message: Json) -> None:
        is_initialize, info = (
            exchange.method == "initialize",
            envelope.meta_of(message).get(envelope.CLIENT_INFO),
        )
        name = frame.session if frame.transport != "stdio" else None
        if name is None and frame.transport == "http":
            # An observed initialize has no session id until its response arrives.
            name = (
                f"opening {exchange.number}"
                if is_initialize
                else f"stateless {dig(info, 'name') or ''}".strip()
            )
        name = _label(name or frame.connection or frame.transport)
        if (client := self.clients.get((exchange.run, name))) is None:
            client = self.clients[exchange.run, name] = ClientSummary(
                exchange.run, name, exchange.transport
            )
        exchange.client, client.last_seen = client, frame.time
        client.exchanges += 1
        client.server_command = frame.command or client.server_command
        client.has_ended = client.has_ended or frame.method == "DELETE"
        if (
            exchange.method in ("initialize", "notifications/initialized")
            and len(client.handshake) < 2
        ):
            client.handshake.append(exchange)
        if len(frame.text or "") < _LARGEST_INTRODUCTION:
            client.conversation.introduce(message)

    def _name_session(
        self, exchange: CapturedExchange, client: ClientSummary, frame: Frame, value: Any
    ) -> None:
        client.conversation.learn("initialize", dig(value, "result"))
        if frame.session and client.name.startswith("opening "):
            self.clients.pop((client.run, client.name), None)
            client.name = _label(frame.session)
            self.clients[client.run, client.name] = client

    def _add_note(self, exchange: CapturedExchange, event: Classification | Report) -> None:
        name = sys.intern(_label(event.name))
        self._serial += 1
        if isinstance(event, Report):
            note = Note(
                self._serial,
                exchange,
                event.time,
                name,
                shorten(event.exception, 200),
                is_report=True,
            )
        else:
            party, effect = sys.intern(event.party[:20]), sys.intern(event.effect[:20])
            note = Note(
                self._serial,
                exchange,
                event.time,
                name,
                shorten(event.detail, 200),
                party,
                effect,
                False,
                event.inferred,
            )
            self.class_counts[name] += 1
            exchange.era = exchange.era or sys.intern((event.era or "")[:20])
            if effect == "dropped" and name in ("cancelled", "client-not-reading"):
                exchange.is_pending, exchange.ended = False, event.time
            if effect == "dropped" and not exchange.outcome:
                exchange.outcome = "cancelled" if name == "cancelled" else "dropped"
        exchange.notes += (note,)
        exchange.method = exchange.method or f"({name})"
        self.notes.append(note)


def fold(data: bytes) -> bytes:
    """For a search that ignores case."""
    return (
        data.lower()
        if data.isascii()
        else data.decode(errors="surrogateescape").lower().encode(errors="surrogateescape")
    )


def _label(value: Any) -> str:
    value = str(value) if type(value) is int else value
    return (
        shorten(value, _LABEL)
        if isinstance(value, str)
        else shorten(dumps(value).decode(errors="replace"), _LABEL)
    )


def _outcome_of(result: Json) -> str:
    if result.get("isError") is True:
        return "tool error"
    if result.get("resultType") == "input_required":
        return "asks"
    if result.get("resultType") == "task" or dig(result, "task", "taskId"):
        return "task"
    if "taskId" in result and isinstance(status := result.get("status"), str):
        return "asks" if status == "input_required" else _label(status)
    return "ok"

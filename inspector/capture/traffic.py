"""Groups the events of captures into exchanges."""

import sys
from collections import Counter, defaultdict
from typing import Any

from inspector.capture import labels
from inspector.capture.labels import keyword
from inspector.capture.lists import ListWatch
from inspector.capture.model import CapturedExchange, ClientSummary, Note, fold
from inspector.capture.reader import Place
from inspector.traffic import stderr
from inspector.traffic.conversation import server_info_in
from inspector.traffic.ending import Ending
from inspector.traffic.events import Classification, Event, Frame, Report
from inspector.traffic.fallback import UNSUPPORTED_VERSION
from inspector.traffic.listings import LISTS
from inspector.traffic.methods import HANDSHAKE
from inspector.traffic.spoiling import ByHand
from inspector.traffic.stack_traces.cause import root_cause
from inspector.traffic.summary import FAILURES, Kind, Outcome, Summary, label, summarize
from inspector.values import lenient
from inspector.values.lenient import dig
from inspector.values.recent import Recent
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import CANCELLED, Json
from refserver.protocol.text import as_sent, shorten

# Memory limits. Past the first, the oldest exchanges leave the view but stay in their file.
MOST_EVENTS = 400_000
MOST_EVENTS_OF_ONE = 1_000
_SHARE_KEPT_BY_TRIM = 0.9

# Sizes in bytes or characters.
_SEARCHABLE_IN_MEMORY = 768
_LARGEST_INTRODUCTION = 16_384
_LONGEST_NOTE = 200

_OK = 200
_FIRST_ERROR_STATUS = 400
# A gateway or a guard sends these before it has read the request.
_STATUSES_OF_ANY_ERA = (401, 403, 407, 429, 502, 503, 504)
_OUTCOMES_OF_ENDINGS = {
    Ending.EXIT: Outcome.NO_RESPONSE,
    Ending.CUT: Outcome.CUT,
    Ending.HUNG_UP: Outcome.HUNG_UP,
    Ending.UNREACHABLE: Outcome.UNREACHABLE,
    Ending.REFUSED: Outcome.REFUSED,
}


class Traffic:
    """The exchanges, notes and clients of one or more captures, in bounded memory."""

    def __init__(self, *, keep_all: bool = False) -> None:
        self.exchanges: list[CapturedExchange] = []
        self.notes: list[Note] = []
        # By run and name.
        self.clients: Recent[tuple[str, str], ClientSummary] = Recent()
        self.class_counts: Counter[str] = Counter()
        # How many exchanges `trim` has removed.
        self.dropped = 0
        # The exchanges that have changed. The view that shows them empties this set.
        self.changed: set[CapturedExchange] = set()
        # Each transport and era that has occurred, and whether that era was a guess.
        self.routes: set[tuple[str, str, bool]] = set()

        self._most_of_one = sys.maxsize if keep_all else MOST_EVENTS_OF_ONE
        # The exchanges of each run, by their number.
        self._by_number: defaultdict[str, dict[int, CapturedExchange]] = defaultdict(dict)
        # The exchange that returned a request state or a task id, by the hash of that handle.
        self._by_handle: Recent[int, CapturedExchange] = Recent()
        self._lists = ListWatch()
        self._serial = 0
        self._event_count = 0

    def add(self, event: Event, place: Place) -> None:
        run = place.reader.run
        exchange = self._by_number[run].get(event.exchange)
        if exchange is None:
            self._serial += 1
            exchange = CapturedExchange(self._serial, run, event.exchange, event.time)
            self._by_number[run][event.exchange] = exchange
            self.exchanges.append(exchange)
        self.changed.add(exchange)

        if len(exchange.places) < self._most_of_one:
            self._event_count += 1
        else:
            # A long exchange keeps its start and its end.
            del exchange.places[MOST_EVENTS_OF_ONE // 2]
            exchange.omitted += 1
        exchange.places.append(place)

        if isinstance(event, Frame):
            self._add_frame(exchange, event)
        elif isinstance(event, Report):
            self._add_report(exchange, event)
        elif len(exchange.notes) < MOST_EVENTS_OF_ONE:
            self._add_classification(exchange, event)

    def end_run(self, run: str) -> None:
        """Its process has ended, so no pending request will get a response."""
        for exchange in self._by_number.get(run, {}).values():
            if exchange.is_held:
                exchange.injected = ByHand.DROPPED
                self.changed.add(exchange)
            if exchange.is_pending:
                exchange.is_pending = False
                if not exchange.outcome:
                    exchange.set_outcome(Outcome.NO_RESPONSE)
                self.changed.add(exchange)

        for client in self.clients.values():
            if client.run == run:
                client.has_ended = True

    # Freeing memory.

    def trim(self, *, everything: bool = False) -> bool:
        """If over the limit, drop the oldest tenth. Returns whether it did."""
        limit = 0 if everything else MOST_EVENTS
        if self._event_count <= limit:
            return False

        count = 0
        while count < len(self.exchanges) and self._event_count > limit * _SHARE_KEPT_BY_TRIM:
            self._release(self.exchanges[count])
            count += 1
        del self.exchanges[:count]
        self.dropped += count

        oldest = self.exchanges[0].serial if self.exchanges else self._serial + 1
        self.notes = [note for note in self.notes if note.exchange.serial >= oldest]
        self.class_counts = Counter(note.name for note in self.notes if not note.is_report)

        for run in list(self._by_number):
            if not self._by_number[run]:
                del self._by_number[run]
        return True

    def _release(self, exchange: CapturedExchange) -> None:
        """Break its reference cycles, which the garbage collector does not see."""
        self._event_count -= len(exchange.places)
        del self._by_number[exchange.run][exchange.number]

        client = exchange.client
        is_needed_for_export = client and exchange in client.handshake and not client.has_ended
        if not is_needed_for_export:
            exchange.places = []  # this lets a pruned file close

        exchange.followers = None
        exchange.list_change = None
        exchange.notes = ()
        exchange.client = None

    def clear(self) -> None:
        self.trim(everything=True)
        self.dropped = 0
        self.changed.clear()
        self.routes.clear()

    # Frames.

    def _add_frame(self, exchange: CapturedExchange, frame: Frame) -> None:
        data = frame.data
        value, _ = lenient.read(data) if data else (None, False)
        summary = summarize(value)

        exchange.size += frame.size or len(data)
        if exchange.text is not None:  # this saves a call for most frames
            _keep_for_search(exchange, data)

        if frame.injected or (frame.final and exchange.injected):
            _note_intervention(exchange, frame)

        is_from_the_client = frame.direction == "to-server" and not frame.injected
        if is_from_the_client or not exchange.transport:
            self._read_opening(exchange, frame, summary)
        if frame.direction == "to-client":
            self._read_response(exchange, frame, summary)

        if frame.final:
            exchange.is_pending = False
            exchange.ended = frame.time

    def _read_opening(self, exchange: CapturedExchange, frame: Frame, summary: Summary) -> None:
        """Read a frame that starts an exchange, which is normally a request."""
        exchange.transport = keyword(frame.transport)
        exchange.era = keyword(frame.era or "")
        exchange.is_era_guessed = frame.era_guessed
        exchange.is_pending = frame.direction == "to-server"
        exchange.is_own = frame.own
        exchange.case = sys.intern(label(frame.case)) if frame.case else ""
        exchange.trial = frame.trial
        self.routes.add((exchange.transport, exchange.era, exchange.is_era_guessed))

        _name(exchange, frame, summary)

        message = summary.lone_message
        params = message.get("params")
        handle = None
        if isinstance(params, dict):
            handle = params.get("requestState") or params.get("taskId")

        if frame.parent is not None:
            self._follow_parent(exchange, frame.parent, frame.time)
        elif isinstance(handle, str):
            self._follow(exchange, self._by_handle.get(hash(handle)))

        self._join_client(exchange, frame, message)
        if exchange.method in LISTS:
            self._lists.note_request(exchange, params)

    def _read_response(self, exchange: CapturedExchange, frame: Frame, summary: Summary) -> None:
        message = summary.lone_message
        exchange.status = frame.status or exchange.status
        if exchange.method == "initialize" and exchange.client:
            self._name_session(exchange.client, frame, message)

        if not summary.outcome:
            _read_status_or_ending(exchange, frame)
            return

        exchange.set_outcome(summary.outcome, summary.outcome_text)
        exchange.is_error = summary.outcome in FAILURES

        if "error" not in message and "result" in message:
            self._read_result(exchange, message["result"])
        elif "error" in message and _is_era_detection(exchange, dig(message, "error", "code")):
            exchange.set_outcome(Outcome.OTHER_ERA)
            exchange.is_error = False

    def _read_result(self, exchange: CapturedExchange, result: Json) -> None:
        if exchange.client:
            server = exchange.client.conversation.server
            if server.info is None:
                server.info = server_info_in(result)

        if exchange.method in LISTS:
            self._lists.note_result(exchange, result)

        handle = result.get("requestState") or result.get("taskId")
        if not handle and "task" in result:
            handle = dig(result, "task", "taskId")
        if isinstance(handle, str):
            self._by_handle[hash(handle)] = exchange

    # Calls that take several exchanges.

    def _follow_parent(self, exchange: CapturedExchange, number: int, time: float) -> None:
        """The parent is the exchange that this one responds to or cancels."""
        parent = self._by_number[exchange.run].get(number)
        self._follow(exchange, parent)

        if parent and parent.is_pending and exchange.method == CANCELLED:
            parent.is_pending = False
            parent.ended = time
            parent.set_outcome(Outcome.CANCELLED)
            self.changed.add(parent)

    def _follow(self, exchange: CapturedExchange, earlier: CapturedExchange | None) -> None:
        """Make the exchange a part of the call that the earlier one belongs to."""
        if earlier is None:
            return
        root = earlier.root or earlier
        if root is exchange or exchange.root:
            return

        exchange.root = root
        if root.method != "GET":  # its target is only the path of the stream
            exchange.target = exchange.target or root.target

        followers = [*(root.followers or ()), exchange]
        del followers[:-MOST_EVENTS_OF_ONE]
        root.followers = followers
        self.changed.add(root)

    # Clients.

    def _join_client(self, exchange: CapturedExchange, frame: Frame, message: Json) -> None:
        name = labels.client_name(frame, message, is_initialize=exchange.method == "initialize")
        client = self.clients.get((exchange.run, name))
        if client is None:
            client = ClientSummary(exchange.run, name, exchange.transport)
            self.clients[exchange.run, name] = client

        exchange.client = client
        client.exchanges += 1
        client.last_seen = frame.time
        client.server_command = frame.command or client.server_command

        if frame.method == "DELETE":
            client.has_ended = True
        if exchange.method in HANDSHAKE and len(client.handshake) < len(HANDSHAKE):
            client.handshake.append(exchange)
        if len(frame.text or "") < _LARGEST_INTRODUCTION:
            client.conversation.introduce(message)

    def _name_session(self, client: ClientSummary, frame: Frame, response: Json) -> None:
        """The response to `initialize` brings the session id, which becomes the client's name."""
        client.conversation.learn("initialize", response.get("result"))

        if frame.session and client.name.startswith(labels.OPENING):
            self.clients.pop((client.run, client.name), None)
            client.name = label(frame.session)
            self.clients[client.run, client.name] = client

    # Notes.

    def _add_report(self, exchange: CapturedExchange, report: Report) -> None:
        text = report.traceback or report.exception
        _keep_for_search(exchange, as_sent(text))

        is_of_a_call = bool(exchange.transport)
        if not is_of_a_call and report.name in (stderr.STDERR, stderr.EXIT):
            exchange.process_report = sys.intern(report.name)
        if not is_of_a_call and report.connection:
            exchange.client = self.clients.get((exchange.run, label(report.connection)))

        is_ordinary = stderr.is_ordinary(report)
        if is_ordinary and is_of_a_call:
            exchange.printed = label(report.exception)
        elif is_ordinary:
            exchange.method = exchange.method or sys.intern(f"({report.name})")
            exchange.target = exchange.target or label(report.exception)
        elif len(exchange.notes) < MOST_EVENTS_OF_ONE:
            raised = root_cause(text) if report.name == stderr.STDERR else None
            note = self._add_note(exchange, report, raised.brief if raised else report.exception)
            note.is_report = True
            note.is_guess = report.guessed
            note.place = raised.place if raised else ""

    def _add_note(
        self, exchange: CapturedExchange, event: Classification | Report, text: str
    ) -> Note:
        name = sys.intern(label(event.name))

        self._serial += 1
        note = Note(self._serial, exchange, event.time, name, shorten(text, _LONGEST_NOTE))
        self.notes.append(note)
        exchange.notes += (note,)
        exchange.method = exchange.method or f"({name})"
        return note

    def _add_classification(self, exchange: CapturedExchange, event: Classification) -> None:
        note = self._add_note(exchange, event, event.detail)
        note.party = keyword(event.party)
        note.effect = keyword(event.effect)
        note.is_inferred = event.inferred
        self.class_counts[note.name] += 1

        exchange.era = exchange.era or keyword(event.era or "")
        if note.effect == "dropped":
            _mark_dropped(exchange, note)


def _note_intervention(exchange: CapturedExchange, frame: Frame) -> None:
    if frame.injected:
        exchange.injected = keyword(frame.injected)
    elif exchange.is_held and frame.ending:
        exchange.injected = ""  # the client has left, and nothing was changed


def _keep_for_search(exchange: CapturedExchange, data: bytes) -> None:
    if exchange.text is not None:
        is_short = len(exchange.text) + len(data) <= _SEARCHABLE_IN_MEMORY
        exchange.text = exchange.text + b"\n" + fold(data) if is_short else None


def _is_era_detection(exchange: CapturedExchange, code: Any) -> bool:
    """The inspector itself has tried an era, and this error only says that the server lacks it."""
    if exchange.case or not exchange.is_own:
        return False
    if exchange.status in _STATUSES_OF_ANY_ERA:
        return False
    if exchange.method == "initialize":
        return bool(code == UNSUPPORTED_VERSION)
    return exchange.method == "server/discover" and code != CLASSES["handler-exception"].code


def _name(exchange: CapturedExchange, frame: Frame, summary: Summary) -> None:
    """Fill in the columns that say what the exchange is."""
    exchange.kind = summary.kind
    exchange.id = summary.id or exchange.id

    if summary.kind is Kind.UNREADABLE and labels.is_plain_http(frame):
        path_without_query = (frame.path or "").partition("?")[0]
        exchange.method = label(frame.method)
        exchange.target = label(path_without_query)
    else:
        exchange.method = sys.intern(summary.name)
        exchange.target = summary.target or exchange.target


def _read_status_or_ending(exchange: CapturedExchange, frame: Frame) -> None:
    """Fill in the outcome for a frame that has no JSON-RPC response."""
    is_request = exchange.id and exchange.kind is not Kind.RESPONSE

    if frame.status and frame.status >= _FIRST_ERROR_STATUS:
        exchange.set_outcome(Outcome.REFUSED)
        exchange.is_error = True
    elif frame.status and frame.transport == "http-other":
        exchange.set_outcome(Outcome.OK)
    elif frame.ending and frame.ending != Ending.COMPLETE and not exchange.outcome:
        outcome = _OUTCOMES_OF_ENDINGS.get(frame.ending, Outcome.ENDED)
        exchange.set_outcome(outcome, frame.ending if outcome is Outcome.ENDED else "")
    elif frame.ending and is_request and exchange.status == _OK and not exchange.outcome:
        exchange.set_outcome(Outcome.CLOSED)


def _mark_dropped(exchange: CapturedExchange, note: Note) -> None:
    if note.error_class.excuses_silence:
        exchange.is_pending = False
        exchange.ended = note.time

    if not exchange.outcome:
        exchange.set_outcome(Outcome.CANCELLED if note.name == "cancelled" else Outcome.DROPPED)

"""A capture as calls: each frame of the client's, with all that the server sent because of it.

`serve` plays these, and `diff` compares them. The frames stay on disk.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from inspector.capture.reader import CaptureReader, Place
from inspector.traffic.conversation import Conversation, server_info_in
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry, Exchange
from inspector.traffic.events import OTHER_HTTP, Event, Frame
from inspector.traffic.matching import Matcher
from inspector.traffic.message import Message
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.traffic.pairing import Relation, Request
from inspector.traffic.summary import summarize
from inspector.traffic.transcript import Transcript
from inspector.values.ignoring import BLANK, Ignoring
from inspector.values.lenient import dig, id_key, is_request, messages_in
from refserver.protocol import envelope, headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import CANCELLED, is_response
from refserver.protocol.text import json_type

Kind = Literal["response", "question", "notification", "unreadable"]

# After these, a client sends the request again: elsewhere, or with a new token.
_REDIRECTS = (301, 302, 303, 307, 308)
_CHALLENGES = (401, 403)
RETRIED_STATUSES = _REDIRECTS + _CHALLENGES
_ASKED_BY_A_CALL = ("elicitation/create", "sampling/createMessage", "notifications/message")


def frame_at(place: Place) -> Frame:
    event = place.load()
    if not isinstance(event, Frame):
        raise OSError(f"{place.reader.path} has changed since it was read")
    return event


class Reply(NamedTuple):
    """What is compared of a client's response to a question."""

    # "accept", "decline" or "cancel" for an elicitation. Otherwise "result" or "error".
    action: str
    fingerprint: int

    @classmethod
    def of(cls, response: Any) -> "Reply":
        result = dig(response, "result")
        action = "error" if result is None else str(dig(result, "action") or "result")
        return cls(action, hash(json.dumps(result, sort_keys=True)))


class Part(msgspec.Struct, gc=False):
    """A frame of the server's."""

    place: Place
    kind: Kind
    # It went on a stream that outlasts the call: a GET stream, a subscription or stdout.
    is_aside: bool = False
    # For a question: how the client responded, if it did so before the call went on.
    reply: "Reply | None" = None
    # On a subscription's stream: the key of the request that opened it.
    subscription: bytes | None = None


class RecordedCall(msgspec.Struct, eq=False, gc=False):
    place: Place
    key: bytes
    era: str
    number: int
    method: str
    # The name or URI that it is about.
    target: str
    # The probe's case that it belongs to.
    case: str | None

    parts: list[Part] = []
    # These are set only if it was recorded over HTTP.
    status: int | None = None
    content_type: str | None = None

    # The id of each request in it.
    ids: tuple[Any, ...] = ()
    expects_response: bool = False
    has_response: bool = False
    has_result: bool = False
    # A hash of its response without the id. Equal responses then need no second reading.
    fingerprint: int | None = None
    # How its stream or its process ended, if it did.
    ending: Ending | None = None
    next_page: "RecordedCall | None" = None
    is_later_page: bool = False

    @property
    def title(self) -> str:
        return f"{self.method} {self.target}".strip()

    @property
    def is_subscription(self) -> bool:
        """Whether it is a subscription that the server has accepted."""
        is_accepted = any(part.kind == "notification" for part in self.parts[:1])
        return self.method == "subscriptions/listen" and is_accepted

    def id_as_compared(self, response_id: Any) -> str | None:
        """Two runs may use other ids. What counts is how a response's id relates to its request."""
        if response_id is None:
            return None
        if id_key(response_id) in map(id_key, self.ids):
            return BLANK
        if str(response_id) in map(str, self.ids) or response_id in self.ids:
            return f"the request's id as {json_type(response_id)}"
        return "not the request's id"

    @property
    def replies(self) -> list[Reply]:
        return [part.reply for part in self.parts if part.reply]

    def parts_after(self, reply_count: int) -> list[Part]:
        """What the server has sent after so many of the client's replies."""
        ends = [index + 1 for index, part in enumerate(self.parts) if part.reply]
        return self.parts[ends[reply_count - 1] :]

    def frames_of(self, *kinds: Kind) -> list[Frame]:
        return [frame_at(part.place) for part in self.parts if part.kind in kinds]


@dataclass
class _Thread:
    """One client's calls, for the frames that belong to none of them."""

    latest: RecordedCall | None = None
    # What the server sent before the client's first frame.
    early: list[Part] = field(default_factory=list)


class Recording:
    """Where the tap has broken a response on purpose, this holds what the client got.

    Without `has_faults`, it holds what the server sent.
    """

    def __init__(
        self,
        parts: Iterable[CaptureReader],
        ignoring: Ignoring | None = None,
        *,
        has_faults: bool = True,
    ) -> None:
        self.readers = list(parts)
        self.matcher = Matcher(ignoring)
        self.calls: list[RecordedCall] = []
        # The eras in which some request has had a result.
        self.eras: set[str] = set()
        self.server_info: Any = None
        # How many frames are not as they were on the wire.
        self.masked = 0
        self.cut = 0

        run = None
        for reader in self.readers:
            for event, place in reader.events(is_complete=True):
                if reader.run != run:  # captures may be joined with `cat`
                    run = reader.run
                    self._start_run()
                if not isinstance(event, Frame) or event.transport == OTHER_HTTP:
                    continue
                if has_faults or not event.injected:
                    self._add(event, place)

        self._start_run()  # which frees the index
        self.calls = _without_retried(self.calls)

    def calls_by_offset(self) -> dict[int, RecordedCall]:
        """For a capture of one file: each call, by where its request is."""
        return {call.place.offset: call for call in self.calls}

    def events(self) -> Iterator[Event]:
        for reader in self.readers:
            for event, _ in reader.from_the_start().events(is_complete=True):
                yield event

    def _start_run(self) -> None:
        self._transcript = Transcript()
        self._by_number: dict[int, RecordedCall] = {}
        self._threads: dict[Conversation | None, _Thread] = {}
        self._by_next_cursor: dict[tuple[str, str], RecordedCall] = {}
        # The questions with no response yet, each with the call that has asked it.
        self._questions: dict[Request, tuple[Part, RecordedCall]] = {}
        self._spoiled: set[RecordedCall] = set()

    def _add(self, frame: Frame, place: Place) -> None:
        self.masked += MASK in (frame.text or "")
        self.cut += frame.size is not None

        entry = self._transcript.add(frame)
        thread = self._thread_of(entry.exchange)

        if frame.direction == "to-client":
            self._add_server_frame(entry, place, thread)
        elif is_response(entry.message.value):
            self._note_answer(entry)
        elif entry.message.data:
            self._add_call(entry, place, thread)

    def _thread_of(self, exchange: Exchange) -> _Thread:
        """All stateless requests share one."""
        conversation = exchange.conversation
        is_stateless = self._transcript.is_stateless(conversation)
        name = None if is_stateless else conversation
        if name not in self._threads:
            self._threads[name] = _Thread()
        return self._threads[name]

    # The client's frames.

    def _add_call(self, entry: Entry, place: Place, thread: _Thread) -> None:
        frame, value = entry.frame, entry.message.value
        method = dig(value, "method")
        if method == CANCELLED:
            return

        params = dig(value, "params")
        summary = summarize(value)
        objects = entry.message.objects
        call = RecordedCall(
            place,
            self.matcher.key_of(entry.message),
            era_of(value, entry.exchange.header(headers.VERSION)),
            frame.exchange,
            summary.name,
            summary.target,
            frame.case,
            parts=thread.early,
            ids=tuple(message["id"] for message in objects if "id" in message),
            expects_response=any(map(is_request, objects)),
        )
        self.calls.append(call)
        self._by_number[frame.exchange] = call

        thread.early = []
        thread.latest = call

        cursor = dig(params, "cursor")
        earlier_page = self._by_next_cursor.pop((call.method, str(cursor)), None)
        if earlier_page and isinstance(cursor, str):
            earlier_page.next_page = call
            call.is_later_page = True

    def _note_answer(self, entry: Entry) -> None:
        for _, request in entry.pairings:
            if request in self._questions:
                question, call = self._questions.pop(request)
                question.reply = None if call.has_response else Reply.of(entry.message.value)

    # The server's frames.

    def _add_server_frame(self, entry: Entry, place: Place, thread: _Thread) -> None:
        frame, exchange, value = entry.frame, entry.exchange, entry.message.value
        carrier = self._by_number.get(exchange.stream.number)
        if carrier:
            self._note_transport(frame, carrier, is_resumed=exchange.resumes is not None)
        if entry.is_repeat or not entry.message.data:
            return

        part = Part(place, _kind_of(entry.message))
        likely_call = self._by_number.get(entry.call.exchange) if entry.call else None
        owner = _owner_of(part, dig(value, "method"), carrier, likely_call, thread.latest)
        if owner is None:
            thread.early.append(part)
            return

        owner.parts.append(part)
        for relation, request in entry.pairings:
            if request and relation is Relation.REQUEST:
                self._questions[request] = part, owner
        if part.kind == "response" and not part.is_aside:
            self._note_response(owner, value)
            if isinstance(value, dict) and "id" in value and entry.message.is_json:
                owner.fingerprint = hash(repr({**value, "id": owner.id_as_compared(value["id"])}))

    def _note_transport(self, frame: Frame, call: RecordedCall, *, is_resumed: bool) -> None:
        if frame.injected and call not in self._spoiled:
            self._spoiled.add(call)
            call.parts = [part for part in call.parts if part.kind != "response"]
            call.has_response = False

        if frame.status and frame.transport == "http" and not is_resumed:
            call.status = frame.status
            call.content_type = _content_type_of(frame) or call.content_type

        if frame.final:
            call.ending = frame.ending or Ending.COMPLETE

    def _note_response(self, call: RecordedCall, response: Any) -> None:
        call.has_response = True

        result = dig(response, "result")
        if not isinstance(result, dict):
            return

        call.has_result = True
        self.eras.add(call.era)
        self.matcher.learn(call.key, result)
        if self.server_info is None:
            self.server_info = server_info_in(result)
        if isinstance(result.get("nextCursor"), str):
            self._by_next_cursor[call.method, result["nextCursor"]] = call


def _without_retried(calls: list[RecordedCall]) -> list[RecordedCall]:
    """A refusal is left out only if the client has sent the request again."""
    last_with_key = {call.key: call for call in calls}
    return [
        call
        for call in calls
        if call.status not in _REDIRECTS
        and (call.status not in _CHALLENGES or last_with_key[call.key] is call)
    ]


def era_of(value: Any, version_header: str | None = None) -> str:
    has_envelope = any(envelope.is_in(message) for message in messages_in(value))
    return "modern" if has_envelope or version_header in revisions.MODERN else "legacy"


def pages_of(call: RecordedCall) -> Iterator[RecordedCall]:
    page: RecordedCall | None = call
    while page:
        yield page
        page = page.next_page


def _content_type_of(frame: Frame) -> str | None:
    return headers.combine(frame.headers or []).get("content-type")


def _kind_of(message: Message) -> Kind:
    value = message.value
    if isinstance(value, dict) and "method" in value:
        return "question" if "id" in value else "notification"
    if any("id" in each or is_response(each) for each in message.objects):
        return "response"
    return "unreadable"


def _owner_of(
    part: Part,
    method: Any,
    carrier: RecordedCall | None,
    likely_call: RecordedCall | None,
    latest: RecordedCall | None,
) -> RecordedCall | None:
    """The call with which a frame is to be played. `carrier` is the one whose stream has had it."""
    if carrier and carrier.method == "subscriptions/listen" and part.kind == "notification":
        # A change is the effect of a later call, and is sent when that call is made.
        if method != ACKNOWLEDGED and latest is not carrier:
            part.is_aside = True
            part.subscription = carrier.key
            return latest
    if carrier:
        return carrier

    is_for_a_call = method in _ASKED_BY_A_CALL or method is None
    part.is_aside = not (likely_call and is_for_a_call)
    return likely_call or latest

"""What a check is given: the frame, its place in the transcript, and the checks' own notes."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.entry import Entry, Exchange, Reuse
from inspector.traffic.events import Frame
from inspector.traffic.message import Message
from inspector.traffic.pairing import Request
from inspector.traffic.transcript import Transcript
from inspector.values.recent import Recent
from refserver.protocol.messages import Json

# Two frames that are less than this many seconds apart may have crossed on the wire.
CROSSING_SECONDS = 2.0

_NO_REUSE = Reuse()


class RequestNotes(msgspec.Struct, gc=False):
    # The error class of what is wrong with this request.
    fault: str | None = None
    # No response is due, for a reason other than a cancellation.
    is_excused: bool = False
    # When the other side last sent anything about it, or None if it has not.
    last_active: float | None = None
    # The exchange of the notification that cancelled it.
    cancelled_in: int | None = None
    # The first request after that to get a response. It shows that the server has read that far.
    read_past_by: Request | None = None

    log_level: Any = None
    progress: float | None = None
    # What its result was.
    asked_for_input: bool = False
    became_task: bool = False
    # For `prompts/get`: an argument that the prompt requires, and the request lacks.
    missing_argument: str | None = None

    # For a question: what its answer is held against.
    terms: Json | None = None

    # For a subscription. The server may end one with a cancellation.
    is_acknowledged: bool = False
    was_ended_by_server: bool = False

    # The error classes that have been found about it, where one finding of each is enough.
    reported: tuple[str, ...] = ()


def notes_of(request: Request) -> RequestNotes:
    if request.notes is None:
        request.notes = RequestNotes()
    notes: RequestNotes = request.notes
    return notes


def is_owed_a_response(request: Request) -> bool:
    """Whether silence would be the other side's fault."""
    return request.is_open and not notes_of(request).is_excused


def excuse(requests: Iterable[Request]) -> None:
    for request in requests:
        notes_of(request).is_excused = True


def first_time(request: Request, class_name: str) -> bool:
    """True once for each request and class, so that a repeated fault gives one finding."""
    notes = notes_of(request)
    if class_name in notes.reported:
        return False
    notes.reported += (class_name,)
    return True


class ExchangeNotes(msgspec.Struct, gc=False):
    has_client_fault: bool = False
    # It is one request that some parsers refuse, and others read.
    may_be_refused: bool = False
    # The tap or a probe responded in the server's place.
    is_spoiled: bool = False
    # The tap has held or edited the request, so the server saw it later, or saw another.
    is_tampered: bool = False

    # For a stream.
    has_message: bool = False
    has_event_id: bool = False
    was_closed_by_server: bool = False


def notes_on(exchange: Exchange) -> ExchangeNotes:
    if exchange.notes is None:
        exchange.notes = ExchangeNotes()
    notes: ExchangeNotes = exchange.notes
    return notes


@dataclass
class TaskNotes:
    tool_name: Any
    created_at: float
    ttl_seconds: float | None
    # The status in which it ended, and when that was first seen.
    final_status: str | None = None
    ended_at: float | None = None
    # When `tasks/result` returned.
    result_at: float | None = None
    is_cancelled: bool = False
    is_polled: bool = False
    # What the request that started it has declared, if the traffic has shown that.
    capabilities: Json | None = None
    # For each key of its `inputRequests`: a digest of the question.
    questions: Recent[str, int] = field(default_factory=Recent)


@dataclass
class PageNotes:
    """A page that gave a cursor."""

    # The request that got this page.
    request: Request
    cache_scope: Any
    # The cursors of all pages of this pass through the list. The pages share one set.
    cursors_of_pass: set[str]
    is_followed: bool = False


@dataclass
class RoundNotes:
    """An `input_required` result."""

    request: Request
    question_keys: frozenset[str]
    # A digest of the questions, and how many rounds in a row have asked exactly these.
    digest: int
    times_asked: int = 1
    # By the key of each question: what its answer is held against.
    terms: dict[str, Json] = field(default_factory=dict)
    is_retried: bool = False


@dataclass
class HeldSkill:
    """A skill's entry, as a host would hold it."""

    entry: Json
    # Its files, by their URIs.
    manifest: dict[str, Json]
    given_at: float
    is_known_incomplete: bool = False


@dataclass
class ServerNotes:
    """Notes that go with one `ServerFacts`: a process, a session, or all stateless requests."""

    tasks: Recent[str, TaskNotes] = field(default_factory=Recent)
    # By method and cursor.
    pages: Recent[tuple[str, str], PageNotes] = field(default_factory=Recent)
    # By method and name, and then by the hash of `requestState`, or None for a round with none.
    rounds: Recent[tuple[str, str], Recent[int | None, RoundNotes]] = field(default_factory=Recent)
    # For a retry in which the user accepted everything: the round that it answers.
    answered_rounds: Recent[Request, RoundNotes] = field(default_factory=Recent)
    # For each list: a digest of its first page, and how often it has changed to the same again.
    lists: dict[str, tuple[int, int]] = field(default_factory=dict)
    changed_lists: set[str] = field(default_factory=set)
    last_call_at: float | None = None
    # Whether a modern result has had `serverInfo`.
    has_named_itself: bool = False
    # A digest of each tool on the first page of their list, in their order.
    tool_order: list[int] = field(default_factory=list)
    # By the name of each listed prompt.
    required_arguments: Recent[str, list[str]] = field(default_factory=Recent)

    # By the URI of the skill's directory. These URIs have no percent-encoding.
    skills: Recent[str, HeldSkill] = field(default_factory=Recent)
    # When each file was last seen to be served.
    served_files: Recent[str, float] = field(default_factory=Recent)
    # Each `SKILL.md` as `resources/list` has it, until it has been compared with its skill.
    main_files: Recent[str, Json] = field(default_factory=Recent)
    # For each app's URI: a tool that names it.
    apps: Recent[str, str] = field(default_factory=Recent)

    # The tap has told the client something that the server has not said.
    was_misquoted: bool = False

    # How many requests in a row have had each revision refused.
    refused_versions: Counter[str] = field(default_factory=Counter)
    # The code of the modern error that the latest request got, if it got one.
    modern_error: int | None = None


@dataclass
class Workload:
    """How far one server process has got with what it was sent."""

    # The tool calls that no later request has overtaken, oldest first.
    calls: deque[Request] = field(default_factory=lambda: deque(maxlen=1000))
    # The newest request that has been sent, and the newest that has had a response.
    newest_sent: Request | None = None
    newest_responded: Request | None = None
    last_finished_call: Request | None = None
    # The seconds that the quickest response has taken, or 0. That is the network's own delay.
    quickest: float = 0
    # The client's latest frame that a server may refuse.
    last_faulty: Exchange | None = None


@dataclass
class Refusal:
    """The POSTs for one session that have got 404."""

    first_at: float
    latest_at: float
    # How many of them each began after the one before had been refused.
    in_a_row: int = 1


@dataclass
class ConversationNotes:
    """Mostly what is needed to avoid blaming one party for reacting to the other's fault."""

    workload: Workload = field(default_factory=Workload)

    # Whether the client has sent a frame that may rightly get an error with no id.
    has_had_unreadable_frame: bool = False
    has_had_notification: bool = False
    # The exchange of the latest one, apart from that of the handshake.
    latest_notification: int = 0
    # How many messages have been mixed into others, and are still to end in a line of their own.
    loose_ends: int = 0
    # The id that the client's latest cancellation has named, and its time.
    last_cancellation: tuple[Any, float] | None = None
    # The cancelled requests after whose cancellation no request has had a response yet.
    unread_cancellations: deque[Request] = field(default_factory=lambda: deque(maxlen=1000))
    last_client_response_at: float = 0
    last_frame_at: float = 0

    # The tap has edited `initialize`, so the two sides do not agree on what was said.
    has_edited_handshake: bool = False
    has_seen_start: bool = False
    first_request: Request | None = None
    is_initialized: bool = False
    # The first request that was sent over HTTP before `notifications/initialized`.
    early_request: Request | None = None
    # The modern requests that have asked for log messages.
    logging_requests: deque[Request] = field(default_factory=lambda: deque(maxlen=1000))

    # The ids of the questions in URL mode that the server has asked. The values mean nothing.
    elicitation_ids: Recent[str, None] = field(default_factory=Recent)

    # When the client asked to end the session, and when the server showed that it had ended.
    delete_sent_at: float | None = None
    ended_at: float | None = None
    refusal: Refusal | None = None
    # A GET got 404, which is right only if the session had ended.
    was_refused_a_stream: bool = False
    # How many GET streams in a row have ended at once, and empty.
    empty_streams: int = 0
    # The error classes that have been found, where one finding of each is enough.
    reported: set[str] = field(default_factory=set)

    # For each stream, by its exchange's number: the latest `retry`, in seconds, and when it came.
    retry_delays: Recent[int, tuple[float, float]] = field(default_factory=Recent)

    def note_refusal(self, began: float, now: float) -> None:
        if self.refusal is None:
            self.refusal = Refusal(first_at=now, latest_at=now)
        elif began >= self.refusal.latest_at:
            self.refusal.latest_at = now
            self.refusal.in_a_row += 1

    def first_time(self, class_name: str) -> bool:
        is_first = class_name not in self.reported
        self.reported.add(class_name)
        return is_first


@dataclass
class EndpointNotes:
    """Notes on a whole transcript."""

    workload: Workload = field(default_factory=Workload)
    # The paths at which `initialize` has been served.
    paths: set[str] = field(default_factory=set)
    # None until `initialize` has been served over HTTP.
    gives_sessions: bool | None = None
    # The revisions that `initialize` has agreed to.
    agreed_revisions: set[str] = field(default_factory=set)
    # The legacy revisions that `server/discover` lists.
    listed_revisions: list[str] = field(default_factory=list)
    # By the URI of each listed resource: its media type.
    listed_types: Recent[str, str] = field(default_factory=Recent)
    # The revisions that `server/discover` lists, or none if one of them is a legacy one.
    only_modern_revisions: list[str] = field(default_factory=list)
    # The paths at which `server/discover` has been served.
    modern_paths: set[str] = field(default_factory=set)
    has_refused_initialize: bool = False
    # By method and cursor: the notes of the legacy session in which it was last given.
    session_of_cursor: Recent[tuple[str, str], ConversationNotes] = field(default_factory=Recent)
    # Whether some challenge has had `resource_metadata`.
    names_its_metadata: bool = False

    # Whether the events that have no message were recorded too. A server's capture lacks them.
    has_empty_events: bool = False
    # A server may pass such a context on, or back, as it came.
    has_had_bad_trace_context: bool = False
    has_responded: bool = False
    has_had_result: bool = False
    # A probe broke the handshake on purpose, so the two sides cannot agree on what to expect.
    has_spoiled_handshake: bool = False


class Seen(msgspec.Struct):
    """One frame, with all that is known around it."""

    entry: Entry
    # The parts of the entry.
    frame: Frame
    message: Message
    exchange: Exchange
    conversation: Conversation
    server: ServerFacts
    transcript: Transcript

    notes: ConversationNotes
    server_notes: ServerNotes
    endpoint: EndpointNotes

    def reuse_by(self, request: Request) -> Reuse:
        reuses = self.entry.reuses
        return reuses.get(request, _NO_REUSE) if reuses else _NO_REUSE

    def was_owed_a_response(self, request: Request) -> bool:
        """Before this frame, which may have the response as well as the HTTP status."""
        is_responded_to_here = any(each.request is request for each in self.entry.pairings)
        is_open = request.is_open or (is_responded_to_here and request.cancelled_at is None)
        return is_open and not notes_of(request).is_excused

    @property
    def workload(self) -> Workload:
        # One HTTP server is behind all sessions. Each stdio conversation is its own process.
        if self.exchange.is_http:
            return self.endpoint.workload
        return self.notes.workload

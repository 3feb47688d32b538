"""What has arrived from the peer, and which step it fits."""

from collections import defaultdict
from dataclasses import dataclass, field
from http import HTTPStatus

import trio

from inspector.scenario.steps import Expect
from inspector.traffic.classes import INTERNAL_ERROR
from inspector.values.difference import differences
from inspector.values.lenient import dig, dumps, is_request, messages_in
from inspector.values.paths import ABSENT, value_at
from refserver.protocol.errors import CLASSES, MESSAGES
from refserver.protocol.messages import Json, is_response
from refserver.protocol.text import quote, shorten

# What a step can wait for, besides a method. docs/cases.md says what each is.
RESPONSES = ("response", "result", "tool-error", "input-required", "task", "error")
KINDS = (
    *RESPONSES,
    *("failure", "internal-error", "own-error", "success"),
    *("request", "question", "notification", "progress", "change"),
    *("status", "stream", "event-id", "end", "exit", "GET", "resumption", "DELETE"),
    *("cancellation", "input-end", "kill"),
    *("outcome", "returned", "raised", "event"),
    *("resource-metadata", "issuer-metadata", "registration", "authorization"),
    *("token-request", "refresh", "tokenless", "revocation"),
)

_QUESTIONS = ("elicitation/create", "sampling/createMessage", "roots/list")
_CHANGES = ("/list_changed", "notifications/resources/updated")

# With these a server says what it needs of the client. It has not failed.
_ASKING_CODES = (
    CLASSES["capability-missing"].code_in("modern"),
    CLASSES["url-elicitation-required"].code_in("legacy"),
)

# A peer that floods must not fill the memory. The checks report the flood.
_MOST_KEPT = 50_000
_LONGEST_EXCEPTION = 300


def kind_of(response: Json) -> str:
    if "error" in response:
        return "error"
    if dig(response, "result", "resultType") == "input_required":
        return "input-required"
    if dig(response, "result", "isError") is True:
        return "tool-error"
    return "result"


def kinds_of(message: Json) -> set[str]:
    method = str(message.get("method"))

    if is_response(message):
        kinds = {"response", kind_of(message)}
        if dig(message, "result", "inputRequests") and "input-required" in kinds:
            kinds.add("question")
        if dig(message, "result", "resultType") == "task" or dig(message, "result", "task"):
            kinds.add("task")

        code = dig(message, "error", "code")
        if "error" in kinds and code not in _ASKING_CODES:
            kinds.add("failure")
        if code == INTERNAL_ERROR:
            kinds.add("internal-error")
        if type(code) is int and code not in MESSAGES:
            kinds.add("own-error")
        return kinds

    if is_request(message):
        return {method, "request", "question"} if method in _QUESTIONS else {method, "request"}
    if method == "notifications/progress":
        return {method, "notification", "progress"}
    if method.endswith(_CHANGES):
        return {method, "notification", "change"}
    return {method, "notification"}


def kinds_of_head(status: int, is_stream: bool) -> set[str]:
    kinds = {"status", "stream"} if is_stream else {"status"}
    if status < HTTPStatus.MULTIPLE_CHOICES:
        kinds.add("success")
    if status == HTTPStatus.INTERNAL_SERVER_ERROR:
        kinds.add("internal-error")
    return kinds


@dataclass(eq=False)
class Arrival:
    """A message, or an event of the transport, such as the end of a stream."""

    kinds: set[str]
    # The name of the request that it is about.
    about: str = ""
    # Over HTTP it has the added key `headers`, so that a path can reach those too.
    message: Json = field(default_factory=dict)
    status: int | None = None
    # Its place in the order of arrival.
    position: int = 0
    is_taken: bool = False

    @property
    def is_last(self) -> bool:
        """Whether nothing more can come for its request."""
        return not self.kinds.isdisjoint(("response", "end", "outcome"))

    @property
    def happens_once(self) -> bool:
        """A request has one status and one response, which any number of steps may look at."""
        return self.is_last or "status" in self.kinds

    @property
    def is_failure(self) -> bool:
        return not self.kinds.isdisjoint(("error", "tool-error")) or (self.status or 0) >= 400

    def describe(self) -> str:
        message = self.message
        status = f" (HTTP {self.status})" if (self.status or 0) >= 300 else ""

        if "raised" in self.kinds:
            return f"the exception {shorten(str(message.get('error')), _LONGEST_EXCEPTION)}"
        if "returned" in self.kinds:
            return "a result from the SDK"
        if "error" in self.kinds:
            error = message["error"]
            return f"error {dig(error, 'code')}, {quote(dig(error, 'message'))}{status}"
        if "response" in self.kinds:
            [block, *_] = messages_in(dig(message, "result", "content")) or [{}]
            text = f" {quote(block['text'])}" if "text" in block else ""
            return f"its {kind_of(message)}{text}{status}"
        if "method" in message:
            return str(message["method"])
        if {"end", "internal-error"} <= self.kinds:
            return "a connection that was closed with no HTTP status"
        if "end" in self.kinds:
            return f"HTTP {self.status}" if status else "the end of the stream"
        if "status" in self.kinds:
            return f"HTTP {self.status}"
        if "path" in message:
            return f"a request for {quote(message['path'])}"
        return f"the {min(self.kinds)}"


class Mailbox:
    def __init__(self) -> None:
        # How many have arrived.
        self.count = 0
        # For a request that may have to wait: the time at which its response is due.
        self.due_at: dict[str, float] = {}
        # Set when the peer has gone, and nothing more can arrive.
        self.is_closed = False

        self._all: list[Arrival] = []
        self._by_name: defaultdict[str, list[Arrival]] = defaultdict(list)
        self._changed = trio.lowlevel.ParkingLot()

    def put(self, arrival: Arrival) -> None:
        arrival.position = self.count
        self.count += 1
        if self.count <= _MOST_KEPT:
            self._all.append(arrival)
            self._by_name[arrival.about].append(arrival)
        self._changed.unpark_all()

    def close(self) -> None:
        self.is_closed = True
        self.put(Arrival({"exit"}))

    def forget(self, name: str) -> None:
        """The name now stands for another request."""
        for arrival in self._by_name.pop(name, ()):
            arrival.is_taken = True

    def about(self, name: str) -> list[Arrival]:
        """With no name, everything."""
        return self._by_name[name] if name else self._all

    def next_of(self, kind: str, name: str) -> Arrival | None:
        """The oldest of this kind that is not taken, or else what shows that none will come."""
        arrivals = self.about(name)
        for arrival in arrivals:
            if kind in arrival.kinds and not arrival.is_taken:
                return arrival

        for arrival in arrivals if name else ():
            if kind == "event" and "returned" in arrival.kinds:
                continue  # a subscription's events follow its outcome
            # A stream ends after its response, so only the end itself rules out an end.
            if arrival.is_last and (kind != "end" or "end" in arrival.kinds):
                return arrival
        return None

    async def wait_for_more(self) -> None:
        await self._changed.park()


def misfit(step: Expect, arrival: Arrival) -> str | None:
    """How the content of a message differs from what the step wants, or None if it does not."""
    message = arrival.message

    for path, wanted in step.has.items():
        found = value_at(message, path)
        if found is ABSENT:
            return f"{path} is missing"
        if not _is_same(found, wanted):
            for first in differences(wanted, found, path=path)[:1]:
                return f"{first.path} is {first.after}, not {first.before}"
            return f"{path} has its items in another order"

    for path in step.without:
        if value_at(message, path, default=None) is not None:
            return f"it has {path}"
    for path in step.save.values():
        if value_at(message, path, default=None) is None:
            return f"{path} is missing"

    if step.contains and not _has_text(message, step.contains):
        return f"it lacks the text {quote(step.contains)}"
    if step.lacks and _has_text(message, step.lacks):
        return f"it has the text {quote(step.lacks)}"
    return None


def _is_same(found: object, wanted: object) -> bool:
    """As JSON sees it: true is not 1."""
    return found == wanted and isinstance(found, bool) == isinstance(wanted, bool)


def _has_text(message: Json, text: str) -> bool:
    return dumps(text)[1:-1] in dumps(message)

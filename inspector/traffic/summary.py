"""The one summary of a frame. Rows, arrows, proofs, titles and headings lay out its parts.

Its text is not yet safe for a terminal.
"""

from enum import Enum, StrEnum, auto
from typing import Any

import msgspec

from inspector.traffic import results
from inspector.values.lenient import dig, dumps, messages_in
from refserver.protocol import envelope
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LONGEST_LABEL = 120
_LONGEST_NEWS = 1000


class Kind(Enum):
    REQUEST = auto()
    NOTIFICATION = auto()
    RESPONSE = auto()
    BATCH = auto()
    UNREADABLE = auto()


class Outcome(StrEnum):
    """How a request has ended. Each value is the word shown, unless there is a more exact one."""

    NONE = ""

    # What a response says.
    OK = "ok"
    ERROR = "error"
    TOOL_ERROR = "tool error"
    ASKS = "asks"
    # It starts a task, or gives the state of one.
    TASK = "task"
    WORKING = "working"
    FAILED = "failed"
    CANCELLED = "cancelled"

    # What only the rest of the traffic shows.
    REFUSED = "refused"
    # An error that only tells the inspector which era the server lacks.
    OTHER_ERA = "other era"
    NO_RESPONSE = "no response"
    DROPPED = "dropped"
    # The stream has ended before the response, which may yet come on a resumed one.
    CLOSED = "closed"
    CUT = "cut"
    HUNG_UP = "hung up"
    UNREACHABLE = "unreachable"
    # The wait has ended in any other way, such as a timeout.
    ENDED = "ended"


class Topic(Enum):
    """What a notification brings news of."""

    PROGRESS = auto()
    LOG = auto()
    TASK = auto()
    RESOURCE = auto()


FAILURES = (Outcome.ERROR, Outcome.TOOL_ERROR, Outcome.FAILED)

_TOPICS = {
    "notifications/progress": Topic.PROGRESS,
    "notifications/message": Topic.LOG,
    "notifications/tasks": Topic.TASK,
    "notifications/tasks/status": Topic.TASK,
    "notifications/resources/updated": Topic.RESOURCE,
}
_TASK_OUTCOMES = {
    "working": Outcome.WORKING,
    "failed": Outcome.FAILED,
    "cancelled": Outcome.CANCELLED,
}


class Summary(msgspec.Struct, gc=False):
    """The fields are what every row needs. The properties are worked out only when asked for."""

    kind: Kind
    # Its method. Without one, what it is: "response", "batch of 3" or "(unreadable)".
    name: str
    # The message, or the first one of a batch. Empty if there is none.
    message: Json
    # The name or URI that it is about.
    target: str = ""
    id: str = ""
    outcome: Outcome = Outcome.NONE
    # The outcome as it is shown, such as an error's code.
    outcome_text: str = ""

    @property
    def method(self) -> str:
        return self.name if self.kind in (Kind.REQUEST, Kind.NOTIFICATION) else ""

    @property
    def lone_message(self) -> Json:
        """Empty for a batch."""
        return {} if self.kind is Kind.BATCH else self.message

    @property
    def title(self) -> str:
        return f"{self.name} {self.target}".strip()

    @property
    def topic(self) -> Topic | None:
        return _TOPICS.get(self.method)

    @property
    def news(self) -> str:
        """One line for progress, a log message, or the state of a task. Otherwise empty."""
        params = self.message.get("params")

        match self.topic:
            case Topic.PROGRESS:
                done = dig(params, "progress")
                total = dig(params, "total")
                amount = f"{done}/{total}" if total else str(done)
                words = ["progress", amount, dig(params, "message")]
            case Topic.LOG:
                words = [f"{dig(params, 'level')}:", results.value_text(dig(params, "data"))]
            case Topic.TASK:
                words = ["task", self.task_status, dig(params, "statusMessage")]
            case _:
                words = []
        return shorten(_joined(words), _LONGEST_NEWS)

    @property
    def task_status(self) -> Any:
        """The status that a notification about a task gives, or None."""
        return dig(self.message, "params", "status") if self.topic is Topic.TASK else None

    @property
    def gist(self) -> str:
        """What it asks or says, in a few words that need no other frame beside them."""
        if self.method:
            has_answers = dig(self.message, "params", "inputResponses")
            return _joined([self.news or self.name, self.target, has_answers and "+ answers"])
        if self.kind is not Kind.RESPONSE:
            return self.name
        if self.outcome is Outcome.ERROR:
            return _joined(["error", dig(self.message, "error", "code")])
        return _joined(self._words_for_result())

    def _words_for_result(self) -> list[Any]:
        result = self.message.get("result")

        questions = dig(result, "inputRequests")
        if isinstance(questions, dict):
            methods = [dig(question, "method") for question in questions.values()]
            return ["input_required:", *methods]

        # On 2025-11-25, the result that starts a task has it as a member.
        if dig(result, "task", "taskId"):
            return ["task", dig(result, "task", "status")]

        result_type = dig(result, "resultType")
        if self.outcome is Outcome.TOOL_ERROR:
            result_type = self.outcome_text
        elif result_type in (None, "complete"):
            result_type = "result"
        return [result_type, dig(result, "action") or dig(result, "status")]

    @property
    def request_id(self) -> Any:
        """Its id as it was sent, or that of the request which it cancels."""
        return self.message.get("id", dig(self.message, "params", "requestId"))

    @property
    def progress_token(self) -> Any:
        """The token that a request asks for progress with, or that a notification carries."""
        if self.kind is Kind.NOTIFICATION:
            return dig(self.message, "params", "progressToken")
        return envelope.meta_of(self.message).get("progressToken")

    @property
    def payload(self) -> Any:
        """The part that says most: a tool's arguments or its text, or else all that is its own."""
        if not self.method:
            blocks = messages_in(dig(self.message, "result", "content"))
            key = "error" if self.outcome is Outcome.ERROR else "result"
            has_text = bool(blocks) and "text" in blocks[0]
            return blocks[0]["text"] if has_text else _plain(self.message.get(key))

        params = _plain(self.message.get("params"))
        if self.method == "tools/call" and isinstance(params, dict):
            params.pop("name", None)
            return params.pop("arguments", None) or params
        return params


def summarize(value: Any) -> Summary:
    """The summary of a frame's parsed value, which may be anything."""
    if isinstance(value, list):
        return _of_batch(value)

    message = value if isinstance(value, dict) else {}
    if "method" in message:
        kind = Kind.REQUEST if "id" in message else Kind.NOTIFICATION
        summary = Summary(kind, label(message["method"]), message, _target_of(message))
    elif "result" in message or "error" in message:
        summary = Summary(Kind.RESPONSE, "response", message)
    else:
        summary = Summary(Kind.UNREADABLE, "(unreadable)", message)

    if "id" in message:
        summary.id = label(message["id"])

    if "error" in message:
        summary.outcome = Outcome.ERROR
        summary.outcome_text = _code_of(message["error"])
    elif isinstance(message.get("result"), dict):
        summary.outcome, status = _outcome_of(message["result"])
        summary.outcome_text = status or summary.outcome
    return summary


def label(value: Any) -> str:
    """Any JSON value as a short text."""
    if isinstance(value, str):
        if len(value) <= _LONGEST_LABEL:  # the usual case, which saves a call for each frame
            return value
        text = value
    elif type(value) is int:
        text = str(value)
    else:
        text = dumps(value).decode(errors="replace")
    return shorten(text, _LONGEST_LABEL)


def _of_batch(items: list[Any]) -> Summary:
    messages = messages_in(items)
    summary = Summary(Kind.BATCH, f"batch of {len(items)}", messages[0] if messages else {})

    failed = sum("error" in message for message in messages)
    summary.outcome = Outcome.ERROR if failed else Outcome.OK
    summary.outcome_text = f"{failed} failed" if failed else Outcome.OK
    return summary


def _target_of(message: Json) -> str:
    params = message.get("params")
    if not isinstance(params, dict):
        return ""

    target = params.get("name") or params.get("uri")
    return "" if target is None else label(target)


def _code_of(error: Any) -> str:
    # An OAuth error is a string, and a JSON-RPC error is an object with a code.
    code = error if isinstance(error, str) else dig(error, "code")
    return Outcome.ERROR if code in (None, "") else label(code)


def _outcome_of(result: Json) -> tuple[Outcome, str]:
    """The outcome, and the status of a task if that is the word to show."""
    if result.get("isError") is True:
        return Outcome.TOOL_ERROR, ""

    result_type = result.get("resultType")
    if result_type == "input_required":
        return Outcome.ASKS, ""
    if result_type == "task" or ("task" in result and dig(result, "task", "taskId")):
        return Outcome.TASK, ""

    status = result.get("status") if "taskId" in result else None
    if status == "input_required":
        return Outcome.ASKS, ""
    if isinstance(status, str):
        return _TASK_OUTCOMES.get(status, Outcome.OK), label(status)
    return Outcome.OK, ""


def _plain(value: Any) -> Any:
    """Without the members that every message has."""
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if key != "_meta" and item != "complete"}


def _joined(words: list[Any]) -> str:
    return " ".join(str(word) for word in words if word)

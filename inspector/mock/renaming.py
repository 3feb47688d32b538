"""Puts a live request's id and progress token into the frames that were recorded for another.

Frames are edited as bytes, so that all else about a broken one stays as it was.
"""

from typing import Any

from inspector.values.json_source import replace_members
from inspector.values.lenient import dig, dumps, id_key, loads, messages_in
from refserver.protocol import envelope
from refserver.protocol.messages import CANCELLED, Json
from refserver.protocol.text import as_sent

_PROGRESS = "notifications/progress"
_LOG = "notifications/message"


class Renaming:
    def __init__(self, recorded: Any, live: Any) -> None:
        """Each is a message or a batch."""
        # Each maps the `id_key` of a recorded value to the live value.
        self._ids: dict[str, Any] = {}
        self._tokens: dict[str, Any] = {}
        self._question_ids: dict[str, Any] = {}
        self._wants_logs = True

        for old, new in zip(messages_in(recorded), messages_in(live), strict=False):
            self._pair(old, new)

    def _pair(self, recorded: Json, live: Json) -> None:
        if "id" in recorded and "id" in live:
            # A server that changed the id's type does so again.
            self._ids.setdefault(id_key(_retyped(recorded["id"])), _retyped(live["id"]))
            self._ids[id_key(recorded["id"])] = live["id"]

        old_meta = envelope.meta_of(recorded)
        new_meta = envelope.meta_of(live)
        if "progressToken" in old_meta:
            self._tokens[id_key(old_meta["progressToken"])] = new_meta.get("progressToken")
        if envelope.LOG_LEVEL in old_meta and envelope.LOG_LEVEL not in new_meta:
            self._wants_logs = False

    def number_question(self, question: Json, number: int) -> int | str:
        """Give it a new id, since the same recorded call may be running twice."""
        new_id = f"server-{number}" if isinstance(question["id"], str) else number
        self._question_ids[id_key(question["id"])] = new_id
        return new_id

    def applied_to(self, frame: bytes) -> bytes | None:
        """None for progress or a log message that the live request has not asked for."""
        message = loads(frame)
        method = dig(message, "method")
        text = frame.decode(errors="surrogateescape")

        if method == _LOG and not self._wants_logs:
            return None
        if method == _PROGRESS:
            token = id_key(dig(message, "params", "progressToken"))
            if token in self._tokens and self._tokens[token] is None:
                return None
            text = _replaced(text, "progressToken", self._tokens)
        if method == CANCELLED:
            text = _replaced(text, "requestId", self._question_ids)

        if "subscriptionId" in text:
            text = _replaced(text, envelope.SUBSCRIPTION_ID, self._ids)
        ids = self._ids if method is None else self._question_ids
        return as_sent(_replaced(text, "id", ids, top_level=True))


def _replaced(text: str, key: str, values: dict[str, Any], *, top_level: bool = False) -> str:
    def change(source: str) -> str:
        old = id_key(loads(source))
        return dumps(values[old]).decode(errors="surrogateescape") if old in values else source

    return replace_members(text, frozenset({key}), change, top_level=top_level)


def _retyped(request_id: Any) -> Any:
    if not isinstance(request_id, str):
        return str(request_id)
    is_digits = request_id.isascii() and request_id.isdigit() and len(request_id) < 19
    return int(request_id) if is_digits else request_id

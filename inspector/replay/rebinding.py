"""Maps the server-generated values in a capture to those of the current server."""

from functools import partial
from typing import Any

from inspector.wire.lenient import (
    dumps,
    id_key,
    is_request,
    loads,
    replace_members,
    replace_strings,
)
from refserver.protocol import envelope
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

# The keys of a result whose values a client sends back, and the keys under which it does.
_HANDLES = ("requestState", "taskId", "nextCursor")
_SENT_BACK = frozenset({"requestState", "taskId", "taskIds", "cursor"})

# Values that differ between any two runs or servers. Only their presence is compared.
_VOLATILE = {
    "result": (*_HANDLES, "createdAt", "lastUpdatedAt", "serverInfo"),
    "params": ("elicitationId",),
}


def without_volatile(message: Json) -> Json:
    copy = dict(message)
    for member, keys in _VOLATILE.items():
        if isinstance(fields := copy.get(member), dict):
            fields = copy[member] = {
                key: "…" if key in keys else value for key, value in fields.items()
            }
            if isinstance(meta := fields.pop("_meta", None), dict) and meta.keys() - {
                envelope.SERVER_INFO
            }:
                fields["_meta"] = {
                    key: value for key, value in meta.items() if key != envelope.SERVER_INFO
                }
    return copy


class Rebinding:
    def __init__(self) -> None:
        self.handles: dict[str, str] = {}
        self.sessions: dict[str, str] = {}
        self.questions: dict[tuple[str, str], Any] = {}

    def learn(self, scope: str, recorded: Json, received: Json) -> None:
        if is_request(recorded):
            self.questions[scope, id_key(recorded["id"])] = received["id"]
        one, other = recorded.get("result"), received.get("result")
        if isinstance(one, dict) and isinstance(other, dict):
            for key in _HANDLES:
                if isinstance(one.get(key), str) and isinstance(other.get(key), str):
                    self.handles[one[key]] = other[key]

    def in_request(self, body: bytes) -> bytes:
        """Edited as bytes, so that all else about a malformed frame stays as it was."""
        change = partial(replace_strings, change=lambda text: self.handles.get(text, text))
        return as_sent(replace_members(body.decode(errors="surrogateescape"), _SENT_BACK, change))

    def in_response(self, scope: str, body: bytes) -> bytes:
        def rebind(source: str) -> str:
            key = scope, id_key(loads(source))
            return (
                dumps(self.questions[key]).decode(errors="surrogateescape")
                if key in self.questions
                else source
            )

        return as_sent(
            replace_members(
                body.decode(errors="surrogateescape"), frozenset({"id"}), rebind, top_level=True
            )
        )

    def as_recorded(self, value: Any) -> Any:
        """A response with the new values changed back, since an error may quote them."""
        text = dumps(value)
        for old, new in (*self.sessions.items(), *self.handles.items()):
            if len(new) >= 16:
                text = text.replace(dumps(new)[1:-1], dumps(old)[1:-1])
        return loads(text)

"""Maps the server-generated values in a capture to those of the current server.

Frames are edited as bytes, so that all else about a malformed one stays as it was.
"""

from typing import Any

from inspector.traffic.matching import SENT_BACK, handles_in
from inspector.values.json_source import replace_members, replace_strings
from inspector.values.lenient import dumps, id_key, is_request, loads
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

_KEYS_WITH_HANDLES = frozenset({*SENT_BACK, "taskIds"})


class Rebinding:
    def __init__(self) -> None:
        # Each maps a recorded value to the current one.
        self.handles: dict[str, str] = {}
        self.sessions: dict[str, str] = {}
        # By session and recorded id.
        self._question_ids: dict[tuple[str, str], Any] = {}

    def learn(self, scope: str, recorded: Json, received: Json) -> None:
        if is_request(recorded):
            self._question_ids[scope, id_key(recorded["id"])] = received["id"]

        current = handles_in(received.get("result"))
        for path, handle in handles_in(recorded.get("result")).items():
            if path in current:
                self.handles[handle] = current[path]

    def in_request(self, body: bytes) -> bytes:
        def rebind(source: str) -> str:
            return replace_strings(source, lambda text: self.handles.get(text, text))

        text = body.decode(errors="surrogateescape")
        return as_sent(replace_members(text, _KEYS_WITH_HANDLES, rebind))

    def in_response(self, scope: str, body: bytes) -> bytes:
        def rebind(source: str) -> str:
            key = scope, id_key(loads(source))
            if key not in self._question_ids:
                return source
            return dumps(self._question_ids[key]).decode(errors="surrogateescape")

        text = body.decode(errors="surrogateescape")
        return as_sent(replace_members(text, frozenset({"id"}), rebind, top_level=True))


def has_mask(body: bytes) -> bool:
    """Whether a mask would be left in the request once it has been rebound."""
    text = body.decode(errors="surrogateescape")
    return MASK in text and MASK in replace_members(text, _KEYS_WITH_HANDLES, lambda _: "")

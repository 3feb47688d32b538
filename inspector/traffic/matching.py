"""What makes two requests the same one. `serve` and `diff` both go by this.

The id, the order of keys and the contents of `_meta` do not count. Nor does the spelling of a
value that the server has handed out, such as a cursor: it stands for the request that got it.
"""

import hashlib
from collections import Counter
from typing import Any

from inspector.traffic.message import Message
from inspector.values.ignoring import Ignoring
from inspector.values.json_source import replace_members
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

# The keys of params under which a client sends a handle back.
SENT_BACK = ("requestState", "taskId", "cursor")
# The paths of a result at which a server hands one out.
HANDED_OUT = (("requestState",), ("taskId",), ("task", "taskId"), ("nextCursor",))


def handles_in(result: Any) -> dict[tuple[str, ...], str]:
    """The handles that a result gives, by their paths."""
    if not isinstance(result, dict):
        return {}

    found = {path: dig(result, *path) for path in HANDED_OUT if path[0] in result}
    return {path: handle for path, handle in found.items() if isinstance(handle, str)}


class Matcher:
    """Gives each frame of one capture's clients a key."""

    def __init__(self, ignoring: Ignoring | None = None) -> None:
        self._ignoring = ignoring or Ignoring()
        # For each handle: a name that is the same in every run.
        self._names: dict[str, str] = {}
        self._tasks_started: Counter[bytes] = Counter()

    def learn(self, key: bytes, result: Any) -> None:
        """Note the handles that the request with this key has got."""
        for path, handle in handles_in(result).items():
            if handle in self._names:
                continue

            self._names[handle] = key.hex()
            if path[-1] == "taskId":  # the same call, made twice, starts two tasks
                self._tasks_started[key] += 1
                self._names[handle] += f"/{self._tasks_started[key]}"

    def key_of(self, message: Message) -> bytes:
        if message.is_json:
            text = repr(_canonical(self.meaning_of(message.value)))
        else:
            source = message.data.decode(errors="surrogateescape")
            text = replace_members(source, frozenset({"id"}), lambda _: "", top_level=True)
        return hashlib.blake2b(as_sent(text), digest_size=16).digest()

    def meaning_of(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.meaning_of(message) for message in value]
        if not isinstance(value, dict):
            return value

        meaning = dict(value)
        if type(value.get("id")) in (int, str):
            meaning["id"] = "any"

        params = value.get("params", {})
        if isinstance(params, dict):
            meaning["params"] = self._meaningful(params, value.get("method"))
        return self._ignoring.blanked(meaning)

    def _meaningful(self, params: Json, method: Any) -> Json:
        if method == "initialize":
            return {"protocolVersion": params.get("protocolVersion")}

        # Clients write an absent member in several ways.
        kept = {key: item for key, item in params.items() if item is not None and item != {}}
        if isinstance(params.get("task"), dict):
            kept["task"] = {}  # only its presence changes the response

        for key in SENT_BACK:
            if isinstance(kept.get(key), str):
                kept[key] = self._names.get(kept[key], kept[key])

        # What is wrong with a `_meta` does change the response.
        meta = params.get("_meta", {})
        kept.pop("_meta", None)
        if not isinstance(meta, dict):
            kept["_meta"] = meta
        elif meta.get(envelope.VERSION) not in (None, *revisions.MODERN):
            kept["_meta"] = {envelope.VERSION: meta[envelope.VERSION]}
        return kept


def _canonical(value: Any) -> Any:
    """With sorted keys and plain numbers. Python writes 2.0 where JavaScript writes 2."""
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value

"""What a comparison leaves out: the values that servers make up, and what the user names."""

import re
from collections.abc import Iterable
from typing import Any

from inspector.values.lenient import messages_in
from inspector.values.paths import Pattern, Place
from refserver.protocol import envelope
from refserver.protocol.messages import Json

# What stands in the place of a value, or a piece of text, that is not compared.
BLANK = "…"

# Patterns that a user can give by name.
NAMED_PATTERNS = {
    "uuid": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "timestamp": (
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
        r"|\b\d\d?:\d\d:\d\d(?:\.\d+)?(?:\s[AP]M)?"
    ),
}

# These differ between any two runs or servers. Only their presence and their type are compared.
_TIMES_OF_A_TASK = ("createdAt", "lastUpdatedAt")
_MADE_UP_IN_RESULT = ("requestState", "nextCursor", "serverInfo", "taskId")
_MADE_UP_IN_PARAMS = ("elicitationId", "taskId")
VOLATILE_IN_RESULT = (*_MADE_UP_IN_RESULT, *_TIMES_OF_A_TASK)
# The client chooses these, as a string or as a number.
_CHOSEN_BY_THE_CLIENT = ("progressToken", "requestId")
# Not even the presence of these is compared.
_VOLATILE_IN_META = (
    "progressToken",
    envelope.SERVER_INFO,
    envelope.SUBSCRIPTION_ID,
    "io.modelcontextprotocol/related-task",
)


def without_volatile(message: Json) -> Json:
    copy = dict(message)
    if isinstance(copy.get("result"), dict):
        copy["result"] = _blanked(copy["result"], _MADE_UP_IN_RESULT)

    if isinstance(copy.get("params"), dict):
        copy["params"] = _blanked(copy["params"], _MADE_UP_IN_PARAMS)
        for key in _CHOSEN_BY_THE_CLIENT:
            if type(copy["params"].get(key)) in (str, int):
                copy["params"][key] = BLANK
    return copy


def _blanked(fields: Json, keys: tuple[str, ...]) -> Json:
    copy = dict(fields)
    if "taskId" in copy:
        keys += _TIMES_OF_A_TASK

    for key in keys:
        if isinstance(copy.get(key), dict if key == "serverInfo" else str):
            copy[key] = BLANK

    # 2025-11-25 has its tasks one level down.
    if isinstance(copy.get("task"), dict):
        copy["task"] = _blanked(copy["task"], ("taskId",))
    if isinstance(copy.get("tasks"), list):
        copy["tasks"] = [_blanked(task, ("taskId",)) for task in messages_in(copy["tasks"])]

    if isinstance(copy.get("_meta"), dict):
        meta = copy.pop("_meta")
        kept = {key: value for key, value in meta.items() if key not in _VOLATILE_IN_META}
        if kept:
            copy["_meta"] = kept
    return copy


class Ignoring:
    """Raises ValueError for a pattern that is not valid.

    Args:
        places: Keys, which match at any depth, and paths such as `result.content[*].text`.
        patterns: Regular expressions, or names from `NAMED_PATTERNS`, for pieces of text.
    """

    def __init__(self, places: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self.keys = frozenset(places)
        self._paths = [Pattern(place) for place in self.keys]
        self._patterns = [_text_pattern(pattern) for pattern in patterns]

    def covers(self, place: Place, key: str | None = None) -> bool:
        """`key` is the last step to the place, if that is a key."""
        return key in self.keys or any(path.matches(place) for path in self._paths)

    def blanked(self, value: Any) -> Any:
        """The value with each match of a pattern replaced, in its keys too."""
        if not self._patterns:
            return value

        if isinstance(value, list):
            return [self.blanked(item) for item in value]
        if isinstance(value, dict):
            return self._blanked_object(value)
        if isinstance(value, str):
            for pattern in self._patterns:
                value = pattern.sub(BLANK, value)
        return value

    def _blanked_object(self, members: Json) -> Json:
        copy: Json = {}
        for key, item in members.items():
            name = self.blanked(key)
            if name != key:
                name += str(len(copy))  # two such keys must stay apart
            copy[name] = self.blanked(item)
        return copy


def _text_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(NAMED_PATTERNS.get(pattern, pattern))
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None

    if compiled.match(""):
        raise ValueError(f"{pattern!r} matches empty text, so it would match everywhere")
    return compiled

"""Compares two captures, request by request."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from inspector.capture.recording import RecordedCall, Recording, frame_at, pages_of
from inspector.replay.unprompted import is_unprompted
from inspector.wire.difference import Difference, brief, differences
from inspector.wire.ignoring import Ignoring, without_volatile
from inspector.wire.lenient import dig, is_json, loads, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import visible

_HANDSHAKES = ("initialize", "notifications/initialized", "server/discover")
# Only the modern era has these in a result.
_MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")

_Calls = list[RecordedCall]


@dataclass
class Compared:
    """One request, and how its responses differ."""

    title: str
    differences: list[Difference] = field(default_factory=list)
    # Why it was not compared, or None if it was.
    skipped: str | None = None


class Diff:
    def __init__(self, before: Recording, after: Recording, ignoring: Ignoring) -> None:
        self._before = before
        self._after = after
        self._ignoring = ignoring

        # A server that has moved to the other era still has the same tools.
        self._crosses_eras = bool(before.eras and after.eras) and not before.eras & after.eras

    def of_everything(self, *, with_notifications: bool) -> Iterator[Compared]:
        if self._crosses_eras:
            [old_era], [new_era] = self._before.eras, self._after.eras
            yield Compared("the handshake", [Difference("era", old_era, new_era)])

        for old_calls, new_calls in self._aligned():
            if not old_calls or not new_calls:
                yield from _only_in_one(old_calls, new_calls)
                continue

            for old, new in _repeats_in_turn(old_calls, new_calls):
                found = self._of_responses(old, new)
                if with_notifications:
                    found += self._of_notifications(old, new)
                if found or old.expects_response:
                    yield Compared(_title_of(old), found)

    def of_notifications(self) -> Iterator[tuple[RecordedCall, list[Difference]]]:
        """For each call of the first capture that the second has too."""
        for old_calls, new_calls in self._aligned():
            for old, new in zip(old_calls, new_calls, strict=False):
                yield old, self._of_notifications(old, new)

    def _aligned(self) -> Iterator[tuple[_Calls, _Calls]]:
        old = self._by_key(self._before)
        new = self._by_key(self._after)
        for key, calls in old.items():
            yield calls, new.pop(key, [])
        for calls in new.values():
            yield [], calls

    def _by_key(self, recording: Recording) -> dict[tuple[object, ...], _Calls]:
        by_key: dict[tuple[object, ...], _Calls] = {}
        for call in recording.calls:
            if call.is_later_page or (self._crosses_eras and call.method in _HANDSHAKES):
                continue

            era = None if self._crosses_eras else call.era
            by_key.setdefault((call.case, era, call.key), []).append(call)
        return by_key

    def _of_responses(self, old: RecordedCall, new: RecordedCall) -> list[Difference]:
        found = []
        if old.status and new.status and old.status != new.status:
            found.append(Difference("HTTP status", str(old.status), str(new.status)))

        is_plain = _is_one_response(old) and _is_one_response(new)
        if is_plain and old.fingerprint == new.fingerprint:
            return found
        if not is_plain:
            found += self._differences(_questions_of(old), _questions_of(new), "questions")
            found += self._differences(_unreadable_of(old), _unreadable_of(new), "unreadable")

        if old.is_subscription and new.is_subscription:
            return found  # each has a response only if its server was stopped

        old_responses = self._responses_of(old)
        new_responses = self._responses_of(new)
        if len(old_responses) == len(new_responses) == 1:
            return found + self._differences(old_responses[0], new_responses[0], "")
        if old_responses and new_responses:
            return found + self._differences(old_responses, new_responses, "responses")

        before = brief(old_responses[0]) if old_responses else _silence_of(old)
        after = brief(new_responses[0]) if new_responses else _silence_of(new)
        if before != after:
            found.append(Difference("response", before, after))
        return found

    def _of_notifications(self, old: RecordedCall, new: RecordedCall) -> list[Difference]:
        return self._differences(_notifications_of(old), _notifications_of(new), "notifications")

    def _differences(self, before: Any, after: Any, path: str) -> list[Difference]:
        return differences(before, after, self._ignoring, path)

    def _responses_of(self, call: RecordedCall) -> list[Json]:
        responses = []
        for frame in call.frames_of("response"):
            for message in messages_in(loads(frame.data)):
                response = _without_id(message)
                if not is_json(frame.data):
                    response["frame"] = "not JSON"
                responses.append(response)

        if len(responses) > 1:  # those of a batch may come in any order
            responses.sort(key=repr)
        for page in list(pages_of(call))[1:] if responses else ():
            _join_page(responses[0], page)

        result = dig(responses[0], "result") if responses else None
        if self._crosses_eras and isinstance(result, dict):
            for key in _MODERN_FIELDS:
                result.pop(key, None)
            for tool in messages_in(result.get("tools")):
                tool.pop("execution", None)  # only the legacy era has this
        return responses


def _is_one_response(call: RecordedCall) -> bool:
    return len(call.parts) == 1 and call.fingerprint is not None and call.next_page is None


def _repeats_in_turn(old: _Calls, new: _Calls) -> Iterator[tuple[RecordedCall, RecordedCall]]:
    """As `serve` does, the last repeat stands for any further ones."""
    if old[0].method == "tasks/get":  # how far a task has got at each poll is a matter of timing
        yield old[-1], new[-1]
        return

    for turn in range(max(len(old), len(new))):
        yield old[min(turn, len(old) - 1)], new[min(turn, len(new) - 1)]


def _only_in_one(old_calls: _Calls, new_calls: _Calls) -> Iterator[Compared]:
    [call, *_] = old_calls or new_calls
    if not call.expects_response or call.method == "ping":
        return

    params = dig(loads(frame_at(call.place).data), "params")
    if isinstance(params, dict):
        params.pop("_meta", None)

    sent = brief(params or {})
    if old_calls:
        found = Difference("request", sent, "(absent)", "only the first capture has it")
    else:
        found = Difference("request", "(absent)", sent, "only the second capture has it")
    yield Compared(_title_of(call), [found])


def _title_of(call: RecordedCall) -> str:
    return visible(f"#{call.number} {call.title} ({call.case or call.era})")


def _without_id(message: Json) -> Json:
    """Whether there is an id still counts."""
    copy = without_volatile(message)
    if copy.get("id") is not None:
        copy["id"] = "…"
    return copy


def _join_page(response: Json, page: RecordedCall) -> None:
    """A list is compared whole, since one new item moves every page boundary."""
    result = response.get("result")
    frames = page.frames_of("response")
    later = dig(loads(frames[0].data), "result") if frames else None
    if not isinstance(result, dict) or not isinstance(later, dict):
        return

    for key, items in later.items():
        if isinstance(items, list) and isinstance(result.get(key), list):
            result[key] += items
    if "nextCursor" not in later:
        result.pop("nextCursor", None)


def _silence_of(call: RecordedCall) -> str:
    endings = {"exit": "none (the process ended)", "cut": "none (the connection was cut)"}
    return endings.get(call.ending or "", "none")


def _questions_of(call: RecordedCall) -> list[Json]:
    questions = [loads(frame.data) for frame in call.frames_of("question")]
    return [_without_id(each) for each in questions if not is_unprompted(each)]


def _unreadable_of(call: RecordedCall) -> list[str]:
    return [frame.data.decode(errors="surrogateescape") for frame in call.frames_of("unreadable")]


def _notifications_of(call: RecordedCall) -> list[Json]:
    return [without_volatile(loads(frame.data)) for frame in call.frames_of("notification")]

"""The one comparer of recorded calls. `diff` gives it two captures, and `replay` a new one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from inspector.capture.recording import RecordedCall, Recording, frame_at, pages_of
from inspector.compare.masked_values import with_masks_of
from inspector.masking.masker import Masker
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.matching import SENT_BACK
from inspector.traffic.methods import OPENING, is_unprompted
from inspector.values.difference import Difference, brief, differences
from inspector.values.ignoring import BLANK, Ignoring, without_volatile
from inspector.values.lenient import dig, dumps, is_json, loads, messages_in
from refserver.protocol import headers
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import Json
from refserver.protocol.text import visible

# Only the modern era has these in a result.
_MODERN_FIELDS = ("resultType", "ttlMs", "cacheScope")

# A shorter handle could be found in any text.
_SHORTEST_QUOTED = 16
_SILENCES: dict[Ending | None, str] = {
    Ending.EXIT: "none (the process ended)",
    Ending.CUT: "none (the connection was cut)",
    Ending.FLOOD: "none (a flood was cut off)",
}

_Calls = list[RecordedCall]


@dataclass
class Compared:
    """One request, and how its responses differ."""

    subject: str
    differences: list[Difference] = field(default_factory=list)
    # Why it was not compared, or None if it was.
    skipped: str | None = None
    # That of its exchange.
    number: int | None = None

    @property
    def title(self) -> str:
        return self.subject if self.number is None else f"#{self.number} {self.subject}"


class Diff:
    """The masker must give two secrets two masks. It learns the secrets of both captures."""

    def __init__(
        self,
        before: Recording,
        after: Recording,
        ignoring: Ignoring,
        masker: Masker,
        *,
        with_notifications: bool,
    ) -> None:
        self._with_notifications = with_notifications
        self._untaught_masker = masker
        self._before = before
        self._after = after
        self._ignoring = ignoring

        # A server that has moved to the other era still has the same tools.
        self._crosses_eras = bool(before.eras and after.eras) and not before.eras & after.eras

    @cached_property
    def masker(self) -> Masker:
        """Learning reads both captures again, so it waits until something has to be shown."""
        events = itertools.chain(self._before.events(), self._after.events())
        return self._untaught_masker.learn_events(events)

    def of_everything(self) -> Iterator[Compared]:
        if self._crosses_eras:
            [old_era], [new_era] = self._before.eras, self._after.eras
            yield Compared("the handshake", [Difference("era", old_era, new_era)])

        for old_calls, new_calls in self._aligned():
            if not old_calls or not new_calls:
                yield from self._only_in_one(old_calls, new_calls)
                continue

            for old, new in _repeats_in_turn(old_calls, new_calls):
                found = self.of_calls(old, new)
                if found or old.expects_response:
                    yield _compared(old, found)

    def of_calls(self, old: RecordedCall, new: RecordedCall) -> list[Difference]:
        found = differences_of_statuses(old.status, new.status)
        found += self._of_responses(old, new)
        if self._with_notifications:
            old_ones, new_ones = _notifications_of(old), _notifications_of(new)
            found += self._differences(old_ones, new_ones, "notifications")
        return found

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
            if call.is_later_page or (self._crosses_eras and call.method in OPENING):
                continue

            era = None if self._crosses_eras else call.era
            by_key.setdefault((call.case, era, call.key), []).append(call)
        return by_key

    def _of_responses(self, old: RecordedCall, new: RecordedCall) -> list[Difference]:
        is_plain = _is_one_response(old) and _is_one_response(new)
        if is_plain and old.fingerprint == new.fingerprint:
            return []

        found = []
        if not is_plain:
            found += self._differences(_questions_of(old), _questions_of(new), "questions")
            found += self._differences(_unreadable_of(old), _unreadable_of(new), "unreadable")

        if old.is_subscription and new.is_subscription:
            return found  # each has a response only if its server was stopped

        old_responses = self._responses_of(old)
        new_responses = self._responses_of(new)
        if not old_responses and not new_responses and _silence_of(old) != _silence_of(new):
            found.append(Difference("response", _silence_of(old), _silence_of(new)))

        for before, after in itertools.zip_longest(old_responses, new_responses):
            if before is None:
                found.append(Difference("response", _silence_of(old), self._brief(after)))
            elif after is None:
                found.append(Difference("response", self._brief(before), _silence_of(new)))
            elif not _is_a_matter_of_timing(old, before, after):
                if (old.status is None) != (new.status is None):
                    _drop_unread_ids(before, after)
                found += self._differences(before, after, "")
        return found

    def _differences(self, before: Any, after: Any, path: str) -> list[Difference]:
        if self._before.masked or self._after.masked:
            after = with_masks_of(before, after)
            before = with_masks_of(after, before)

        found = differences(before, after, self._ignoring, path)
        if not found:
            return []

        # A difference shows a part of each text, in which a secret could no longer be found.
        blanked_before = self._ignoring.blanked(before)
        blanked_after = self._ignoring.blanked(after)
        masked_before = self.masker.value(blanked_before)
        masked_after = self.masker.value(blanked_after)
        if masked_before is before and masked_after is after:
            return found

        shown = differences(masked_before, masked_after, self._ignoring, path)
        return shown or [Difference(self.masker.text(found[0].path), MASK, MASK)]

    def _brief(self, value: Any) -> str:
        return brief(self.masker.value(value))

    def _only_in_one(self, old_calls: _Calls, new_calls: _Calls) -> Iterator[Compared]:
        [call, *_] = old_calls or new_calls
        if not call.expects_response or call.method == "ping":
            return

        params = dig(loads(frame_at(call.place).data), "params")
        if isinstance(params, dict):
            params.pop("_meta", None)

        sent = self._brief(params or {})
        if old_calls:
            found = Difference("request", sent, "(absent)", "only the first capture has it")
        else:
            found = Difference("request", "(absent)", sent, "only the second capture has it")
        yield _compared(call, [found])

    def _responses_of(self, call: RecordedCall) -> list[Json]:
        responses = []
        for frame in call.frames_of("response"):
            for message in messages_in(loads(_without_quoted_handles(frame, call))):
                response = without_volatile(message)
                if "id" in response:
                    response["id"] = call.id_as_compared(response["id"])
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


def differences_of_statuses(before: int | None, after: int | None) -> list[Difference]:
    """Each is None if that side was not HTTP. A cancelled request may get 200 or 202."""
    if not before or not after or before == after or {before, after} == {200, 202}:
        return []
    return [Difference("HTTP status", str(before), str(after))]


def _is_a_matter_of_timing(call: RecordedCall, before: Json, after: Json) -> bool:
    """How far a task has got is, if it was still working."""
    was_working = call.method != "tools/call" and dig(before, "result", "status") == "working"
    return was_working and "result" in after


def _drop_unread_ids(*responses: Json) -> None:
    """An error with no id has `null` or nothing, by a revision that only HTTP may have shown."""
    for response in responses:
        if response.get("id") is None:
            response.pop("id", None)


def _without_quoted_handles(response: Frame, call: RecordedCall) -> bytes:
    """An error may quote the session or the handle of its request, which differ in each run."""
    request = frame_at(call.place)
    params = dig(loads(request.data), "params")
    session_id = headers.combine(request.headers or []).get(headers.SESSION)

    data = response.data
    for handle in (session_id, *(dig(params, key) for key in SENT_BACK)):
        if isinstance(handle, str) and len(handle) >= _SHORTEST_QUOTED:
            data = data.replace(dumps(handle)[1:-1], BLANK.encode())
    return data


def _compared(call: RecordedCall, found: list[Difference]) -> Compared:
    subject = visible(f"{call.title} ({call.case or call.era})")
    return Compared(subject, found, number=call.number)


def _join_page(response: Json, page: RecordedCall) -> None:
    """A list is compared whole, since one new item moves every page boundary."""
    result = response.get("result")
    frames = page.frames_of("response")
    later = dig(loads(frames[0].data), "result") if frames else None
    if not isinstance(result, dict):
        return
    if not isinstance(later, dict):
        response["a later page"] = dig(loads(frames[0].data), "error", "code") if frames else "none"
        return

    for key, items in later.items():
        if isinstance(items, list) and isinstance(result.get(key), list):
            result[key] += items

    result.pop("nextCursor", None)
    if "nextCursor" in later:
        result["nextCursor"] = (
            BLANK if isinstance(later["nextCursor"], str) else later["nextCursor"]
        )


def _silence_of(call: RecordedCall) -> str:
    return _SILENCES.get(call.ending, "none")


def _questions_of(call: RecordedCall) -> list[Json]:
    questions = [loads(frame.data) for frame in call.frames_of("question")]
    return [
        {**without_volatile(each), "id": BLANK} for each in questions if not is_unprompted(each)
    ]


def _unreadable_of(call: RecordedCall) -> list[str]:
    return [frame.data.decode(errors="surrogateescape") for frame in call.frames_of("unreadable")]


def _notifications_of(call: RecordedCall) -> list[Json]:
    return [without_volatile(loads(frame.data)) for frame in call.frames_of("notification")]

"""Finds the recorded call for a live request, or says what is nearest to it."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from inspector.capture.recording import RecordedCall, Recording, Reply, era_of, frame_at
from inspector.mock.incoming import Incoming, Response
from inspector.traffic.message import Message
from inspector.traffic.summary import summarize
from inspector.values.difference import brief, differences
from inspector.values.lenient import dig, dumps, is_request, loads, messages_in
from refserver.protocol import headers, revisions
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.text import quote, shorten

# The search for the nearest request looks at no more than these, so that a miss is quick too.
_MOST_TARGETS = 500
_MOST_CALLS_OF_A_TARGET = 50

_LISTED_CAPABILITIES = ("tools", "resources", "prompts")


class Lookup:
    def __init__(self, recording: Recording, tell: Callable[[str], None]) -> None:
        self._recording = recording
        self._tell = tell

        # By era and key, in the recorded order.
        self._repeats: dict[tuple[str, bytes], list[RecordedCall]] = {}
        # By era, method and target: some calls that differ from each other.
        self._samples: defaultdict[str, dict[str, dict[str, list[RecordedCall]]]] = defaultdict(
            dict
        )
        self._handshake: RecordedCall | None = None

        for call in recording.calls:
            self._add(call)

    def _add(self, call: RecordedCall) -> None:
        repeats = self._repeats.setdefault((call.era, call.key), [])
        repeats.append(call)
        if call.method == "initialize" and call.has_result:
            self._handshake = self._handshake or call
        if len(repeats) > 1 or not call.expects_response:
            return

        by_target = self._samples[call.era].setdefault(call.method, {})
        if call.target in by_target or len(by_target) < _MOST_TARGETS:
            samples = by_target.setdefault(call.target, [])
            if len(samples) < _MOST_CALLS_OF_A_TARGET:
                samples.append(call)

    def next_call(
        self, incoming: Incoming, message: Message, turns: Counter[tuple[str, bytes]]
    ) -> RecordedCall | None:
        """Repeats are served in turn, and the last one from then on."""
        value = message.value
        era = era_of(value, incoming.headers.get(headers.VERSION))
        key = era, self._recording.matcher.key_of(message)
        repeats = self._repeats.get(key)

        # With a broken envelope, only HTTP shows the era. The two transports may disagree.
        if repeats is None and not isinstance(dig(value, "params", "_meta"), dict | None):
            repeats = self._repeats.get(("legacy" if era == "modern" else "modern", key[1]))

        # A server may agree to another revision than the one that the client asked for.
        if repeats is None:
            return self._handshake if dig(value, "method") == "initialize" else None

        turns[key] += 1
        return repeats[min(turns[key], len(repeats)) - 1]

    def call_with_replies(self, call: RecordedCall, replies: list[Reply]) -> RecordedCall | None:
        """Of this call and its repeats: one with these answers, or else one with these actions."""
        candidates = [call, *self._repeats[call.era, call.key]]
        for candidate in candidates:
            if candidate.replies[: len(replies)] == replies:
                return candidate

        actions = [reply.action for reply in replies]
        for candidate in candidates:
            if [reply.action for reply in candidate.replies[: len(replies)]] == actions:
                return candidate
        return None

    def response_to_unrecorded_reply(
        self, request: Json, call: RecordedCall, reply: Reply
    ) -> bytes:
        text = f"The capture has no {call.title} whose question got {quote(reply.action)}."
        return self._error(request, "invalid-params", text).frames[0]

    def response_to_unrecorded(self, value: Any) -> Response:
        if not messages_in(value):
            return self._error({}, "invalid-json", "The frame is not JSON, and not in the capture.")

        responses = [self._response_to(each) for each in messages_in(value) if is_request(each)]
        if not responses:
            return Response([], 202)
        if isinstance(value, list):
            return Response([b"[" + b",".join(each.frames[0] for each in responses) + b"]"])
        return responses[0]

    def _response_to(self, request: Json) -> Response:
        era = era_of(request)
        method = str(request["method"])
        eras = self._recording.eras

        if era == "modern" and era not in eras:
            refusal = self._error(request, "method-not-found", "The capture is of a legacy server.")
            refusal.status = 400
            return refusal
        if era == "legacy" and eras == {"modern"}:
            requested = str(dig(request, "params", "protocolVersion"))
            data = {"supported": revisions.MODERN, "requested": requested}
            text = "The capture is of a modern server."
            return self._error(request, "unsupported-version", text, data)

        # A client may need these two, whether or not the recorded client has sent them.
        if (era, method) == ("legacy", "ping"):
            return _result(request, {})
        if (era, method) == ("modern", "server/discover"):
            return _result(request, self._discovery())
        return self._not_recorded(request, era)

    def _discovery(self) -> Json:
        used = {method.partition("/")[0] for method in self._samples["modern"]}
        return {
            "resultType": "complete",
            "supportedVersions": revisions.MODERN,
            "capabilities": {name: {} for name in _LISTED_CAPABILITIES if name in used},
            "ttlMs": 0,
            "cacheScope": "private",
        }

    def _not_recorded(self, request: Json, era: str) -> Response:
        method = str(request["method"])
        class_name = "invalid-params" if method in self._samples[era] else "method-not-found"
        text = f"The capture has no such {shorten(method, 80)} request."

        nearest = self._nearest(request, era)
        if nearest is None:
            return self._error(request, class_name, text)

        recorded = self._meaning_of(nearest)
        text += f" The nearest is #{nearest.number}, {nearest.title}"
        if nearest.method == method:
            live = self._recording.matcher.meaning_of(request)
            for found in differences(recorded, live)[:1]:
                text += f", where {found.path} is {found.before}, not {found.after}"

        sent = loads(frame_at(nearest.place).data)
        params = dig(sent, "params")
        if isinstance(params, dict):
            params.pop("_meta", None)
        data = {"nearest": {"method": nearest.method, "params": brief(params)}}

        response = self._error(request, class_name, f"{text}.", data)
        response.status = 200 if era == "legacy" else response.status
        return response

    def _nearest(self, request: Json, era: str) -> RecordedCall | None:
        by_method = self._samples[era]
        if not by_method:
            return None

        by_target = by_method[_closest(str(request["method"]), list(by_method))]
        target = summarize(request).target
        candidates = by_target[_closest(target, list(by_target))]

        live = self._recording.matcher.meaning_of(request)

        def distance(call: RecordedCall) -> tuple[int, float]:
            found = differences(self._meaning_of(call), live)
            likeness = sum(_likeness(each.before, each.after) for each in found[:10])
            return len(found), -likeness

        return min(candidates, key=distance)

    def _meaning_of(self, call: RecordedCall) -> Any:
        return self._recording.matcher.meaning_of(loads(frame_at(call.place).data))

    def _error(
        self, request: Json, class_name: str, text: str, data: Json | None = None
    ) -> Response:
        self._tell(text)
        error_class = CLASSES[class_name]

        error: Json = {"code": error_class.code_in("modern"), "message": text}
        if data:
            error["data"] = data
        response = {"jsonrpc": "2.0", "id": request.get("id"), "error": error}
        return Response([dumps(response)], error_class.status_in("modern") or 200)


def _result(request: Json, result: Json) -> Response:
    return Response([dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})])


def _closest(word: str, known: list[str]) -> str:
    if word in known:
        return word
    return difflib.get_close_matches(shorten(word, 120), known, n=1, cutoff=0)[0]


def _likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()

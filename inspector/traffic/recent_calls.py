"""Which call a server's stderr belongs to. Nothing on the wire says so, but the time tells much."""

import re
from collections import deque
from typing import Any

from inspector.traffic.attribution import Attribution
from inspector.traffic.entry import Entry
from inspector.traffic.methods import OPENING, SETUP
from inspector.traffic.pairing import Request
from inspector.traffic.stderr import Printed

_MOST_CALLS = 200
# Stderr and stdout are two pipes, so a line may be read after the response that followed it.
_SECONDS_LATE = 0.05
# What a server prints as it starts, or while a stream is open, is not about that request.
_NOT_CALLS = (*OPENING, "subscriptions/listen")


class RecentCalls:
    """The latest requests to one process."""

    def __init__(self) -> None:
        self._requests = deque[Request](maxlen=_MOST_CALLS)
        self._failed = deque[Request](maxlen=_MOST_CALLS)

    def client_sent(self, entry: Entry) -> None:
        self._requests += entry.exchange.requests

    def server_sent(self, entry: Entry) -> None:
        if entry.call and _is_failure(entry.message.value):
            self._failed.append(entry.call)

    def attribute(self, printed: Printed, *, is_exception: bool) -> Attribution:
        candidates = [each for each in self._requests if _may_have_printed(each, printed.time)]
        if not candidates:
            return Attribution()

        if is_exception:
            candidates = [each for each in candidates if not self._succeeded(each)] or candidates

        named = [each for each in candidates if _is_named_in(printed.text, each)]
        candidates = named or candidates

        # A call that has gone well may only have run beside the code that raised.
        is_unexplained = is_exception and not named and self._succeeded(candidates[0])
        is_guess = len(candidates) > 1 or is_unexplained

        def likelihood(request: Request) -> tuple[bool, bool, float]:
            has_failed = is_exception and request in self._failed
            was_running = _end_of(request) >= printed.time
            return has_failed, was_running, request.sent_at

        return Attribution(max(candidates, key=likelihood), is_guess=is_guess)

    def _succeeded(self, request: Request) -> bool:
        return request.has_response and request not in self._failed


def _is_failure(message: Any) -> bool:
    if not isinstance(message, dict):
        return False

    result = message.get("result")
    return "error" in message or (isinstance(result, dict) and result.get("isError") is True)


def _may_have_printed(request: Request, time: float) -> bool:
    if request.method in _NOT_CALLS:
        return False

    # A line just after a list or a ping is far more likely that of the next call.
    seconds_late = 0 if request.method in SETUP else _SECONDS_LATE
    return request.sent_at <= time <= _end_of(request) + seconds_late


def _end_of(request: Request) -> float:
    return request.responded_at or request.cancelled_at or float("inf")


def _is_named_in(text: str, request: Request) -> bool:
    name = request.params.get("name") or request.params.get("uri")
    if not isinstance(name, str) or name not in text:
        return False
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) is not None

"""What a script means to happen during a slow call, and whether it did.

A script is written in seconds: call for 2, wait for 0.3, cancel. On a slow machine the call may
be over by then. The script would pass, and would have tested nothing.
"""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from inspector.scenario import steps
from inspector.scenario.flights import Flight
from inspector.scenario.mailbox import RESPONSES, kind_of
from inspector.scenario.steps import Proof, Step
from refserver.protocol import headers

# Until this share of a call's time has passed, a script counts on it to be running.
_SURELY_RUNNING = 0.6
# From there to this share, a cancellation is meant to race with the call's end.
_SURELY_OVER = 1.5
_NEARLY_OVER = 0.8


class Lack(NamedTuple):
    """Why a script has not shown what it is for."""

    reason: str
    may_be_chance: bool = True


class _SlowCall(NamedTuple):
    began: float
    seconds: float


def seconds_of(step: Step) -> float | None:
    """How long a call of the slow tool is to take, or None for any other step."""
    is_slow_call = isinstance(step, steps.Call) and step.call == "slow"
    argument = getattr(step, "argument", None)
    return argument if is_slow_call and isinstance(argument, int | float) else None


def stretched(script: list[Step], factor: float) -> list[Step]:
    """The same script in slow motion. A pause or a slow network then disturbs it less."""
    return [_stretched_step(step, factor) for step in script]


def _stretched_step(step: Step, factor: float) -> Step:
    seconds = seconds_of(step)
    match step:
        case steps.Call() if seconds is not None:
            return replace(step, argument=round(seconds * factor, 3))
        case steps.Sending():
            return replace(step, pause=step.pause * factor)
        case steps.Delay():
            return replace(step, delay=step.delay * factor)
        case steps.Quiet():
            return replace(step, seconds=step.seconds * factor)
        case steps.Expect() if step.within:
            return replace(step, within=step.within * factor)
        case steps.Parallel():
            return replace(step, parallel=[stretched(each, factor) for each in step.parallel])
    return step


def with_proofs(script: list[Step]) -> list[Step]:
    return list(_Timeline().with_proofs(script))


class _Timeline:
    """Follows a script as it would run against a server that takes no time of its own."""

    def __init__(self) -> None:
        self._now = 0.0
        self._calls: dict[str, _SlowCall] = {}
        self._cancelled_early: set[str] = set()
        self._cancelled_at_the_end: list[str] = []

    def with_proofs(self, script: list[Step]) -> Iterator[Step]:
        for step in script:
            if isinstance(step, steps.Waiting | steps.Delay):
                yield step
                yield from self._wait(step)
            else:
                yield from self._act(step)
                yield step

            # This step waits for the server, which may take it up only when the calls are over.
            if isinstance(step, steps.End) and step.end == "session" and self._running():
                yield Proof("outlasted", self._running())

        if len(self._cancelled_at_the_end) > 1:
            yield Proof("raced", self._cancelled_at_the_end)

    def _share_done(self, name: str) -> float:
        call = self._calls[name]
        return (self._now - call.began) / call.seconds

    def _running(self) -> list[str]:
        return [name for name in self._calls if self._share_done(name) <= _SURELY_RUNNING]

    def _wait(self, step: Step) -> Iterator[Proof]:
        match step:
            case steps.Delay():
                self._now += step.delay
            case steps.Quiet():
                self._now += step.seconds
                if step.about in self._cancelled_early:
                    yield Proof("stopped", [step.about])
            case steps.Expect() if step.expect in RESPONSES and step.about in self._calls:
                call = self._calls.pop(step.about)
                self._now = max(self._now, call.began + call.seconds)
                yield from self._has_overtaken(call)
            case steps.Expect():
                self._now += step.within or 0

    def _has_overtaken(self, ended: _SlowCall) -> Iterator[Proof]:
        """A call that began later and ends sooner shows that the server ran both at once."""
        overtaken = [
            name
            for name, call in self._calls.items()
            if call.began <= ended.began and self._share_done(name) <= _SURELY_RUNNING
        ]
        if overtaken:
            yield Proof("overtaken", overtaken)

    def _act(self, step: Step) -> Iterator[Proof]:
        running = self._running()
        if running:
            yield Proof("running", running)

        seconds = seconds_of(step)
        match step:
            case steps.Call() if seconds and step.name:
                self._calls[step.name] = _SlowCall(self._now, seconds)
                self._cancelled_early.discard(step.name)
            case steps.Cancel() if step.cancel in self._calls:
                if step.cancel in running:
                    self._cancelled_early.add(step.cancel)
                elif self._share_done(step.cancel) < _SURELY_OVER:
                    self._cancelled_at_the_end.append(step.cancel)
                del self._calls[step.cancel]
            case steps.Disconnect():
                self._calls.pop(step.disconnect, None)


def lack_of(proof: Proof, named: Mapping[str, Flight]) -> Lack | None:
    flights = [named[name] for name in proof.calls if name in named]
    finished = [flight for flight in flights if _has_its_result(flight)]

    # A result may be waiting, unread, while the probe is held up.
    is_overdue = proof.shows == "running" and any(_share_by_the_clock(each) > 1 for each in flights)
    if is_overdue or (proof.shows in ("running", "overtaken") and finished):
        return Lack("the slow call had ended before the step that was to come during it")
    if proof.shows == "outlasted" and any(map(_is_nearly_over, flights)):
        return Lack("the slow call had nearly ended when the server took the step during it")
    if proof.shows == "raced" and len(finished) in (0, len(flights)):
        return Lack("no cancellation met the end of a call, so the race did not take place")
    if proof.shows == "stopped" and finished:
        content_type = headers.combine(finished[0].sent.headers).get("content-type", "")
        if headers.media_type(content_type) == headers.JSON:
            return Lack("a POST that is served as JSON needs a body even if it is cancelled", False)
        return Lack("the result may have crossed its cancellation")
    return None


def is_late(proof: Proof, named: Mapping[str, Flight]) -> bool:
    """Whether a call is nearly over by the real clock. Its result may be waiting, unread."""
    flights = [named[name] for name in proof.calls if name in named and proof.shows == "running"]
    return any(map(_is_nearly_over, flights))


def _is_nearly_over(flight: Flight) -> bool:
    return _share_by_the_clock(flight) > _NEARLY_OVER


def _share_by_the_clock(flight: Flight) -> float:
    seconds = seconds_of(flight.step)
    return (time.monotonic() - flight.began) / seconds if seconds else 0


def _has_its_result(flight: Flight) -> bool:
    """A call that has failed is for the script's own steps to judge."""
    response = flight.sent.response_to(flight.request.id) if flight.request else None
    return response is not None and kind_of(response) == "result"

"""Plays the steps of a script in order. It waits and matches; an endpoint does the I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import trio

from inspector.scenario.mailbox import Arrival, Mailbox, misfit
from inspector.scenario.steps import (
    GO_ON,
    Again,
    Delay,
    Expect,
    Parallel,
    Proof,
    Quiet,
    Settle,
    Step,
    Waiting,
)
from inspector.scenario.values import Values
from inspector.values.paths import value_at

_POLL_SECONDS = 0.2


class Endpoint(Protocol):
    """Our side of a connection."""

    mailbox: Mailbox

    async def perform(self, step: Step, values: Values) -> None:
        """Do a step that sends or closes something. May raise `NotApplicable`."""

    def take(self, step: Expect, arrival: Arrival | None) -> None:
        """The step's wait is over. `arrival` is what it has taken, if anything."""


class NotApplicable(Exception):
    """The peer does not offer what a step needs. The message says what."""


class NotInTime(NotApplicable):
    """What a step needs came too early or too late. In another run it may not."""


@dataclass
class Miss:
    """The step at which a script stopped."""

    step: Step
    # What was seen in its place. It is empty if the step does not apply.
    got: str = ""
    arrival: Arrival | None = None
    # A message of the right kind came, but with other content.
    has_right_kind: bool = False
    has_peer_gone: bool = False
    # Why the step does not apply to this peer.
    not_applicable: str = ""
    # With more time, the step might have been met.
    may_be_chance: bool = False


async def run(
    script: Iterable[Step], endpoint: Endpoint, values: Values, timeout: float
) -> Miss | None:
    """Play the script to its end, or to its first miss. `timeout` is for a step that has none."""
    return await _Runner(endpoint, values, timeout).play(script)


class _Runner:
    def __init__(self, endpoint: Endpoint, values: Values, timeout: float) -> None:
        self._endpoint = endpoint
        self._mailbox = endpoint.mailbox
        self._values = values
        self._timeout = timeout
        # How many arrivals there had been when we last sent something.
        self._last_action = 0

    async def play(self, script: Iterable[Step]) -> Miss | None:
        for step in script:
            try:
                miss = await self._play_step(step)
            except NotApplicable as reason:
                may_be_chance = isinstance(reason, NotInTime)
                return Miss(step, not_applicable=str(reason), may_be_chance=may_be_chance)

            goes_on = isinstance(step, Waiting) and step.otherwise == GO_ON
            if miss and not goes_on:
                return miss
            if miss and isinstance(step, Expect):
                self._values.save_absent(list(step.save))
        return None

    async def _play_step(self, step: Step) -> Miss | None:
        match step:
            case Expect():
                return await self._expect(self._values.fill(step))
            case Quiet():
                return await self._stay_quiet(self._values.fill(step))
            case Parallel():
                return await self._play_together(step.parallel)
            case Delay():
                await trio.sleep(step.delay)
            case Proof() | Settle():
                await self._endpoint.perform(step, self._values)
            case _:
                self._last_action = self._mailbox.count
                await self._endpoint.perform(self._values.fill(step), self._values)
        return None

    async def _play_together(self, scripts: list[list[Step]]) -> Miss | None:
        misses = []

        async def play_branch(script: list[Step]) -> None:
            miss = await self.play(script)
            if miss:
                misses.append(miss)
                nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for script in scripts:
                nursery.start_soon(play_branch, script)
        return misses[0] if misses else None

    async def _expect(self, step: Expect) -> Miss | None:
        began = trio.current_time()
        seconds = self._timeout if step.within is None else step.within
        if step.within is None:
            seconds += max(0, self._mailbox.due_at.get(step.about, began) - began)

        while True:
            arrival = await self._wait_for(step, began + seconds)
            miss = self._miss_of(step, arrival, seconds)

            has_time = trio.current_time() + _POLL_SECONDS < began + seconds
            if not (miss and step.poll and arrival and has_time):
                break
            await trio.sleep(_POLL_SECONDS)
            await self._endpoint.perform(Again(step.about), self._values)

        is_of_its_kind = arrival is not None and step.expect in arrival.kinds
        if arrival and is_of_its_kind:
            arrival.is_taken = not (step.about and arrival.happens_once)
        self._endpoint.take(step, arrival if is_of_its_kind else None)

        if arrival and not miss:
            for name, path in step.save.items():
                self._values.save(name, value_at(arrival.message, path))
        return miss

    async def _wait_for(self, step: Expect, deadline: float) -> Arrival | None:
        mailbox = self._mailbox
        if step.poll:
            # The last poll gets its whole time too, so that it is not taken for silence.
            deadline = max(deadline, trio.current_time() + self._timeout)

        with trio.move_on_at(deadline):
            while not mailbox.next_of(step.expect, step.about) and not mailbox.is_closed:
                await mailbox.wait_for_more()
        return mailbox.next_of(step.expect, step.about)

    def _miss_of(self, step: Expect, arrival: Arrival | None, seconds: float) -> Miss | None:
        if arrival is None and self._mailbox.is_closed:
            return Miss(step, "the end of the connection", has_peer_gone=True)
        if arrival is None:
            return Miss(step, f"nothing for {seconds:.1f} s", may_be_chance=seconds > 0)
        if step.expect not in arrival.kinds:
            return Miss(step, arrival.describe(), arrival)

        difference = misfit(step, arrival)
        if difference:
            got = f"{arrival.describe()}, and {difference}"
            return Miss(step, got, arrival, has_right_kind=True, may_be_chance=step.poll)
        return None

    async def _stay_quiet(self, step: Quiet) -> Miss | None:
        """It counts what has come since we last sent something, and a response that came ever."""
        mailbox = self._mailbox
        since = 0 if step.ever else self._last_action

        last = mailbox.next_of("response", step.before) if step.before else None

        def noise() -> Arrival | None:
            for arrival in mailbox.about(step.about):
                is_recent = arrival.position >= since or (step.about and arrival.happens_once)
                is_in_time = last is None or arrival.position < last.position
                if step.quiet in arrival.kinds and is_recent and is_in_time:
                    return arrival
            return None

        def has_ended() -> bool:
            return mailbox.is_closed or bool(step.about and mailbox.next_of("end", step.about))

        with trio.move_on_after(step.seconds):
            while not noise() and not has_ended():
                await mailbox.wait_for_more()

        arrival = noise()
        if arrival is None:
            return None

        # A result that comes too early may only have been read too late.
        may_be_chance = not arrival.is_failure and bool(step.seconds or step.before)
        return Miss(
            step, arrival.describe(), arrival, has_right_kind=True, may_be_chance=may_be_chance
        )

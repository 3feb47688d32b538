"""Runs random sequences for a time, and shrinks each new kind of failure.

Hypothesis shrinks by running a test hundreds of times, one after the other, and gives up on one
that does not always fail. A sequence takes seconds and may depend on a race. So this removes moves
itself, and tries several shorter sequences at the same time.
"""

import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import trio

from inspector.cases import files, for_servers
from inspector.cases.case import Case
from inspector.probe.explore import moves, writing
from inspector.probe.explore.moves import Ground, Move
from inspector.probe.result import CaseResult
from inspector.probe.run import Probe
from inspector.probe.setup import Setup
from inspector.reports import case_text
from inspector.system.private import write_atomically
from inspector.traffic.labels import case_in
from refserver.protocol.revisions import Era

_AT_ONCE = 10
_SEQUENCES_REMEMBERED = 100
# Shrinking may go on for this long after the time is up.
_SECONDS_TO_FINISH = 30
# A race need not show in each run, so a shrunk sequence gets this many to fail in the capture.
_RUNS_FOR_THE_CAPTURE = 3

# For each class that one run has found: a result that has only the first finding of that class.
_Failures = dict[str, CaseResult]


@dataclass
class _Find:
    """One class of finding in one era, and the shortest sequence so far that shows it."""

    class_name: str
    ground: Ground
    number: int
    moves: list[Move]
    result: CaseResult
    # Before it was shrunk.
    confirmed_moves: list[Move]

    @property
    def case_name(self) -> str:
        return f"explored/{self.class_name}-{self.ground.era}"


class Explorer:
    """`probe` has the capture. It runs only what has been found, to keep the capture small."""

    def __init__(self, probe: Probe, setup: Setup, seed: int, tell: Callable[[str], None]) -> None:
        self._probe = probe
        self._scout = Probe(setup, scouts_for=probe)
        self._is_http = setup.target.url is not None
        self._seed = seed
        self._tell = tell

        self._room = trio.CapacityLimiter(1 if setup.is_serial else _AT_ONCE)
        self._shrinking = trio.Lock()
        self._labels = itertools.count(1)
        self._finds: dict[tuple[str, Era], _Find] = {}

        self._latest: deque[Case] = deque(maxlen=_SEQUENCES_REMEMBERED)
        self._suspects: dict[str, Case] = {}
        self._outages: list[CaseResult] = []
        # The sequence that could not run, and so has ended the search.
        self._untested: CaseResult | None = None

        self.sequences_run = 0
        self.case_file: Path | None = None
        # The names of the results whose frames are in the capture.
        self.in_capture: set[str] = set()

    def results(self) -> list[CaseResult]:
        results = self._probe.results_of_lists()
        for find in self._finds.values():
            about = self._scenario_of(find).about
            results.append(replace(find.result, case_name=find.case_name, about=about))

        results += [self._scout.ledger.filled(result) for result in self._outages]
        if self._untested and not self._finds and not self._outages:
            results.append(self._untested)
        return results

    def case_named(self, name: str) -> Case | None:
        return next((scenario for scenario in self._scenarios() if scenario.name == name), None)

    def _scenarios(self) -> list[Case]:
        labels = [label for result in self._outages for label in result.suspects]
        names = dict.fromkeys(case_in(label) for label in labels)
        suspects = [self._suspects[name] for name in names if name in self._suspects]
        return [self._scenario_of(find) for find in self._finds.values()] + suspects

    def summary(self) -> str:
        text = f"ran {self.sequences_run:,} sequences with --seed {self._seed}"
        if self._scout.trials.stopped:
            text += f", and stopped early: {self._scout.trials.stopped}"
        if self.case_file:
            text += f"; those that fail are in {self.case_file}"
        return text

    async def explore(self, wanted: tuple[Era, ...], seconds: float) -> None:
        await self._probe.find_eras(wanted)
        await self._scout.find_eras(tuple(self._probe.eras))
        grounds = [self._ground_of(era) for era in self._scout.eras]
        if not any(ground.tools for ground in grounds):
            self._tell("no tool is named, so only pings and lists are explored; see --help")

        deadline = trio.current_time() + seconds
        async with trio.open_nursery() as processes:
            with trio.move_on_at(deadline + _SECONDS_TO_FINISH):
                await self._search(grounds, deadline, processes)
            for find in self._finds.values():
                await self._run_for_the_capture(find, processes)
            processes.cancel_scope.cancel()

        self._outages = self._scout.results_of_outages()
        if self._outages:
            self._save()

    def _ground_of(self, era: Era) -> Ground:
        """A tool counts if a case that calls it would not be skipped."""
        scout = self._scout
        usable = set()
        for kind in scout.survey.tools[era]:
            scenario = for_servers.read({"name": kind, "steps": [{"call": kind}]})
            if scout.why_skip(scenario, scout.eras[era]) is None:
                usable.add(kind)
        return Ground(era, self._is_http, usable, era in scout.survey.eras_with_pages)

    async def _search(
        self, grounds: list[Ground], deadline: float, processes: trio.Nursery
    ) -> None:
        numbers = itertools.count(1)

        async def keep_trying() -> None:
            while trio.current_time() < deadline and not self._scout.trials.stopped:
                number = next(numbers)
                ground = grounds[number % len(grounds)]
                sequence = moves.generate(self._seed, number, ground)

                failures = await self._run(sequence, ground, processes)
                self.sequences_run += 1

                for class_name, result in failures.items():
                    find = _Find(class_name, ground, number, sequence, result, sequence)
                    if self._is_new(find):
                        nursery.start_soon(self._shrink, find, processes)

        async with trio.open_nursery() as nursery:
            for _ in range(int(self._room.total_tokens)):
                nursery.start_soon(keep_trying)

    async def _run(
        self, sequence: list[Move], ground: Ground, processes: trio.Nursery
    ) -> _Failures:
        scout = self._scout
        scenario = writing.scenario_of(sequence, ground, f"sequence-{next(self._labels)}")
        async with self._room:
            self._latest.append(scenario)
            result = await scout.run_case(scenario, scout.eras[ground.era], processes)

        if result.is_untested:
            self._untested = self._untested or result
            scout.trials.stopped = scout.trials.stopped or result.skipped
        self._keep_suspects()

        failures = _failures_in(result, scout)
        scout.ledger.forget(result.name)
        return failures

    def _keep_suspects(self) -> None:
        """A sequence that may have killed the server is saved, even if it cannot be shrunk."""
        labels = {label for outage in self._scout.trials.outages for label in outage.suspects}
        names = {case_in(label) for label in labels}
        self._suspects |= {case.name: case for case in self._latest if case.name in names}

    def _is_new(self, find: _Find) -> bool:
        """Keep it if it is the first of its class in its era."""
        era = find.ground.era
        if self._finds.setdefault((find.class_name, era), find) is not find:
            return False

        self._save()
        self._tell(f"sequence {find.number} shows {find.class_name} in the {era} era; shrinking it")
        return True

    async def _shrink(self, find: _Find, processes: trio.Nursery) -> None:
        """Remove half of the moves, then a quarter, and so on, until no single move can go."""
        async with self._shrinking:
            size = max(1, len(find.moves) // 2)
            while not self._scout.trials.stopped:
                if await self._try_each(find, _without_parts(find.moves, size), processes):
                    size = min(size, max(1, len(find.moves) // 2))
                elif size > 1:
                    size //= 2
                elif not await self._try_each(find, _plainer(find.moves), processes):
                    return

    async def _try_each(
        self, find: _Find, candidates: list[list[Move]], processes: trio.Nursery
    ) -> bool:
        """Keep the first candidate that fails in the same way. Return whether there was one."""
        failing: dict[int, CaseResult] = {}

        async def try_one(index: int) -> None:
            failures = await self._run(candidates[index], find.ground, processes)
            if find.class_name in failures:
                failing[index] = failures[find.class_name]

        for start in range(0, len(candidates), _AT_ONCE):
            async with trio.open_nursery() as nursery:
                for index in range(start, min(start + _AT_ONCE, len(candidates))):
                    nursery.start_soon(try_one, index)

            if failing:
                find.moves = candidates[min(failing)]
                find.result = failing[min(failing)]
                self._save()
                return True
        return False

    async def _run_for_the_capture(self, find: _Find, processes: trio.Nursery) -> None:
        probe = self._probe
        scenario = self._scenario_of(find)

        for _ in range(0 if self._scout.trials.stopped else _RUNS_FOR_THE_CAPTURE):
            result = await probe.run_case(scenario, probe.eras[find.ground.era], processes)
            failures = _failures_in(result, probe)
            if find.class_name in failures:
                find.result = failures[find.class_name]
                self.in_capture.add(result.name)
                return

        # Shrinking takes what it sees without a repeat, so it may have been misled.
        if find.moves != find.confirmed_moves and not self._scout.trials.stopped:
            find.moves = find.confirmed_moves
            self._save()
            await self._run_for_the_capture(find, processes)

    def _scenario_of(self, find: _Find) -> Case:
        about = f"Sequence {find.number} of --seed {self._seed}, which shows {find.class_name}."
        return writing.scenario_of(find.moves, find.ground, find.case_name, about)

    def _save(self) -> None:
        """After each change, so that nothing is lost if the run is interrupted."""
        text = case_text.as_toml(files.as_rows(self._scenarios()))

        try:
            self.case_file = self.case_file or _new_file(f"explored-{self._seed}")
            write_atomically(self.case_file, [text.encode()])
        except OSError as error:
            self._tell(f"the sequences cannot be saved: {error.strerror}; here they are")
            self._tell(text)


def _failures_in(result: CaseResult, probe: Probe) -> _Failures:
    whole = probe.ledger.filled(result)

    failures = {}
    for finding in whole.findings:
        if finding.severity != "differs" and finding.name not in failures:
            proof = probe.ledger.proof_of(finding)
            failures[finding.name] = replace(whole, findings=[finding], proof=proof)
    return failures


def _without_parts(sequence: list[Move], size: int) -> list[list[Move]]:
    starts = range(0, len(sequence), size)
    shorter = [sequence[:start] + sequence[start + size :] for start in starts]
    return [candidate for candidate in shorter if candidate]


def _plainer(sequence: list[Move]) -> list[list[Move]]:
    """The sequence with one odd id, token or second client less."""
    candidates = []
    for index, move in enumerate(sequence):
        plainer = (replace(move, id=None), replace(move, token=None), replace(move, by_other=False))
        for each in plainer:
            if each != move:
                candidates.append([*sequence[:index], each, *sequence[index + 1 :]])
    return candidates


def _new_file(stem: str) -> Path:
    """Create an empty file in the current folder. One that exists is never written over."""
    for number in itertools.count(1):
        path = Path(f"{stem}.toml" if number == 1 else f"{stem}-{number}.toml")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
    raise AssertionError

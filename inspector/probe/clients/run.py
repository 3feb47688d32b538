"""A plain session in each era, and then each case that applies."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.processes import describe_exit
from inspector.client.raw_http import Unreachable
from inspector.probe import listing
from inspector.probe.clients.catalogue import PLAIN, ClientCase
from inspector.probe.clients.driver import Driver, Run
from inspector.probe.clients.stage import Stage
from inspector.probe.clients.verdict import finding_of, judge
from inspector.probe.verdict import Finding
from inspector.wire.lenient import dig
from refserver.events.capture import Capture
from refserver.events.types import Classification, Frame
from refserver.protocol import envelope, revisions
from refserver.protocol.revisions import Era

SENDS = "sends"
_MOST_AT_ONCE = 12
# What each need of a case is, in words.
_NEEDS = {
    "discover": "open with server/discover",
    "paging": "follow nextCursor",
    "progress": "ask for progress",
}


@dataclass
class ClientProbe:
    driver: Driver
    capture: Capture | None = None
    is_serial: bool = False
    # The revision that the client speaks in each era.
    eras: dict[Era, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._plain: dict[Era, Run] = {}
        self._done: dict[int, Finding] = {}
        self._numbers = TrafficRecorder(None).numbers
        # Findings in the client's own frames, by era and class, each with its case.
        self._sent_wrongly: defaultdict[tuple[Era, str], list[tuple[str, Classification]]] = (
            defaultdict(list)
        )
        self._cores = trio.Semaphore(1 if self.is_serial else os.cpu_count() or 1)

    @property
    def findings(self) -> list[Finding]:
        checked = []
        for (era, _), found in self._sent_wrongly.items():
            if era in self.eras:
                finding = listing.finding_of(
                    SENDS, [event for _, event in found], self.eras[era], self.driver.transport
                )
                finding.facts = {"in": found[0][0]}
                checked.append(finding)
        return checked + [self._done[index] for index in sorted(self._done)]

    async def find_eras(self, wanted: tuple[Era, ...]) -> None:
        """Raises `Unreachable` if the driver fails the plain session in each."""

        async def try_era(era: Era) -> None:
            self._plain[era] = await self._run(PLAIN, era)

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)
        faults = {era: _fault_in_plain(self._plain[era]) for era in wanted}
        self.eras = {era: _revision_of(self._plain[era], era) for era in wanted if not faults[era]}
        if not self.eras:
            era = max(reversed(wanted), key=lambda each: len(self._plain[each].stage.received))
            said = self._plain[era].stderr
            raise Unreachable(
                f"the driver fails a plain {era} session: {faults[era]}"
                + (said and f"; stderr: {said}")
            )

    def plan(self, cases: list[ClientCase]) -> list[tuple[ClientCase, Era]]:
        cases = [case for case in cases if self.driver.transport in case.transports]
        # On stdio, to save time, a case that names no era runs in one.
        usual = list(self.eras)[: 1 if self.driver.transport == "stdio" else None]
        return [
            (case, era) for case in cases for era in _eras_of(case) or usual if era in self._plain
        ]

    async def run(
        self, planned: list[tuple[ClientCase, Era]], on_finding: Callable[[Finding], None]
    ) -> None:
        room = trio.Semaphore(1 if self.is_serial else _MOST_AT_ONCE)

        async def run_one(index: int) -> None:
            self._done[index] = await self._run_case(*planned[index])
            on_finding(self._done[index])
            room.release()

        async with trio.open_nursery() as nursery:
            for index in sorted(range(len(planned)), key=lambda index: -planned[index][0].patience):
                await room.acquire()
                nursery.start_soon(run_one, index)

    async def _run_case(self, case: ClientCase, era: Era) -> Finding:
        revision = next(iter(case.revisions or ()), self.eras.get(era, revisions.NEWEST[era]))

        def skipped(why: str) -> Finding:
            return finding_of(case, revision, self.driver.transport, "skipped", why)

        if era not in self.eras:
            return skipped(f"the client does not support the {era} era")
        if revision > self.eras[era]:
            return skipped(f"the client does not support {revision}")
        if lacking := [need for need in case.needs if not _has(self._plain[era], need)]:
            return skipped(f"the client does not {_NEEDS.get(lacking[0], f'declare {lacking[0]}')}")
        run = self._plain[era] if case is PLAIN else await self._run(case, era)
        if case is not PLAIN and run.stage.scripted_at is None and not run.floods:
            return skipped(
                f"the client did not send {case.on}" + (f" in {revision}" if case.revisions else "")
            )
        if (
            revision < self.eras[era]
            and not run.stage.called("first")
            and run.status is not None
            and run.status >= 0
        ):
            return skipped(f"the client does not support {revision}")
        return judge(run, self._plain[era], revision, self.driver.transport)

    async def _run(self, case: ClientCase, era: Era) -> Run:
        def note(frame: Frame, finding: Classification) -> None:
            # After a broken handshake the two sides cannot agree on what to expect.
            if finding.party == "client" and (
                case.family == "unusual" or case.on.startswith("tools/")
            ):
                self._sent_wrongly[era, finding.name].append((case.name, finding))

        # Each has checks of its own, since each has another server.
        recorder, holds_a_core = TrafficRecorder(self.capture), True
        recorder.numbers, recorder.on_finding = self._numbers, note

        def is_busy(busy: bool) -> None:
            nonlocal holds_a_core
            if holds_a_core and not busy:
                holds_a_core = False
                self._cores.release()

        await self._cores.acquire()
        try:
            return await self.driver.run(
                Stage(case, (era,)), recorder, f"{case.name}@{era}", is_busy
            )
        finally:
            is_busy(False)


def _eras_of(case: ClientCase) -> list[Era] | None:
    return [revisions.ERAS[each] for each in case.revisions] if case.revisions else case.eras


def _fault_in_plain(run: Run) -> str:
    methods = [each.get("method") for each in run.stage.received]
    ending = (
        "it floods"
        if run.floods
        else "it hangs"
        if run.status is None
        else describe_exit(run.status)
    )
    steps = {
        "sent nothing; the server's URL, or its command, is given as the last arguments": methods,
        "never listed the tools": "tools/list" in methods,
        'never called echo with the text "first"': run.stage.called("first"),
        'never called echo with the text "second"': run.stage.called("second"),
    }
    if missed := next((step for step, was_taken in steps.items() if not was_taken), None):
        return f"{ending}, and {missed}"
    if failure := next((line.start for line in run.printed if line.is_failure), None):
        return f"it printed {failure}"
    return "" if run.status == 0 and not run.floods else f"{ending} after its second call"


def _opening(run: Run) -> object:
    """The params that say who the client is."""
    return next(
        (each.get("params") for each in run.stage.received if each.get("method") == "initialize"),
        None,
    )


def _revision_of(run: Run, era: Era) -> str:
    return (
        revisions.NEWEST[era]
        if era == "modern"
        else revisions.negotiate(dig(_opening(run), "protocolVersion"))
    )


def _has(run: Run, need: str) -> bool:
    meta = envelope.meta_of(run.stage.called("first") or {})
    shown = {
        "discover": any(each.get("method") == "server/discover" for each in run.stage.received),
        "paging": any(dig(each, "params", "cursor") for each in run.stage.received),
        "progress": "progressToken" in meta,
    }
    declared = meta.get(envelope.CAPABILITIES) or dig(_opening(run), "capabilities")
    path = (need, "form") if need == "elicitation" else (need,)
    return (
        shown[need]
        if need in shown
        else isinstance(declared, dict) and envelope.declares(declared, path)
    )

"""The findings in a saved capture."""

from collections.abc import Iterable
from typing import NamedTuple

from inspector.capture.model import CapturedExchange
from inspector.checks.checker import SCRIPTED_SIDES, Checkers
from inspector.checks.finding import Finding
from inspector.checks.state import excuse
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.events import OTHER_HTTP, Classification, Frame


class PlacedFinding(NamedTuple):
    finding: Finding
    exchange: CapturedExchange


def findings_in(
    exchanges: Iterable[CapturedExchange], *, with_recorded: bool = True
) -> list[PlacedFinding]:
    """What the checks find in the frames, and what a server or a case has recorded, in order."""
    runs: dict[str, list[CapturedExchange]] = {}
    for exchange in exchanges:
        runs.setdefault(exchange.run, []).append(exchange)

    placed = []
    for of_one_run in runs.values():
        by_number = {exchange.number: exchange for exchange in of_one_run}
        for finding in _judge_run(of_one_run, with_recorded):
            placed.append(PlacedFinding(finding, by_number[finding.exchange]))
    return sorted(placed, key=lambda each: each.finding.time)


def _judge_run(exchanges: list[CapturedExchange], with_recorded: bool) -> list[Finding]:
    steps = [(place, exchange) for exchange in exchanges for place in exchange.places]
    steps.sort(key=lambda step: (step[0].reader.path, step[0].offset))
    not_mcp = set(filter(_is_not_mcp, exchanges))

    source = steps[0][0].reader.header.source if steps else ""
    checkers = Checkers(SCRIPTED_SIDES.get(source))
    checked: list[Finding] = []
    recorded: list[Finding] = []
    revisions: dict[int, str | None] = {}
    trials: dict[int, int] = {}

    # A mask may break a schema, or mend a fault. So an export brings what its source had shown.
    masked: set[int] = set()
    of_the_source: list[Finding] = []

    for place, exchange in steps:
        event = place.load()
        if isinstance(event, Frame) and exchange not in not_mcp:
            revisions[event.exchange] = event.revision or revisions.get(event.exchange)
            if event.transport != OTHER_HTTP:
                trials[event.exchange] = event.trial
                checker = checkers.for_case(event.case, event.trial)
                checked += checker.check(checker.transcript.add(event))
            if event.masked:
                masked.add(event.exchange)

        elif isinstance(event, Classification) and event.name in ALL_CLASSES:
            finding = Finding.from_event(event)
            finding.revision = finding.revision or revisions.get(event.exchange)
            finding.case = exchange.case or None

            if event.inferred:
                of_the_source.append(finding)
            elif with_recorded and _is_worth_reporting(finding):
                recorded.append(finding)
            if finding.error_class.excuses_silence:
                checker = checkers.for_case(exchange.case or None, trials.get(event.exchange, 0))
                excused = checker.transcript.exchange_numbered(event.exchange)
                excuse(excused.requests if excused else ())

    checked += checkers.finish()
    if source in SCRIPTED_SIDES:
        checked = _without_unconfirmed(checked, of_the_source)
    checked = [finding for finding in checked if finding.exchange not in masked]
    checked += [finding for finding in of_the_source if finding.exchange in masked]

    already_found = {(finding.exchange, finding.name) for finding in checked}
    recorded = [each for each in recorded if (each.exchange, each.name) not in already_found]
    return [finding for finding in checked if not finding.is_stimulus] + recorded


def _without_unconfirmed(checked: list[Finding], written: list[Finding]) -> list[Finding]:
    """A probe writes a finding that was in doubt only after it has confirmed it."""
    confirmed = {(finding.exchange, finding.name) for finding in written}
    return [each for each in checked if not each.doubt or (each.exchange, each.name) in confirmed]


def _is_not_mcp(exchange: CapturedExchange) -> bool:
    return any(note.error_class.is_not_mcp and not note.is_inferred for note in exchange.notes)


def _is_worth_reporting(recorded: Finding) -> bool:
    """A server records much that is nobody's fault. Only a broken clause, or a failure, counts."""
    error_class = recorded.error_class
    if error_class.fails or error_class.found_by_a_case:
        return True

    binds_the_client = error_class.party == "client" and not error_class.binds
    return binds_the_client and (recorded.rule.level in ("MUST", "SHOULD") or error_class.warns)

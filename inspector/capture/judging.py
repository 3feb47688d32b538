"""The findings in a saved capture."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.capture.model import CapturedExchange
from inspector.capture.traffic import Traffic
from inspector.checks.checker import SCRIPTED_SIDES, Checker
from inspector.checks.finding import FOUND_BY_A_CASE, Finding
from refserver.events.types import Classification, Frame
from refserver.protocol.observed import ALL_CLASSES

# What refserver refused unread, or at a path where it serves nothing, is not MCP traffic.
_NOT_MCP = {"unknown-path", "no-metadata", "malformed-http", "body-incomplete"}


class PlacedFinding(NamedTuple):
    finding: Finding
    exchange: CapturedExchange


def findings_in(traffic: Traffic) -> list[PlacedFinding]:
    """What the checks find in the frames, and what a server or a case has recorded, in order."""
    runs: dict[str, list[CapturedExchange]] = {}
    for exchange in traffic.exchanges:
        runs.setdefault(exchange.run, []).append(exchange)

    placed = []
    for exchanges in runs.values():
        by_number = {exchange.number: exchange for exchange in exchanges}
        for finding in _findings_of_run(exchanges):
            placed.append(PlacedFinding(finding, by_number[finding.exchange]))
    return sorted(placed, key=lambda each: each.finding.time)


def _findings_of_run(exchanges: list[CapturedExchange]) -> Iterator[Finding]:
    steps = [(place, exchange) for exchange in exchanges for place in exchange.places]
    steps.sort(key=lambda step: step[0].offset)
    not_mcp = set(filter(_is_not_mcp, exchanges))

    source = steps[0][0].reader.header.source if steps else ""
    checker = Checker(SCRIPTED_SIDES.get(source))
    checked: list[Finding] = []
    recorded: list[Finding] = []
    revisions: dict[int, str | None] = {}

    for place, exchange in steps:
        event = place.load()
        if isinstance(event, Frame) and exchange not in not_mcp:
            revisions[event.exchange] = event.revision or revisions.get(event.exchange)
            checked += checker.feed(event)

        elif isinstance(event, Classification) and not event.inferred and event.name in ALL_CLASSES:
            if event.name in ("cancelled", "client-not-reading"):
                checker.excuse(event.exchange)

            finding = Finding.from_event(event)
            finding.revision = finding.revision or revisions.get(event.exchange)
            finding.case = exchange.case or None
            if _is_worth_reporting(finding):
                recorded.append(finding)

    checked += checker.finish()
    yield from (finding for finding in checked if not finding.is_stimulus)

    already_found = {(finding.exchange, finding.name) for finding in checked}
    yield from (each for each in recorded if (each.exchange, each.name) not in already_found)


def _is_not_mcp(exchange: CapturedExchange) -> bool:
    return any(note.name in _NOT_MCP and not note.is_inferred for note in exchange.notes)


def _is_worth_reporting(recorded: Finding) -> bool:
    """A server records much that is nobody's fault. Only a broken clause, or a failure, counts."""
    error_class = recorded.error_class
    if error_class.fails or error_class.name in FOUND_BY_A_CASE:
        return True

    binds_the_client = error_class.party == "client" and not error_class.binds
    return binds_the_client and recorded.rule.level in ("MUST", "SHOULD")

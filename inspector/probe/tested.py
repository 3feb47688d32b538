"""Which of the specification's requirements a run has tested, for the end of its report."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from inspector.cases.requirements.coverage import Coverage, InRevision, coverage
from inspector.cases.requirements.sights import SIGN_IN, sights_in
from inspector.cases.requirements.table import Requirement
from inspector.probe.result import CaseResult
from inspector.traffic.entry import Entry
from inspector.traffic.labels import era_in
from refserver.protocol import revisions
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible

_MOST_UNLOCKS_SHOWN = 8


class Sights:
    """What the traffic has shown, by era."""

    def __init__(self) -> None:
        self._seen: defaultdict[str, set[str]] = defaultdict(set)

    def note(self, entry: Entry) -> None:
        era = era_in(entry.frame.case or "")
        self._seen[era] |= sights_in(entry)

    def note_sign_in(self) -> None:
        for seen in self._seen.values():
            seen.add(SIGN_IN)

    def coverage_of(
        self,
        results: list[CaseResult],
        transport: str,
        eras: Mapping[Era, str],
        extensions: Mapping[Era, Collection[str]],
    ) -> Coverage:
        parts: dict[str, InRevision] = {}
        for revision in (*eras.values(), *(each.revision for each in results if not each.skipped)):
            era = revisions.ERAS[revision]
            seen = self._seen[era] if revision == eras.get(era) else set()
            parts[revision] = InRevision(revision, seen, extensions=extensions.get(era, ()))

        for result in results:
            part = parts.get(result.revision)
            if part and result.skipped:
                part.skipped[result.case_name] = result.skipped
            elif part:
                part.ran.add(result.case_name)
        return coverage(transport, parts.values())


def as_lines(whole: Coverage, *, verbose: bool) -> list[str]:
    lines = [
        f"Requirements on this server: {len(whole.tested)} tested, {len(whole.untested)} not "
        f"tested, and {len(whole.unseen)} that the wire cannot show."
    ]
    if verbose:
        lines += [f"  tested      {_named(each)}" for each in whole.tested]
        lines += [f"  not tested  {_named(each)} ({unlock})" for each, unlock in whole.untested]
        return [visible(line) for line in lines]

    by_unlock = Counter(each.unlock for each in whole.untested)
    for unlock, count in by_unlock.most_common(_MOST_UNLOCKS_SHOWN):
        lines.append(f"{count:5} not tested: {visible(unlock)}")
    return [*lines, "--verbose names each requirement."]


def _named(requirement: Requirement) -> str:
    return f"{requirement.level}: {requirement.text}"


def as_json(whole: Coverage) -> dict[str, Any]:
    return {
        "tested": [each.name for each in whole.tested],
        "untested": {each.name: visible(unlock) for each, unlock in whole.untested},
        "unseen": [each.name for each in whole.unseen],
    }

"""Which of a server's requirements a run has tested, and what would unlock the others.

"Tested" means that a breach would have given a finding. It does not mean that there was none.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from inspector.cases.requirements.sights import unlocks
from inspector.cases.requirements.table import Requirement, requirements


@dataclass
class InRevision:
    """What a run has done in one revision. The names of cases have no `@era`."""

    revision: str
    # The union of `sights_in` for its entries. Plain methods will do, and then prove less.
    seen: set[str] = field(default_factory=set)
    # The cases that have come to a verdict.
    ran: set[str] = field(default_factory=set)
    # The cases that have been skipped, each with its reason.
    skipped: dict[str, str] = field(default_factory=dict)
    # The extensions that the server has declared.
    extensions: Collection[str] = ()


class Untested(NamedTuple):
    requirement: Requirement
    # What the run lacked. Many requirements share one text, so a report can group by it.
    unlock: str


class Coverage(NamedTuple):
    """Each requirement that binds this server, in one of three lists."""

    tested: list[Requirement]
    untested: list[Untested]
    # No run can test these.
    unseen: list[Requirement]


def coverage(transport: str, parts: Iterable[InRevision]) -> Coverage:
    """A requirement of several revisions is tested if it has been tested in any of them."""
    parts = list(parts)
    whole = Coverage([], [], [])

    for requirement in requirements():
        if not requirement.binds_a_server or transport not in requirement.transports:
            continue
        binding = [part for part in parts if _binds(requirement, part)]
        if not binding:
            continue

        if requirement.unseen:
            whole.unseen.append(requirement)
        elif any(_is_tested(requirement, part) for part in binding):
            whole.tested.append(requirement)
        else:
            whole.untested.append(Untested(requirement, _unlock(requirement, binding)))
    return whole


def _binds(requirement: Requirement, part: InRevision) -> bool:
    has_extension = requirement.extension is None or requirement.extension in part.extensions
    return has_extension and requirement.binds_in(part.revision)


def _own_cases(requirement: Requirement, names: Iterable[str]) -> list[str]:
    """In the order of the requirement's own list, whose first case is the plainest."""
    names = sorted(names)
    return [name for glob in requirement.cases for name in names if fnmatchcase(name, glob)]


def _is_tested(requirement: Requirement, part: InRevision) -> bool:
    if not part.seen.isdisjoint(requirement.seen_in):
        return True

    has_its_sight = requirement.only_with is None or requirement.only_with in part.seen
    return has_its_sight and bool(_own_cases(requirement, part.ran))


def _unlock(requirement: Requirement, parts: list[InRevision]) -> str:
    sight = requirement.only_with
    if sight and not any(sight in part.seen for part in parts):
        return f"needs {unlocks()[sight]}"

    for part in parts:
        reason = _reason_for_skipping(requirement, part.skipped)
        if reason:
            return reason

    if requirement.seen_in:
        return f"needs {unlocks()[requirement.seen_in[0]]}"
    return "needs cases that this run has left out"


def _reason_for_skipping(requirement: Requirement, skipped: Mapping[str, str]) -> str | None:
    names = _own_cases(requirement, skipped)
    return skipped[names[0]] if names else None

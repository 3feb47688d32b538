"""The cause of each result of a probe: its remedy, and which other results have it too.

Most findings of the checks name a bug, so their class is the cause. A finding that is only an
outcome, such as silence or a wrong code, has the mistake that its case looks for as its cause.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from inspector.cases.mistakes import LikelyMistake
from inspector.checks.finding import SEVERITIES, Finding, worst_first
from inspector.probe.result import VERDICTS, CaseResult
from inspector.scenario.symptom import Symptom
from inspector.traffic.classes import ALL_CLASSES, ErrorClass

# The checks may have seen only what these have caused, such as a cut stream.
_CLASS_OF_FATAL_SYMPTOM = {
    Symptom.EXIT: "server-died",
    Symptom.HANG: "request-hung",
    Symptom.FLOOD: "server-floods",
    Symptom.DIES: "client-died",
}


# The cause of one result.


def most_telling_first(result: CaseResult) -> list[Finding]:
    """Of equally severe findings, a death or a hang comes first, and a mere outcome last."""

    def rank(finding: Finding) -> tuple[int, bool, bool]:
        row = finding.error_class
        return SEVERITIES.index(finding.severity), not row.is_fatal, row.is_an_outcome

    return sorted(worst_first(result.findings), key=rank)


def remedy_for(result: CaseResult) -> str:
    """For a result with a finding. Empty if nothing is known of its cause."""
    mistake = _blamed_mistake(result)
    fatal_class = _fatal_class(result)

    remedies = [each.remedy for each in (fatal_class, mistake) if each]
    return " ".join(remedies) or most_telling_first(result)[0].remedy


def _blamed_mistake(result: CaseResult) -> LikelyMistake | None:
    """The case's mistake, unless the checks have found a bug that has nothing to do with it."""
    if result.mistake is None or not result.findings:
        return None

    finding = most_telling_first(result)[0]
    is_its_effect = finding.error_class.is_an_outcome or finding.name in result.mistake.shows_as
    return result.mistake if is_its_effect else None


def _fatal_class(result: CaseResult) -> ErrorClass | None:
    """The class of the death or the hang, if that is what the result is about."""
    if not result.findings:
        return None

    row = most_telling_first(result)[0].error_class
    if row.is_an_outcome and result.symptom in _CLASS_OF_FATAL_SYMPTOM:
        return ALL_CLASSES[_CLASS_OF_FATAL_SYMPTOM[result.symptom]]
    return row if row.is_fatal else None


# The causes of a whole run.


def with_likeliest_mistakes(results: list[CaseResult]) -> list[CaseResult]:
    """The results, without the mistakes that a more general bug of the peer's rules out."""
    revised = _without_needless_mistakes(_with_mistakes_of_originals(results))
    return _without_mistakes_of_one_crash(_with_basic_mistakes(revised))


def _crash_of(result: CaseResult) -> str | None:
    """The exception that a client has died of."""
    return result.facts.get("crash") if result.findings else None


def _without_mistakes_of_one_crash(results: list[CaseResult]) -> list[CaseResult]:
    """One exception in cases about different things has nothing to do with any of them."""
    mistakes = defaultdict(set)
    for result in filter(_crash_of, results):
        mistakes[_crash_of(result)].add(result.mistake)

    return [
        replace(result, mistake=None) if len(mistakes[_crash_of(result)]) > 1 else result
        for result in results
    ]


def _with_mistakes_of_originals(results: list[CaseResult]) -> list[CaseResult]:
    """A case that repeats a failing one in another place has found nothing new."""
    of_failures = {each.case_name: each.mistake for each in results if each.findings}

    revised = []
    for result in results:
        original = result.case_name.partition("/")[2]
        is_a_repeat = result.mistake is not None and result.mistake.repeats_other_cases
        is_known = is_a_repeat and original in of_failures
        revised.append(replace(result, mistake=of_failures[original]) if is_known else result)
    return revised


def _without_needless_mistakes(results: list[CaseResult]) -> list[CaseResult]:
    """A server that ignores every cancellation has no bug about the id 0."""
    unexplained = [each for each in results if each.findings and not _blamed_mistake(each)]
    general_bugs = {_key_of_finding(result) for result in unexplained}

    revised = []
    for result in results:
        is_general = bool(result.findings) and _key_of_finding(result) in general_bugs
        revised.append(replace(result, mistake=None) if is_general else result)
    return revised


def _with_basic_mistakes(results: list[CaseResult]) -> list[CaseResult]:
    """A client that reads no event stream fails each case about line ends too, but has one bug."""
    # How the plainest case of each mistake has failed.
    failures = set()
    # A server that blocks shows that in any way.
    blocking = set()
    for result in results:
        mistake = _blamed_mistake(result)
        if mistake and result.case_name in mistake.cases[:1]:
            failures.add((mistake, result.symptom))
        if result.mistake and any(each.error_class.shows_blocking for each in result.findings):
            blocking.add(result.mistake)

    def revised(result: CaseResult) -> CaseResult:
        mistake = _blamed_mistake(result)
        if mistake is None:
            return result

        basics = list(mistake.more_basic())
        if mistake.dies_as and result.symptom is Symptom.EXIT:
            basics.insert(0, mistake.dies_as)
        for basic in basics:
            if (basic, result.symptom) in failures or basic in blocking:
                return replace(result, mistake=basic)
        return result

    return [revised(result) for result in results]


def by_cause(results: list[CaseResult]) -> list[list[CaseResult]]:
    """The groups, worst first. Each starts with its worst result."""
    groups: defaultdict[Hashable, list[CaseResult]] = defaultdict(list)
    for result in sorted(results, key=_rank):
        # One bug may break a MUST in one era, and a SHOULD in the other.
        verdict = "fails" if result.verdict == "warns" else result.verdict
        groups[verdict, _cause_key(result)].append(result)
    return sorted(groups.values(), key=lambda group: (_rank(group[0]), -len(group)))


def _cause_key(result: CaseResult) -> Hashable:
    """Results with the same key are reported together. No key depends on the era."""
    if result.verdict == "skipped":
        return result.skipped
    if result.verdict == "unconfirmed":
        return result.case_name
    if not result.findings:
        return result.mistake or result.case_name, result.symptom, result.difference
    return _blamed_mistake(result) or _crash_of(result) or _key_of_finding(result)


def _key_of_finding(result: CaseResult) -> Hashable:
    finding = most_telling_first(result)[0]
    row = finding.error_class
    if row.is_an_outcome:
        return row.name, result.case_name  # nothing says that another case has the same cause
    return row.same_bug_as or row.name, finding.situation, finding.subject


def _rank(result: CaseResult) -> tuple[int | bool, ...]:
    """Within a verdict, what any peer could meet comes first: a failure on valid input.

    Batches come last, since few servers serve them and few clients send them.
    """
    is_fatal = _fatal_class(result) is not None
    return (
        VERDICTS.index(result.verdict),
        result.is_batch and not is_fatal,
        not result.has_valid_input,
        not is_fatal,
        result.found_in is None,
    )

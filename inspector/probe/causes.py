"""Groups a probe's results by their cause, and puts the groups in order."""

import re
from collections import defaultdict

from inspector.probe.result import VERDICTS, CaseResult
from inspector.scenario.symptom import FATAL


def _is_fatal(result: CaseResult) -> bool:
    is_fatal_class = result.cause is not None and result.cause.error_class.is_fatal
    return result.cause is not None and (is_fatal_class or result.symptom in FATAL)


def _cause_key(result: CaseResult) -> tuple[object, ...]:
    """Results with the same key are reported together."""
    cause = result.cause
    if result.verdict == "skipped":
        return (result.skipped,)
    if result.is_scenario:
        return "scenario", cause and (cause.name, cause.rule), result.difference
    if "came" not in result.facts:  # it stands for a class of finding, and is a group already
        return (result.case_name,)
    if _is_fatal(result):
        return result.has_valid_input, result.symptom
    if result.is_batch:
        return ("batch",)

    got = re.sub(r" id=\S+", "", result.facts["came"])
    if cause is None:
        return result.difference, got
    if cause.error_class.found_by_a_case:  # such a class is broad, so the response tells them apart
        return result.has_valid_input, cause.name, cause.rule, got
    return result.has_valid_input, cause.name, cause.rule


def _rank(group: list[CaseResult]) -> tuple[object, ...]:
    """Within a verdict, what any peer could meet comes first: a failure on valid input.

    Batches come last, since few servers serve them and few clients send them.
    """
    first = group[0]
    return (
        VERDICTS.index(first.verdict),
        first.is_batch and not _is_fatal(first),
        not first.has_valid_input,
        not _is_fatal(first),
        "came" in first.facts or first.is_scenario,
        -len(group),
    )


def by_cause(results: list[CaseResult]) -> list[list[CaseResult]]:
    groups: defaultdict[tuple[object, ...], list[CaseResult]] = defaultdict(list)
    for result in results:
        groups[result.verdict, *_cause_key(result)].append(result)
    return sorted(groups.values(), key=_rank)

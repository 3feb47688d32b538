"""What shows only in the results of one case in both eras."""

from inspector.checks.finding import Finding
from inspector.probe.result import CaseResult


def one_sided(results: list[CaseResult]) -> list[tuple[CaseResult, Finding]]:
    """A tool need not report progress. If it does in one era, the other era has lost it."""
    served = {each.case_name: each.era for each in results if each.has_had_progress}

    found = []
    for result in results:
        other_era = served.get(result.case_name)
        if other_era and result.lacks_progress:
            detail = f"the tool reports progress in the {other_era} era, and none in this one"
            found.append((result, Finding("progress-in-one-era", detail)))
    return found

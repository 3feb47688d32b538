"""Gives each report a heading that tells it from the others in the page."""

from dataclasses import dataclass, field

from inspector.probe.saved import Saved

_LONGEST_PART = 48


@dataclass
class Heading:
    name: str
    version: str
    details: list[str] = field(default_factory=list)


def headings_of(reports: list[Saved]) -> list[Heading]:
    headings = [
        Heading(_abridged(report.name), _abridged(report.peer.version), [report.transport])
        for report in reports
    ]

    if len({_eras_of(report) for report in reports}) > 1:
        for heading, report in zip(headings, reports, strict=True):
            heading.details.append(_eras_of(report))

    _tell_twins_apart(headings, [_revisions_of(report) for report in reports])
    _tell_twins_apart(headings, [_abridged(report.target) for report in reports])
    _tell_twins_apart(headings, [report.date for report in reports])
    _tell_twins_apart(headings, [f"report {index + 1}" for index in range(len(reports))])
    return headings


def _tell_twins_apart(headings: list[Heading], details: list[str]) -> None:
    """Add its detail to each heading that has a twin with another detail."""
    pairs = list(zip(headings, details, strict=True))

    additions = []
    for heading, detail in pairs:
        details_of_twins = {other_detail for other, other_detail in pairs if other == heading}
        if len(details_of_twins) > 1:
            additions.append((heading, detail))

    for heading, detail in additions:
        heading.details.append(detail)


def _eras_of(report: Saved) -> str:
    return "both eras" if len(report.eras) > 1 else "".join(report.eras)


def _revisions_of(report: Saved) -> str:
    return " and ".join(sorted(report.eras.values()))


def _abridged(text: str) -> str:
    """Cut the middle out of a long text. Similar names and versions mostly differ at the end."""
    if len(text) <= _LONGEST_PART:
        return text

    kept = _LONGEST_PART // 2
    return f"{text[:kept]}…{text[-kept:]}"

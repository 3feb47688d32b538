"""A report as text for a terminal. The other formats quote its lines, without the colours."""

import click

from inspector.reports.model import Entry, Layout, Report, Section, Total
from refserver.protocol.text import shorten, visible

_MOST_EXAMPLES = 6
_MOST_REASONS = 20


def write(report: Report) -> str:
    lines = []
    for entry in report.entries:
        lines.append(_heading(entry, report.layout))
        lines += _evidence(entry, report.layout)
        if report.layout.has_blank_lines:
            lines.append("")

    if report.run:
        lines.append(click.style(visible(report.title), bold=True))
        lines.append(visible(report.run.provenance))

    for total in report.totals:
        lines += _total(total)
    return "\n".join([*lines, *report.summary])


def plain_body(entry: Entry, layout: Layout) -> str:
    """The entry's evidence, or its one line if it has none."""
    lines = _evidence(entry, layout) or [_heading(entry, layout)]
    return click.unstyle("\n".join(lines))


def _heading(entry: Entry, layout: Layout) -> str:
    verdict = entry.verdict.ljust(layout.verdict_width)
    if entry.colour:
        verdict = click.style(verdict, entry.colour, bold=True)

    text = f"{entry.party:<6} {entry.title}" if entry.party else entry.title
    text += entry.remark
    # The evidence includes the reason.
    if entry.reason and not entry.evidence:
        text += f": {entry.reason}"
    if entry.place:
        text += f" ({entry.place})"
    return f"{verdict} {visible(text)}"


def _evidence(entry: Entry, layout: Layout) -> list[str]:
    return [line for section in entry.evidence for line in _section(section, layout)]


def _section(section: Section, layout: Layout) -> list[str]:
    lines = []
    indent = "  "

    if section.heading:
        warning = click.style(f" ({section.warning})", "yellow") if section.warning else ""
        lines.append(f"{indent}{visible(section.heading)}{warning}")
        indent += "  "

    for label, text in section.facts:
        lines.append(f"{indent}{label:<{layout.label_width}} {visible(text)}")
    return lines


def _total(total: Total) -> list[str]:
    counted = click.style(f"{total.count:>5} {total.verdict:<8}", total.colour)
    examples = shorten(visible(", ".join(total.examples[:_MOST_EXAMPLES])), 64)

    lines = [f"{counted} {examples}".rstrip()]
    for reason, count in total.reasons[:_MOST_REASONS]:
        lines.append(f"{count:>11} {shorten(visible(reason), 66)}")
    return lines

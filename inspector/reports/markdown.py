"""A report as Markdown for an issue. It leads with the worst entries, and folds the rest."""

from inspector.reports import text
from inspector.reports.markup import code_block, folded, inline
from inspector.reports.model import Entry, Layout, Report, Total


def write(report: Report) -> str:
    run = report.run
    parts = [f"# Probe of {inline(run.peer)}" if run else f"# {inline(report.title)}"]
    parts += report.summary

    minor: dict[str, list[Entry]] = {}
    for entry in report.entries:
        if entry.is_minor:
            minor.setdefault(entry.verdict, []).append(entry)
        else:
            parts += _in_full(entry, report.layout)
    parts += [_folded_list(verdict, entries) for verdict, entries in minor.items()]

    if report.totals:
        parts.append(_table(report.totals))
    if run:
        parts.append(code_block(f"{report.title}\n{run.provenance}\n{run.command}"))
    return "\n\n".join(parts)


def _in_full(entry: Entry, layout: Layout) -> list[str]:
    """The evidence is folded if a sentence can stand for it."""
    heading = f"## {entry.verdict}: {inline(entry.title)}{entry.remark}"
    evidence = code_block(text.plain_body(entry, layout))

    if entry.reason:
        return [heading, inline(entry.reason), folded("The evidence", evidence)]
    return [heading, evidence]


def _folded_list(verdict: str, entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        reason = f": {inline(entry.reason)}" if entry.reason else ""
        lines.append(f"- {inline(entry.title)}{entry.remark}{reason}")

    count = sum(entry.count for entry in entries)
    return folded(f"{verdict}: {count}", "\n".join(lines))


def _table(totals: list[Total]) -> str:
    verdicts = " | ".join(total.verdict for total in totals)
    counts = " | ".join(str(total.count) for total in totals)
    rule = "|---" * len(totals)
    return f"| {verdicts} |\n{rule}|\n| {counts} |"

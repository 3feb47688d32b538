"""A report as Markdown for an issue. It leads with the worst entries, and folds the rest."""

from collections.abc import Iterator

from inspector.reports import text
from inspector.reports.markup import code_block, folded, folded_blocks, inline
from inspector.reports.model import Attachment, Entry, Layout, Point, Report, Total


def write(report: Report) -> str:
    return "".join(in_pieces(report))


def in_pieces(report: Report) -> Iterator[str]:
    for index, block in enumerate(_blocks(report)):
        yield f"\n\n{block}" if index else block


def _blocks(report: Report) -> Iterator[str]:
    run = report.run
    if run:
        yield f"# Probe of {inline(run.peer)}"
    else:
        yield f"# {report.heading or inline(report.title)}"
    yield from report.summary

    minor: dict[str, list[Entry]] = {}
    for entry in report.entries:
        if entry.is_minor:
            minor.setdefault(entry.verdict, []).append(entry)
        else:
            yield from _in_full(entry, report.layout)
    for verdict, entries in minor.items():
        yield _folded_list(verdict, entries)

    if report.circumstances:
        yield "## What happened"
        yield _list(report.circumstances)
    for attachment in report.attachments:
        yield from _attachment(attachment)

    if report.totals:
        yield _table(report.totals)
    if run:
        yield code_block(f"{report.title}\n{run.provenance}\n{run.command}")


def _in_full(entry: Entry, layout: Layout) -> Iterator[str]:
    """The evidence is folded if a sentence can stand for it."""
    yield f"## {entry.verdict}: {inline(entry.title)}{entry.remark}"
    if entry.reason:
        yield inline(entry.reason)

    if entry.points:
        yield _list(entry.points)
    if entry.evidence or not entry.points:
        evidence = code_block(text.plain_body(entry, layout))
        yield folded("The evidence", evidence) if entry.reason else evidence

    for attachment in entry.attachments:
        yield from _attachment(attachment)


def _list(points: list[Point]) -> str:
    lines = []
    for point in points:
        indent = "  " if point.is_nested else ""
        lines.append(f"{indent}- {_point(point)}")
    return "\n".join(lines)


def _point(point: Point) -> str:
    quoted = inline(point.text) if point.text else ""
    if point.link:
        quoted = f"[{quoted}]({point.link})"
    return f"{point.label}: {quoted}{point.remark}"


def _attachment(attachment: Attachment) -> Iterator[str]:
    def blocks() -> Iterator[str]:
        if attachment.note:
            yield attachment.note
        for listing in attachment.listings:
            if listing.caption:
                yield _point(listing.caption).rstrip()
            yield code_block(listing.text, listing.language)

    return folded_blocks(attachment.title, blocks()) if attachment.is_folded else blocks()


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

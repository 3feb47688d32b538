"""The words and marks of the screen of verdicts."""

import time

from rich.console import RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from inspector.probe.result import Verdict
from inspector.ui.verdicts.model import Group, Result, Results, reason_of
from inspector.ui.widgets.look import Palette, cell, safe
from inspector.ui.widgets.row_list import Cells
from refserver.protocol.text import shorten

_MARKS: dict[Verdict, str] = {"fails": "✗", "warns": "!", "passes": "✓", "unconfirmed": "?"}
_LONGEST_FACT = 2000
_USUAL_VERDICT_WIDTH = len("· differs")

# For the verdicts whose word does not say it all.
_MEANINGS: dict[Verdict, str] = {
    "differs": "It is not what refserver or the case expects, but it breaks no rule.",
    "known": "It fails, and the baseline says so already.",
}


def _style_of(verdict: Verdict, palette: Palette) -> Style:
    styles = {"fails": palette.bad, "warns": palette.warning, "passes": palette.good}
    return styles.get(verdict, palette.muted)


def _marked(verdict: Verdict) -> str:
    return f"{_MARKS.get(verdict, '·')} {verdict}"


def title(results: Results, palette: Palette, width: int) -> Text:
    """The peer, and under it the totals."""
    report = results.report
    how = f"  {report.transport} · {' and '.join(report.eras.values())}"
    if report.interrupted:
        how += " · interrupted"

    badge = " probe "
    peer = shorten(f" {report.name}", max(12, width - len(badge) - len(how)))
    first_line = Text.assemble(
        (badge, "bold reverse"), safe(peer, "bold"), safe(how, palette.muted)
    )

    totals = [
        Text(f" {count:,} {verdict}", _style_of(verdict, palette))
        for verdict, count in results.totals.items()
    ]
    ended_at = Text(time.strftime("  at %H:%M:%S", time.localtime(results.time)), palette.muted)
    return Text("\n").join([first_line, Text(" ·").join(totals) + ended_at])


def group_cells(group: Group, width: int, palette: Palette) -> Cells:
    worst = group.worst.row
    arrow = "▾ " if group.is_open else "▸ "

    if worst.verdict in ("passes", "skipped"):
        name, reason = f"{len(group.results):,} cases", ""
    else:
        name, reason = f"{worst.name} and {len(group.results) - 1} more", reason_of(worst)

    verdict = (_marked(worst.verdict), _style_of(worst.verdict, palette))
    return _line(arrow, verdict, name, reason, width, palette)


def result_cells(result: Result, width: int, palette: Palette, *, is_nested: bool) -> Cells:
    row = result.row
    verdict = (_marked(row.verdict), _style_of(row.verdict, palette))
    if result.is_running:
        verdict = ("… running", palette.accent)

    reason = f"run again; before: {result.before}" if result.before else reason_of(row)
    return _line("    " if is_nested else "  ", verdict, row.name, reason, width, palette)


def _line(
    lead: str, verdict: tuple[str, Style], name: str, reason: str, width: int, palette: Palette
) -> Cells:
    word, style = verdict
    word = f"{word:<{_USUAL_VERDICT_WIDTH}} "

    room = width - len(lead) - len(word)
    name = cell(name, min(len(name), room)) + "  "
    return [
        (lead, None),
        (word, style),
        (name, None),
        (cell(reason, room - len(name)), palette.muted),
    ]


def detail(result: Result, palette: Palette) -> RenderableType:
    """What went wrong comes first, since a low pane shows only a few lines."""
    row = result.row
    facts = {
        row.verdict: _MEANINGS.get(row.verdict, ""),
        "why": row.why,
        "skipped": row.skipped,
        "remedy": row.remedy,
        "about": row.about,
        "expected": row.expected,
        "got": row.came,
        "first": row.first,
        "sent": row.sent,
        "headers": row.headers,
        "frames": "\n".join(row.proof) or row.frames,
        "stderr": row.stderr,
        "suspects": ", ".join(row.suspects),
        "clause": row.clause,
        "again": row.again,
    }

    table = Table.grid(padding=(0, 1))
    table.add_column(style=palette.muted, no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in facts.items():
        if text:
            table.add_row(label, safe(shorten(text, _LONGEST_FACT), multiline=True))
    return table

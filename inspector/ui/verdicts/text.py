"""The words and marks of the screen of verdicts."""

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
_LONGEST_NAME = 56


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
    return Text("\n").join([first_line, Text(" ·").join(totals)])


def group_cells(group: Group, width: int, palette: Palette) -> Cells:
    count = len(group.results)
    arrow = "▾" if group.is_open else "▸"
    lead = f"{arrow} {count:,} {'case' if count == 1 else 'cases'}: {group.verdict}  "
    style = _style_of(group.verdict, palette) + Style(bold=True)
    return [(lead, style), (cell(group.summary, width - len(lead)), None)]


def result_cells(result: Result, width: int, palette: Palette) -> Cells:
    row = result.row
    verdict = ("  … running", palette.accent)
    if not result.is_running:
        verdict = (f"  {_marked(row.verdict)}", _style_of(row.verdict, palette))

    lead = f"{verdict[0]:<{len('  ✓ passes')}} "
    name = cell(row.name, min(len(row.name), _LONGEST_NAME, width - len(lead))) + "  "
    remark = f"run again; before: {result.before}" if result.before else reason_of(row)
    rest = cell(remark, width - len(lead) - len(name))
    return [(lead, verdict[1]), (name, None), (rest, palette.muted)]


def detail(result: Result, palette: Palette) -> RenderableType:
    """What went wrong comes first, since a low pane shows only a few lines."""
    row = result.row
    facts = {
        "why": row.why,
        "skipped": row.skipped,
        "remedy": row.remedy,
        "about": row.about,
        "first": row.first,
        "sent": row.sent,
        "headers": row.headers,
        "expected": row.expected,
        "got": row.came,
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

"""Arrows as rows of cells."""

from rich.cells import cell_len
from rich.style import Style

from inspector.export.sequence import Arrow, note_text
from inspector.ui.widgets.look import Palette, cell
from inspector.ui.widgets.row_list import Cells

_TIME, _WIDEST_LANES, _ROOM_FOR_NOTES = 8, 64, 28


def draw(title: str, arrows: list[Arrow], width: int, palette: Palette) -> list[Cells]:
    """Each row is `width` cells wide. An issuer's lane is on the client's left."""
    has_issuer = any(arrow.lane == "issuer" for arrow in arrows)
    span = max(10, min(_WIDEST_LANES, (width - _TIME - 3) // (1 + has_issuer)))
    beside = width - _TIME - (span + 1) * (1 + has_issuer) - 1
    gap = ("│" + " " * span, palette.muted)

    def row(*cells: tuple[str, Style | None]) -> Cells:
        return [*cells, (" " * (width - sum(cell_len(text) for text, _ in cells)), None)]

    names = (
        cell("issuer", span - 1) * has_issuer + cell("client", span + 2 * has_issuer - 4) + "server"
    )
    rows = [row((cell(title, width), palette.accent)), row((" " * _TIME + names, palette.muted))]
    for arrow in arrows:
        style = palette.bad if arrow.is_error else palette.good if arrow.is_response else None
        line, label = "╌" if arrow.is_response else "─", f" {cell(arrow.label, span - 5).rstrip()} "
        rest = line * (span - cell_len(label) - 2)
        is_rightward = arrow.is_outgoing == (arrow.lane == "server")
        body = [
            ("│", palette.muted),
            (f"{line}{label}{rest}▶" if is_rightward else f"◀{rest}{label}{line}", style),
        ]
        lanes = [*body, gap] if arrow.lane == "issuer" else [*[gap] * has_issuer, *body]
        cells = [
            (
                cell(_moment(arrow.time - arrows[0].time), _TIME - 1, right=True) + " ",
                palette.muted,
            ),
            *lanes,
            ("│", palette.muted),
        ]
        notes = [
            (
                f"! {note_text(each)}",
                palette.of_party(getattr(each, "party", "server"), getattr(each, "effect", "")),
            )
            for each in arrow.notes
        ]
        if notes and beside >= _ROOM_FOR_NOTES:
            cells.append((cell(f" {notes[0][0]}", beside), notes.pop(0)[1]))
        rows.append(row(*cells))
        for text, note_style in notes:
            if beside >= _ROOM_FOR_NOTES:
                rows.append(
                    row(
                        (" " * _TIME, None),
                        *[gap] * (1 + has_issuer),
                        ("│", palette.muted),
                        (cell(f" {text}", beside), note_style),
                    )
                )
                continue
            under = [("│", palette.muted), (cell(f" {text}", span), note_style)]
            lanes = [*under, gap] if arrow.lane == "issuer" else [*[gap] * has_issuer, *under]
            rows.append(row((" " * _TIME, None), *lanes, ("│", palette.muted)))
    return rows


def _moment(seconds: float) -> str:
    return (
        f"+{seconds * 1000:.1f}ms"
        if seconds < 0.1
        else f"+{seconds:.2f}s"
        if seconds < 100
        else f"+{seconds:.0f}s"
    )

"""Differences between two values, as lines."""

from rich.text import Text

from inspector.ui.widgets.look import Palette
from inspector.values.difference import Difference

_MOST_SHOWN = 100


def difference_lines(found: list[Difference], palette: Palette) -> list[Text]:
    """For each: where it is, the old value after a `-`, and the new one after a `+`."""
    lines = []
    for each in found[:_MOST_SHOWN]:
        remarks = "".join(f" · {text}" for text in (each.summary, each.consequence) if text)
        lines += [
            Text.assemble((each.path or "(all of it)", palette.accent), remarks),
            Text(f"  - {each.before}", palette.bad),
            Text(f"  + {each.after}", palette.good),
        ]

    if len(found) > _MOST_SHOWN:
        lines.append(Text(f"… and {len(found) - _MOST_SHOWN:,} more", palette.muted))
    return lines

"""All that a server says of one tool, resource, template or prompt, and the findings against it."""

import re
from itertools import islice
from typing import Any

from rich.style import Style
from rich.text import Text

from inspector.client.offers import Offer
from inspector.traffic.clauses import rule_in
from inspector.ui.browser.list_marks import ListMarks, Mark
from inspector.ui.widgets.difference_text import difference_lines
from inspector.ui.widgets.frame_text import frame_text
from inspector.ui.widgets.look import Palette, safe
from inspector.values.difference import entry_differences
from inspector.values.forms import choices_of
from inspector.values.lenient import dumps, messages_in
from inspector.values.schemas import Schema
from refserver.protocol.text import shorten

_SHOWN_BYTES = 6000
_SHOWN_ARGUMENTS = 100
_SHOWN_BRANCHES = 8
_SHOWN_ALREADY = ("name", "description", "uri", "uriTemplate", "arguments")
# A docstring has been wrapped once already: a long line whose sentence goes on in the next.
_WRAPPED_LINE = re.compile(r"^(.{59,}[^.:\n])\n(?=[^\s*#|-])", re.MULTILINE)


def offer_text(offer: Offer, revision: str, palette: Palette) -> Text:
    lines = [
        safe(shorten(offer.signature, 400), "bold"),
        description_of(offer),
    ]

    for problem in offer.findings(revision):
        name = problem.error_class.name
        level = rule_in(name, revision).level
        style = palette.bad if level == "MUST" else palette.warning
        lines.append(safe(f"! {name} ({level}): {problem.detail}", style))

    for name, field in islice(offer.fields.items(), _SHOWN_ARGUMENTS):
        lines.append(argument_line(offer.schema, name, field, name in offer.required, palette))

    for key, value in offer.entry.items():
        if key not in _SHOWN_ALREADY:
            is_nested = key.endswith("Schema") or key in ("frontmatter", "resources")
            shown = frame_text(dumps(value), palette, pretty=is_nested, limit=_SHOWN_BYTES)
            lines.append(Text.assemble(safe(shorten(f"{key} ", 80), palette.muted), shown))
    return Text("\n").join(line for line in lines if line)


def change_text(offer: Offer, marks: ListMarks, palette: Palette) -> Text:
    """What the latest change of the list has done to it, as whole lines. Empty if nothing."""
    match marks.of(offer):
        case Mark.ADDED:
            lines = [Text("+ The list before did not have it.", palette.good)]
        case Mark.REMOVED:
            lines = [Text("- The server no longer lists it.", palette.bad)]
        case Mark.CHANGED:
            earlier = marks.earlier_version_of(offer)
            found = entry_differences(earlier.entry, offer.entry)
            heading = Text("~ Changed since the list before:", palette.warning)
            lines = [heading, *difference_lines(found, palette)]
        case None:
            return Text()
    return Text("\n").join([*lines, Text(), Text()])


def description_of(offer: Offer, style: Style | str = "") -> Text:
    text = _WRAPPED_LINE.sub(r"\1 ", shorten(offer.about, _SHOWN_BYTES))
    return safe(text, style, multiline=True)


def argument_line(
    schema: Schema, name: str, part: Any, is_required: bool, palette: Palette
) -> Text:
    field = schema.resolved(part)
    facts = kind_of(schema, field)
    if not is_required:
        facts += ", optional"

    return Text.assemble(
        safe(shorten(f"  {name}", 100), palette.accent),
        safe(shorten(f" {facts}  ", 200), palette.muted),
        safe(shorten(str(field.get("description") or ""), 500)),
    )


def kind_of(schema: Schema, part: Any) -> str:
    field = schema.resolved(part)
    branches = messages_in(field.get("anyOf") or field.get("oneOf"))[:_SHOWN_BRANCHES]
    kinds = [_plain_kind_of(schema, branch) for branch in branches or [field]]
    return " | ".join(dict.fromkeys(kinds))


def _plain_kind_of(schema: Schema, part: Any) -> str:
    field = schema.resolved(part)
    stated = field.get("type")

    if choices_of(field):
        return " | ".join(str(value) for _, value in choices_of(field))
    if "const" in field:
        return str(field["const"])
    if isinstance(stated, list):
        return " | ".join(map(str, stated))
    return str(stated or "any")

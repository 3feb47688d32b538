"""All that a server says of one tool, resource, template or prompt, and the findings against it."""

from rich.text import Text

from inspector.client.offers import Offer
from inspector.ui.widgets.frame_text import frame_text
from inspector.ui.widgets.look import Palette, safe
from inspector.wire.clauses import rule_in
from inspector.wire.lenient import dumps, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_SHOWN_BYTES = 6000
_SHOWN_ALREADY = ("name", "description", "uri", "uriTemplate", "arguments")


def offer_text(offer: Offer, revision: str, palette: Palette) -> Text:
    lines = [
        safe(shorten(offer.signature, 400), "bold"),
        safe(shorten(offer.about, _SHOWN_BYTES), multiline=True),
    ]
    for problem in offer.findings(revision):
        level = rule_in(problem.error_class.name, revision).level
        style = palette.bad if level == "MUST" else palette.warning
        lines.append(safe(f"! {problem.error_class.name} ({level}): {problem.detail}", style))
    lines += [argument_line(offer, name, palette) for name in list(offer.fields)[:100]]
    for key, value in offer.entry.items():
        if key not in _SHOWN_ALREADY:
            shown = frame_text(
                dumps(value), palette, pretty=key.endswith("Schema"), limit=_SHOWN_BYTES
            )
            lines.append(Text.assemble(safe(shorten(f"{key} ", 80), palette.muted), shown))
    return Text("\n").join(line for line in lines if line)


def _kind_of(schema: Json) -> str:
    if isinstance(choices := schema.get("enum") or schema.get("type"), list):
        return " | ".join(map(str, choices))
    members = messages_in(schema.get("anyOf") or schema.get("oneOf"))
    named = (
        schema.get("type")
        or schema.get("const")
        or str(schema.get("$ref", "any")).rpartition("/")[2]
    )
    return " | ".join(map(_kind_of, members)) or str(named)


def argument_line(offer: Offer, name: str, palette: Palette) -> Text:
    field = offer.field(name)
    kind = _kind_of(field)
    facts = shorten(f" {kind}{'' if name in offer.required else ', optional'}  ", 200)
    about = shorten(str(field.get("description") or ""), 500)
    return Text.assemble(
        safe(shorten(f"  {name}", 100), palette.accent), safe(facts, palette.muted), safe(about)
    )

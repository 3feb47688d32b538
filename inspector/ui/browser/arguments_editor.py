import re

from textual.widgets.text_area import Selection

from inspector.checks import tools
from inspector.client.offers import Offer
from inspector.ui.widgets.json_editor import JsonEditor
from inspector.wire.examples import example
from inspector.wire.layout import compact, indented
from inspector.wire.lenient import text_of
from refserver.protocol import codec, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.text import as_sent

_MEMBER = re.compile(r' *("(?:[^"\\]|\\.)*"): *(?:"((?:[^"\\]|\\.)*)"?|([^,{\[\s]*))')


def required_only(offer: Offer) -> str:
    """A start that adds nothing the user did not ask for."""
    return indented({name: example(offer.field(name), offer.schema, 2) for name in offer.required})


class ArgumentsEditor(JsonEditor):
    """JSON with a member on each line. It sends what is typed, less the indentation."""

    def start(self, text: str) -> None:
        self.text = text
        self.select_value(0)

    @property
    def typed(self) -> bytes:
        return as_sent(compact(self.text.strip()))

    def fault(self, schema: object) -> tuple[str, bool] | None:
        """What is wrong, and whether it can be sent all the same."""
        try:
            value, _ = codec.decode(as_sent(self.text), json_limits.DEEPEST)
        except Problem as problem:
            line = as_sent(self.text).count(b"\n", 0, problem.offset or 0) + 1
            return f"line {line}: {problem.detail}", False
        return (
            (wrong.removeprefix(".").removeprefix(": "), True)
            if (wrong := tools.misfit(schema, value, ""))
            else None
        )

    def select_value(self, first_line: int) -> None:
        """The first plain value from that line on, so that typing replaces it."""
        for row in (
            each % self.document.line_count
            for each in range(first_line, first_line + self.document.line_count)
        ):
            if (found := _MEMBER.match(self.document[row])) and (found[2] is not None or found[3]):
                start, end = found.span(2 if found[2] is not None else 3)
                self.selection = Selection((row, start), (row, end))
                return

    @property
    def member(self) -> tuple[str, str] | None:
        """The name on the cursor's line, and what has been typed of its string value."""
        found = _MEMBER.match(self.document[self.cursor_location[0]])
        return found and (
            text_of(found[1]),
            "" if self.selected_text else text_of(f'"{found[2] or ""}"'),
        )

    def complete(self, value: str) -> None:
        if (found := _MEMBER.match(self.document[row := self.cursor_location[0]])) and found[
            2
        ] is not None:
            self.replace(
                indented(value)[1:-1],
                (row, found.start(2)),
                (row, found.end(2)),
                maintain_selection_offset=False,
            )

    def add(self, name: str, value: object) -> None:
        before = self.text.rstrip().removesuffix("}").rstrip()
        member = f"{indented(name)}: {indented(value)}".replace("\n", "\n  ")
        self.text = f"{before}{',' * (not before.endswith('{'))}\n  {member}\n}}"
        self.select_value(before.count("\n") + 1)

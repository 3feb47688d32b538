"""The editor for a call's arguments."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from textual.events import Paste
from textual.widgets.text_area import Selection

from inspector.client.offers import Offer
from inspector.ui.widgets.json_editor import JsonEditor
from inspector.values.examples import PLACEHOLDER, example_of_part
from inspector.values.json_source import pieces, text_of
from inspector.values.layout import compact, indented
from inspector.values.lenient import loads
from refserver.protocol import codec, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.text import as_sent

# A line with a plain value: a member of an object, or an item of an array.
_LINE = re.compile(
    r' *(?:(?P<name>"(?:[^"\\]|\\.)*"): *)?'
    r'(?:"(?P<string>(?:[^"\\]|\\.)*)"?|(?P<other>[^,{}\[\]\s]*))'
)


def required_only(offer: Offer) -> str:
    """A start that adds nothing the user did not ask for."""
    fields = offer.fields
    return indented(
        {name: example_of_part(offer.schema, fields.get(name, {})) for name in offer.required}
    )


class Container(NamedTuple):
    """An array or an object."""

    is_array: bool
    # The keys that lead to it. None stands for an item of an array.
    path: tuple[str | None, ...]
    # The positions of its brackets in the text.
    start: int
    end: int

    @property
    def is_an_item(self) -> bool:
        return self.path[-1:] == (None,)


class ArgumentsEditor(JsonEditor):
    """JSON with a value on each line. It sends what is typed, less the indentation."""

    def start(self, text: str) -> None:
        self.text = text
        self.select_value(0)
        self.call_after_refresh(self._show_from_the_top)

    def _show_from_the_top(self) -> None:
        """Before its first layout the editor has no height, and scrolls too far."""
        self.scroll_home(animate=False, immediate=True)
        self.scroll_cursor_visible()

    def on_resize(self) -> None:
        """On a small screen, the first result takes half of the editor's room."""
        self.call_after_refresh(self.scroll_cursor_visible)

    @property
    def typed(self) -> bytes:
        return as_sent(compact(self.text.strip()))

    def parsed(self) -> Any:
        """Raises ValueError with the line and the fault."""
        data = as_sent(self.text)
        try:
            value, _ = codec.decode(data, json_limits.DEEPEST)
        except Problem as problem:
            line = data.count(b"\n", 0, problem.offset or 0) + 1
            raise ValueError(f"line {line}: {problem.detail}") from None
        return value

    def select_value(self, first_line: int) -> None:
        """The first plain value from that line on, so that typing replaces it."""
        count = self.document.line_count
        for line in range(first_line, first_line + count):
            row = line % count
            found = _LINE.match(self.document[row])
            if found and (found["string"] is not None or found["other"]):
                start, end = found.span("other" if found["string"] is None else "string")
                self.selection = Selection((row, start), (row, end))
                return

    @property
    def is_on_placeholder(self) -> bool:
        return self.selected_text == PLACEHOLDER

    @property
    def is_on_an_empty_object(self) -> bool:
        return self.document[self.cursor_location[0]].endswith(("{}", "{},"))

    def on_paste(self, event: Paste) -> None:
        """A paste into a string is text, so its quotes, backslashes and lines are escaped."""
        (row, start), (end_row, end) = sorted(self.selection)
        found = _LINE.match(self.document[row])
        if found is None or found["string"] is None or end_row != row:
            return

        if found.start("string") <= start and end <= found.end("string"):
            # A terminal pastes each line end as a carriage return.
            text = re.sub(r"\r\n?", "\n", event.text)
            event.text = _within_quotes(text)

    @property
    def member(self) -> tuple[str, str] | None:
        """The name on the cursor's line, and what has been typed of its string value."""
        found = _LINE.match(self.document[self.cursor_location[0]])
        if found is None or found["name"] is None:
            return None

        typed = "" if self.selected_text else text_of(f'"{found["string"] or ""}"')
        return text_of(found["name"]), typed

    def complete(self, value: str) -> None:
        row = self.cursor_location[0]
        found = _LINE.match(self.document[row])
        if found and found["string"] is not None:
            start, end = found.span("string")
            source = _within_quotes(value)
            self.replace(source, (row, start), (row, end), maintain_selection_offset=False)

    def add_member(self, container: Container, name: str, value: object) -> None:
        self._insert(f"{indented(name)}: {indented(value)}", container)

    def add_item(self, array: Container, value: object) -> None:
        """A last item that is still the placeholder is selected instead."""
        items = self.text[: array.end].rstrip()
        if items.endswith(f' "{PLACEHOLDER}"'):
            self.select_value(items.count("\n"))
        else:
            self._insert(indented(value), array)

    def _insert(self, source: str, container: Container) -> None:
        """As the container's last entry."""
        text = self.text
        end = container.end
        opening_line = text[text.rfind("\n", 0, container.start) + 1 :]
        indent = " " * (len(opening_line) - len(opening_line.lstrip(" ")))

        before = text[:end].rstrip()
        comma = "" if before.endswith(("{", "[", ",")) else ","
        lines = f"\n{source}".replace("\n", f"\n{indent}  ")

        self.text = f"{before}{comma}{lines}\n{indent}{text[end:]}"

        first_row = before.count("\n") + 1
        self.select_value(first_row)

        # An empty object has no value to select, so the cursor goes between its brackets.
        if not first_row <= self.cursor_location[0] <= first_row + source.count("\n"):
            self.cursor_location = (first_row, len(self.document[first_row]) - 1)

    @property
    def _start_of_the_line(self) -> int:
        lines_before = self.text.split("\n")[: self.cursor_location[0]]
        return sum(len(line) + 1 for line in lines_before)

    @property
    def path(self) -> tuple[str | None, ...]:
        """The keys that lead to the object or the array that the cursor's line is in."""
        line_start = self._start_of_the_line
        around = (each for each in _containers_in(self.text) if each.start < line_start <= each.end)
        return next((each.path for each in around), ())

    def nearest_array(self) -> Container | None:
        """The innermost one that has the cursor's line, or else the next one, or else the first."""
        arrays = [each for each in _containers_in(self.text) if each.is_array]
        around = self._having_the_line(arrays)

        # At the end of a table's row, the next item is another row.
        line = self.document[self.cursor_location[0]]
        if line.strip() in ("]", "],") and around and around[0].is_an_item:
            del around[0]

        arrays.sort(key=lambda array: array.start)
        line_start = self._start_of_the_line
        later = [each for each in arrays if each.start > line_start]
        return next(iter(around or later or arrays), None)

    def objects_around(self) -> Iterator[tuple[Container, Any]]:
        """Those that have the cursor's line, innermost first, each with its value if it is JSON."""
        for container in self._having_the_line(_containers_in(self.text)):
            if not container.is_array:
                source = self.text[container.start : container.end + 1]
                yield container, loads(as_sent(source))

    def _having_the_line(self, containers: Iterable[Container]) -> list[Container]:
        line_start = self._start_of_the_line
        line_end = line_start + len(self.document[self.cursor_location[0]])
        return [each for each in containers if each.start <= line_end and each.end >= line_start]


def _within_quotes(text: str) -> str:
    return indented(text)[1:-1]


def _containers_in(text: str) -> Iterator[Container]:
    """Each comes before those that it is in."""
    # For each open bracket: its position, and the key of the value that is being read in it.
    starts: list[int] = []
    keys: list[str | None] = []
    latest_string = ""

    for position, word in pieces(text):
        if word in ("{", "["):
            starts.append(position)
            keys.append(None)
        elif word in ("}", "]") and starts:
            keys.pop()
            yield Container(word == "]", tuple(keys), starts.pop(), position)
        elif word == ":" and keys:
            keys[-1] = text_of(latest_string)
        elif word.startswith('"'):
            latest_string = word

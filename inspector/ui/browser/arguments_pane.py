"""The arguments editor, with the hints under it and its completions."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Static, TextArea

from inspector.client.offers import Offer
from inspector.ui.browser.arguments_editor import ArgumentsEditor, Container
from inspector.ui.browser.offer_text import argument_line, description_of, kind_of
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.values.examples import PLACEHOLDER, example_of_part
from inspector.values.forms import choices_of
from inspector.values.lenient import loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_TYPING_SECONDS = 0.15
_COMPLETION_SECONDS = 1
_LONGEST_HINT = 300

# Asks the server, with the params of `completion/complete`. It gives None if the server cannot.
Complete = Callable[[Json], Awaitable[Any]]


class _Member(NamedTuple):
    """One that can be added to an object."""

    container: Container
    name: str
    # Its part of the schema.
    part: Any

    @property
    def label(self) -> str:
        keys = [key for key in self.container.path if key is not None]
        return ".".join([*keys, self.name])


class ArgumentsPane(Vertical):
    BINDINGS = [Binding("tab", "go_on", show=False)]

    def __init__(
        self,
        title: str,
        offer: Offer,
        text: str,
        complete: Complete | None = None,
        last_sent: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.editor = ArgumentsEditor("arguments")
        self.editor.border_title = title
        self._text_at_start = text
        self._offer = offer
        self._complete = complete
        self._last_sent = {} if last_sent is None else last_sent

        self._hint = Static(id="hint", markup=False)
        self._completions: list[str] = []

    def compose(self) -> ComposeResult:
        yield self.editor
        yield self._hint
        yield Static(description_of(self._offer, Palette.of(self.app).muted), id="description")

    def on_mount(self) -> None:
        self.editor.start(self._text_at_start)

    def note_sent(self, arguments: Any) -> None:
        """Many of a server's tools take the same path or id, so the latest is offered again."""
        members = arguments.items() if isinstance(arguments, dict) else ()
        for name, value in members:
            if isinstance(value, str) and value != PLACEHOLDER:
                self._last_sent[name] = value

    @on(TextArea.Changed)
    @on(TextArea.SelectionChanged)
    def _changed(self) -> None:
        member = self.editor.member
        schema = self._offer.schema
        field = schema.part_at((*self.editor.path, member[0])) if member else {}

        # An optional choice is often a choice or null.
        branches = schema.parts_of(field, ("anyOf", "oneOf"))
        choices = [value for branch in branches for _, value in choices_of(branch)]
        if member and choices:
            self._offer_completions([each for each in choices if str(each).startswith(member[1])])
        elif member and member[0] in self._last_sent and self.editor.is_on_placeholder:
            self._offer_completions([self._last_sent[member[0]]])
        else:
            self._offer_completions([])
        self._ask_for_completions()

    # The hint.

    def _draw_hint(self) -> None:
        palette = Palette.of(self.app)
        lines = [self._verdict(palette), self._advice(palette)]
        self._hint.update(Text("\n").join(line for line in lines if line))

    def _verdict(self, palette: Palette) -> Text:
        try:
            fault = self._offer.misfit(self.editor.parsed())
        except ValueError as error:
            return safe(f"✗ {error}", palette.bad)

        if fault:
            return safe(f"! {fault}; you can still send it", palette.warning)
        return Text("✓ matches the schema" if self._offer.schema.root else "✓ JSON", palette.good)

    def _advice(self, palette: Palette) -> Text | None:
        member = self.editor.member
        if self._completions and self._wants_completion:
            text = f"tab completes: {' · '.join(self._completions)}"
            return safe(shorten(text, _LONGEST_HINT), palette.accent)

        schema = self._offer.schema
        around = schema.part_at(self.editor.path)
        fields = schema.fields_of(around)
        is_an_object = self.editor.is_on_an_empty_object
        if member and member[0] in fields and not is_an_object:
            name = member[0]
            is_required = name in schema.required_of(around)
            return argument_line(schema, name, fields[name], is_required, palette)

        array = self.editor.nearest_array() if member is None and not is_an_object else None
        if array and array.is_an_item:
            return Text("ctrl+n adds another item, or on the line of ] another row", palette.muted)
        if array:
            return Text("ctrl+n adds another item", palette.muted)

        left_out = [each.label for each in self._left_out()]
        if left_out:
            return safe(shorten(f"ctrl+t adds {', '.join(left_out)}", _LONGEST_HINT), palette.muted)
        return None

    # Completions.

    @property
    def _wants_completion(self) -> bool:
        """Any other selected value is whole, and tab goes past it."""
        is_open = self.editor.is_on_placeholder or not self.editor.selected_text
        return self.editor.member is not None and is_open

    def _offer_completions(self, values: list[Any]) -> None:
        member = self.editor.member
        texts = [each for each in values if isinstance(each, str)]

        # A value that is one of them is complete.
        is_complete = member is not None and member[1] in texts
        self._completions = [] if is_complete else list(dict.fromkeys(texts))
        self._draw_hint()

    @work(group="completion", exclusive=True)
    async def _ask_for_completions(self) -> None:
        await asyncio.sleep(_TYPING_SECONDS)
        await self._fetch_completions()

    async def _fetch_completions(self) -> None:
        member = self.editor.member
        if member is None or self._offer.reference is None or self._complete is None:
            return

        name, value = member
        typed = loads(self.editor.typed)
        members = typed.items() if isinstance(typed, dict) else ()
        others = {key: each for key, each in members if key != name and isinstance(each, str)}

        params = {
            "ref": self._offer.reference,
            "argument": {"name": name, "value": value},
            "context": {"arguments": others},
        }
        values = await self._complete(params)
        if isinstance(values, list) and values:
            self._offer_completions(values)

    async def action_go_on(self) -> None:
        """Take the first completion, or go to the next value, or else to the next pane."""
        # The key may have come sooner than the server's completions.
        if self._wants_completion and not self._completions:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._fetch_completions(), _COMPLETION_SECONDS)

        if self._wants_completion and self._completions:
            self.editor.complete(self._completions[0])
            return

        row = self.editor.cursor_location[0]
        self.editor.select_value(row + 1)
        if self.editor.cursor_location[0] <= row:
            self.screen.focus_next()

    # Adding.

    def _left_out(self) -> list[_Member]:
        """Of the object at the cursor, and then of those that it is in."""
        schema = self._offer.schema
        members = []
        for container, value in self.editor.objects_around():
            given = value if isinstance(value, dict) else {}
            fields = schema.fields_of(schema.part_at(container.path))
            members += [
                _Member(container, name, part) for name, part in fields.items() if name not in given
            ]
        return members

    @work
    async def add_argument(self) -> None:
        members = self._left_out()
        if not members:
            self.notify("There is nothing to add to the object at the cursor.", timeout=2)
            return

        schema = self._offer.schema
        choices = []
        for member in members:
            field = schema.resolved(member.part)
            about = f"{kind_of(schema, field)}  {field.get('description') or ''}"
            choices.append((member.label, about))

        index = await self.app.push_screen_wait(Picker("Add an argument", choices))
        if index is not None:
            container, name, part = members[index]
            self.editor.add_member(container, name, example_of_part(schema, part))

    def add_item(self) -> None:
        array = self.editor.nearest_array()
        if array is None:
            self.notify("There is no array here. ctrl+t adds an optional argument.", timeout=3)
            return

        schema = self._offer.schema
        item = schema.part_at((*array.path, None))
        self.editor.add_item(array, example_of_part(schema, item))

"""The arguments editor, with the hints under it and its completions."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static, TextArea

from inspector.client.offers import Offer
from inspector.ui.browser.arguments_editor import ArgumentsEditor
from inspector.ui.browser.offer_text import argument_line
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.wire.examples import PLACEHOLDER, example_of_part
from inspector.wire.lenient import loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_TYPING_SECONDS = 0.15
_COMPLETION_SECONDS = 1
_LONGEST_HINT = 300

# Asks the server, with the params of `completion/complete`. It gives None if the server cannot.
Complete = Callable[[Json], Awaitable[Any]]


class ArgumentsPane(Vertical):
    def __init__(self, offer: Offer, complete: Complete) -> None:
        super().__init__(id="asking")
        self.editor = ArgumentsEditor("arguments")
        self._offer = offer
        self._complete = complete
        self._hint = Static(id="hint", markup=False)
        self._completions: list[str] = []

    def compose(self) -> ComposeResult:
        yield self.editor
        yield self._hint

    def edit(self, title: str, text: str, offer: Offer) -> None:
        self._offer = offer
        self.editor.border_title = title
        self.editor.start(text)
        self.display = True
        self.editor.focus()

    @on(TextArea.Changed)
    @on(TextArea.SelectionChanged)
    def _changed(self) -> None:
        member = self.editor.member
        choices = self._offer.field(member[0]).get("enum") if member else None
        if member and isinstance(choices, list):
            self._offer_completions([each for each in choices if str(each).startswith(member[1])])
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
        if self._completions:
            text = f"tab completes: {' · '.join(self._completions)}"
            return safe(shorten(text, _LONGEST_HINT), palette.accent)
        if member and member[0] in self._offer.fields:
            return argument_line(self._offer, member[0], palette)

        if member is None and self.editor.nearest_array():
            return Text("ctrl+n adds an item", palette.muted)

        left_out = self._left_out()
        if left_out:
            return safe(shorten(f"ctrl+t adds {', '.join(left_out)}", _LONGEST_HINT), palette.muted)
        return None

    # Completions.

    def _offer_completions(self, values: list[Any]) -> None:
        member = self.editor.member
        texts = [each for each in values if isinstance(each, str)]

        # A value that is one of them is complete.
        is_complete = member is not None and member[1] in texts
        self._completions = [] if is_complete else texts
        self._draw_hint()

    @work(group="completion", exclusive=True)
    async def _ask_for_completions(self) -> None:
        await asyncio.sleep(_TYPING_SECONDS)
        await self._fetch_completions()

    async def _fetch_completions(self) -> None:
        member = self.editor.member
        if member is None or self._offer.reference is None:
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
        if isinstance(values, list):
            self._offer_completions(values)

    async def go_on(self) -> bool:
        """Take the first completion, or go to the next value. Returns False after the last."""
        selected = self.editor.selected_text
        is_placeholder = selected == PLACEHOLDER and self._offer.reference is not None
        wants_completion = self.editor.member is not None and (is_placeholder or not selected)

        # The key may have come sooner than the server's completions.
        if wants_completion and not self._completions:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._fetch_completions(), _COMPLETION_SECONDS)

        if wants_completion and self._completions:
            self.editor.complete(self._completions[0])
            return True

        row = self.editor.cursor_location[0]
        self.editor.select_value(row + 1)
        return self.editor.cursor_location[0] > row

    # Adding.

    def _left_out(self) -> list[str]:
        typed = loads(self.editor.typed)
        given = typed if isinstance(typed, dict) else {}
        return [name for name in self._offer.fields if name not in given]

    @work
    async def add_argument(self) -> None:
        names = self._left_out()
        if not names:
            self.notify("Every argument is there already.", timeout=2)
            return

        offer = self._offer
        choices = [(name, str(offer.field(name).get("description") or "")) for name in names]
        index = await self.app.push_screen_wait(Picker("Add an argument", choices))
        if index is not None:
            name = names[index]
            self.editor.add(name, example_of_part(offer.schema, offer.fields[name]))

    def add_item(self) -> None:
        array = self.editor.nearest_array()
        if array is None:
            self.notify("There is no array here. ctrl+t adds an optional argument.", timeout=3)
            return

        schema = self._offer.schema
        part: Any = schema.root
        for key in (*array.path, None):
            part = schema.items_of(part) if key is None else schema.fields_of(part).get(key, {})
        self.editor.add_item(array, example_of_part(schema, part))

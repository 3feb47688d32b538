"""A server's question as a form."""

import json
from typing import Any

import jsonschema_rs
from rich.segment import Segment
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Button, Input, Select, SelectionList, Static

from inspector.client.offers import Offer
from inspector.ui.widgets.look import Palette, safe
from inspector.wire.forms import choices_of, label_of
from inspector.wire.lenient import dig, dumps
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten, visible

_MOST_FIELDS = 100
_MOST_CHOICES = 1000
_LONGEST_TEXT = 2000
_YES_OR_NO = [("yes", True), ("no", False)]
_FORMATS = ("email", "uri", "date", "date-time")
_LEFT_OUT = object()


def has_a_form(question: Json) -> bool:
    """Any other question is answered in JSON."""
    form = Offer.of_form(dig(question, "params", "requestedSchema"))
    return question.get("method") == "elicitation/create" and len(form.fields) <= _MOST_FIELDS


class _Choices(SelectionList[int]):
    def render_line(self, y: int) -> Strip:
        """Textual marks every item with an X, and tells the chosen ones only by their colour."""
        line = super().render_line(y)
        index = self.scroll_offset.y + y
        if index in self.selected or index >= self.option_count:
            return line

        left_edge, mark, *rest = line
        return Strip([left_edge, Segment(" ", mark.style), *rest])


class _Field:
    """One field's widget. A choice is kept by its index, since outside values may be anything."""

    def __init__(self, form: Offer, name: str) -> None:
        self.name = name
        self._form = form
        self._schema = form.field(name)
        self._choices: list[tuple[str, Any]] = []
        self.widget = self._new_widget()

    def _new_widget(self) -> Widget:
        schema = self._schema
        default = schema.get("default")
        is_list = schema.get("type") == "array"

        self._choices = choices_of(schema.get("items") if is_list else schema)[:_MOST_CHOICES]
        if schema.get("type") == "boolean":
            self._choices = _YES_OR_NO
        titles = [safe(shorten(title, 200)) for title, _ in self._choices]
        values = [value for _, value in self._choices]

        if is_list and values:
            chosen = default if isinstance(default, list) else []
            rows = [(title, at, values[at] in chosen) for at, title in enumerate(titles)]
            return _Choices(*rows, compact=True)

        if values:
            index = values.index(default) if default in values else Select.NULL
            options = [(title, at) for at, title in enumerate(titles)]
            return Select(options, prompt="(not chosen)", value=index, compact=True)

        return Input(visible(self._text_of_default), compact=True)

    @property
    def _text_of_default(self) -> str:
        default = self._schema.get("default")
        if default is None or isinstance(default, str):
            return default or ""
        return dumps(default).decode(errors="replace")

    def label(self, palette: Palette) -> Text:
        facts = ["required" if self.name in self._form.required else "optional"]
        if isinstance(self.widget, Input):
            facts.insert(0, str(self._schema.get("format") or self._schema.get("type") or "text"))
        for keyword, word in (("minimum", "from"), ("maximum", "up to")):
            if keyword in self._schema:
                facts.append(f"{word} {self._schema[keyword]}")

        title = safe(shorten(label_of(self.name, self._schema), 200), "bold")
        about = f"  {', '.join(facts)}  {self._schema.get('description') or ''}"
        return Text.assemble(title, safe(shorten(about.rstrip(), 400), palette.muted))

    @property
    def format_fault(self) -> str | None:
        """In JSON Schema a format is only a note, but a form's server may well enforce it."""
        wanted = self._schema.get("format")
        if wanted not in _FORMATS or not isinstance(self.value, str):
            return None

        fits = jsonschema_rs.is_valid({"format": wanted}, self.value, validate_formats=True)
        return None if fits else f"{self.name}: it is not of the format {wanted}"

    @property
    def value(self) -> Any:
        widget = self.widget
        if isinstance(widget, Select):
            return _LEFT_OUT if widget.selection is None else self._choices[widget.selection][1]

        if isinstance(widget, SelectionList):
            is_given = (
                widget.selected or "default" in self._schema or self.name in self._form.required
            )
            return (
                [self._choices[at][1] for at in sorted(widget.selected)] if is_given else _LEFT_OUT
            )

        assert isinstance(widget, Input)
        if not widget.value:
            return _LEFT_OUT
        if widget.value == visible(self._text_of_default):
            return self._schema["default"]
        return json.loads(self._form.typed(self.name, widget.value).decode(errors="replace"))


class QuestionForm(Vertical):
    class Answered(Message):
        def __init__(self, answer: Json) -> None:
            super().__init__()
            self.answer = answer

    def __init__(self, question: Json) -> None:
        super().__init__(id="question", classes="pane")
        self.border_title = "Your answer"
        self._params = question.get("params")
        self._form = Offer.of_form(dig(self._params, "requestedSchema"))
        self._fields = [_Field(self._form, name) for name in self._form.fields]

        self._fault = Static(markup=False)
        # The content that the user has been warned of. To accept it again is to send it anyway.
        self._warned_of: Json | None = None

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        message = shorten(f"The server asks: {dig(self._params, 'message')}", _LONGEST_TEXT)
        url = dig(self._params, "url")

        with VerticalScroll(can_focus=False):
            yield Static(safe(message, palette.accent, multiline=True))
            if url:
                yield Static(safe(shorten(f"Accept, if you will open {url}", _LONGEST_TEXT)))
            for field in self._fields:
                yield Static(field.label(palette))
                yield field.widget

        yield self._fault
        with Horizontal(id="actions"):
            yield Button("Accept ^s", id="accept", compact=True, variant="primary")
            yield Button("Decline ^x", id="decline", compact=True)
            yield Button("Cancel esc", id="cancel", compact=True)

    def on_mount(self) -> None:
        self._fault.display = False
        (self._fields[0].widget if self._fields else self.query_one("#accept")).focus()

    @on(Input.Submitted)
    def _go_on(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.focus_next()

    def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        self.answer(event.button.id or "cancel")

    def answer(self, action: str) -> None:
        if action != "accept" or dig(self._params, "requestedSchema") is None:
            self.post_message(self.Answered({"action": action}))
            return

        values = {field.name: field.value for field in self._fields}
        content = {name: value for name, value in values.items() if value is not _LEFT_OUT}
        format_faults = (field.format_fault for field in self._fields)
        fault = self._form.misfit(content) or next(filter(None, format_faults), None)

        if fault and content != self._warned_of:
            self._warned_of = content
            text = f"! {fault}; accept again to send it anyway"
            self._fault.update(safe(text, Palette.of(self.app).warning))
            self._fault.display = True
            self._focus_field_of(fault)
        else:
            self.post_message(self.Answered({"action": action, "content": content}))

    def _focus_field_of(self, fault: str) -> None:
        for field in self._fields:
            if fault.startswith((f"{field.name}:", f'"{field.name}" is')):
                field.widget.focus()
                self.call_after_refresh(field.widget.scroll_visible)

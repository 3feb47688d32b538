"""A server's question as a form."""

import json
from typing import Any

import jsonschema_rs
from rich.segment import Segment
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalGroup, VerticalScroll
from textual.events import DescendantFocus, Key
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Button, Input, Select, SelectionList, Static

from inspector.checks.tools import misfit
from inspector.client.offers import Offer
from inspector.ui.widgets.look import Palette, safe
from inspector.values.forms import choices_of, label_of
from inspector.values.lenient import dig, dumps
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten, visible

_MOST_FIELDS = 100
_MOST_CHOICES = 1000
_LONGEST_TEXT = 2000
_LONGEST_SUMMARY = 200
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


class _Choice(Select[int]):
    """A letter takes the next choice that starts with it, as `y` and `n` do for yes and no."""

    def __init__(self, titles: list[Text], chosen: int | None) -> None:
        options = [(title, at) for at, title in enumerate(titles)]
        value = Select.NULL if chosen is None else chosen
        super().__init__(options, prompt="(not chosen)", value=value, compact=True)
        self._initials = [title.plain[:1].lower() for title in titles]

    def on_key(self, event: Key) -> None:
        letter = (event.character or "").lower()
        matches = [at for at, initial in enumerate(self._initials) if initial == letter]
        if self.expanded or not matches or not letter.strip():
            return

        event.stop()
        later = [at for at in matches if self.selection is not None and at > self.selection]
        self.value = (later or matches)[0]


class _Field:
    """One field's widget. A choice is kept by its index, since outside values may be anything."""

    def __init__(self, form: Offer, name: str) -> None:
        self.name = name
        self._form = form
        self._schema = form.field(name)
        self._choices: list[tuple[str, Any]] = []
        self.widget = self._new_widget()
        self.warning = Static(markup=False, classes="warning")
        self.warning.display = False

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
            return _Choice(titles, values.index(default) if default in values else None)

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
    def fault(self) -> str | None:
        value = self.value
        if value is _LEFT_OUT:
            return "it is required" if self.name in self._form.required else None

        # In JSON Schema a format is only a note, but a form's server may well enforce it.
        wanted = self._schema.get("format")
        if wanted in _FORMATS:
            if not jsonschema_rs.is_valid({"format": wanted}, value, validate_formats=True):
                return f"it is not of the format {wanted}"

        fault = misfit(self._schema, value, "")
        return fault and fault.removeprefix(": ")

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
        super().__init__(classes="pane question")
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
                label = Static(field.label(palette))
                yield VerticalGroup(label, field.widget, field.warning)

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
        if content != self._warned_of and self._warn_of_faults(content):
            self._warned_of = content
        else:
            self.post_message(self.Answered({"action": action, "content": content}))

    def _warn_of_faults(self, content: Json) -> bool:
        """Each field's fault goes under it. Returns whether there is any."""
        style = Palette.of(self.app).warning
        faulty = []
        for field in self._fields:
            fault = field.fault
            field.warning.update(safe(f"! {fault}", style))
            field.warning.display = fault is not None
            if fault:
                faulty.append(field)

        names = ", ".join(field.name for field in faulty)
        summary = f"see {names}" if faulty else self._form.misfit(content)
        if summary is None:
            return False

        text = f"! {shorten(summary, _LONGEST_SUMMARY)}; accept again to send it anyway"
        self._fault.update(safe(text, style))
        self._fault.display = True
        if faulty:
            faulty[0].widget.focus()
            self.call_after_refresh(_reveal, faulty[0].widget)
        return True

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        self.call_after_refresh(_reveal, event.widget)


def _reveal(widget: Widget) -> None:
    """A field is scrolled into sight together with its label and its warning."""
    if isinstance(widget.parent, VerticalGroup):
        widget.parent.scroll_visible(animate=False)

"""The screen on which frames are read whole, one at a time."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import NamedTuple

import click
from textual import work
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Input

from inspector.traffic.events import Event, Frame, Report
from inspector.ui.viewer.contents import Content, contents_in
from inspector.ui.viewer.images import show_images
from inspector.ui.viewer.pane import FramePane
from inspector.ui.viewer.rows import unfolded
from inspector.ui.widgets.exporting import write_new
from inspector.ui.widgets.frame_text import kind_of
from inspector.ui.widgets.look import safe
from inspector.ui.widgets.picker import Picker
from inspector.values.lenient import loads
from refserver.protocol.text import as_sent, visible

# In bytes.
_SLOW_TO_SEARCH = 1_000_000


class Document(NamedTuple):
    title: str
    data: bytes
    is_json: bool = True


def documents_of(events: list[Event]) -> list[Document]:
    frames = []
    reports = []

    for event in events:
        if isinstance(event, Report):
            text = event.traceback or event.exception
            reports.append(Document("Report", as_sent(text), is_json=False))
        elif isinstance(event, Frame) and (event.text or event.base64):
            arrow = "→" if event.direction == "to-server" else "←"
            frames.append(Document(f"{arrow} {kind_of(event)}", event.data))
    return frames + reports


class Viewer(Screen[None]):
    BINDINGS = [
        Binding("slash", "search", "Search", priority=True),
        Binding("n", "find(1)", "Next"),
        Binding("N", "find(-1)", "Previous", show=False),
        Binding("left", "turn(-1)", "Frame", key_display="←→", priority=True),
        Binding("right", "turn(1)", show=False, priority=True),
        Binding("r", "raw", "Raw"),
        Binding("i", "images", "Image"),
        Binding("p", "pager", "Pager"),
        Binding("s", "save", "Save"),
        Binding("escape,q", "back", "Back"),
    ]
    AUTO_FOCUS = "#frame"

    def __init__(self, documents: list[Document]) -> None:
        super().__init__()
        self._documents = documents
        self._at = len(documents) - 1
        self.pane = FramePane("frame")
        self._search = Input(placeholder="Search", compact=True, id="filter")

    def compose(self) -> ComposeResult:
        self._search.display = False
        yield self.pane
        yield self._search
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.action_turn(0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "images":
            return b'"image/' in self.pane.data or b'"image\\/' in self.pane.data
        if action == "turn" and len(self._documents) == 1:
            return False
        return action == "back" or self.focused is not self._search

    def action_turn(self, step: int) -> None:
        self._at = (self._at + step) % len(self._documents)
        title, data, is_json = self._documents[self._at]
        self.pane.border_title = safe(
            f"{title} · {len(data):,} bytes · {self._at + 1} of {len(self._documents)}"
        )
        self.pane.load(data, is_json=is_json)
        self.refresh_bindings()

    def action_raw(self) -> None:
        self.pane.is_raw = not self.pane.is_raw
        self.action_turn(0)

    def action_search(self) -> None:
        self._search.display = True
        self.set_focus(self._search)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.pane.needle = event.value
        self.action_back()
        self.action_find(1)

    def action_find(self, step: int) -> None:
        if not self.pane.needle:
            return

        if len(self.pane.data) > _SLOW_TO_SEARCH:
            self.pane.border_subtitle = "searching…"
            self.call_after_refresh(self._find, step)
        else:
            self._find(step)

    def _find(self, step: int) -> None:
        if not self.pane.find(step):
            self.notify("No match in this frame.", timeout=2)
        self.pane.show_count()

    def action_back(self) -> None:
        if self._search.display:
            self._search.display = False
            self.set_focus(self.pane)
        else:
            self.dismiss()

    @property
    def _contents(self) -> list[Content]:
        return list(dict.fromkeys(contents_in(loads(self.pane.data))))

    @work
    async def action_save(self) -> None:
        frame_type = "application/json" if self.pane.is_json else "text/plain"
        frame = Content(frame_type, self.pane.data, "the whole frame, byte for byte")
        contents = [*self._contents, frame]

        index: int | None = 0
        if len(contents) > 1:
            choices = [(each.media_type, _size_and_name(each)) for each in contents]
            index = await self.app.push_screen_wait(Picker("Save", choices))
        if index is None:
            return

        try:
            path = write_new([contents[index].data], contents[index].extension)
            self.notify(f"Saved as {path}", markup=False)
        except OSError as error:
            self.notify(visible(f"Not saved: {error}"), severity="error", markup=False)

    def action_pager(self) -> None:
        self._outside(partial(click.echo_via_pager, "\n".join(unfolded(self.pane.all_rows()))))

    def action_images(self) -> None:
        self._outside(partial(show_images, self._contents))

    def _outside(self, use_terminal: Callable[[], None]) -> None:
        try:
            with self.app.suspend(), redirect_stdout(sys.__stdout__):
                use_terminal()
        except SuspendNotSupported:
            self.notify("This terminal cannot do that; s saves the frame.")


def _size_and_name(content: Content) -> str:
    return f"{len(content.data):,} bytes  {content.uri}"

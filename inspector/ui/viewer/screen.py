"""The screen on which frames are read whole, one at a time."""

import base64
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import click
from rich.console import Console
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer, Input

from inspector.ui.viewer.pane import FramePane
from inspector.ui.viewer.rows import unfolded
from inspector.ui.widgets.exporting import write_new
from inspector.ui.widgets.frame_text import kind_of
from inspector.ui.widgets.look import safe
from inspector.wire.lenient import dig, loads
from refserver.events.types import Event, Frame, Report
from refserver.protocol.text import as_sent, visible

_MOST_IMAGES = 10


class Document(NamedTuple):
    title: str
    data: bytes
    is_json: bool = True


def documents_of(events: list[Event]) -> list[Document]:
    reports = [
        Document("Report", as_sent(each.traceback or each.exception), False)
        for each in events
        if isinstance(each, Report)
    ]
    frames = [each for each in events if isinstance(each, Frame) and (each.text or each.base64)]
    return [
        *(
            Document(f"{'→' if each.direction == 'to-server' else '←'} {kind_of(each)}", each.data)
            for each in frames
        ),
        *reports,
    ]


def images_in(value: Any) -> list[str]:
    """In base64."""
    if str(dig(value, "mimeType")).startswith("image/") and isinstance(
        data := value.get("data") or value.get("blob"), str
    ):
        return [data]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [image for each in inner for image in images_in(each)]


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
        self._documents, self._at = documents, len(documents) - 1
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
        if self.pane.needle and not self.pane.find(step):
            self.notify("No match in this frame.", timeout=2)

    def action_back(self) -> None:
        if self._search.display:
            self._search.display = False
            self.set_focus(self.pane)
        else:
            self.dismiss()

    def action_save(self) -> None:
        try:
            self.notify(
                f"Saved as {write_new([self.pane.data], 'json' if self.pane.is_json else 'txt')}",
                markup=False,
            )
        except OSError as error:
            self.notify(visible(f"Not saved: {error}"), severity="error", markup=False)

    def action_pager(self) -> None:
        self._outside(partial(click.echo_via_pager, "\n".join(unfolded(self.pane.all_rows()))))

    def action_images(self) -> None:
        self._outside(partial(_show_images, images_in(loads(self.pane.data))[:_MOST_IMAGES]))

    def _outside(self, use_terminal: Callable[[], None]) -> None:
        try:
            with self.app.suspend(), redirect_stdout(sys.__stdout__):
                use_terminal()
        except SuspendNotSupported:
            self.notify("This terminal cannot do that; s saves the frame.")


def _show_images(images: list[str]) -> None:
    # The import queries the terminal's graphics, which works only while suspended.
    from PIL import Image, ImageFile
    from textual_image import renderable

    ImageFile.LOAD_TRUNCATED_IMAGES = True  # as browsers do, it then overlooks a damaged side chunk
    (console := Console()).clear()
    for data in images:
        try:
            picture = Image.open(
                io.BytesIO(base64.b64decode(data)), formats=["PNG", "JPEG", "GIF", "WEBP"]
            )
            console.print(
                f"{picture.format}, {picture.width} by {picture.height}",
                renderable.Image(
                    picture, "auto", min(console.height - 3, max(2, picture.height // 8))
                ),
            )
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            console.print(
                f"This is not a readable PNG, JPEG, GIF or WebP image ({type(error).__name__})."
            )
    click.pause("Press any key to go back.")

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from inspector.capture.model import CapturedExchange
from inspector.ui.overview import detail_text
from inspector.ui.widgets.look import Palette


class DetailPane(VerticalScroll):
    def __init__(self) -> None:
        super().__init__(id="detail", classes="pane")
        self.border_title = "Detail"
        self.is_pretty = True
        self._shown: CapturedExchange | None = None
        self._parts = {
            name: Static(id=name, markup=False)
            for name in ("summary", "request", "response", "reports-text")
        }

    def compose(self) -> ComposeResult:
        yield self._parts["summary"]
        yield Container(self._parts["request"], self._parts["response"], id="frames")
        yield self._parts["reports-text"]

    def show(self, exchange: CapturedExchange) -> None:
        events, left_out = detail_text.load_events(exchange)
        palette = Palette.of(self.app)
        self.border_title, self.border_subtitle = "Detail", "pretty" if self.is_pretty else "raw"
        self._fill(
            detail_text.summary(
                exchange,
                events,
                palette,
                width - 6 if (width := self.app.size.width) < 120 else None,
            ),
            detail_text.frames(events, "to-server", left_out, palette, pretty=self.is_pretty),
            detail_text.frames(events, "to-client", left_out, palette, pretty=self.is_pretty),
            detail_text.reports(events, palette),
        )
        if exchange is not self._shown:
            self._shown = exchange
            self.scroll_home(animate=False)

    def show_text(self, title: str, text: Text) -> None:
        self._shown, self.border_title, self.border_subtitle = None, title, ""
        self._fill(text, Text(), Text(), Text())

    def _fill(self, *texts: Text) -> None:
        for part, text in zip(self._parts.values(), texts, strict=True):
            part.display = bool(text)
            part.update(text)

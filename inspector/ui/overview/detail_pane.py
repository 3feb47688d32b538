"""The pane that shows the selected exchange."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Container, VerticalScroll
from textual.widgets import Static

from inspector.capture.model import CapturedExchange
from inspector.ui.overview import detail_text
from inspector.ui.widgets.look import Palette

# A screen with fewer columns than this is narrow.
_WIDE_SCREEN = 120
# The columns that the pane's border, padding and scrollbar take.
_MARGINS = 6


class DetailPane(VerticalScroll):
    def __init__(self) -> None:
        super().__init__(id="detail", classes="pane")
        self.border_title = "Detail"
        self.is_pretty = True
        self._shown: CapturedExchange | None = None

        self._summary = Static(id="summary", markup=False)
        self._request = Static(id="request", markup=False)
        self._response = Static(id="response", markup=False)
        self._reports = Static(id="reports-text", markup=False)

    def compose(self) -> ComposeResult:
        yield self._summary
        yield Container(self._request, self._response, id="frames")
        yield self._reports

    def show(self, exchange: CapturedExchange) -> None:
        events, left_out = detail_text.load_events(exchange)
        palette = Palette.of(self.app)
        pretty = self.is_pretty

        self.border_title = "Detail"
        self.border_subtitle = "pretty" if pretty else "raw"

        width = self.app.size.width
        narrow_width = width - _MARGINS if width < _WIDE_SCREEN else None

        summary = detail_text.summary(exchange, events, palette, narrow_width)
        request = detail_text.frames(events, "to-server", left_out, palette, pretty=pretty)
        response = detail_text.frames(events, "to-client", left_out, palette, pretty=pretty)
        reports = detail_text.reports(events, palette)

        _fill(self._summary, summary)
        _fill(self._request, request)
        _fill(self._response, response)
        _fill(self._reports, reports)

        if exchange is not self._shown:
            self._shown = exchange
            self.scroll_home(animate=False)

    def show_text(self, title: str, text: Text) -> None:
        self._shown = None
        self.border_title = title
        self.border_subtitle = ""

        _fill(self._summary, text)
        for part in (self._request, self._response, self._reports):
            _fill(part, Text())


def _fill(part: Static, text: Text) -> None:
    part.display = bool(text)
    part.update(text)

"""The screen that lists a probe's causes and cases."""

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.message import Message
from textual.widgets import Footer, Static

from inspector.ui.verdicts import text
from inspector.ui.verdicts.model import Group, Result, Results, reason_of
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.row_list import Cells, RowList
from inspector.ui.widgets.steady_keys import SteadyKeys

Line = Group | Result


class _Lines(RowList[Line]):
    def __init__(self) -> None:
        super().__init__("Causes and cases", [], "no case has run", "verdicts")
        # The results that stand under the line of their group.
        self.nested: set[Result] = set()

    def cells(self, row: Line, line: int, width: int, palette: Palette) -> Cells:
        if isinstance(row, Group):
            return text.group_cells(row, width, palette)
        return text.result_cells(row, width, palette, is_nested=row in self.nested)

    def show_count(self) -> None:
        """The totals are in the title, and a count of lines would only confuse."""


class VerdictScreen(SteadyKeys[None]):
    BINDINGS = [
        Binding("enter", "open", "Frames or unfold"),
        Binding("r", "again", "Run again"),
        Binding("slash", "find", "Find"),
        Binding("escape,P", "app.pop_screen", "All traffic"),
        Binding("q", "app.quit", "Quit"),
    ]
    AUTO_FOCUS = "#verdicts"

    class Opened(Message):
        def __init__(self, result: Result) -> None:
            super().__init__()
            self.result = result

    class Repeated(Message):
        def __init__(self, result: Result) -> None:
            super().__init__()
            self.result = result

    def __init__(self, results: Results, selected: Result | None = None) -> None:
        """With nothing `selected`, it starts on the worst result."""
        super().__init__()
        self.results = results
        self._line: Line | None = selected

        self._title = Static(id="status", markup=False)
        self._lines = _Lines()
        self._facts = Static(markup=False)
        self._detail = VerticalScroll(self._facts, id="detail", classes="pane")

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._lines
        yield self._detail
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        groups = self.results.groups
        if isinstance(self._line, Result):
            self._select(self._line)
        elif groups:
            self._select(groups[0].worst)
        else:
            self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    @property
    def selected(self) -> Result | None:
        """A group stands for its worst result."""
        return self._line.worst if isinstance(self._line, Group) else self._line

    def _select(self, result: Result) -> None:
        for group in self.results.groups:
            group.is_open |= result in group.results
        self._line = result
        self.redraw()

    def redraw(self) -> None:
        lines: list[Line] = []
        for group in self.results.groups:
            if len(group.results) == 1:
                lines += group.results
            elif group.is_open:
                lines += [group, *group.results]
                self._lines.nested.update(group.results)
            else:
                lines.append(group)
        self._lines.rows[:] = lines

        cursor = lines.index(self._line) if self._line else None
        self._lines.show(cursor, reveal=cursor)
        self._title.update(text.title(self.results, Palette.of(self.app), self.app.size.width))
        self._draw_detail()

    def _draw_detail(self) -> None:
        result = self.selected
        if result:
            self._detail.border_title = safe(f"{result.row.verdict}: {result.row.name}")
            self._facts.update(text.detail(result, Palette.of(self.app)))
            self._detail.scroll_home(animate=False)

    def on_row_list_chosen(self, event: RowList.Chosen) -> None:
        self._line = event.row
        self._draw_detail()

    def action_open(self) -> None:
        if isinstance(self._line, Group):
            self._line.is_open = not self._line.is_open
            self.redraw()
        elif self._line:
            self.post_message(self.Opened(self._line))

    def action_again(self) -> None:
        if self.selected:
            self._select(self.selected)
            self.post_message(self.Repeated(self.selected))

    @work
    async def action_find(self) -> None:
        results = [result for group in self.results.groups for result in group.results]
        choices = [
            (each.row.name, f"{each.row.verdict}: {reason_of(each.row)}") for each in results
        ]

        index = await self.app.push_screen_wait(Picker("Cases", choices))
        if index is not None:
            self._select(results[index])

"""A call's outcome, and above it the latest news of the call."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from inspector.ui.viewer.pane import FramePane
from inspector.values.lenient import dumps
from refserver.protocol.messages import Json

_LINES_OF_NEWS = 4
# A line that starts with one of these takes the place of the last such line.
_REPLACED = ("progress", "task", "updated")
_ABOUT_A_RESULT = ("resultType", "ttlMs", "cacheScope", "_meta")


class ResultPane(Vertical):
    def __init__(self) -> None:
        super().__init__(id="hearing")
        self.output = FramePane("output", "ctrl+s sends")
        self.output.border_title = "Result"
        self.output.can_focus = False
        self._news = Static(id="news", markup=False)
        self._lines: list[Text] = []

    def compose(self) -> ComposeResult:
        yield self._news
        yield self.output

    @property
    def says_that_a_task_runs(self) -> bool:
        states = [line.plain for line in self._lines if _first_word(line) == "task"]
        return bool(states) and states[-1].startswith(("task working", "task input_required"))

    def show(self, title: Text, value: Json | None) -> None:
        self.output.border_title = title
        self.output.can_focus = True
        self.output.empty = ""
        if value is None:
            self.output.load(b"")
            return

        # What was asked for comes first.
        keys = sorted(value, key=lambda key: key in _ABOUT_A_RESULT)
        self.output.load(dumps({key: value[key] for key in keys}))

    def add_news(self, line: Text) -> None:
        word = _first_word(line)
        kept = [each for each in self._lines if word not in _REPLACED or _first_word(each) != word]
        self._set_news([*kept, line][-_LINES_OF_NEWS:])

    def clear_news(self) -> None:
        self._set_news([])

    def _set_news(self, lines: list[Text]) -> None:
        self._lines = lines
        self._news.display = bool(lines)
        self._news.update(Text("\n").join(lines))


def _first_word(line: Text) -> str:
    return line.plain.partition(" ")[0]

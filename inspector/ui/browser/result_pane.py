"""A call's outcome, and above it the latest news of the call."""

from typing import NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.widgets import Static

from inspector.traffic.summary import Topic
from inspector.ui.viewer.pane import FramePane
from inspector.values.lenient import dumps
from refserver.protocol.messages import Json

_LINES_OF_NEWS = 4
# News of these topics takes the place of the last news of the same topic.
_REPLACED = (Topic.PROGRESS, Topic.TASK, Topic.RESOURCE)
_ABOUT_A_RESULT = ("resultType", "ttlMs", "cacheScope", "_meta")


class _News(NamedTuple):
    line: Text
    topic: Topic | None


class ResultPane(Vertical):
    def __init__(self) -> None:
        super().__init__(id="hearing")
        self.output = FramePane("output", "ctrl+s sends")
        self.output.border_title = "Result"
        self.output.can_focus = False
        self._news = Static(id="news", markup=False)
        self._lines: list[_News] = []
        self.says_that_a_task_runs = False

    def compose(self) -> ComposeResult:
        yield self._news
        yield self.output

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

    def add_news(self, line: Text, topic: Topic | None = None) -> None:
        kept = [each for each in self._lines if topic not in _REPLACED or each.topic is not topic]
        self._set_news([*kept, _News(line, topic)][-_LINES_OF_NEWS:])

    def clear_news(self) -> None:
        self.says_that_a_task_runs = False
        self._set_news([])

    def _set_news(self, lines: list[_News]) -> None:
        self._lines = lines
        self._news.display = bool(lines)
        self._news.update(Text("\n").join(each.line for each in lines))

"""The screen on which one tool is called, one resource read, or one prompt got."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Static, TextArea

from inspector.client.offers import Offer
from inspector.client.session import CallFailed
from inspector.client.target import Target
from inspector.composer.templates import Template
from inspector.ui.browser.arguments_editor import ArgumentsEditor, required_only
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.offer_text import argument_line
from inspector.ui.servers import Servers
from inspector.ui.viewer.pane import FramePane
from inspector.ui.viewer.screen import Document, Viewer
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.wire import results
from inspector.wire.examples import answer_to, example
from inspector.wire.layout import indented
from inspector.wire.lenient import dig, dumps, loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LINES_OF_NEWS = 4
_ABOUT_A_RESULT = ("resultType", "ttlMs", "cacheScope", "_meta")
_ASKS = "The server asks: "
_TYPING_SECONDS = 0.15


class CallScreen(Screen[str]):
    """It closes with the arguments as they were typed."""

    BINDINGS = [
        # No priority, or it would overtake the keys that were typed just before it.
        Binding("ctrl+s,f5", "send", "Send"),
        Binding("ctrl+k", "cancel", "Cancel", priority=True),
        Binding("ctrl+t", "add", "Optional", priority=True),
        Binding("tab", "next", "Next", show=False),
        Binding("ctrl+f", "view", "View", priority=True),
        Binding("ctrl+e", "carry", "Composer", priority=True),
        Binding("ctrl+r", "app.restart", "Restart", priority=True, show=False),
        Binding("escape", "back", "Back"),
    ]
    AUTO_FOCUS = "#arguments"

    class Carried(Message):
        def __init__(self, target: Target, revision: str, template: Template) -> None:
            super().__init__()
            self.target, self.revision, self.template = target, revision, template

    class Received(Message):
        """A status line, or a question with its answer callback. Neither: the question ended."""

        def __init__(
            self, line: str = "", question: tuple[Json, Callable[[Json], None]] | None = None
        ) -> None:
            super().__init__()
            self.line, self.question = line, question

    def __init__(
        self,
        servers: Servers,
        connection: Callable[[], Connection | None],
        offer: Offer,
        typed: str | None,
    ) -> None:
        super().__init__()
        self._trio_thread, self._connection, self._offer = servers.trio_thread, connection, offer
        self._servers = servers
        self._arguments = typed or required_only(offer)
        self.editor, self.output = ArgumentsEditor("arguments"), FramePane("output", "ctrl+s sends")
        self._hint, self._news = Static(id="hint", markup=False), Static(id="news", markup=False)
        self._lines: list[Text] = []
        self._completions: list[str] = []
        self._asking = trio.Lock()  # one question at a time
        self._call_scope: trio.CancelScope | None = None
        self._question: tuple[Json, Callable[[Json], None]] | None = None

    def compose(self) -> ComposeResult:
        title = shorten(f" {self._offer.signature}", 300)
        about = safe(
            shorten(f"  {' '.join(self._offer.about.split())}", 300), Palette.of(self.app).muted
        )
        yield Static(
            Text.assemble((f" {self._offer.kind} ", "bold reverse"), safe(title, "bold"), about),
            id="title",
        )
        with Container(id="halves"):
            yield Vertical(self.editor, self._hint, id="asking")
            yield Vertical(self._news, self.output, id="hearing")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.output.border_title = "Result"
        self._edit("Arguments", self._arguments)
        if self._offer.kind == "resource":
            self.query_one("#asking").display = False
            self.action_send()

    def _edit(self, title: str, text: str) -> None:
        self.editor.border_title = title
        self.editor.start(text)
        self.query_one("#asking").display = True
        self.editor.focus()

    # Typing.

    @property
    def _form(self) -> Offer:
        """What is being filled in: the arguments, or the answer to a question."""
        if not self._question:
            return self._offer
        content = dig(self._question[0], "params", "requestedSchema") or {}
        return Offer("tool", {"inputSchema": {"properties": {"content": content}}})

    @on(TextArea.Changed)
    @on(TextArea.SelectionChanged)
    def _typed(self) -> None:
        self._completions = []
        self._draw_hint()
        self._complete()

    def _draw_hint(self) -> None:
        palette, form, member = Palette.of(self.app), self._form, self.editor.member
        if fault := self.editor.fault(form.schema):
            lines = [
                safe(
                    f"! {fault[0]}; you can still send it" if fault[1] else f"✗ {fault[0]}",
                    palette.warning if fault[1] else palette.bad,
                )
            ]
        else:
            lines = [Text("✓ matches the schema", palette.good)]
        if self._completions:
            lines.append(
                safe(
                    shorten(f"tab completes: {' · '.join(self._completions)}", 300), palette.accent
                )
            )
        elif member and member[0] in form.fields:
            lines.append(argument_line(form, member[0], palette))
        elif not self._question and (optional := self._left_out()):
            lines.append(safe(shorten(f"ctrl+t adds {', '.join(optional)}", 300), palette.muted))
        self._hint.update(Text("\n").join(lines))

    @work(group="completion", exclusive=True)
    async def _complete(self) -> None:
        if (
            self._question
            or not (member := self.editor.member)
            or not (connection := self._connection())
        ):
            return
        name, value = member
        found = self._offer.field(name).get("enum")
        found = (
            [each for each in found if str(each).startswith(value)]
            if isinstance(found, list)
            else None
        )
        if (
            (reference := self._offer.reference)
            and (session := connection.session)
            and session.completes
        ):
            await asyncio.sleep(_TYPING_SECONDS)
            others = typed if isinstance(typed := loads(self.editor.typed), dict) else {}
            params = {"ref": reference, "argument": {"name": name, "value": value}}
            params["context"] = {
                "arguments": {
                    key: each
                    for key, each in others.items()
                    if key != name and isinstance(each, str)
                }
            }
            with suppress(CallFailed):
                result = await self._trio_thread.run(
                    partial(session.once, "completion/complete", params)
                )
                found = dig(result, "completion", "values")
        self._completions = (
            [
                each
                for each in found
                if isinstance(each, str) and each not in (value, self.editor.selected_text)
            ]
            if isinstance(found, list)
            else []
        )
        self._draw_hint()

    def action_next(self) -> None:
        if self.focused is not self.editor:
            self.focus_next()
        elif self._completions:
            self.editor.complete(self._completions[0])
        else:
            before = self.editor.cursor_location[0]
            self.editor.select_value(before + 1)
            if self.editor.cursor_location[0] <= before and self.output.rows:
                self.output.focus()

    def _left_out(self) -> list[str]:
        typed = loads(self.editor.typed)
        return [
            name for name in self._offer.fields if not isinstance(typed, dict) or name not in typed
        ]

    @work
    async def action_add(self) -> None:
        names = [] if self._question else self._left_out()
        labels = [(name, str(self._offer.field(name).get("description") or "")) for name in names]
        if (
            names
            and (index := await self.app.push_screen_wait(Picker("Add an argument", labels)))
            is not None
        ):
            self.editor.add(
                names[index], example(self._offer.field(names[index]), self._offer.schema, 2)
            )

    # Calling.

    def action_send(self) -> None:
        if (fault := self.editor.fault({})) and not fault[1]:
            self.notify("That is not JSON. To send it anyway, press ctrl+e.", timeout=3)
        elif self._question:
            self._trio_thread.call_soon(partial(self._question[1], loads(self.editor.typed)))
        elif self._call_scope:
            self.notify("It is still running; ctrl+k cancels it.", timeout=2)
        elif connection := self._connection():
            self._call_scope, self._arguments, self._lines = (
                trio.CancelScope(),
                self.editor.text,
                [],
            )
            self._call(connection, self._call_scope, self.editor.typed)

    @work(group="call")
    async def _call(self, connection: Connection, scope: trio.CancelScope, typed: bytes) -> None:
        async def call() -> Json | None:
            with scope:
                session, offer = await connection.ready(), self._offer
                connection.on_notification = self._receive_notification
                with connection.asking_user(self._ask):
                    as_typed = typed if offer.kind in ("tool", "prompt") else None
                    return await session.request(
                        offer.method, offer.params(loads(typed)), as_typed, math.inf
                    )
            return None

        palette, started = Palette.of(self.app), time.monotonic()
        self._show_news()
        self._show_outcome(Text("… running", palette.accent), None)
        try:
            result = await self._trio_thread.run(call)
        except CallFailed as failure:
            child = self._servers.child
            trouble = child.trouble if child and connection.target == child.http else None
            self._show_news(
                safe(f"{trouble}; ctrl+r restarts it" if trouble else str(failure), palette.bad)
            )
            self._show_outcome(
                Text("✗ failed · press esc twice to see why", palette.bad), failure.error
            )
        else:
            self._show_news(
                *[Text("task cancelled", palette.muted)] * (result is None and self._is_task)
            )
            title = (
                ("· cancelled", palette.muted)
                if result is None
                else ("✗ tool error", palette.bad)
                if result.get("isError") is True
                else ("✓ result", palette.good)
            )
            self._show_outcome(
                Text.assemble(title, f" · {(time.monotonic() - started) * 1000:,.0f} ms"), result
            )
        self._call_scope = None

    @property
    def _is_task(self) -> bool:
        return any(line.plain.startswith("task ") for line in self._lines)

    def _show_outcome(self, title: Text, value: Json | None) -> None:
        self.output.border_title, self.output.empty = title, ""
        # What was asked for comes first.
        ordered = value and {
            key: value[key] for key in sorted(value, key=lambda key: key in _ABOUT_A_RESULT)
        }
        self.output.load(b"" if ordered is None else dumps(ordered))

    def _show_news(self, *lines: Text) -> None:
        for line in lines:
            is_update = self._lines and line.plain.split()[0] == self._lines[-1].plain.split()[
                0
            ] in (
                "progress",
                "task",
            )
            self._lines = [*self._lines[: -1 if is_update else None], line][-_LINES_OF_NEWS:]
        self._news.display = bool(self._lines)
        self._news.update(Text("\n").join(self._lines))

    def _receive_notification(self, notification: Json) -> None:
        if line := results.as_line(notification):
            self.post_message(self.Received(line))

    async def _ask(self, question: Json) -> Json:
        answers, answered = trio.open_memory_channel[Json](math.inf)
        async with self._asking:
            self.post_message(self.Received(question=(question, answers.send_nowait)))
            try:
                return await answered.receive()
            finally:
                self.post_message(self.Received())

    def on_call_screen_received(self, received: Received) -> None:
        palette = Palette.of(self.app)
        if received.line:
            return self._show_news(safe(shorten(received.line, 200), palette.muted))
        if received.question and self._call_scope is None:
            return None  # the call has ended meanwhile, and its outcome must stay on the screen
        self._question = received.question
        if not received.question:
            self._lines = [line for line in self._lines if not line.plain.startswith(_ASKS)]
            self._show_news()
            return self._edit("Arguments", self._arguments)
        question = received.question[0]
        said = [
            dig(question, "params", "message") or question.get("method"),
            dig(question, "params", "url"),
        ]
        self._show_news(
            safe(shorten(_ASKS + " ".join(str(each) for each in said if each), 600), palette.accent)
        )
        self._show_outcome(Text("? waiting for your answer", palette.accent), question)
        self._edit("Your answer", indented(answer_to(question)))
        return self.editor.select_value(2)

    def action_cancel(self) -> None:
        if self._call_scope:
            self._trio_thread.call_soon(self._call_scope.cancel)

    def action_view(self) -> None:
        if self.output.data:
            self.app.push_screen(Viewer([Document("Result", self.output.data)]))

    def action_carry(self) -> None:
        if (connection := self._connection()) and connection.session:
            template = Template(
                "",
                "",
                self._offer.method,
                self._offer.params(loads(self._arguments if self._question else self.editor.text)),
            )
            self.post_message(
                self.Carried(connection.target, connection.session.client.revision, template)
            )

    def action_back(self) -> None:
        self.action_cancel()
        self.dismiss(self._arguments if self._question else self.editor.text)

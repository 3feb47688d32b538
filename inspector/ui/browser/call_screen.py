"""The screen on which one tool is called, one resource read, or one prompt got."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import trio
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Static

from inspector.client.failures import CallFailed
from inspector.client.offers import Offer
from inspector.client.target import Target
from inspector.composer.templates import Template
from inspector.ui.browser.arguments_editor import required_only
from inspector.ui.browser.arguments_pane import ArgumentsPane
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.question_form import QuestionForm, has_a_form
from inspector.ui.browser.result_pane import ResultPane
from inspector.ui.servers import Servers
from inspector.ui.viewer.screen import Document, Viewer
from inspector.ui.widgets.look import Palette, clock, safe
from inspector.wire import results
from inspector.wire.examples import answer_to
from inspector.wire.layout import indented
from inspector.wire.lenient import dig, loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LONGEST_TITLE = 300
_LONGEST_NEWS = 200


class _Question(NamedTuple):
    request: Json
    # Call it in the trio thread.
    answer: Callable[[Json], None]


class CallScreen(Screen[str]):
    """It closes with the arguments as they were typed."""

    BINDINGS = [
        Binding("ctrl+s,f5", "send", "Send"),
        Binding("ctrl+k", "cancel", "Cancel", priority=True),
        Binding("ctrl+t", "add_argument", "Optional", priority=True),
        Binding("ctrl+n", "add_item", "Item", priority=True),
        Binding("ctrl+u", "subscribe", "Subscribe", priority=True),
        Binding("ctrl+x", "decline", priority=True, show=False),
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
            self.target = target
            self.revision = revision
            self.template = template

    class Notified(Message):
        def __init__(self, notification: Json) -> None:
            super().__init__()
            self.notification = notification

    class Asked(Message):
        """With None, the question has ended."""

        def __init__(self, question: _Question | None) -> None:
            super().__init__()
            self.question = question

    def __init__(
        self,
        servers: Servers,
        connection: Callable[[], Connection | None],
        offer: Offer,
        typed: str | None,
    ) -> None:
        super().__init__()
        self._servers = servers
        self._trio_thread = servers.trio_thread
        self._connection = connection
        self._offer = offer
        # The arguments. The editor has them too, unless it is in use for an answer.
        self._arguments = typed or required_only(offer)

        self._pane = ArgumentsPane(offer, self._complete)
        self._result = ResultPane()
        self.editor = self._pane.editor
        self.output = self._result.output

        self._call_scope: trio.CancelScope | None = None
        self._asking = trio.Lock()  # one question at a time
        self._question: _Question | None = None
        self._form: QuestionForm | None = None

        # The URI that is subscribed to, and whether it has changed since it was last read.
        self._subscribed: str | None = None
        self._is_stale = False

    def compose(self) -> ComposeResult:
        offer = self._offer
        signature = safe(shorten(f" {offer.signature}", _LONGEST_TITLE), "bold")
        about = shorten(f"  {' '.join(offer.about.split())}", _LONGEST_TITLE)
        kind = (f" {offer.role or offer.kind} ", "bold reverse")

        yield Static(Text.assemble(kind, signature, safe(about, self._palette.muted)), id="title")
        yield Container(self._pane, self._result, id="halves")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._edit_arguments()
        if self._offer.is_read_at_once:
            self.action_send()

    @property
    def _palette(self) -> Palette:
        return Palette.of(self.app)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        kind = self._offer.kind
        is_editing = self._question is None and not self._offer.is_read_at_once
        applies = {
            "add_argument": is_editing,
            "add_item": is_editing and kind == "tool",
            "subscribe": self._question is None and self._offer.method == "resources/read",
            "decline": self._form is not None,
        }
        return applies.get(action, True)

    # Typing.

    def _edit_arguments(self) -> None:
        self._pane.edit("Arguments", self._arguments, self._offer)
        if self._offer.is_read_at_once:
            self._pane.display = False
            self.output.focus()

    async def _complete(self, params: Json) -> Any:
        connection = self._connection()
        session = connection.session if connection else None
        if session is None or not session.completes:
            return None

        try:
            result = await self._trio_thread.run(
                partial(session.once, "completion/complete", params)
            )
        except CallFailed:
            return None
        return dig(result, "completion", "values")

    async def action_next(self) -> None:
        if self.focused is not self.editor:
            self.focus_next()
        elif not await self._pane.go_on() and self.output.rows:
            self.output.focus()

    def action_add_argument(self) -> None:
        self._pane.add_argument()

    def action_add_item(self) -> None:
        self._pane.add_item()

    # Calling.

    def action_send(self) -> None:
        if self._form:
            self._form.answer("accept")
            return

        try:
            value = self.editor.parsed()
        except ValueError:
            self.notify("That is not JSON. To send it anyway, press ctrl+e.", timeout=3)
            return

        connection = self._connection()
        if self._question:
            self._trio_thread.call_soon(partial(self._question.answer, value))
        elif self._call_scope:
            self.notify("It is still running; ctrl+k cancels it.", timeout=2)
        elif connection:
            self._arguments = self.editor.text
            self._result.clear_news()
            self._start_call(connection, self._offer.params(value))

    def _start_call(self, connection: Connection, params: Json) -> None:
        self._call_scope = trio.CancelScope()
        self._is_stale = False
        self._result.show(Text("… running", self._palette.accent), None)

        typed = self.editor.typed if self._offer.kind in ("tool", "prompt") else None
        self._call(connection, self._call_scope, params, typed)

    @work(group="call")
    async def _call(
        self, connection: Connection, scope: trio.CancelScope, params: Json, typed: bytes | None
    ) -> None:
        async def call() -> Json | None:
            with scope:
                session = await connection.ready()
                connection.on_notification = self._receive
                with connection.calling(self._ask):
                    return await session.request(self._offer.method, params, typed, math.inf)
            return None

        began = time.monotonic()
        try:
            result = await self._trio_thread.run(call)
        except CallFailed as failure:
            self._show_failure(failure, connection)
        else:
            self._show_result(result, time.monotonic() - began)

        self._call_scope = None
        if self._is_stale:
            self._read_again()

    def _show_failure(self, failure: CallFailed, connection: Connection) -> None:
        child = self._servers.child
        why = str(failure)
        if child and connection.target == child.http and child.trouble:
            why = f"{child.trouble}; ctrl+r restarts it"

        bad = self._palette.bad
        self._result.add_news(safe(why, bad))
        self._result.show(Text("✗ failed · press esc twice to see why", bad), failure.error)

    def _show_result(self, result: Json | None, seconds: float) -> None:
        palette = self._palette
        if result is None:
            title = Text("· cancelled", palette.muted)
        elif result.get("isError") is True:
            title = Text("✗ tool error", palette.bad)
        else:
            title = Text("✓ result", palette.good)

        if result is None and self._result.is_of_a_task:
            self._result.add_news(Text("task cancelled", palette.muted))
        self._result.show(Text.assemble(title, f" · {seconds * 1000:,.0f} ms"), result)

    def action_cancel(self) -> None:
        if self._call_scope:
            self._trio_thread.call_soon(self._call_scope.cancel)

    # Notifications and subscriptions.

    def _receive(self, notification: Json) -> None:
        self.post_message(self.Notified(notification))

    def on_call_screen_notified(self, event: Notified) -> None:
        line = results.as_line(event.notification)
        if line and self._call_scope is None and line.startswith("progress"):
            line += " (after the call has ended)"
        if line:
            self._result.add_news(safe(shorten(line, _LONGEST_NEWS), self._palette.muted))

        if event.notification["method"] == "notifications/resources/updated" and self._subscribed:
            self._result.add_news(Text(f"updated at {clock(time.time())}", self._palette.accent))
            self._is_stale = True
            self._read_again()

    def _read_again(self) -> None:
        connection = self._connection()
        if connection and self._subscribed and not self._call_scope:
            self._start_call(connection, {"uri": self._subscribed})

    @work(group="subscription")
    async def action_subscribe(self) -> None:
        connection = self._connection()
        if connection is None:
            return
        if self._subscribed:
            self._unsubscribe()
            self._result.add_news(Text("unsubscribed", self._palette.muted))
            return

        uri = self._offer.params(loads(self.editor.typed))["uri"]

        async def subscribe() -> None:
            session = await connection.ready()
            connection.on_notification = self._receive
            await session.subscribe(uri)

        try:
            await self._trio_thread.run(subscribe)
        except CallFailed as failure:
            self._result.add_news(safe(f"not subscribed: {failure}", self._palette.warning))
        else:
            self._subscribed = uri
            self._result.add_news(Text("subscribed; ctrl+u ends it", self._palette.good))

    def _unsubscribe(self) -> None:
        connection = self._connection()
        session = connection.session if connection else None
        uri = self._subscribed
        self._subscribed = None

        async def unsubscribe() -> None:
            with suppress(CallFailed):
                if session and uri:
                    await session.unsubscribe(uri)

        # The app's worker outlasts this screen.
        self.app.run_worker(self._trio_thread.run(unsubscribe))

    # Questions.

    async def _ask(self, request: Json) -> Json:
        answers, answered = trio.open_memory_channel[Json](math.inf)
        async with self._asking:
            self.post_message(self.Asked(_Question(request, answers.send_nowait)))
            try:
                return await answered.receive()
            finally:
                self.post_message(self.Asked(None))

    async def on_call_screen_asked(self, event: Asked) -> None:
        if event.question and self._call_scope is None:
            return  # the call has ended meanwhile, and its outcome must stay on the screen

        if self._form:
            await self._form.remove()
            self._form = None

        self._question = event.question
        if event.question:
            await self._show_question(event.question.request)
        else:
            self._edit_arguments()
        self.set_class(self._form is not None, "asked")
        self.refresh_bindings()

    async def _show_question(self, request: Json) -> None:
        accent = self._palette.accent
        self._result.show(Text("? waiting for your answer", accent), request)

        if has_a_form(request):
            self._form = QuestionForm(request)
            self._pane.display = False
            await self.query_one("#halves").mount(self._form, before=0)
        else:
            self._result.add_news(safe(f"The server asks: {request.get('method')}", accent))
            draft = indented(answer_to(request))
            self._pane.edit("Your answer", draft, Offer.of_form(None))

            # In a model's message, the text is what a user wants to write.
            self.editor.select_value(draft.count("\n", 0, max(0, draft.find('"text":'))))

    def on_question_form_answered(self, event: QuestionForm.Answered) -> None:
        if self._question:
            self._trio_thread.call_soon(partial(self._question.answer, event.answer))

    def action_decline(self) -> None:
        if self._form:
            self._form.answer("decline")

    # Leaving.

    def action_view(self) -> None:
        if self.output.data:
            self.app.push_screen(Viewer([Document("Result", self.output.data)]))

    @property
    def _arguments_as_typed(self) -> str:
        return self._arguments if self._question else self.editor.text

    def action_carry(self) -> None:
        connection = self._connection()
        if connection is None or connection.session is None:
            return

        offer = self._offer
        typed = self._arguments_as_typed
        if offer.kind in ("tool", "prompt"):
            template = Template("", method=offer.method, params=offer.params(None), arguments=typed)
        else:
            template = Template("", method=offer.method, params=offer.params(loads(typed)))

        revision = connection.session.client.revision
        self.post_message(self.Carried(connection.target, revision, template))

    def action_back(self) -> None:
        if self._form:
            self._form.answer("cancel")
            return

        self.action_cancel()
        self._unsubscribe()
        self.dismiss(self._arguments_as_typed)

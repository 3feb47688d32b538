"""The screen on which one tool is called, one resource read, or one prompt got."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import trio
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.message import Message
from textual.widgets import Footer, Static

from inspector.checks.finding import Finding
from inspector.client.client import Client
from inspector.client.offers import Offer
from inspector.client.target import Target
from inspector.system.failures import CallFailed, SamplingDeclined
from inspector.traffic.methods import RUNNING
from inspector.traffic.summary import Topic, summarize
from inspector.ui.browser import call_text
from inspector.ui.browser.arguments_editor import required_only
from inspector.ui.browser.arguments_pane import ArgumentsPane
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.question_pane import QuestionPane
from inspector.ui.browser.result_pane import ResultPane
from inspector.ui.browser.subscription import Subscription
from inspector.ui.composer.draft import Draft, draft_with_arguments, message_text
from inspector.ui.composer.templates import Template
from inspector.ui.servers import Servers
from inspector.ui.typing_ahead import HoldsKeys
from inspector.ui.viewer.screen import Document, Viewer
from inspector.ui.widgets.look import Palette, clock, safe
from inspector.ui.widgets.steady_keys import SteadyKeys
from inspector.values.lenient import loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LONGEST_NEWS = 200
# Keys that are typed after ctrl+s wait this long for a question or the result.
_SECONDS_FOR_A_QUICK_CALL = 1
# And those after ctrl+r, for the new connection.
_SECONDS_FOR_A_RESTART = 5


class CallScreen(SteadyKeys[str], HoldsKeys):
    """It closes with the arguments as they were typed."""

    # Of those with the same key, `check_action` allows one at a time.
    BINDINGS = [
        Binding("ctrl+s,f5", "send", "Send"),
        Binding("ctrl+s,f5", "answer", "Answer"),
        Binding("ctrl+x", "decline", "Decline", priority=True),
        Binding("ctrl+k", "cancel", "Cancel call", priority=True),
        Binding("ctrl+t", "add_argument", "Optional", priority=True),
        Binding("ctrl+n", "add_item", "Item", priority=True),
        Binding("ctrl+u", "subscribe", "Subscribe", priority=True),
        Binding("ctrl+u", "unsubscribe", "Unsubscribe", priority=True),
        Binding("ctrl+f", "view", "View", priority=True),
        Binding("ctrl+e", "carry", "Composer", priority=True),
        Binding("ctrl+r", "restart", "Restart", priority=True, show=False),
        Binding("escape", "cancel_question", "Cancel"),
        Binding("escape", "back", "Back"),
    ]
    AUTO_FOCUS = "#arguments"
    IMPATIENT_KEY = "ctrl+k"

    class Carried(Message):
        def __init__(self, target: Target, revision: str, template: Template) -> None:
            super().__init__()
            self.target = target
            self.revision = revision
            self.template = template

    class Called(Message):
        def __init__(self, draft: Draft) -> None:
            super().__init__()
            self.draft = draft

    class Notified(Message):
        def __init__(self, notification: Json) -> None:
            super().__init__()
            self.notification = notification

    class Found(Message):
        def __init__(self, finding: Finding) -> None:
            super().__init__()
            self.finding = finding

    def __init__(
        self,
        servers: Servers,
        connection: Callable[[], Connection | None],
        offer: Offer,
        typed: str | None,
        last_sent: dict[str, str],
    ) -> None:
        """`last_sent` has the latest text that this server got for each name of an argument."""
        super().__init__()
        self._servers = servers
        self._trio_thread = servers.trio_thread
        self._connection = connection
        self._offer = offer

        arguments = typed or required_only(offer)
        self._pane = ArgumentsPane("Arguments", offer, arguments, self._complete, last_sent)
        self._questions = QuestionPane(self._trio_thread, self.post_message)
        self._result = ResultPane()
        self.editor = self._pane.editor
        self.output = self._result.output

        self._call_scope: trio.CancelScope | None = None
        self._subscription = Subscription(self._trio_thread, self._result)

    def compose(self) -> ComposeResult:
        yield Static(call_text.screen_title(self._offer, self._palette), id="title")
        yield Container(self._pane, self._questions, self._result, id="halves")
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        if self._offer.is_read_at_once:
            self.action_send()
        self._edit_arguments()

    @property
    def _palette(self) -> Palette:
        return Palette.of(self.app)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_asked = self._questions.question is not None
        has_a_form = self._questions.form is not None
        may_subscribe = self._offer.method == "resources/read" and not is_asked

        applies = {
            "send": not is_asked,
            "answer": is_asked,
            "decline": self._questions.can_decline,
            "cancel_question": has_a_form,
            "back": not has_a_form,
            "add_argument": self._offer.has_optional_arguments and not is_asked,
            "add_item": self._offer.takes_arrays and not is_asked,
            "subscribe": may_subscribe and not self._subscription.uri,
            "unsubscribe": may_subscribe and bool(self._subscription.uri),
        }
        return applies.get(action, True)

    # Typing.

    def _edit_arguments(self) -> None:
        self._pane.display = not self._offer.is_read_at_once
        self.set_focus(self.output if self._offer.is_read_at_once else self.editor)

    async def _complete(self, params: Json) -> Any:
        connection = self._connection()
        if connection is None:
            return None
        return await self._trio_thread.run(partial(connection.complete, params))

    def action_add_argument(self) -> None:
        self._pane.add_argument()

    def action_add_item(self) -> None:
        self._pane.add_item()

    # Calling.

    def action_send(self) -> None:
        try:
            value = self.editor.parsed()
        except ValueError:
            self.notify("That is not JSON. To send it anyway, press ctrl+e.", timeout=3)
            return

        connection = self._connection()
        if self._call_scope:
            self.notify("It is still running; ctrl+k cancels it.", timeout=2)
        elif connection:
            self._pane.note_sent(value)
            self._result.clear_news()
            self._start_call(connection, self._offer.params(value))
            self.hold_keys(_SECONDS_FOR_A_QUICK_CALL)

    def _start_call(self, connection: Connection, params: Json) -> None:
        self._call_scope = trio.CancelScope()
        self._subscription.is_stale = False
        self.add_class("called")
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
                self._listen_to(connection)
                self.post_message(self.Called(self._as_draft(session.client, params, typed)))
                with connection.calling(self._questions.ask):
                    return await session.request(self._offer.method, params, typed, math.inf)
            return None

        began = time.monotonic()
        try:
            result = await self._trio_thread.run(call)
        except SamplingDeclined as declined:
            self._result.add_news(Text(str(declined), self._palette.muted))
            self._result.show(Text("· declined", self._palette.muted), None)
        except CallFailed as failure:
            self._show_failure(failure, connection)
        else:
            self._show_result(result, time.monotonic() - began)

        self._call_scope = None
        self.let_keys_go()
        if self._subscription.is_stale:
            self._read_again()

    def _as_draft(self, client: Client, params: Json, typed: bytes | None) -> Draft:
        """The call as the composer would send it, for the history."""
        message = client.build(self._offer.method, params, request_id=1)
        if typed is None:
            return Draft("", message_text(message))

        message["params"]["arguments"] = None
        return draft_with_arguments(message, typed.decode(errors="surrogateescape"))

    def _show_failure(self, failure: CallFailed, connection: Connection) -> None:
        cause = call_text.failure_cause(failure, connection.target, self._servers.child)
        self._result.add_news(safe(cause, self._palette.bad))
        self._result.show(call_text.failure_title(failure, self._palette), failure.error)

    def _show_result(self, result: Json | None, seconds: float) -> None:
        palette = self._palette
        if self._result.says_that_a_task_runs:
            ending = "task cancelled" if result is None else "task ended"
            self._result.add_news(Text(ending, palette.muted), Topic.TASK)
            self._result.says_that_a_task_runs = False
        self._result.show(call_text.result_title(result, seconds, palette), result)

    def action_cancel(self) -> None:
        if self._call_scope:
            self._trio_thread.call_soon(self._call_scope.cancel)

    # Findings, notifications and subscriptions.

    def _listen_to(self, connection: Connection) -> None:
        connection.on_finding = lambda finding: self.post_message(self.Found(finding))
        connection.on_notification = lambda message: self.post_message(self.Notified(message))

    def on_call_screen_found(self, event: Found) -> None:
        line = shorten(event.finding.in_a_line(), _LONGEST_NEWS)
        self._result.add_news(safe(line, self._palette.warning))

    def on_call_screen_notified(self, event: Notified) -> None:
        summary = summarize(event.notification)
        topic = summary.topic

        line = summary.news
        if topic is Topic.PROGRESS and self._call_scope is None:
            line += " (after the call has ended)"
        if line:
            self._result.add_news(safe(shorten(line, _LONGEST_NEWS), self._palette.muted), topic)

        if topic is Topic.TASK:
            self._result.says_that_a_task_runs = summary.task_status in RUNNING
        if topic is Topic.RESOURCE and self._subscription.uri:
            updated = Text(f"updated at {clock(time.time())}", self._palette.accent)
            self._result.add_news(updated, topic)
            self._subscription.is_stale = True
            self._read_again()

    def _read_again(self) -> None:
        connection = self._connection()
        if connection and self._subscription.uri and not self._call_scope:
            self._start_call(connection, {"uri": self._subscription.uri})

    @work(group="subscription")
    async def action_subscribe(self) -> None:
        connection = self._connection()
        if connection is None:
            return

        uri = self._subscription.uri or self._offer.params(loads(self.editor.typed))["uri"]
        await self._subscription.start(connection, uri, self._listen_to)
        self.refresh_bindings()

    def action_unsubscribe(self) -> None:
        self._subscription.end(self._connection())
        self._result.add_news(Text("unsubscribed", self._palette.muted))
        self.refresh_bindings()

    # Questions.

    async def on_question_pane_asked(self, event: QuestionPane.Asked) -> None:
        question = event.question
        if question and self._call_scope is None:
            return  # the call has ended meanwhile, and its outcome must stay on the screen

        if question:
            waiting = Text("? the server waits for your answer", self._palette.accent)
            self._result.show(waiting, question.request)
            self._pane.display = False
        elif self._call_scope:
            self._result.show(Text("… running", self._palette.accent), None)

        await self._questions.show(question)
        if question:
            self.let_keys_go()
        else:
            self._edit_arguments()

        self.set_class(self._questions.form is not None, "asked")
        self.refresh_bindings()

    def action_answer(self) -> None:
        self._questions.answer("accept")

    def action_decline(self) -> None:
        self._questions.answer("decline")

    def action_cancel_question(self) -> None:
        self._questions.answer("cancel")

    # Restarting.

    async def action_restart(self) -> None:
        self.hold_keys(_SECONDS_FOR_A_RESTART)
        await self.app.run_action("restart")

    def reconnect(self) -> None:
        # A call that is running is about to fail, and the keys wait for that.
        if self._call_scope is None:
            self.let_keys_go()

        # A subscription has ended with its session.
        if self._subscription.uri:
            self._read_again()
            self.action_subscribe()

    # Leaving.

    def action_view(self) -> None:
        if self.output.data:
            self.app.push_screen(Viewer([Document("Result", self.output.data)]))

    def action_carry(self) -> None:
        connection = self._connection()
        if connection is None or connection.session is None:
            return

        offer = self._offer
        typed = self.editor.text
        if offer.kind in ("tool", "prompt"):
            template = Template("", method=offer.method, params=offer.params(None), arguments=typed)
        else:
            template = Template("", method=offer.method, params=offer.params(loads(typed)))

        revision = connection.session.client.revision
        self.post_message(self.Carried(connection.target, revision, template))

    def action_back(self) -> None:
        self.action_cancel()
        self._subscription.end(self._connection())
        self.dismiss(self.editor.text)

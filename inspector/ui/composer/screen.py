"""The screen on which a request is written and sent, byte for byte."""

import dataclasses
import itertools
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Checkbox, Footer, Select, Static, TextArea

from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import CAPABILITIES
from inspector.client.link import Link
from inspector.client.raw_http import Unreachable
from inspector.client.target import Target
from inspector.composer.draft import (
    Draft,
    body_text,
    changes_to_resend,
    draft_with_arguments,
    header_line,
    message_text,
    refill,
)
from inspector.composer.history import History
from inspector.composer.sessions import OpenSession, SessionPool, in_revision
from inspector.composer.templates import Template, templates
from inspector.probe import catalogue
from inspector.probe.named_tools import OWN_TOOLS
from inspector.scenario.as_client import outgoing
from inspector.ui.composer.transcript import Transcript
from inspector.ui.servers import Servers
from inspector.ui.widgets.json_editor import JsonEditor
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.target_prompt import TargetPrompt
from inspector.wire import placeholders
from inspector.wire.escapes import to_text
from inspector.wire.lenient import dumps
from inspector.wire.requests import override
from refserver.events.types import Frame
from refserver.protocol import revisions
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

T = TypeVar("T")

_ANOTHER = -1
_LARGEST_DRAFT = 200_000


class Composer(Screen[None]):
    BINDINGS = [
        # No priority, or it would overtake the keys that were typed just before it.
        Binding("ctrl+s,f5", "send", "Send"),
        Binding("ctrl+t", "template", "Template", priority=True),
        Binding("ctrl+n", "answer", "Answer", priority=True),
        Binding("ctrl+k", "cancel", "Cancel", priority=True),
        Binding("ctrl+g", "both_eras", "Both eras", priority=True),
        Binding("ctrl+r", "history", "History", priority=True),
        Binding("ctrl+l", "zoom", "Enlarge responses", priority=True, show=False),
        Binding("ctrl+o", "new_session", "New session", priority=True, show=False),
        Binding("escape", "app.pop_screen", "Back"),
    ]
    AUTO_FOCUS = "#body"

    class Received(Message):
        def __init__(self, kind: str, data: bytes) -> None:
            super().__init__()
            self.kind, self.data = kind, data

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self._servers, self._trio_thread, self._targets = servers, servers.trio_thread, servers.all
        self._pool = SessionPool(self._trio_thread.nursery, servers.recorder_for, self._receive)
        self._target = Select(
            self._target_choices(), value=0, allow_blank=False, compact=True, id="target"
        )
        choices = [(f"{revisions.ERAS[each]} {each}", each) for each in revisions.ALL]
        self._revision = Select(
            choices, value=revisions.MODERN[0], allow_blank=False, compact=True, id="revision"
        )
        self._handshake = Checkbox("handshake: on", True, compact=True)
        self._compact = Checkbox("compact", True, compact=True, id="compact")
        self.head, self.body = (
            TextArea(id="head", classes="pane", highlight_cursor_line=False),
            JsonEditor("body"),
        )
        self._bytes = Static(id="bytes", markup=False)
        self.transcript = Transcript()
        self._session: OpenSession | None = None
        self._chosen: tuple[Target, str, bool] | None = None
        self._filled: Headers = []
        self._request_line = ""
        self._draft = Draft("", "")
        # The template that the body is, for as long as it is unedited.
        self._template: Template | None = None
        self._second_frame: Draft | None = None
        self._history = History()
        self._ids = itertools.count(1)

    def compose(self) -> ComposeResult:
        self.head.border_title, self.body.border_title = "Headers", r"Body (\xNN is any byte)"
        yield Horizontal(self._target, self._revision, self._handshake, self._compact, id="choices")
        yield Container(
            Vertical(self.head, self.body, self._bytes, id="editors"), self.transcript, id="split"
        )
        yield Footer(compact=True, show_command_palette=False)

    @property
    def target(self) -> Target:
        return self._targets[max(0, self._target.selection or 0)]

    @property
    def revision(self) -> str:
        return self._revision.selection or revisions.MODERN[0]

    @property
    def _choice(self) -> tuple[Target, str, bool]:
        return self.target, self.revision, self._handshake.value

    @property
    def _shown(self) -> Draft:
        return dataclasses.replace(
            self._draft, head=self.head.text, body=self.body.text, is_compact=self._compact.value
        )

    def start_from_call(self, target: Target, revision: str, template: Template) -> None:
        self._targets += [target] * (target not in self._targets)
        with self.prevent(Select.Changed):
            self._target.set_options(self._target_choices())
            self._target.value, self._revision.value = self._targets.index(target), revision
        self._load_template(template)

    def start_from(self, frame: Frame | None) -> None:
        """Open on the request of an exchange, or else on what was last here."""
        if frame is not None and len(frame.data) > _LARGEST_DRAFT:
            self._note(
                f"That request is too large to edit ({len(frame.data):,} bytes). "
                "Export and replay it."
            )
        elif frame is not None:
            self._load_frame(frame)
        elif not self.body.text:
            self._load_template(
                Template("", "", "tools/call", {"name": "echo", "arguments": {"text": "hello"}})
                if self._servers.is_showcase(self.target)
                else Template("", "", "tools/list")
            )

    # Choosing where to send.

    def _target_choices(self) -> list[tuple[Text, int]]:
        labels = map(self._servers.label, self._targets)
        return [
            *((safe(shorten(label, 60)), index) for index, label in enumerate(labels)),
            (safe("another server…"), _ANOTHER),
        ]

    @on(Select.Changed)
    @on(Checkbox.Changed)
    @work(group="choice")
    async def _choice_changed(self) -> None:
        if self._target.selection == _ANOTHER:
            text = await self.app.push_screen_wait(TargetPrompt())
            self._targets += [self._servers.add(text)] if text else []
            self._target.set_options(self._target_choices())
            earlier = self._targets.index(self._chosen[0]) if self._chosen else 0
            self._target.value = len(self._targets) - 1 if text else earlier
        elif self._chosen not in (None, self._choice):
            if self._template and self.body.text == self._draft.body:
                self._load_template(self._template, choose=False)
            else:
                body = self._shown.data
                is_other_era = (
                    self._chosen
                    and revisions.ERAS[self._chosen[1]] != revisions.ERAS[self.revision]
                )
                changed = in_revision(body, self.revision) if is_other_era else body
                if changed != body and "${repeat:" not in self.body.text:
                    self.body.text = body_text(changed)
                await self._connect()

    async def _connect(self) -> Client:
        """Connect as chosen. On failure, say why, and still return a client to build with."""
        self._session = self._session if self._chosen == self._choice else None
        self._chosen = chosen = self._choice
        self.head.display = self.target.url is not None
        self._handshake.label = f"handshake: {'on' if self._handshake.value else 'off'}"
        self.transcript.border_subtitle = "connecting…"
        session = await self._attempt(partial(self._pool.session, *chosen))
        if chosen == self._choice:  # the user may have moved on meanwhile
            self._session, self.transcript.border_subtitle = session, ""
            self._refill()
        return self._client

    @property
    def _client(self) -> Client:
        return (
            self._session.client
            if self._session
            else Client(Link(self.target, self._trio_thread.nursery), self.revision, CAPABILITIES)
        )

    async def _attempt(self, function: Callable[[], Awaitable[T]]) -> T | None:
        target = self.target
        try:
            return await self._trio_thread.run(function)
        except Unreachable as error:
            self._note(str(error))
        except HandshakeFailed as error:
            self._note(f"{target}: {error}. Turn the handshake off to send anyway.")
        return None

    # Filling the editors.

    @on(TextArea.Changed, "#body")
    @on(Checkbox.Changed, "#compact")
    def _refill(self) -> None:
        body = self._shown.data
        self._bytes.update(
            safe(f"sends:{to_text(body[:600], multiline=False)}", Palette.of(self.app).muted)
        )
        before, self._filled = self._filled, self._client.headers_for(body)
        start = f"POST {self.target.url.target}" if self.target.url else ""
        first, newline, rest = self.head.text.partition("\n") if before else (start, "", "")
        head = (start if first == self._request_line else first) + newline + rest
        self._request_line = start
        if (head := refill(head, before, self._filled)) != self.head.text:
            self.head.text = head
        facts = [f"{len(body):,} bytes", "then the input ends" * self._draft.end_input]
        if not self.target.url:
            lines = body.count(b"\n") + 1
            facts.insert(
                1,
                f"{lines} lines, so {lines} frames"
                if lines > 1
                else "and a newline" * self._draft.newline,
            )
        self.body.border_subtitle = ", ".join(filter(None, facts))

    def _load(
        self, draft: Draft, changes: dict[str, str | None] | None = None, start: str | None = None
    ) -> None:
        self._draft, self._filled, self.body.text, self._compact.value = (
            draft,
            [],
            draft.body,
            draft.is_compact,
        )
        self._refill()
        if changes or start:
            lines = [
                header_line(name, value) for name, value in override(self._filled, changes or {})
            ]
            self.head.text = "\n".join([start or self.head.text.partition("\n")[0], *lines])
        self.query_one("#editors").display = True
        self.body.focus()

    def _load_message(self, message: Json) -> None:
        self._load(Draft("", message_text(message)))

    @work(group="choice")
    async def _load_template(self, template: Template, *, choose: bool = True) -> None:
        if (case := template.case) and choose:
            self._choose_for(case)
        client = await self._connect()
        self._template, self._second_frame = template, None
        if case is None:
            is_request = not template.method.startswith("notifications/")
            request_id = next(self._ids) if is_request else None
            message = client.build(template.method, template.params, request_id)
            if template.arguments is None:
                return self._load_message(message)
            return self._load(draft_with_arguments(message, template.arguments))
        values = catalogue.placeholders(self.revision, case.capabilities, OWN_TOOLS)
        draft = Draft(
            "",
            placeholders.fill_but_repeats(case.send, values),
            case.newline,
            case.end_input,
            False,
        )
        if case.first:
            self._second_frame = draft
            self._note("This case has two frames. Send this one, then press ctrl+n for the next.")
            return self._load(Draft("", placeholders.fill_but_repeats(case.first, values)))
        out = outgoing(case.as_step(), client, values)
        changes = {name: dict(out.headers).get(name) for name in case.headers}
        return self._load(
            draft,
            changes,
            f"{out.method} {out.target or self.target.url.target}" if self.target.url else None,
        )

    def _choose_for(self, case: catalogue.Case) -> None:
        """Move to a transport and revision that the case applies to."""
        with self.prevent(Select.Changed, Checkbox.Changed):
            fitting = [
                index
                for index, each in enumerate(self._targets)
                if each.transport in case.transports
            ]
            if fitting and self.target.transport not in case.transports:
                self._target.value = fitting[0]
            self._revision.value = next(
                found
                for each in (self.revision, *revisions.ALL)
                if (found := case.revision_for(revisions.ERAS[each], each))
            )
            self._handshake.value = case.handshake == "full"

    @work(group="choice")
    async def _load_frame(self, frame: Frame) -> None:
        with self.prevent(Select.Changed, Checkbox.Changed):
            same = [
                index
                for index, each in enumerate(self._targets)
                if each.transport == frame.transport
            ]
            self._target.value = (
                same[0] if same and self.target.transport != frame.transport else self._target.value
            )
            newest = (revisions.MODERN if frame.era == "modern" else revisions.LEGACY)[0]
            self._revision.value = frame.revision if frame.revision in revisions.ALL else newest
            self._handshake.value = b'"initialize"' not in frame.data or frame.era == "modern"
        client, self._template = await self._connect(), None
        changes = changes_to_resend(frame, client.headers_for(frame.data))
        start = (
            f"{frame.method} {self.target.url.target}"
            if self.target.url and frame.method in ("GET", "DELETE")
            else None
        )
        self._load(Draft("", body_text(frame.data), is_compact=False), changes, start)

    # Actions.

    def action_template(self) -> None:
        offers = self._session.offers if self._session else []
        choices = templates(
            revisions.ERAS[self.revision], self.revision, CAPABILITIES, offers, self._pool.task_id
        )

        def load(index: int | None) -> None:
            if index is not None:
                self._load_template(choices[index])

        self.app.push_screen(
            Picker("Template", [(each.name, each.about) for each in choices]), load
        )

    def action_send(self) -> None:
        """Takes what is on the screen now, however long connecting then takes."""
        self._refill()
        self._history.add(draft := self._shown, self._filled)
        self._send(draft, self._filled, self._choice)

    @work(group="choice")
    async def _send(self, draft: Draft, filled: Headers, choice: tuple[Target, str, bool]) -> None:
        if session := await self._attempt(partial(self._pool.session, *choice)):
            if session is not self._session and choice == self._choice:
                self._session = session
                self._refill()
            # A session that has only now been opened fills in its id, as it does on the screen.
            defaults = session.client.headers_for(draft.data)
            try:
                outgoing = dataclasses.replace(
                    draft, head=refill(draft.head, filled, defaults)
                ).outgoing(bool(choice[0].url))
            except ValueError as error:
                self._note(f"Not sent: {error}")
            else:
                await self._attempt(partial(self._pool.send, session.client, outgoing))

    def action_answer(self) -> None:
        awaited, self._template = self._pool.awaited.get(self._client), None
        if self._second_frame:
            asked = dumps(awaited["id"]).decode() if awaited else '"server-1"'
            self._load(
                dataclasses.replace(
                    self._second_frame, body=self._second_frame.body.replace('"server-1"', asked)
                )
            )
            self._second_frame = None
        elif awaited:
            self._load_message(
                {**awaited, "id": next(self._ids)} if "method" in awaited else awaited
            )
        else:
            self._note("The server is not waiting for anything.")

    @work(group="choice")
    async def action_cancel(self) -> None:
        await self._attempt(partial(self._pool.cancel, self._client))

    @work(group="choice")
    async def action_both_eras(self) -> None:
        legacy = self.revision if self.revision in revisions.LEGACY else revisions.LEGACY[0]
        if drawn := await self._attempt(
            partial(self._pool.in_both_eras, self.target, legacy, self._shown.data)
        ):
            self.transcript.add_comparison(drawn)

    @work(group="choice")
    async def action_history(self) -> None:
        earlier = self._history.entries[::-1]
        labels = [
            (f"{len(earlier) - index}", " ".join(draft.body[:400].split()))
            for index, (draft, _) in enumerate(earlier)
        ]
        if (index := await self.app.push_screen_wait(Picker("History", labels))) is not None:
            self._draft, self._filled = earlier[index]
            self._template = self._second_frame = None
            self.head.text, self.body.text, self._compact.value = (
                self._draft.head,
                self._draft.body,
                self._draft.is_compact,
            )
            self._refill()

    @work(group="choice")
    async def action_new_session(self) -> None:
        self._servers.allow_another_sign_in()
        await self._attempt(self._pool.reset)
        await self._connect()
        self._note(
            "The sessions have ended" + (", and a new one has begun." if self._session else ".")
        )

    def reconnect(self) -> None:
        self.action_new_session()

    def action_zoom(self) -> None:
        editors = self.query_one("#editors")
        editors.display = not editors.display
        (self.body if editors.display else self.transcript).focus()

    # Responses.

    def _receive(self, kind: str, data: bytes) -> None:
        self.post_message(self.Received(kind, data))

    def on_composer_received(self, received: Received) -> None:
        self.transcript.add(received.kind, received.data)
        is_awaited = self._client in self._pool.awaited
        self.transcript.border_subtitle = (
            "the server is waiting: ctrl+n drafts the next message"
            if is_awaited
            else "ctrl+l enlarges"
        )

    def _note(self, text: str) -> None:
        self.transcript.add("note", text.encode(errors="backslashreplace"))

"""The screen on which a request is written and sent, byte for byte."""

import dataclasses
import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.message import Message
from textual.widgets import Checkbox, Footer, Select, Static, TextArea

from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import CAPABILITIES
from inspector.client.link import Link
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
from inspector.composer.eras import in_revision
from inspector.composer.history import History
from inspector.composer.sessions import OpenSession, SessionPool
from inspector.composer.templates import Template, templates
from inspector.probe import catalogue
from inspector.probe.named_tools import OWN_TOOLS
from inspector.scenario.as_client import outgoing
from inspector.system.failures import Unreachable
from inspector.traffic.events import Frame
from inspector.traffic.requests import override
from inspector.ui.composer.choice_bar import Choice, ChoiceBar
from inspector.ui.composer.transcript import Transcript
from inspector.ui.servers import Servers
from inspector.ui.typing_ahead import HoldsKeys
from inspector.ui.widgets.json_editor import JsonEditor
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.steady_keys import SteadyKeys
from inspector.ui.widgets.target_prompt import TargetPrompt
from inspector.values import placeholders
from inspector.values.escapes import to_text
from inspector.values.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json

T = TypeVar("T")

_LARGEST_DRAFT = 200_000
_PREVIEW_BYTES = 600
# Keys that are typed ahead wait this long for a draft, which may need a handshake.
_SECONDS_FOR_A_DRAFT = 5
_LONGEST_HISTORY_LABEL = 400

# In the second frame of a case, this stands for the id of the server's request.
_SERVER_REQUEST_ID = '"server-1"'


class Composer(SteadyKeys[None], HoldsKeys):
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
            self.kind = kind
            self.data = data

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self._servers = servers
        self._trio_thread = servers.trio_thread
        self._pool = SessionPool(self._trio_thread.nursery, servers.recorder_for, self._receive)
        self._history = History()
        self._request_ids = itertools.count(1)

        self._bar = ChoiceBar(servers)
        self.head = TextArea(id="head", classes="pane", highlight_cursor_line=False)
        self.body = JsonEditor("body")
        self._preview = Static(id="bytes", markup=False)
        self.transcript = Transcript()

        # The choice that was last connected to, and its session if that succeeded.
        self._chosen: Choice | None = None
        self._session: OpenSession | None = None

        # What was filled in automatically. Whatever differs from it is the user's edit.
        self._filled: Headers = []
        self._request_line = ""

        # The draft as it was loaded, and the template that it was made from.
        self._draft = Draft("", "")
        self._template: Template | None = None
        self._second_frame: Draft | None = None

    def compose(self) -> ComposeResult:
        self.head.border_title = "Headers"
        self.body.border_title = r"Body (\xNN is any byte)"
        editors = Vertical(self.head, self.body, self._preview, id="editors")

        yield self._bar
        yield Container(editors, self.transcript, id="split")
        yield Footer(compact=True, show_command_palette=False)

    @property
    def target(self) -> Target:
        return self._bar.target

    @property
    def revision(self) -> str:
        return self._bar.revision

    @property
    def _is_loading(self) -> bool:
        """A draft is on its way, and the editors still have the one before it."""
        return any(worker.group == "draft" and not worker.is_finished for worker in self.workers)

    @property
    def is_holding_keys(self) -> bool:
        return self._is_loading and super().is_holding_keys

    @property
    def _edited_draft(self) -> Draft:
        return dataclasses.replace(
            self._draft,
            head=self.head.text,
            body=self.body.text,
            is_compact=self._bar.compact_box.value,
        )

    def on_screen_resume(self) -> None:
        """The screen comes to the front whenever a draft has been asked for."""
        self.hold_keys(_SECONDS_FOR_A_DRAFT)

    def start_from_call(self, target: Target, revision: str, template: Template) -> None:
        self._bar.choose_target(target, revision)
        self._load_template(template)

    def start_like(self, browsed: Client | None) -> None:
        """Open on what was last here, or the first time on the server that has been browsed."""
        if self.body.text:
            return
        if browsed:
            self._bar.choose_target(browsed.link.target, browsed.revision)
        self._load_first_template()

    def start_from(self, frame: Frame, receiver: Target | None) -> None:
        """Open on the request of an exchange."""
        if len(frame.data) > _LARGEST_DRAFT:
            self._note(
                f"That request is too large to edit ({len(frame.data):,} bytes). "
                "Export and replay it."
            )
        else:
            self._load_frame(frame, receiver)

    @work(group="draft")
    async def _load_first_template(self) -> None:
        await self._find_the_era()
        if self._servers.is_showcase(self.target):
            params = {"name": "echo", "arguments": {"text": "hello"}}
            self._load_template(Template("", method="tools/call", params=params))
        else:
            self._load_template(Template("", method="tools/list"))

    # Connecting.

    @on(Select.Changed)
    @on(Checkbox.Changed)
    @work(group="choice")
    async def _choice_changed(self) -> None:
        if self._bar.wants_another_server:
            await self._ask_for_server()
            return
        if self._chosen is None or self._chosen == self._bar.choice:
            return

        if self._chosen.target != self.target:
            await self._find_the_era()

        is_unedited = self.body.text == self._draft.body
        if self._template and is_unedited:
            self._load_template(self._template, choose=False)
            return

        if revisions.ERAS[self._chosen.revision] != revisions.ERAS[self.revision]:
            self._convert_body_to_era()
        await self._connect()

    async def _find_the_era(self) -> None:
        """A server that has just been chosen may lack the era that the last one was used in."""
        choice = self._bar.choice
        if not choice.handshake:
            return

        self.transcript.border_subtitle = "connecting…"
        find = partial(self._pool.revision_for, choice.target, choice.revision)
        with suppress(Unreachable):  # `_connect` says why
            revision = await self._trio_thread.run(find)
            if choice == self._bar.choice:
                self._bar.choose_revision(revision)

    async def _ask_for_server(self) -> None:
        text = await self.app.push_screen_wait(TargetPrompt())
        if text:
            self._bar.add_server(text)
        else:
            self._bar.go_back_to(self._chosen)

    def _convert_body_to_era(self) -> None:
        body = self._edited_draft.data
        converted = in_revision(body, self.revision)

        # The converted body has its repeats expanded, so it may be too large to edit.
        has_repeats = "${repeat:" in self.body.text
        if converted != body and not has_repeats:
            self.body.text = body_text(converted)

    async def _connect(self) -> Client:
        """Connect as chosen. On failure, say why, and still return a client to build with."""
        choice = self._bar.choice
        if choice != self._chosen:
            self._session = None
        self._chosen = choice

        self.head.display = self.target.url is not None
        self._bar.update_handshake_label()
        self.transcript.border_subtitle = "connecting…"

        session = await self._attempt(partial(self._pool.session, *choice))

        # The user may have chosen something else meanwhile.
        if choice == self._bar.choice:
            self._session = session
            self.transcript.border_subtitle = ""
            self._refill()
        return self._client

    @property
    def _client(self) -> Client:
        if self._session:
            return self._session.client

        link = Link(self.target, self._trio_thread.nursery)
        return Client(link, self.revision, CAPABILITIES)

    async def _attempt(self, function: Callable[[], Awaitable[T]]) -> T | None:
        """Run it in the trio thread. If it cannot connect, show why and return None."""
        target = self.target
        try:
            return await self._trio_thread.run(function)
        except Unreachable as error:
            self._note(str(error))
        except HandshakeFailed as error:
            self._note(f"{target}: {error}. Try another revision, or turn the handshake off.")
        return None

    # Keeping the rest of the screen in step with the body.

    @on(TextArea.Changed, "#body")
    @on(Checkbox.Changed, "#compact")
    def _refill(self) -> None:
        body = self._edited_draft.data

        preview = to_text(body[:_PREVIEW_BYTES], multiline=False)
        self._preview.update(safe(f"sends:{preview}", Palette.of(self.app).muted))

        self._refill_head(body)
        self.body.border_subtitle = self._describe_body(body)

    def _refill_head(self, body: bytes) -> None:
        """Update the lines that were filled in automatically, and keep the user's edits."""
        filled_before = self._filled
        self._filled = self._client.headers_for(body)

        url = self.target.url
        request_line = f"POST {url.target}" if url else ""

        if filled_before:
            first_line, newline, headers = self.head.text.partition("\n")
            if first_line == self._request_line:
                first_line = request_line
            head = first_line + newline + headers
        else:
            head = request_line
        self._request_line = request_line

        head = refill(head, filled_before, self._filled)
        if head != self.head.text:
            self.head.text = head

    def _describe_body(self, body: bytes) -> str:
        facts = [f"{len(body):,} bytes"]

        # On stdio, a newline ends a frame.
        if not self.target.url:
            lines = body.count(b"\n") + 1
            if lines > 1:
                facts.append(f"{lines} lines, so {lines} frames")
            elif self._draft.newline:
                facts.append("and a newline")

        if self._draft.end_input:
            facts.append("then the input ends")
        return ", ".join(facts)

    # Loading a draft into the editors.

    def _load(
        self,
        draft: Draft,
        header_changes: dict[str, str | None] | None = None,
        request_line: str | None = None,
    ) -> None:
        self._draft = draft
        self._filled = []
        self.body.text = draft.body
        self._bar.compact_box.value = draft.is_compact
        self._refill()

        if header_changes or request_line:
            first_line = request_line or self.head.text.partition("\n")[0]
            headers = override(self._filled, header_changes or {})
            lines = [header_line(name, value) for name, value in headers]
            self.head.text = "\n".join([first_line, *lines])

        self.query_one("#editors").display = True
        self.body.focus()

    def _load_message(self, message: Json) -> None:
        self._load(Draft("", message_text(message)))
        self.body.select_placeholder()

    @work(group="draft")
    async def _load_template(self, template: Template, *, choose: bool = True) -> None:
        """With `choose`, a case may change the target, the revision and the handshake."""
        if template.case and choose:
            self._bar.choose_for_case(template.case)

        client = await self._connect()
        self._template = template
        self._second_frame = None

        if template.case is None:
            self._load_method(template, client)
        else:
            self._load_case(template.case, client)

    def _load_method(self, template: Template, client: Client) -> None:
        is_notification = template.method.startswith("notifications/")
        request_id = None if is_notification else next(self._request_ids)
        message = client.build(template.method, template.params, request_id)

        if template.arguments is None:
            self._load_message(message)
        else:
            self._load(draft_with_arguments(message, template.arguments))

    def _load_case(self, case: catalogue.Case, client: Client) -> None:
        values = catalogue.placeholders(self.revision, case.capabilities, OWN_TOOLS)
        body = placeholders.fill_but_repeats(case.send, values)
        draft = Draft("", body, newline=case.newline, end_input=case.end_input, is_compact=False)

        if case.first:
            self._second_frame = draft
            self._note("This case has two frames. Send this one, then press ctrl+n for the next.")
            first_body = placeholders.fill_but_repeats(case.first, values)
            self._load(Draft("", first_body))
            return

        request = outgoing(case.as_step(), client, values)
        headers = dict(request.headers)
        header_changes = {name: headers.get(name) for name in case.headers}

        url = self.target.url
        request_line = f"{request.method} {request.target or url.target}" if url else None
        self._load(draft, header_changes, request_line)

    @work(group="draft")
    async def _load_frame(self, frame: Frame, receiver: Target | None) -> None:
        self._bar.choose_for_frame(frame, receiver)
        if receiver is None:
            chosen = self._servers.label(self.target)
            self._note(f"That request's server is not in the list, so this goes to {chosen}.")

        client = await self._connect()
        self._template = None

        request_line = None
        if self.target.url and frame.method in ("GET", "DELETE"):
            request_line = f"{frame.method} {self.target.url.target}"

        header_changes = changes_to_resend(frame, client.headers_for(frame.data))
        draft = Draft("", body_text(frame.data), is_compact=False)
        self._load(draft, header_changes, request_line)

    def action_template(self) -> None:
        era = revisions.ERAS[self.revision]
        offers = self._session.offers if self._session else []
        choices = templates(era, self.revision, CAPABILITIES, offers, self._pool.task_id)
        labels = [(template.name, template.about) for template in choices]

        def load(index: int | None) -> None:
            if index is not None:
                self._load_template(choices[index])

        self.app.push_screen(Picker("Template", labels), load)

    def action_answer(self) -> None:
        """Draft the next message: a case's second frame, or what the server is waiting for."""
        awaited = self._pool.awaited.get(self._client)
        self._template = None

        if self._second_frame:
            self._load_second_frame(self._second_frame, awaited)
            self._second_frame = None
        elif not awaited:
            self._note("The server is not waiting for anything.")
        elif "method" in awaited:
            self._load_message({**awaited, "id": next(self._request_ids)})
        else:
            self._load_message(awaited)

    def _load_second_frame(self, draft: Draft, awaited: Json | None) -> None:
        if awaited:
            real_id = dumps(awaited["id"]).decode()
            body = draft.body.replace(_SERVER_REQUEST_ID, real_id)
            draft = dataclasses.replace(draft, body=body)
        self._load(draft)

    @work(group="choice")
    async def action_history(self) -> None:
        newest_first = self._history.entries[::-1]

        labels = []
        for age, (draft, _) in enumerate(newest_first):
            number = len(newest_first) - age
            # What precedes the method is the same in most requests.
            start = max(0, draft.body.find('"method"', 0, _LONGEST_HISTORY_LABEL))
            words = draft.body[start : start + _LONGEST_HISTORY_LABEL].split()
            labels.append((str(number), " ".join(words)))

        index = await self.app.push_screen_wait(Picker("History", labels))
        if index is None:
            return

        self._draft, self._filled = newest_first[index]
        self._template = None
        self._second_frame = None

        self.head.text = self._draft.head
        self.body.text = self._draft.body
        self._bar.compact_box.value = self._draft.is_compact
        self._refill()

    # Sending.

    def _take_draft(self) -> Draft | None:
        """What is on the screen now, however long connecting then takes. It goes into history."""
        if self._is_loading:
            self._note("Not sent: the draft is waiting for the server's handshake.")
            return None

        self._refill()
        draft = self._edited_draft
        if MASK in draft.body + draft.head:
            self._note(f"Not sent: replace {MASK}. To send that very text, write \\x5b for its [.")
            return None

        self._history.add(draft, self._filled)
        if self._history.damage:
            self._note(f"History is not saved: {self._history.damage}. Mend or delete that file.")
        return draft

    def action_send(self) -> None:
        draft = self._take_draft()
        if draft is not None:
            self._send(draft, self._filled, self._bar.choice)

    @work(group="choice")
    async def _send(self, draft: Draft, filled: Headers, choice: Choice) -> None:
        session = await self._attempt(partial(self._pool.session, *choice))
        if session is None:
            return

        if session is not self._session and choice == self._bar.choice:
            self._session = session
            self._refill()

        # A session that has only now been opened fills in its id, as it does on the screen.
        defaults = session.client.headers_for(draft.data)
        try:
            draft = dataclasses.replace(draft, head=refill(draft.head, filled, defaults))
            request = draft.outgoing(is_http=bool(choice.target.url))
        except ValueError as error:
            self._note(f"Not sent: {error}")
            return

        await self._attempt(partial(self._pool.send, session.client, request))

    @work(group="choice")
    async def action_cancel(self) -> None:
        await self._attempt(partial(self._pool.cancel, self._client))

    def action_both_eras(self) -> None:
        draft = self._take_draft()
        if draft is not None:
            self._send_in_both_eras(draft.data)

    @work(group="choice")
    async def _send_in_both_eras(self, body: bytes) -> None:
        legacy = self.revision if self.revision in revisions.LEGACY else revisions.LEGACY[0]
        responses = await self._attempt(partial(self._pool.in_both_eras, self.target, legacy, body))
        if responses:
            self.transcript.add_comparison(responses)

    @work(group="choice")
    async def action_new_session(self) -> None:
        self._servers.allow_another_sign_in()
        await self._attempt(self._pool.reset)
        await self._connect()

        if self._session:
            self._note("The sessions have ended, and a new one has begun.")
        else:
            self._note("The sessions have ended.")

    def reconnect(self) -> None:
        self.action_new_session()

    # Responses.

    def action_zoom(self) -> None:
        editors = self.query_one("#editors")
        editors.display = not editors.display

        if editors.display:
            self.body.focus()
        else:
            self.transcript.focus()

    def _receive(self, kind: str, data: bytes) -> None:
        """Called in the trio thread, which must not touch a widget."""
        self.post_message(self.Received(kind, data))

    def on_composer_received(self, received: Received) -> None:
        self.transcript.add(received.kind, received.data)

        if self._client in self._pool.awaited:
            hint = "the server is waiting: ctrl+n drafts the next message"
        else:
            hint = "ctrl+l enlarges"
        self.transcript.border_subtitle = hint

    def _note(self, text: str) -> None:
        self.transcript.add("note", text.encode(errors="backslashreplace"))

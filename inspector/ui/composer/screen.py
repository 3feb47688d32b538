"""The screen on which a request is written and sent, byte for byte.

It decides which draft goes into the editors, and passes the other keys on to its parts.
"""

import dataclasses
import itertools
from functools import partial

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container
from textual.message import Message
from textual.widgets import Checkbox, Footer, Select

from inspector.cases.case import Case
from inspector.cases.files import CaseFileError
from inspector.cases.for_servers import placeholder_texts
from inspector.cases.named_tools import OWN_TOOLS
from inspector.client.client import Client
from inspector.client.contact import CAPABILITIES
from inspector.client.target import Target
from inspector.scenario.as_client import outgoing
from inspector.traffic.events import Frame
from inspector.ui.composer.choice_bar import ChoiceBar
from inspector.ui.composer.connector import Connector
from inspector.ui.composer.draft import (
    Draft,
    body_text,
    changes_to_resend,
    draft_with_arguments,
)
from inspector.ui.composer.editors import Editors
from inspector.ui.composer.history import History
from inspector.ui.composer.kept import kept_templates
from inspector.ui.composer.sender import Sender
from inspector.ui.composer.sessions import SessionPool
from inspector.ui.composer.templates import Template, templates
from inspector.ui.composer.transcript import Transcript
from inspector.ui.servers import Servers
from inspector.ui.typing_ahead import HoldsKeys
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.server_picker import target_prompt
from inspector.ui.widgets.steady_keys import SteadyKeys
from inspector.values import placeholders
from inspector.values.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.messages import Json

_LARGEST_DRAFT = 200_000
# Keys that are typed ahead wait this long for a draft, which may need a handshake.
_SECONDS_FOR_A_DRAFT = 5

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

    class Sent(Message):
        """The user has sent something, and will want to see it in the overview."""

    def __init__(self, servers: Servers, history: History) -> None:
        super().__init__()
        self._servers = servers
        self._pool = SessionPool(servers.trio_thread.nursery, servers.recorder_for, self._receive)
        self._request_ids = itertools.count(1)

        self._bar = ChoiceBar(servers)
        self.transcript = Transcript()
        self._connector = Connector(servers.trio_thread, self._pool, self._bar, self.transcript)
        self._editors = Editors(self._bar, self._connector)
        self._sender = Sender(self._bar, self._connector, self._editors, self.transcript, history)
        self.head = self._editors.head
        self.body = self._editors.body

        # The template that the draft was made from.
        self._template: Template | None = None
        self._second_frame: Draft | None = None

    def compose(self) -> ComposeResult:
        yield self._bar
        yield Container(self._editors, self.transcript, id="split")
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

    def start_from(self, frame: Frame, receiver: Target, *, sends: bool) -> None:
        """Open on the request of an exchange. With `sends`, it is sent at once."""
        size = frame.size or len(frame.data)
        if frame.size or size > _LARGEST_DRAFT:
            self.transcript.note(
                f"That request is too large to edit ({size:,} bytes). Export and replay it."
            )
        else:
            self._load_frame(frame, receiver, sends)

    @work(group="draft")
    async def _load_first_template(self) -> None:
        await self._connector.find_the_era()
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

        chosen = self._connector.chosen
        if chosen is None or chosen == self._bar.choice:
            return

        if chosen.target != self.target:
            await self._connector.find_the_era()

        if self._template and not self._editors.is_body_edited:
            self._load_template(self._template, choose=False)
            return

        if revisions.ERAS[chosen.revision] != revisions.ERAS[self.revision]:
            self._editors.convert_to_the_era()
        await self._connect()

    async def _ask_for_server(self) -> None:
        text = await self.app.push_screen_wait(target_prompt())
        if text:
            self._bar.add_server(text)
        else:
            self._bar.go_back_to(self._connector.chosen)

    async def _connect(self) -> Client:
        """Connect as chosen. On failure, say why, and still return a client to build with."""
        self.head.display = self.target.url is not None
        if await self._connector.connect():
            self._editors.refill()
        return self._connector.client

    @on(Checkbox.Changed, "#compact")
    def _compact_changed(self) -> None:
        self._editors.refill()

    # Loading a draft into the editors.

    @work(group="draft")
    async def _load_template(self, template: Template, *, choose: bool = True) -> None:
        """With `choose`, a case may change the target, the revision and the handshake."""
        if template.case and choose:
            self._bar.choose_for_case(template.case)

        client = await self._connect()
        self._template = template
        self._second_frame = None

        if template.method or template.case is None:
            self._load_method(template, client)
        else:
            self._load_case(template.case, client)

    def _load_method(self, template: Template, client: Client) -> None:
        is_notification = template.method.startswith("notifications/")
        request_id = None if is_notification else next(self._request_ids)
        message = client.build(template.method, template.params, request_id)

        if template.arguments is None:
            self._editors.load_message(message)
        else:
            self._editors.load(draft_with_arguments(message, template.arguments))

    def _load_case(self, case: Case, client: Client) -> None:
        *earlier, step = case.frames
        values = placeholder_texts(self.revision, case.opening.capabilities[client.era], OWN_TOOLS)
        body = placeholders.fill_but_repeats(step.send, values)
        draft = Draft("", body, newline=step.newline, end_input=step.end_input, is_compact=False)

        if earlier:
            self._second_frame = draft
            self.transcript.note(
                "This case has two frames. Send this one, then press ctrl+n for the next."
            )
            first_body = placeholders.fill_but_repeats(earlier[0].send, values)
            self._editors.load(Draft("", first_body))
            return

        request = outgoing(step, client, values)
        headers = dict(request.headers)
        header_changes = {name: headers.get(name) for name in step.headers}

        url = self.target.url
        request_line = f"{request.method} {request.target or url.target}" if url else None
        self._editors.load(draft, header_changes, request_line)

    @work(group="draft")
    async def _load_frame(self, frame: Frame, receiver: Target, sends: bool) -> None:
        self._bar.choose_for_frame(frame, receiver)
        client = await self._connect()
        self._template = None

        request_line = None
        if self.target.url and frame.method in ("GET", "DELETE"):
            request_line = f"{frame.method} {self.target.url.target}"

        header_changes = changes_to_resend(frame, client.headers_for(frame.data))
        body = self._pool.with_unused_id(client, frame.data)
        draft = Draft("", body_text(body), is_compact=False)
        self._editors.load(draft, header_changes, request_line)

        if sends and self._connector.session and self.target == receiver:
            self.post_message(self.Sent())
            self._sender.send()

    def action_template(self) -> None:
        era = revisions.ERAS[self.revision]
        session = self._connector.session
        offers = session.offers if session else []
        choices = self._kept_templates()
        choices += templates(era, self.revision, CAPABILITIES, offers, self._pool.task_id)
        labels = [(template.name, template.about) for template in choices]

        def load(index: int | None) -> None:
            if index is not None:
                self._load_template(choices[index])

        self.app.push_screen(Picker("Template", labels), load)

    def _kept_templates(self) -> list[Template]:
        try:
            return kept_templates(self.revision)
        except CaseFileError as error:
            self.transcript.note(f"The kept requests are not offered: {error}")
            return []

    def action_answer(self) -> None:
        """Draft the next message: a case's second frame, or what the server is waiting for."""
        awaited = self._pool.awaited.get(self._connector.client)
        self._template = None

        if self._second_frame:
            self._load_second_frame(self._second_frame, awaited)
            self._second_frame = None
        elif not awaited:
            self.transcript.note("The server is not waiting for anything.")
        elif "method" in awaited:
            self._editors.load_message({**awaited, "id": next(self._request_ids)})
        else:
            self._editors.load_message(awaited)

    def _load_second_frame(self, draft: Draft, awaited: Json | None) -> None:
        if awaited:
            real_id = dumps(awaited["id"]).decode()
            body = draft.body.replace(_SERVER_REQUEST_ID, real_id)
            draft = dataclasses.replace(draft, body=body)
        self._editors.load(draft)

    @work(group="choice")
    async def action_history(self) -> None:
        if await self._sender.restore_an_earlier_draft():
            self._template = None
            self._second_frame = None

    # Sending.

    def _may_send(self) -> bool:
        if self._is_loading:
            self.transcript.note("Not sent: the draft is waiting for the server's handshake.")
        return not self._is_loading

    def action_send(self) -> None:
        if self._may_send():
            self.post_message(self.Sent())
            self._sender.send()

    def action_both_eras(self) -> None:
        if self._may_send():
            self.post_message(self.Sent())
            self._sender.send_in_both_eras()

    @work(group="choice")
    async def action_cancel(self) -> None:
        await self._connector.attempt(partial(self._pool.cancel, self._connector.client))

    @work(group="choice")
    async def action_new_session(self) -> None:
        self._servers.allow_another_sign_in()
        await self._connector.attempt(self._pool.reset)
        await self._connect()

        if self._connector.session:
            self.transcript.note("The sessions have ended, and a new one has begun.")
        else:
            self.transcript.note("The sessions have ended.")

    def reconnect(self) -> None:
        self.action_new_session()

    # Responses.

    def action_zoom(self) -> None:
        editors = self._editors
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

        if self._connector.client in self._pool.awaited:
            hint = "the server is waiting: ctrl+n drafts the next message"
        else:
            hint = "ctrl+l enlarges"
        self.transcript.border_subtitle = hint

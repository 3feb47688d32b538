"""The editors of a draft. The head and the preview are kept in step with the body."""

import dataclasses

from textual import on
from textual.containers import Vertical
from textual.widgets import Static, TextArea

from inspector.traffic.requests import override
from inspector.ui.composer.choice_bar import ChoiceBar
from inspector.ui.composer.connector import Connector
from inspector.ui.composer.draft import Draft, body_text, header_line, message_text, refill
from inspector.ui.composer.eras import in_revision
from inspector.ui.widgets.json_editor import JsonEditor
from inspector.ui.widgets.look import Palette, safe
from inspector.values.escapes import to_text
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json

_PREVIEW_BYTES = 600


class Editors(Vertical):
    def __init__(self, bar: ChoiceBar, connector: Connector) -> None:
        self.head = TextArea(id="head", classes="pane", highlight_cursor_line=False)
        self.head.border_title = "Headers"
        self.body = JsonEditor("body")
        self.body.border_title = r"Body (\xNN is any byte)"
        self._preview = Static(id="bytes", markup=False)
        super().__init__(self.head, self.body, self._preview, id="editors")

        self._bar = bar
        self._connector = connector
        self._loaded = Draft("", "")

        # What was filled in automatically. Whatever differs from it is the user's edit.
        self.filled: Headers = []
        self._request_line = ""

    @property
    def draft(self) -> Draft:
        """As it is on the screen now."""
        return dataclasses.replace(
            self._loaded,
            head=self.head.text,
            body=self.body.text,
            is_compact=self._bar.compact_box.value,
        )

    @property
    def is_body_edited(self) -> bool:
        return self.body.text != self._loaded.body

    def load(
        self,
        draft: Draft,
        header_changes: dict[str, str | None] | None = None,
        request_line: str | None = None,
    ) -> None:
        """The head is filled in afresh, and then changed."""
        self._show_body(draft, [])

        if header_changes or request_line:
            first_line = request_line or self.head.text.partition("\n")[0]
            headers = override(self.filled, header_changes or {})
            lines = [header_line(name, value) for name, value in headers]
            self.head.text = "\n".join([first_line, *lines])

        self.display = True
        self.body.focus()

    def load_message(self, message: Json) -> None:
        self.load(Draft("", message_text(message)))
        self.body.select_placeholder()

    def restore(self, draft: Draft, filled: Headers) -> None:
        """Show a draft that was sent earlier, with its head."""
        self.head.text = draft.head
        self._show_body(draft, filled)

    def _show_body(self, draft: Draft, filled: Headers) -> None:
        self._loaded = draft
        self.filled = filled
        self.body.text = draft.body
        self._bar.compact_box.value = draft.is_compact
        self.refill()

    def convert_to_the_era(self) -> None:
        body = self.draft.data
        converted = in_revision(body, self._bar.revision)

        # The converted body has its repeats expanded, so it may be too large to edit.
        has_repeats = "${repeat:" in self.body.text
        if converted != body and not has_repeats:
            self.body.text = body_text(converted)

    @on(TextArea.Changed, "#body")
    def refill(self) -> None:
        body = self.draft.data

        preview = to_text(body[:_PREVIEW_BYTES], multiline=False)
        self._preview.update(safe(f"sends:{preview}", Palette.of(self.app).muted))

        self._refill_head(body)
        self.body.border_subtitle = self._describe_body(body)

    def _refill_head(self, body: bytes) -> None:
        """Update the lines that were filled in automatically, and keep the user's edits."""
        filled_before = self.filled
        self.filled = self._connector.client.headers_for(body)

        url = self._bar.target.url
        request_line = f"POST {url.target}" if url else ""

        if filled_before:
            first_line, newline, headers = self.head.text.partition("\n")
            if first_line == self._request_line:
                first_line = request_line
            head = first_line + newline + headers
        else:
            head = request_line
        self._request_line = request_line

        head = refill(head, filled_before, self.filled)
        if head != self.head.text:
            self.head.text = head

    def _describe_body(self, body: bytes) -> str:
        facts = [f"{len(body):,} bytes"]

        # On stdio, a newline ends a frame.
        if not self._bar.target.url:
            lines = body.count(b"\n") + 1
            if lines > 1:
                facts.append(f"{lines} lines, so {lines} frames")
            elif self._loaded.newline:
                facts.append("and a newline")

        if self._loaded.end_input:
            facts.append("then the input ends")
        return ", ".join(facts)

"""What the composer and the browser have sent. It outlasts the run, without credentials."""

import dataclasses
import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress

import msgspec

from inspector.masking.masker import Masker
from inspector.system.private import write_privately
from inspector.system.text_files import FileError, read_parsed
from inspector.traffic.events import Frame
from inspector.ui.composer.draft import Draft
from refserver.events.directory import state_directory
from refserver.protocol import headers
from refserver.protocol.headers import Headers

_KEPT = 200
_LARGEST_KEPT = 20_000

# A draft, and the headers that had been filled in for it.
Entry = tuple[Draft, Headers]


class History:
    def __init__(self, redact: Iterable[str] = ()) -> None:
        self._path = state_directory() / "history.json"
        self._masker = Masker(redact).learn_environment()
        # Why the file cannot be read. It is then left as it is, and nothing is added to it.
        self.damage: FileError | None = None
        self.entries = self._stored()

    def add(self, draft: Draft, filled: Headers) -> None:
        self.entries = [*self.entries[1 - _KEPT :], (draft, filled)]
        if len(draft.body) > _LARGEST_KEPT:
            return

        # The file is read again, since another inspector may have added to it.
        stored = [*self._stored()[1 - _KEPT :], self._without_credentials(draft, filled)]
        if self.damage:
            return

        with suppress(OSError):
            write_privately(self._path, msgspec.json.encode(stored))

    def _stored(self) -> list[Entry]:
        self.damage = None
        if not os.path.exists(self._path):
            return []

        try:
            return read_parsed(self._path, msgspec.json.Decoder(list[Entry]).decode)
        except FileError as error:
            self.damage = error
            return []

    def _without_credentials(self, draft: Draft, filled: Headers) -> Entry:
        request_line, *header_lines = draft.head.split("\n")
        typed = [(name, value.strip()) for name, _, value in map(_parts_of, header_lines)]

        # As a frame, it is masked as its capture would be in an export.
        frame = Frame(time=0, exchange=0, direction="to-server", transport="http", method="POST")
        frame.path = request_line
        frame.headers = typed + filled
        frame.text = draft.body
        self._masker.learn_event(frame)
        self._masker.event(frame)

        def may_be_kept(header: tuple[str, str]) -> bool:
            return header[0].lower() != headers.SESSION and header in (frame.headers or ())

        kept_lines = compress(header_lines, map(may_be_kept, typed))
        head = "\n".join([frame.path, *kept_lines])
        kept_draft = dataclasses.replace(draft, head=head, body=frame.text)
        return kept_draft, list(filter(may_be_kept, filled))


def _parts_of(header_line: str) -> tuple[str, str, str]:
    return header_line.partition(":")

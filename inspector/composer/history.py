"""What the composer has sent. It outlasts the run, without credentials."""

import dataclasses
from contextlib import suppress

import msgspec

from inspector.composer.draft import Draft
from inspector.private import write_privately
from inspector.wire.json_source import pieces, replace_members, text_of
from refserver.events.capture import state_directory
from refserver.events.masking import masker_for_this_process
from refserver.protocol.credentials import MASK, is_credential
from refserver.protocol.headers import Headers

_KEPT, _LARGEST_KEPT = 200, 20_000
# A draft, and the headers that had been filled in for it.
Entry = tuple[Draft, Headers]


class History:
    def __init__(self) -> None:
        self._path, self._masker = state_directory() / "history.json", masker_for_this_process()
        self.entries = self._stored()

    def add(self, draft: Draft, filled: Headers) -> None:
        self.entries = [*self.entries[1 - _KEPT :], (draft, filled)]
        if len(draft.body) > _LARGEST_KEPT:
            return
        # The file is read again, since another inspector may have added to it.
        stored = [*self._stored()[1 - _KEPT :], self._without_credentials(draft, filled)]
        with suppress(OSError):
            write_privately(self._path, msgspec.json.encode(stored))

    def _stored(self) -> list[Entry]:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=list[Entry])
        except (OSError, ValueError):
            return []

    def _without_credentials(self, draft: Draft, filled: Headers) -> Entry:
        def is_kept(name: str, value: str) -> bool:
            return name.lower() != "mcp-session-id" and self._masker.header(name, value) == value

        first, *lines = draft.head.split("\n")
        kept = [
            line
            for line in lines
            if is_kept(line.partition(":")[0], line.partition(":")[2].strip())
        ]
        names = {
            text_of(word)
            for _, word in pieces(draft.body)
            if word.startswith('"') and len(word) < 100
        }
        keys = frozenset(name for name in names if is_credential(name) and name != "progressToken")
        body = replace_members(draft.body, keys, lambda _: f'"{MASK}"') if keys else draft.body
        head = "\n".join([self._masker.fields(first), *kept])
        return dataclasses.replace(draft, head=head, body=self._masker.fields(body)), [
            pair for pair in filled if is_kept(*pair)
        ]

"""What the composer has sent. It outlasts the run, without credentials."""

import dataclasses
from contextlib import suppress

import msgspec

from inspector.composer.draft import Draft
from inspector.private import write_privately
from inspector.wire.json_source import pieces, replace_members, text_of
from refserver.events.directory import state_directory
from refserver.events.masking import masker_for_this_process
from refserver.protocol.credentials import MASK, is_credential
from refserver.protocol.headers import Headers

_KEPT = 200
_LARGEST_KEPT = 20_000
_LONGEST_KEY = 100

# A draft, and the headers that had been filled in for it.
Entry = tuple[Draft, Headers]


class History:
    def __init__(self) -> None:
        self._path = state_directory() / "history.json"
        self._masker = masker_for_this_process()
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
        request_line, *header_lines = draft.head.split("\n")

        head_lines = [self._masker.fields(request_line)]
        for line in header_lines:
            name, _, value = line.partition(":")
            if self._may_be_kept(name, value.strip()):
                head_lines.append(line)

        body = self._masker.fields(_with_masked_members(draft.body))
        kept_draft = dataclasses.replace(draft, head="\n".join(head_lines), body=body)
        return kept_draft, [header for header in filled if self._may_be_kept(*header)]

    def _may_be_kept(self, name: str, value: str) -> bool:
        return name.lower() != "mcp-session-id" and self._masker.header(name, value) == value


def _with_masked_members(body: str) -> str:
    strings = [word for _, word in pieces(body) if word.startswith('"')]
    names = {text_of(string) for string in strings if len(string) < _LONGEST_KEY}

    keys = frozenset(filter(is_credential, names))
    return replace_members(body, keys, lambda _: f'"{MASK}"') if keys else body

"""Finding the entries in a config file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.client.config import entry
from inspector.client.config.local import local_target
from inspector.client.config.origin import Origin
from inspector.client.config.remote import remote_target
from inspector.client.target import Target
from inspector.system.text_files import read_parsed
from inspector.values.hand_edited import read_json_with_comments, read_toml
from inspector.values.lenient import dig, messages_in


class Config:
    """Reading it starts nothing. Each fault is a ValueError that names the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        is_toml = path.suffix.lower() == ".toml"
        content = read_parsed(path, read_toml if is_toml else read_json_with_comments)

        self.entries = _entries_in(content)
        if not self.entries:
            keys = '"mcpServers", "servers", "mcp", "mcp_servers" or "context_servers"'
            raise ValueError(f"{path}: it has no server under {keys}, or at its top level")
        self._origin = Origin(path, content, self.entries)

    def target(self, name: str | None) -> Target:
        """Its notes name all that the entry asks for and does not get."""
        if name is None and len(self.entries) == 1:
            [name] = self.entries
        if name not in self.entries:
            raise ValueError(f"{self._path}: --server takes one of {', '.join(self.entries)}")

        where = f"{self._path}: server {name!r}"
        try:
            target, notes = self._target_and_notes(name)
        except OSError as error:
            raise ValueError(f"{where}: {error.filename}: {error.strerror}") from None
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None

        placed_notes = [f"{where}: {note}" for note in dict.fromkeys(notes)]
        return replace(target, notes=tuple(placed_notes))

    def _target_and_notes(self, name: str) -> tuple[Target, list[str]]:
        parsed, unused_keys = entry.parse(self.entries[name])

        notes = []
        if parsed.disabled or not parsed.enabled:
            notes.append("it is turned off in its client, but is used here")
        if unused_keys:
            keys = ", ".join(f'"{key}"' for key in unused_keys)
            notes.append(f"refinspect does not use {keys}")

        if isinstance(parsed, entry.Remote):
            return remote_target(name, parsed, self._origin, notes), notes
        return local_target(name, parsed, self._origin, notes), notes


def _entries_in(content: Any) -> dict[str, Any]:
    # VS Code's settings and workspace files nest them. ~/.claude.json has more for each project.
    places = [
        ["mcpServers"],
        ["mcp_servers"],
        ["context_servers"],
        ["servers"],
        ["mcp", "servers"],
        ["settings", "mcp", "servers"],
        ["projects", Path.cwd().as_posix(), "mcpServers"],
    ]
    entries: dict[str, Any] = {}
    for table in messages_in([dig(content, *place) for place in places]):
        entries.update(table)

    # opencode has them under "mcp", and a plugin of Claude Code at the top level.
    for table in messages_in([dig(content, "mcp"), content]):
        if not entries:
            entries = {name: each for name, each in table.items() if entry.is_an_entry(each)}
    return entries

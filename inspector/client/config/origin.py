"""Which client a config file is for, and which project."""

from enum import Enum, auto
from pathlib import Path
from typing import Any

from inspector.values.lenient import dig

# A config in one of these folders belongs to the project above it.
_FOLDERS_OF_CLIENTS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".claude-plugin")
_FILES_OF_A_PROJECT = (".mcp.json", "opencode.json", "opencode.jsonc")


class Dialect(Enum):
    # Also for a file that does not show its client.
    CLAUDE_CODE = auto()
    CLAUDE_DESKTOP = auto()
    CODEX = auto()
    CURSOR = auto()
    GEMINI = auto()
    OPENCODE = auto()
    VS_CODE = auto()
    ZED = auto()


class Origin:
    def __init__(self, path: Path, content: Any, entries: dict[str, Any]) -> None:
        self.content = content
        self.dialect = _dialect_of(path, content, entries)

        self.folder = path.resolve().parent
        is_in_a_clients_folder = self.folder.name in _FOLDERS_OF_CLIENTS
        self.workspace = self.folder.parent if is_in_a_clients_folder else self.folder

        is_the_users_own = self.workspace in (self.folder, Path.home())
        self.is_in_a_project = path.name in _FILES_OF_A_PROJECT or not is_the_users_own

        # In a workspace file of VS Code, the first folder stands for the workspace.
        folders = folders_of_workspace(self.folder, content)
        if folders and self.dialect is Dialect.VS_CODE:
            self.workspace = next(iter(folders.values()))
            self.is_in_a_project = True


def folders_of_workspace(home: Path, content: Any) -> dict[str, Path]:
    """Those that a workspace file of VS Code lists, by name. `home` is where that file is."""
    listed = dig(content, "folders")
    folders = {}
    for each in listed if isinstance(listed, list) else []:
        if isinstance(dig(each, "path"), str):
            path = (home / each["path"]).resolve()
            folders[str(each.get("name") or path.name)] = path
    return folders


def _dialect_of(path: Path, content: Any, entries: dict[str, Any]) -> Dialect:
    if path.suffix.lower() == ".toml":
        return Dialect.CODEX
    if path.name == "claude_desktop_config.json":
        return Dialect.CLAUDE_DESKTOP
    if "context_servers" in content:
        return Dialect.ZED

    if "mcp" in content and any(
        dig(each, "type") in ("local", "remote") for each in entries.values()
    ):
        return Dialect.OPENCODE

    is_geminis = path.name in ("settings.json", "gemini-extension.json") and "mcpServers" in content
    if is_geminis or any(dig(entry, "httpUrl") for entry in entries.values()):
        return Dialect.GEMINI

    has_cursors_client = any(dig(entry, "auth", "CLIENT_ID") for entry in entries.values())
    if path.absolute().parent.name == ".cursor" or has_cursors_client:
        return Dialect.CURSOR

    tables = [content, dig(content, "mcp"), dig(content, "settings", "mcp")]
    if any(dig(table, "servers") for table in tables):
        return Dialect.VS_CODE
    return Dialect.CLAUDE_CODE

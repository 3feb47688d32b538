"""The variables in a config's values. Each client has its own way of writing them."""

import io
import os
import re
from collections.abc import Collection
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from inspector.client.config.entry import Value
from inspector.client.config.origin import Dialect, Origin, folders_of_workspace
from inspector.system.text_files import read_parsed, read_text
from inspector.values.hand_edited import read_json_with_comments
from inspector.values.lenient import dig, messages_in

_KINDS = "env|input|file|config|command|workspaceFolder|workspaceFolderBasename"
_BRACED = rf"\$\{{(?:(?P<kind>{_KINDS}):(?!-))?(?P<name>[^}}:]+)(?::-(?P<default>[^}}]*))?\}}"

# The other clients have no variables, so there a `${…}` is meant for the server itself.
_PATTERNS = {
    Dialect.CLAUDE_CODE: re.compile(_BRACED),
    Dialect.CURSOR: re.compile(_BRACED),
    Dialect.VS_CODE: re.compile(_BRACED),
    Dialect.GEMINI: re.compile(rf"{_BRACED}|\$(?P<bare>[A-Za-z_]\w*)"),
    Dialect.OPENCODE: re.compile(r"\{(?P<kind>env|file):(?P<name>[^}]+)\}"),
}

# A Windows path whose `\n` or `\t`, as in C:\new, has been read as an escape.
_MANGLED_PATH = re.compile(r"(?:^|=)[A-Za-z]:(?:\\[^\x00-\x1f]*)?([\b\f\n\r\t])")


def from_environment(name: str, written: str) -> str:
    if name not in os.environ:
        raise ValueError(f"it needs {written}: set {name} in the environment")
    return os.environ[name]


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values  # slow to import

    # As in VS Code and Gemini CLI, a `${…}` in a value is only text.
    values = dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
    return {key: value or "" for key, value in values.items()}


class Variables:
    """Those of one entry. `fill` raises ValueError, and may add to `notes`."""

    def __init__(self, origin: Origin, notes: list[str]) -> None:
        self._origin = origin
        self._notes = notes
        workspace = origin.workspace

        # The environment may have the real values of these.
        self.of_claude_code = {
            "CLAUDE_PLUGIN_ROOT": os.environ.get("CLAUDE_PLUGIN_ROOT", str(workspace)),
            "CLAUDE_PROJECT_DIR": os.environ.get("CLAUDE_PROJECT_DIR", str(Path.cwd())),
        }
        self._known = {
            **self.of_claude_code,
            "workspaceFolder": workspace,
            "workspaceRoot": workspace,
            "workspaceFolderBasename": workspace.name,
            "extensionPath": workspace,
            "workspacePath": Path.cwd(),
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def fill(self, value: Value, own_env: Collection[str] = ()) -> str:
        """`own_env` has the variables that the server gets, and so may fill in for itself."""
        text = _as_text(value)

        mangled = _MANGLED_PATH.search(text)
        if mangled:
            escape = msgspec.json.encode(mangled[1]).decode().strip('"')
            raise ValueError(
                f"a path has the escape {escape}; write each backslash twice, or use /"
            )

        pattern = _PATTERNS.get(self._origin.dialect)
        return pattern.sub(partial(self._value_of, own_env), text) if pattern else text

    def _value_of(self, own_env: Collection[str], found: re.Match[str]) -> str:
        parts = found.groupdict()
        written = found[0]
        name = parts["name"] or parts["bare"]
        default = parts.get("default")

        match parts["kind"]:
            case "env":
                return _variable(name, default, written)
            case "file":
                return read_text(self._origin.workspace / Path(name).expanduser()).strip()
            case "input":
                return self._input(name, written)
            case "config":
                return self._setting(name, written)
            case "command":
                raise ValueError(f"only VS Code can run {written}; write its value there")
            case "workspaceFolder":
                return str(self._folder_named(name, written))
            case "workspaceFolderBasename":
                return self._folder_named(name, written).name

        if name in self._known:
            return str(self._known[name])
        if self._origin.dialect is Dialect.GEMINI:
            return self._as_in_gemini(name, default, written)

        # Such as mcp-remote's `--header Authorization:${TOKEN}`, which it fills in itself.
        client_would_fill = self._origin.dialect is Dialect.CLAUDE_CODE and name in os.environ
        if name in own_env and default is None and not client_would_fill:
            return written
        return _variable(name, default, written)

    # Gemini CLI.

    def _as_in_gemini(self, name: str, default: str | None, written: str) -> str:
        """One that is not set stays as it is written."""
        value = os.environ.get(name, self._env_file_of_gemini.get(name))
        if value is not None:
            return value
        if default is not None:
            return default

        # In `pa$word1` it is a part of a password, and must not be shown.
        if written.startswith("${") or re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)*", name):
            self._notes.append(f"{name} is not set, so {written} is passed on as text")
        return written

    @cached_property
    def _env_file_of_gemini(self) -> dict[str, str]:
        for folder in (self._origin.folder, self._origin.workspace):
            if (folder / ".env").is_file():
                return read_env_file(folder / ".env")
        return {}

    # VS Code.

    @property
    def _settings(self) -> Any:
        """A workspace file nests them."""
        content = self._origin.content
        return dig(content, "settings") or content

    def _input(self, name: str, written: str) -> str:
        """VS Code asks the user for it."""
        inputs = dig(self._origin.content, "inputs") or dig(self._settings, "mcp", "inputs")
        defaults = [each.get("default") for each in messages_in(inputs) if each.get("id") == name]

        variable = re.sub(r"\W", "_", name).upper()
        return _variable(variable, defaults[0] if defaults else None, written)

    def _setting(self, name: str, written: str) -> str:
        value = dig(self._settings, name)
        beside = self._origin.folder / "settings.json"
        if value is None and beside.is_file():
            value = dig(read_parsed(beside, read_json_with_comments), name)

        if value is None:
            raise ValueError(f"it needs {written}: set {name} in {beside}")
        return self.fill_folders(_as_text(value))

    def fill_folders(self, text: str) -> str:
        """Only the variables that name a folder. The others are left alone."""
        for name, value in self._known.items():
            text = text.replace(f"${{{name}}}", str(value))
        return text

    def _folder_named(self, name: str, written: str) -> Path:
        origin = self._origin
        folders = folders_of_workspace(origin.folder, origin.content)
        if name in folders:
            return folders[name]
        if name == origin.workspace.name:
            return origin.workspace

        for place in (origin.workspace, origin.workspace.parent):
            for path in sorted(place.glob("*.code-workspace")):
                folders = folders_of_workspace(place, read_parsed(path, read_json_with_comments))
                if name in folders:
                    return folders[name]

        where = f"in or above {origin.workspace}"
        raise ValueError(f"it needs {written}, but no workspace file {where} has that folder")


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _variable(name: str, default: Any, written: str) -> str:
    if default is not None and not os.environ.get(name):
        return str(default)
    return from_environment(name, written)

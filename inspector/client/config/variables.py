"""The variables in a config's values. Each client has its own way of writing them."""

import os
import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from inspector.client.config.entry import Value
from inspector.system.text_files import read_text
from inspector.values.lenient import dig, messages_in

Dialect = Literal["none", "usual", "gemini", "opencode"]

_BRACED = r"\$\{(?:(?P<kind>env|input):)?(?P<name>[^}:]+)(?::-(?P<default>[^}]*))?\}"
_PATTERNS = {
    "usual": re.compile(_BRACED),
    "gemini": re.compile(rf"{_BRACED}|\$(?P<bare>[A-Za-z_]\w*)"),
    "opencode": re.compile(r"\{(?P<kind>env|file):(?P<name>[^}]+)\}"),
}

# A Windows path whose `\n` or `\t`, as in C:\new, has been read as an escape.
_MANGLED_PATH = re.compile(r"(?:^|=)[A-Za-z]:(?:\\[^\x00-\x1f]*)?([\b\f\n\r\t])")


def from_environment(name: str, written: str) -> str:
    if name not in os.environ:
        raise ValueError(f"it needs {written}: set {name} in the environment")
    return os.environ[name]


class Variables:
    """`fill` raises ValueError."""

    def __init__(self, dialect: Dialect, content: Any, workspace: Path) -> None:
        self._pattern = _PATTERNS.get(dialect)
        self._workspace = workspace
        self._inputs = messages_in(dig(content, "inputs") or dig(content, "mcp", "inputs"))

        # Of these two, the environment may have the real value.
        plugin_root = os.environ.get("CLAUDE_PLUGIN_ROOT", workspace)
        project = os.environ.get("CLAUDE_PROJECT_DIR", Path.cwd())
        self._known = {
            "workspaceFolder": workspace,
            "workspaceFolderBasename": workspace.name,
            "extensionPath": workspace,
            "CLAUDE_PLUGIN_ROOT": plugin_root,
            "CLAUDE_PROJECT_DIR": project,
            "userHome": Path.home(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def fill(self, value: Value) -> str:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()

        mangled = _MANGLED_PATH.search(text)
        if mangled:
            escape = msgspec.json.encode(mangled[1]).decode().strip('"')
            raise ValueError(
                f"a path has the escape {escape}; write each backslash twice, or use /"
            )
        return self._pattern.sub(self._value_of, text) if self._pattern else text

    def _value_of(self, found: re.Match[str]) -> str:
        parts = found.groupdict()
        kind = parts["kind"]
        name = parts["name"] or parts["bare"]
        default = parts.get("default")

        if kind == "file":
            path = self._workspace / Path(name).expanduser()
            return read_text(path).strip()
        if kind is None and name in self._known:
            return str(self._known[name])

        if kind == "input":  # VS Code asks the user for these
            defaults = [each.get("default") for each in self._inputs if each.get("id") == name]
            default = defaults[0] if defaults else None
            name = re.sub(r"\W", "_", name).upper()

        if default is not None and not os.environ.get(name):
            return str(default)
        return from_environment(name, found[0])

"""The servers in the config files of Claude Desktop, Claude Code, Cursor and VS Code."""

import os
import re
from pathlib import Path
from typing import Any

import msgspec

from inspector.client.oauth.options import Options
from inspector.client.raw_http import Url
from inspector.client.target import Target, checked_headers
from inspector.wire.lenient import dig, messages_in, read_json_with_comments

_LARGEST = 64 * 2**20
_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([^}:]+)(?::-([^}]*))?\}")
_Value = str | int | float | bool | None


class _OAuth(msgspec.Struct, rename="camel"):
    client_id: _Value = None
    client_secret: str | None = None
    callback_port: int | None = None
    redirect_uri: str | None = None
    scopes: str | list[str] = ""


class _Entry(msgspec.Struct, rename="camel"):
    type: str = ""
    command: str = ""
    args: list[_Value] = []
    env: dict[str, _Value] | None = None
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, _Value] | None = None
    oauth: _OAuth | bool | None = None


class Config:
    """Reading it starts nothing. Each fault is a ValueError that names the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with path.open(encoding="utf-8-sig") as file:
                if len(text := file.read(_LARGEST + 1)) > _LARGEST:
                    raise ValueError(f"it is over {_LARGEST // 2**20} MiB")
            self._content = read_json_with_comments(text)
        except UnicodeError:
            raise ValueError(f"{path}: it is not UTF-8; save it as UTF-8") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', error)}") from None
        # VS Code's settings and workspace files nest the servers.
        # ~/.claude.json has more of them for each project.
        places = [["mcpServers"], ["servers"], ["mcp", "servers"], ["settings", "mcp", "servers"]]
        places.append(["projects", Path.cwd().as_posix(), "mcpServers"])
        tables = messages_in([dig(self._content, *place) for place in places])
        self.entries: dict[str, Any] = {
            name: entry for table in tables for name, entry in table.items()
        }
        if not self.entries:
            raise ValueError(f'{path}: it has no server under "mcpServers" or "servers"')

    def target(self, name: str | None) -> Target:
        if name is None and len(self.entries) == 1:
            [name] = self.entries
        if name not in self.entries:
            raise ValueError(f"{self._path}: --server takes one of {', '.join(self.entries)}")
        try:
            return self._target(name, msgspec.convert(self.entries[name], _Entry))
        except OSError as error:
            raise ValueError(
                f"{self._path}: server {name!r}: {error.filename}: {error.strerror}"
            ) from None
        except ValueError as error:
            raise ValueError(f"{self._path}: server {name!r}: {error}") from None

    def _target(self, name: str, entry: _Entry) -> Target:
        fill = self._fill
        if entry.type == "sse":
            raise ValueError(
                "it uses the deprecated HTTP+SSE transport; "
                "give its Streamable HTTP endpoint with --url"
            )
        if entry.url and not (entry.command and entry.type == "stdio"):
            headers = checked_headers(
                [(key, fill(value)) for key, value in (entry.headers or {}).items()]
            )
            return Target(
                Url.parse(fill(entry.url)), headers=headers, name=name, oauth=self._oauth(entry)
            )
        if not entry.command:
            raise ValueError('it has neither "command" nor "url"')
        env = {}
        if entry.env_file:
            from dotenv import dotenv_values

            with (self._workspace / fill(entry.env_file)).open(encoding="utf-8-sig") as file:
                env = {key: value or "" for key, value in dotenv_values(stream=file).items()}
        env |= {key: fill(value) for key, value in (entry.env or {}).items() if value is not None}
        cwd = self._workspace / fill(entry.cwd) if entry.cwd or self._is_in_a_project else None
        if cwd and not cwd.is_dir():
            raise ValueError(f"its cwd, {cwd}, is not a directory")
        command = tuple(fill(word) for word in (entry.command, *entry.args))
        if "\0" in "".join([*command, *env, *env.values()]) or "=" in "".join(env):
            raise ValueError("it contains a NUL character, or a variable name with =")
        return Target(
            command=command, name=name, env=tuple(env.items()), cwd=str(cwd) if cwd else None
        )

    def _oauth(self, entry: _Entry) -> Options | None:
        given = entry.oauth
        if not isinstance(given, _OAuth):
            return None

        options = Options()
        if given.client_id:
            options.client_id = self._fill(given.client_id)
        if given.callback_port:
            options.redirect_uri = f"http://localhost:{given.callback_port}/callback"
        return options

    @property
    def _is_in_a_project(self) -> bool:
        return self._path.name == ".mcp.json" or self._workspace not in (
            self._path.resolve().parent,
            Path.home(),
        )

    @property
    def _workspace(self) -> Path:
        folder = self._path.resolve().parent
        return folder.parent if folder.name in (".vscode", ".cursor") else folder

    def _fill(self, value: _Value) -> str:
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        # Claude Desktop has no variables, so there they are meant for the server itself.
        return (
            text
            if self._path.name == "claude_desktop_config.json"
            else _VARIABLE.sub(self._value_of, text)
        )

    def _value_of(self, found: re.Match[str]) -> str:
        kind, name, default = found.groups()
        known = {
            "workspaceFolder": self._workspace,
            "workspaceFolderBasename": self._workspace.name,
        }
        known |= {"userHome": Path.home(), "pathSeparator": os.sep, "/": os.sep}
        if not kind and name in known:
            return str(known[name])
        if kind == "input":  # VS Code asks for these
            inputs = messages_in(
                dig(self._content, "inputs") or dig(self._content, "mcp", "inputs")
            )
            default = next((each.get("default") for each in inputs if each.get("id") == name), None)
            name = re.sub(r"\W", "_", name).upper()
        if (
            (value := os.environ.get(name) or default) is None
            and name not in os.environ
            and kind != "env"
        ):
            raise ValueError(f"it needs {found[0]}: set {name} in the environment")
        return str(value or "")

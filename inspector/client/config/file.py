"""Finding the entries in a config file, and making a target of one."""

import io
from pathlib import Path
from typing import Any

import msgspec

from inspector.client.config.entry import Entry, OAuth
from inspector.client.config.variables import Dialect, Variables, from_environment
from inspector.client.target import Target, checked_headers
from inspector.oauth.options import Options
from inspector.system.text_files import read_parsed, read_text
from inspector.system.url import Url
from inspector.values.hand_edited import read_json_with_comments, read_toml
from inspector.values.lenient import dig, messages_in

# A config in one of these folders belongs to the project above it.
_FOLDERS_OF_CLIENTS = (".vscode", ".cursor", ".gemini", ".codex", ".claude-plugin")
_KEYS_OF_AN_ENTRY = ("command", "url", "httpUrl", "serverUrl")


class Config:
    """Reading it starts nothing. Each fault is a ValueError that names the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        is_toml = path.suffix.lower() == ".toml"
        content = read_parsed(path, read_toml if is_toml else read_json_with_comments)

        self.entries = _entries_in(content)
        if not self.entries:
            keys = '"mcpServers", "servers", "mcp" or "mcp_servers"'
            raise ValueError(f"{path}: it has no server under {keys}, or at its top level")

        folder = path.resolve().parent
        self._workspace = folder.parent if folder.name in _FOLDERS_OF_CLIENTS else folder
        is_named_for_a_project = path.name in (".mcp.json", "opencode.json", "opencode.jsonc")
        is_the_users_own = self._workspace in (folder, Path.home())
        self._is_in_a_project = is_named_for_a_project or not is_the_users_own

        self._dialect = _dialect_of(path, content, self.entries)
        self._fill = Variables(self._dialect, content, self._workspace).fill

    def target(self, name: str | None) -> Target:
        if name is None and len(self.entries) == 1:
            [name] = self.entries
        if name not in self.entries:
            raise ValueError(f"{self._path}: --server takes one of {', '.join(self.entries)}")

        where = f"{self._path}: server {name!r}"
        try:
            entry = msgspec.convert(self.entries[name], Entry)
            return self._remote(name, entry) if entry.address else self._local(name, entry)
        except OSError as error:
            raise ValueError(f"{where}: {error.filename}: {error.strerror}") from None
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None

    # A server over HTTP.

    def _remote(self, name: str, entry: Entry) -> Target:
        url = Url.parse(self._fill(entry.address))
        headers = checked_headers(self._headers_of(entry))
        oauth = self._options_of(entry.oauth) if isinstance(entry.oauth, OAuth) else None

        if entry.type == "sse":
            return Target(sse_url=url, headers=headers, name=name, oauth=oauth)
        return Target(url, headers=headers, name=name, oauth=oauth)

    def _headers_of(self, entry: Entry) -> list[tuple[str, str]]:
        given = {**(entry.http_headers or {}), **(entry.headers or {})}
        headers = {key: self._fill(value) for key, value in given.items() if value is not None}

        for key, variable in (entry.env_http_headers or {}).items():
            headers[key] = from_environment(variable, f"the header {key}")
        if entry.bearer_token_env_var:
            token = from_environment(entry.bearer_token_env_var, "a token")
            headers["Authorization"] = f"Bearer {token}"
        return list(headers.items())

    def _options_of(self, given: OAuth) -> Options:
        scopes = given.scopes if isinstance(given.scopes, str) else " ".join(given.scopes)
        options = Options(scopes=tuple(self._fill(scopes or given.scope).split()))

        if given.client_id:
            options.client_id = self._fill(given.client_id)
        if given.client_secret:
            options.client_secret = self._fill(given.client_secret)

        if given.redirect_uri:
            options.redirect_uri = self._fill(given.redirect_uri)
        elif given.callback_port:
            # This is the form that Claude Code uses, and so the one that has been registered.
            options.redirect_uri = f"http://localhost:{given.callback_port}/callback"

        options.check()
        return options

    # A server on stdio.

    def _local(self, name: str, entry: Entry) -> Target:
        if not entry.command:
            raise ValueError('it has neither "command" nor "url"')

        command = tuple(map(self._fill, entry.words))
        env = self._env_of(entry)
        if "\0" in "".join([*command, *env, *env.values()]) or "=" in "".join(env):
            raise ValueError("it contains a NUL character, or a variable name with =")
        return Target(command=command, name=name, env=tuple(env.items()), cwd=self._cwd_of(entry))

    def _env_of(self, entry: Entry) -> dict[str, str]:
        env = {}
        if entry.env_file:
            from dotenv import dotenv_values  # slow to import

            text = read_text(self._workspace / self._fill(entry.env_file))
            values = dotenv_values(stream=io.StringIO(text))
            env = {key: value or "" for key, value in values.items()}

        given = {**(entry.environment or {}), **(entry.env or {})}
        return env | {key: self._fill(value) for key, value in given.items() if value is not None}

    def _cwd_of(self, entry: Entry) -> str | None:
        if not entry.cwd and not self._is_in_a_project:
            return None

        cwd = self._workspace / self._fill(entry.cwd)
        if not cwd.is_dir():
            raise ValueError(f"its cwd, {cwd}, is not a directory")
        return str(cwd)


def _entries_in(content: Any) -> dict[str, Any]:
    # VS Code's settings and workspace files nest them. ~/.claude.json has more for each project.
    places = [
        ["mcpServers"],
        ["mcp_servers"],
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
        entries = entries or {name: each for name, each in table.items() if _is_an_entry(each)}
    return entries


def _is_an_entry(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in _KEYS_OF_AN_ENTRY)


def _dialect_of(path: Path, content: Any, entries: dict[str, Any]) -> Dialect:
    # These two have no variables, so there a `${…}` is meant for the server itself.
    if path.name == "claude_desktop_config.json" or path.suffix.lower() == ".toml":
        return "none"

    if any(dig(entry, "type") in ("local", "remote") for entry in entries.values()):
        if dig(content, "mcp") is not None:
            return "opencode"

    is_geminis = path.name in ("settings.json", "gemini-extension.json") and "mcpServers" in content
    if is_geminis or any(dig(entry, "httpUrl") for entry in entries.values()):
        return "gemini"
    return "usual"

"""One server's entry, with the names that each client gives to its fields."""

from typing import Any

import msgspec
from msgspec import field

# People write ports and flags without quotes.
Value = str | int | float | bool | None


class OAuth(msgspec.Struct, rename="camel"):
    client_id: Value = None
    client_secret: Value = None
    scopes: str | list[str] = ""
    callback_port: int | None = None
    redirect_uri: str = ""

    # opencode.
    scope: str = ""
    # Gemini CLI.
    enabled: bool = True
    # Cursor.
    upper_client_id: Value = field(default=None, name="CLIENT_ID")
    upper_client_secret: Value = field(default=None, name="CLIENT_SECRET")
    # Codex and Zed.
    snake_client_id: Value = field(default=None, name="client_id")
    snake_client_secret: Value = field(default=None, name="client_secret")
    snake_callback_port: int | None = field(default=None, name="callback_port")
    callback_url: str = field(default="", name="callback_url")


class Common(msgspec.Struct, rename="camel"):
    type: str = ""
    # VS Code.
    transport: str = ""

    enabled: bool = True
    disabled: bool = False

    @property
    def kind(self) -> str:
        return (self.transport or self.type).lower()


class Local(Common, rename="camel"):
    """A server on stdio."""

    # In opencode, this is a list with the arguments.
    command: str | list[Value] = ""
    args: list[Value] = []
    env: dict[str, Value] = {}
    env_file: str = ""
    cwd: str = ""

    # opencode.
    environment: dict[str, Value] = {}


class Remote(Common, rename="camel"):
    """A server over HTTP."""

    url: str = ""
    headers: dict[str, Value] = {}
    # In opencode, false turns the sign-in off.
    oauth: OAuth | bool | None = None

    # Claude Code.
    headers_helper: str = ""
    # Cursor has its client here. Codex has the name of a way to sign in.
    auth: OAuth | str | None = None
    # Gemini CLI and Windsurf.
    http_url: str = ""
    server_url: str = ""
    # Codex.
    http_headers: dict[str, Value] = field(default={}, name="http_headers")
    env_http_headers: dict[str, str] = field(default={}, name="env_http_headers")
    http_headers_helper: str = field(default="", name="http_headers_helper")
    bearer_token_env_var: str = field(default="", name="bearer_token_env_var")
    scopes: str | list[str] = ""

    @property
    def address(self) -> str:
        return self.http_url or self.server_url or self.url

    @property
    def client(self) -> OAuth:
        """Its settings for a sign-in, which may be empty."""
        for given in (self.oauth, self.auth):
            if isinstance(given, OAuth):
                return given
        return OAuth()


_URL_KEYS = ("url", "httpUrl", "serverUrl")
_LOCAL_KINDS = ("stdio", "local")
_REMOTE_KINDS = ("http", "streamable-http", "streamable_http", "streamablehttp", "sse", "remote")

# These have no bearing on the connection.
_IRRELEVANT_KEYS = {
    # Labels.
    *("name", "description", "version", "gallery", "source", "icon", "$comment", "_comment"),
    # Which tools a model sees, and which need approval.
    *("tools", "includeTools", "excludeTools", "enabled_tools", "disabled_tools", "disabledTools"),
    *("trust", "autoApprove", "alwaysAllow", "default_tools_approval_mode", "alwaysLoad"),
    # What the client does around it.
    *("required", "dev", "supports_parallel_tool_calls"),
    # The variables that Codex passes on. We pass them all.
    "env_vars",
}
# With these values, a key asks for what we do anyway.
_DEFAULTS = {
    "auth": "oauth",
    "authProviderType": "dynamic_discovery",
    "environment_id": "local",
    "experimental_environment": "local",
}


def is_an_entry(value: Any) -> bool:
    return isinstance(value, dict) and any(key in value for key in ("command", *_URL_KEYS))


def parse(raw: Any) -> tuple[Local | Remote, list[str]]:
    """The entry, and those of its keys that may matter and are not used. Raises ValueError."""
    if not isinstance(raw, dict):
        raise ValueError("it is not an object")
    given = _without_nulls(raw)

    # Older versions of Zed nest these, and call the program `path`.
    if isinstance(given.get("command"), dict):
        nested = _without_nulls(given.pop("command"))
        given["command"] = nested.pop("path", "")
        given.update(nested)

    has_url = any(given.get(key) for key in _URL_KEYS)
    is_local = given.get("command") and (given.get("type") in _LOCAL_KINDS or not has_url)
    if not is_local and not has_url:
        if "settings" in given:
            raise ValueError('an extension of Zed starts it; give it a "command" or a "url"')
        raise ValueError('it has neither "command" nor "url"')

    # Unless it is strict, msgspec takes "4000" for a port.
    if is_local:
        local = msgspec.convert(given, Local, strict=False)
        return local, _unused_keys(given, Local) + _unused_kind(local, _LOCAL_KINDS)

    remote = msgspec.convert(given, Remote, strict=False)
    unused = _unused_keys(given, Remote) + _unused_kind(remote, _REMOTE_KINDS)
    return remote, unused + _unused_keys_of_the_sign_in(given, remote)


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def _unused_keys(given: dict[str, Any], struct: type[msgspec.Struct]) -> list[str]:
    known = {*struct.__struct_encode_fields__, *_IRRELEVANT_KEYS}
    return [
        key
        for key, value in given.items()
        if key not in known and value and value != _DEFAULTS.get(key)
    ]


def _unused_kind(entry: Common, known: tuple[str, ...]) -> list[str]:
    if entry.kind in ("", *known):
        return []
    return ["transport" if entry.transport else "type"]


def _unused_keys_of_the_sign_in(given: dict[str, Any], entry: Remote) -> list[str]:
    unused = []
    for table, value in (("oauth", entry.oauth), ("auth", entry.auth)):
        if value is entry.client:
            unused += [f"{table}.{key}" for key in _unused_keys(given[table], OAuth)]
        elif table == "auth" and value not in (None, _DEFAULTS["auth"]):
            unused.append(table)
    return unused

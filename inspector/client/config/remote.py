"""Makes a target of an entry for a server over HTTP."""

import os
from dataclasses import replace

import msgspec

from inspector.client.config.entry import Remote
from inspector.client.config.origin import Dialect, Origin
from inspector.client.config.variables import Variables, from_environment
from inspector.client.headers_helper import HeadersHelper
from inspector.client.target import Target, checked_headers
from inspector.oauth.options import Options
from inspector.system.url import Url

# The redirect URI of each client, and so the one with which a client id has been registered.
# The others use ours. With no port here, the client picks a free one.
_REDIRECTS = {
    Dialect.CLAUDE_CODE: ("http://localhost/callback", 0),
    Dialect.CURSOR: ("http://localhost/callback", 8787),
    Dialect.GEMINI: ("http://localhost/oauth/callback", 7777),
    Dialect.OPENCODE: ("http://127.0.0.1/mcp/oauth/callback", 19876),
    Dialect.VS_CODE: ("http://127.0.0.1/", 33418),
}


class _ForAllServers(msgspec.Struct):
    """At the top level of Codex's config."""

    mcp_oauth_callback_url: str = ""
    mcp_oauth_callback_port: int = 0


def remote_target(name: str, entry: Remote, origin: Origin, notes: list[str]) -> Target:
    """Raises ValueError, and may add to `notes`."""
    variables = Variables(origin, notes)
    url = Url.parse(variables.fill(entry.address))

    target = Target(
        url,
        headers=checked_headers(_headers_of(entry, variables, notes)),
        name=name,
        headers_helper=_helper_of(name, url, entry, origin, variables),
        oauth=_options_of(entry, origin, variables),
        may_sign_in=entry.oauth is not False and entry.client.enabled,
    )
    return replace(target, url=None, sse_url=url) if entry.kind == "sse" else target


def _headers_of(entry: Remote, variables: Variables, notes: list[str]) -> list[tuple[str, str]]:
    given = {**entry.http_headers, **entry.headers}
    headers = {key: variables.fill(value) for key, value in given.items() if value is not None}

    # Codex leaves such a header out too.
    for key, variable in entry.env_http_headers.items():
        if os.environ.get(variable, "").strip():
            headers[key] = os.environ[variable]
        else:
            notes.append(f"{variable} is not set, so it gives no header {key}")

    if entry.bearer_token_env_var:
        token = from_environment(entry.bearer_token_env_var, "a token")
        headers["Authorization"] = f"Bearer {token}"
    return list(headers.items())


def _helper_of(
    name: str, url: Url, entry: Remote, origin: Origin, variables: Variables
) -> HeadersHelper | None:
    # Its other variables are for the shell.
    line = variables.fill_folders(entry.headers_helper) or entry.http_headers_helper
    if not line:
        return None

    env = {
        **variables.of_claude_code,
        "CLAUDE_CODE_MCP_SERVER_NAME": name,
        "CLAUDE_CODE_MCP_SERVER_URL": url.text,
    }
    if "\0" in line + name:
        raise ValueError("it contains a NUL character")

    cwd = str(origin.workspace) if origin.is_in_a_project else None
    return HeadersHelper(line, tuple(env.items()), cwd)


def _options_of(entry: Remote, origin: Origin, variables: Variables) -> Options:
    given = entry.client
    scopes = given.scopes or given.scope or entry.scopes
    client_id = given.client_id or given.upper_client_id or given.snake_client_id
    secret = given.client_secret or given.upper_client_secret or given.snake_client_secret

    scope_text = scopes if isinstance(scopes, str) else " ".join(scopes)
    options = Options(scopes=tuple(variables.fill(scope_text).split()))
    if client_id:
        options.client_id = variables.fill(client_id)
    if secret:
        options.client_secret = variables.fill(secret)

    _set_redirect(options, entry, origin, variables)
    options.check()
    return options


def _set_redirect(options: Options, entry: Remote, origin: Origin, variables: Variables) -> None:
    given = entry.client
    shared = msgspec.convert(origin.content, _ForAllServers)
    uri = given.redirect_uri or given.callback_url or shared.mcp_oauth_callback_url
    port = given.callback_port or given.snake_callback_port or shared.mcp_oauth_callback_port

    if not 0 <= port <= 65535:
        raise ValueError(f"its callback port, {port}, is not from 1 to 65535")
    options.redirect_port = port

    # `callbackPort` is Claude Code's, but opencode has it too.
    dialect = origin.dialect
    if given.callback_port and dialect is not Dialect.OPENCODE:
        dialect = Dialect.CLAUDE_CODE

    if uri:
        options.redirect_uri = variables.fill(uri)
    elif dialect in _REDIRECTS and (port or options.client_id):
        options.redirect_uri, options.usual_port = _REDIRECTS[dialect]

"""One server's entry, with the names that each client gives to its fields."""

import msgspec
from msgspec import field

# People write ports and flags without quotes.
Value = str | int | float | bool | None


class OAuth(msgspec.Struct, rename="camel"):
    client_id: Value = None
    client_secret: Value = None
    scopes: str | list[str] = ""
    # Claude Code.
    callback_port: int | None = None
    # Gemini CLI.
    redirect_uri: str | None = None
    # opencode.
    scope: str = ""


class Entry(msgspec.Struct, rename="camel"):
    type: str = ""

    # In opencode, this is a list with the arguments.
    command: str | list[Value] = ""
    args: list[Value] = []
    env: dict[str, Value] | None = None
    env_file: str = ""
    cwd: str = ""

    url: str = ""
    headers: dict[str, Value] | None = None
    # In opencode, false turns the sign-in off.
    oauth: OAuth | bool | None = None

    # Gemini CLI and Windsurf.
    http_url: str = ""
    server_url: str = ""
    # opencode.
    environment: dict[str, Value] | None = None
    # Codex.
    http_headers: dict[str, Value] | None = field(default=None, name="http_headers")
    env_http_headers: dict[str, str] | None = field(default=None, name="env_http_headers")
    bearer_token_env_var: str = field(default="", name="bearer_token_env_var")

    @property
    def address(self) -> str:
        """Empty for a server on stdio."""
        if self.command and self.type in ("stdio", "local"):
            return ""
        return self.http_url or self.server_url or self.url

    @property
    def words(self) -> list[Value]:
        first = self.command if isinstance(self.command, list) else [self.command]
        return [*first, *self.args]

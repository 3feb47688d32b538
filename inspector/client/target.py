"""A server to talk to: a URL, or a command that speaks stdio."""

import re
import sys
from dataclasses import dataclass, field, replace

from inspector import system
from inspector.client.oauth.options import Options
from inspector.client.oauth.sign_in import SignIn
from inspector.client.raw_http import Url
from inspector.private import environment_for_a_server
from refserver.protocol.credentials import Masker, is_credential


@dataclass(frozen=True)
class Target:
    url: Url | None = None
    command: tuple[str, ...] = ()
    # Sent with each HTTP request, such as Authorization.
    headers: tuple[tuple[str, str], ...] = ()
    # From a client's config: its name there, and what the command's process gets.
    name: str = ""
    env: tuple[tuple[str, str], ...] = ()
    cwd: str | None = None
    oauth: Options | None = field(default=None, compare=False)
    sign_in: SignIn | None = field(default=None, compare=False)

    @property
    def transport(self) -> str:
        return "http" if self.url else "stdio"

    @property
    def environment(self) -> dict[str, str]:
        return {**environment_for_a_server(), **dict(self.env)}

    def signing_in(self, options: Options) -> "Target":
        """A copy that signs in when challenged, unless it has an Authorization header."""
        if not self.url or any(name.lower() == "authorization" for name, _ in self.headers):
            return self
        if self.oauth:
            options = options.or_else(self.oauth)
        return replace(self, sign_in=SignIn(self.url, options))

    def teach(self, masker: Masker) -> Masker:
        """Have the masker remember this target's credentials, which its server may echo."""
        masker.command(self.command)
        if self.oauth and self.oauth.client_secret:
            masker.remember(self.oauth.client_secret)
        for name, value in (*self.env, *self.headers):
            if is_credential(name):
                masker.remember(value)
        return masker

    def __str__(self) -> str:
        return self.name or (
            self.url.text.partition("?")[0]
            if self.url
            else system.join_command(Masker().command(self.command))
        )


def own_server(*arguments: str) -> tuple[str, ...]:
    return sys.executable, "-m", "refserver", *arguments


def parse_target(text: str) -> Target:
    """A URL, or a command line."""
    if "://" in text.strip().partition(" ")[0]:
        return Target(Url.parse(text.strip()))
    if re.match(r"[\w.-]+:\d+(/|$)", text.strip()):
        raise ValueError(f"the URL has no scheme; write http://{text.strip()}")
    if not (command := tuple(system.split_command(text))):
        raise ValueError("the target is empty; give a URL or a command")
    return Target(command=command)


def checked_headers(pairs: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    for name, value in pairs:
        if not re.fullmatch(r"[!-9;-~]+", name) or not (value.isascii() and value.isprintable()):
            raise ValueError("the header is invalid; write 'NAME: VALUE', in ASCII")
    return tuple(pairs)

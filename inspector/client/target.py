"""A server to talk to: a URL, or a command that speaks stdio."""

import re
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from inspector.client.headers_helper import HeadersHelper, HelperFailed
from inspector.masking import discovery
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker, masked_command
from inspector.masking.names import SecretNames
from inspector.oauth.options import Options
from inspector.oauth.sign_in import SignIn
from inspector.system import platform
from inspector.system.private import environment_for_a_server
from inspector.system.url import Url
from inspector.traffic.limits import Limits
from inspector.traffic.requests import override
from refserver.events.capture import Capture

_HEADER_NAME = re.compile(r"[!-9;-~]+")
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+(/|$)")


@dataclass(frozen=True)
class Target:
    # A Streamable HTTP endpoint.
    url: Url | None = None
    command: tuple[str, ...] = ()
    # Sent with each HTTP request, such as Authorization.
    headers: tuple[tuple[str, str], ...] = ()

    # From a client's config: its name there, what the command's process gets, and how to sign in.
    name: str = ""
    env: tuple[tuple[str, str], ...] = ()
    cwd: str | None = None
    oauth: Options | None = field(default=None, compare=False)
    may_sign_in: bool = True
    # It has not run yet. `with_helpers_headers` runs it.
    headers_helper: HeadersHelper | None = None
    # For the user: what its entry asks for, and does not get.
    notes: tuple[str, ...] = ()

    sign_in: SignIn | None = field(default=None, compare=False)
    # In place of `url`, for the deprecated HTTP+SSE. It has one stream, so it is used as stdio is.
    sse_url: Url | None = None
    # In place of a URL or a command: it connects to a `Server` in this process.
    in_process: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    limits: Limits = field(default_factory=Limits, compare=False)

    @property
    def transport(self) -> str:
        if self.sse_url:
            return "http+sse"
        return "http" if self.url else "stdio"

    @property
    def address(self) -> Url | None:
        return self.url or self.sse_url

    @property
    def environment(self) -> dict[str, str]:
        return {**environment_for_a_server(), **dict(self.env)}

    @property
    def _has_own_token(self) -> bool:
        return any(name.lower() == "authorization" for name, _ in self.headers)

    async def with_helpers_headers(self) -> "Target":
        """Raises `Unreachable`."""
        if self.headers_helper is None:
            return self

        printed = await self.headers_helper.run()
        try:
            headers = checked_headers(override(list(self.headers), dict(printed)))
        except ValueError:
            raise HelperFailed("printed a header that is not one line of ASCII") from None

        target = replace(self, headers=headers, headers_helper=None)
        return replace(target, sign_in=None) if target._has_own_token else target

    def signing_in(self, options: Options) -> "Target":
        """A copy that signs in when challenged, unless it has an Authorization header."""
        if self.address is None or self._has_own_token or not self.may_sign_in:
            return self

        if self.oauth:
            options = options.or_else(self.oauth)
        return replace(self, sign_in=SignIn(self.address, options))

    @cached_property
    def secrets(self) -> list[Secret]:
        """Its credentials, which its server may echo."""
        secrets = list(discovery.in_command(self.command, SecretNames()))
        secrets += discovery.in_variables(dict(self.env + self.headers))

        if self.address:
            secrets += discovery.in_url(self.address.text)
        if self.oauth and self.oauth.client_secret:
            secrets.append(Secret("client_secret", self.oauth.client_secret))
        return secrets

    def mark_echoes_in(self, capture: Capture | None) -> None:
        """So that an export can mask them, although it does not know this target."""
        for secret in self.secrets:
            if capture and not secret.lead:
                capture.credentials.keep(secret.value)

    def masked(self, text: str) -> str:
        """For a message that quotes the server."""
        return Masker().learn(self.secrets).text(text)

    def __str__(self) -> str:
        if self.name:
            return self.name
        if self.address:
            return self.masked(self.address.text.partition("?")[0])
        return platform.join_command(masked_command(self.command))


def own_server(*arguments: str) -> tuple[str, ...]:
    return sys.executable, "-m", "refserver", *arguments


def parse_target(text: str) -> Target:
    """A URL, or a command line. Raises ValueError."""
    text = text.strip()
    first_word = text.partition(" ")[0]
    if "://" in first_word:
        return Target(Url.parse(text))
    if _HOST_AND_PORT.match(text):
        raise ValueError(f"the URL has no scheme; write http://{text}")

    command = tuple(platform.split_command(text))
    if not command:
        raise ValueError("the target is empty; give a URL or a command")
    return Target(command=command)


def checked_headers(pairs: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    for name, value in pairs:
        if not _HEADER_NAME.fullmatch(name) or not (value.isascii() and value.isprintable()):
            raise ValueError("the header is invalid; write 'NAME: VALUE', in ASCII")
    return tuple(pairs)

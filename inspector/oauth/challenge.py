"""A response with which an MCP server asks for a sign-in."""

import re
from dataclasses import dataclass
from functools import cached_property

import trio

from inspector.oauth.fetch import reason_in
from inspector.system.http_response import Cut, HttpResponse
from refserver.protocol import headers
from refserver.protocol.headers import Headers
from refserver.protocol.text import shorten

# The name that AWS API Gateway gives to WWW-Authenticate.
RENAMED_HEADER = "x-amzn-remapped-www-authenticate"

_FIELD_OR_SCHEME = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))|([\w-]+)')
_LONGEST_BODY = 2**16
_SECONDS_FOR_THE_BODY = 2


def bearer_fields(header: str) -> dict[str, str]:
    """The fields of the Bearer challenge among those in `WWW-Authenticate`."""
    fields = {}
    scheme = ""
    for name, quoted, bare, word in _FIELD_OR_SCHEME.findall(header):
        scheme = word.lower() or scheme
        if name and scheme == "bearer":
            fields[name.lower()] = re.sub(r"\\(.)", r"\1", quoted) or bare
    return fields


@dataclass
class Challenge:
    response: HttpResponse
    body: bytes = b""

    @classmethod
    async def read(cls, response: HttpResponse, sent: Headers) -> "Challenge | None":
        """None if the response asks for no sign-in. Then its body is still unread."""
        challenge = cls(response)
        had_token = "authorization" in headers.combine(sent)
        is_misnumbered = not had_token and "resource_metadata" in challenge.fields
        asks = response.status == 403 and (challenge.is_step_up or is_misnumbered)
        if response.status != 401 and not asks:
            return None

        with trio.move_on_after(_SECONDS_FOR_THE_BODY):
            try:
                challenge.body = await response.read_up_to(_LONGEST_BODY)
            except Cut:
                challenge.body = b""
        return challenge

    @cached_property
    def _headers(self) -> dict[str, str]:
        return headers.combine(self.response.headers)

    @property
    def is_renamed(self) -> bool:
        return "www-authenticate" not in self._headers and RENAMED_HEADER in self._headers

    @property
    def header(self) -> str:
        return self._headers.get(RENAMED_HEADER if self.is_renamed else "www-authenticate", "")

    @cached_property
    def fields(self) -> dict[str, str]:
        return bearer_fields(self.header)

    @property
    def is_step_up(self) -> bool:
        return self.response.status == 403 and self.fields.get("error") == "insufficient_scope"

    @property
    def scopes(self) -> list[str]:
        return self.fields.get("scope", "").split()

    @property
    def may_be_oauth(self) -> bool:
        """False if it asks only for another scheme, such as Basic."""
        return not self.header or "bearer" in self.header.lower()

    def __str__(self) -> str:
        """All that the server has said. It may repeat a token, so mask it."""
        fields = [
            f"{name}={text}" for name, text in self.fields.items() if name != "resource_metadata"
        ]
        parts = [
            f"HTTP {self.response.status}",
            shorten(", ".join(fields) if self.may_be_oauth else self.header, 300),
            reason_in(self.body.decode(errors="replace")),
        ]
        return ", ".join(filter(None, parts))

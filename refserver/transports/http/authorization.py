"""The server as an OAuth resource server: its metadata, its challenges, and the checks on a token."""

import hashlib
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from refserver.core.caller import Caller
from refserver.core.invoke import invoke
from refserver.core.settings import Settings
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.text import describe, quote
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.introspection import Introspection

_BEARER = re.compile(r"bearer +([\w.~+/-]+=*) *", re.IGNORECASE | re.ASCII)


class ResourceServer:
    """`url` is where it listens."""

    def __init__(self, settings: Settings, url: str) -> None:
        self._settings = settings
        self._verify = settings.verify_token or Introspection(settings.issuer).verify
        parts = urlsplit(url)
        if not settings.resource and not oauth.is_loopback(parts.hostname or ""):
            raise ValueError(
                "beyond loopback, --issuer needs --resource, the URL at which clients reach this server"
            )
        # On loopback a client may use either name, and checks that the metadata has the one that it used.
        self._resources = (
            [settings.resource]
            if settings.resource
            else [url, f"http://localhost:{parts.port}{parts.path}"]
        )
        self.metadata_paths = [
            oauth.RESOURCE_METADATA,
            urlsplit(oauth.well_known(self._resources[0], oauth.RESOURCE_METADATA)).path,
        ]

    def metadata(self, request: HttpRequest) -> Json:
        return present(
            resource=self._resource_for(request),
            authorization_servers=[self._settings.issuer],
            scopes_supported=self._settings.scope or None,
            bearer_methods_supported=["header"],
        )

    async def caller_of(self, request: HttpRequest) -> Caller:
        try:
            caller = await self._verified(request)
        except Problem as problem:
            if problem.error_class.status == 401:
                error = (
                    None if problem.error_class.name == "token-missing" else "invalid_token"
                )  # RFC 6750, 3.1
                self._challenge(request, error, self._settings.scope)
            raise
        self.require(request, caller, ())
        return caller

    def require(self, request: HttpRequest, caller: Caller, scopes: tuple[str, ...]) -> None:
        needed = tuple(dict.fromkeys(self._settings.scope + scopes))
        if missing := [scope for scope in needed if scope not in caller.scopes]:
            self._challenge(request, "insufficient_scope", needed)
            raise Problem("insufficient-scope", f"the token lacks {', '.join(missing)}")

    async def _verified(self, request: HttpRequest) -> Caller:
        if "access_token" in parse_qs(request.query, keep_blank_values=True):
            raise Problem("token-in-query", "the query has access_token")
        if not (sent := request.headers.get("authorization", "")).lower().startswith("bearer"):
            raise Problem("token-missing", "there is no bearer token")
        try:
            claims = (
                await invoke(self._verify, found[1]) if (found := _BEARER.fullmatch(sent)) else None
            )
            if not isinstance(claims, Mapping | None):
                raise TypeError(
                    f"verify_token returns the claims or None, not {type(claims).__name__}"
                )
        except Exception as error:
            raise Problem("token-unverifiable", describe(error), cause=error) from None
        if claims is None or claims.get("iss", self._settings.issuer) != self._settings.issuer:
            raise Problem("token-invalid", "the token is not active, or not this issuer's")
        audience = [oauth.canonical(each) for each in _strings(claims.get("aud"))]
        if not any(oauth.canonical(resource) in audience for resource in self._resources):
            raise Problem(
                "token-for-another-resource",
                f"its audience is {quote(claims.get('aud'))}, not {self._resource_for(request)}",
            )
        if "exp" in claims and not (
            isinstance(claims["exp"], int | float) and claims["exp"] > time.time()
        ):
            raise Problem("token-expired", "the token has expired")
        subject, client = claims.get("sub"), claims.get("client_id") or claims.get("azp")
        scopes = frozenset(" ".join(_strings(claims.get("scope") or claims.get("scp"))).split())
        # A token that names nobody is a caller by itself.
        return Caller(
            subject,
            client or (None if subject else hashlib.sha256(sent.encode()).hexdigest()),
            scopes,
            claims,
        )

    def _resource_for(self, request: HttpRequest) -> str:
        host = request.headers.get("host", "").lower()
        return next(
            (each for each in self._resources if urlsplit(each).netloc == host), self._resources[0]
        )

    def _challenge(self, request: HttpRequest, error: str | None, scopes: tuple[str, ...]) -> None:
        metadata = oauth.well_known(self._resource_for(request), oauth.RESOURCE_METADATA)
        fields = present(error=error, scope=" ".join(scopes) or None, resource_metadata=metadata)
        request.extra_headers.append(
            (
                "www-authenticate",
                "Bearer " + ", ".join(f'{name}="{text}"' for name, text in fields.items()),
            )
        )


def _strings(value: Any) -> list[str]:
    return [
        each
        for each in (value if isinstance(value, list | tuple) else [value])
        if isinstance(each, str)
    ]

"""The server as an OAuth resource server: its metadata, its challenges and its token checks."""

import hashlib
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs, urlsplit

import trio

from refserver.core.caller import Caller
from refserver.core.invoke import invoke
from refserver.core.settings import Settings
from refserver.events.capture import warn
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.text import describe, quote, visible
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.introspection import Introspection, IssuerUnusable

# An Authorization header with a bearer token (RFC 6750, 2.1).
_BEARER = re.compile(r"bearer +(?P<token>[\w.~+/-]+=*) *", re.IGNORECASE | re.ASCII)

# RFC 6750, 3.
_NOT_IN_A_DESCRIPTION = re.compile(r"[^ !#-\[\]-~]")

_MOST_NAMED = 3

# How often the token of an open stream is verified again.
_SECONDS_BETWEEN_CHECKS = 10

_Claims = Mapping[str, Any]


class ResourceServer:
    """Admits only requests that have a token from the configured issuer, made for this server.

    Args:
        url: The URL of the endpoint, at the address that the server listens on.

    Attributes:
        metadata_paths: The paths at which `metadata` must be served.
    """

    def __init__(self, settings: Settings, url: str) -> None:
        self._settings = settings
        self._implications = oauth.read_implications(settings.scope_implies)
        self._introspection = Introspection(settings.issuer)
        self._verify = settings.verify_token or self._introspection.verify
        self._has_warned_of_audience = False
        # The URLs that identify this server. The first is the default.
        self._resources = _resource_urls(settings, url)

        metadata_url = oauth.well_known(self._resources[0], oauth.RESOURCE_METADATA)
        self.metadata_paths = [oauth.RESOURCE_METADATA, urlsplit(metadata_url).path]

    async def warn_if_unusable(self) -> None:
        """Only a warning, since the issuer may be started, or mended, later."""
        if self._settings.verify_token:
            return
        try:
            await self._introspection.check()
        except IssuerUnusable as error:
            warn(f"refserver: every token will get 503, because {visible(str(error))}")

    def metadata(self, request: HttpRequest) -> Json:
        """The protected resource metadata (RFC 9728)."""
        return present(
            resource=self._resource_for(request),
            authorization_servers=[self._settings.issuer],
            scopes_supported=self._settings.scope or None,
            bearer_methods_supported=["header"],
        )

    async def admit(self, request: HttpRequest) -> "Access":
        """Raises a Problem if the request's token is not accepted."""
        try:
            caller = await self.authenticate(request)
        except Problem as problem:
            if problem.error_class.status == HTTPStatus.UNAUTHORIZED:
                # A request with no token gets no error code (RFC 6750, 3.1).
                has_token = problem.error_class.name != "token-missing"
                error = "invalid_token" if has_token else None
                description = problem.detail if has_token else None
                self._add_challenge(request, error, self._settings.scope, description)
            raise

        self.require(request, caller, scopes=())
        return Access(self, request, caller)

    def require(self, request: HttpRequest, caller: Caller, scopes: tuple[str, ...]) -> None:
        """Raise a Problem unless the caller has these scopes and those that all requests need."""
        needed = tuple(dict.fromkeys(self._settings.scope + scopes))  # without duplicates
        missing = [scope for scope in needed if scope not in caller.scopes]
        if missing:
            self._add_challenge(request, "insufficient_scope", needed)
            raise Problem("insufficient-scope", f"the token lacks {', '.join(missing)}")

    async def authenticate(self, request: HttpRequest) -> Caller:
        """Who the request's token speaks for now. Raises a Problem if it speaks for nobody."""
        if "access_token" in parse_qs(request.query, keep_blank_values=True):
            raise Problem("token-in-query", "the query has access_token")

        authorization = request.headers.get("authorization", "")
        if not authorization.lower().startswith("bearer"):
            raise Problem("token-missing", "there is no bearer token")

        claims = await self._claims_of(authorization)
        issuer = self._settings.issuer
        if claims is None or claims.get("iss", issuer) != issuer:
            raise Problem("token-invalid", "the token is not active, or not this issuer's")

        self._check_audience(request, claims)
        if _has_expired(claims):
            raise Problem("token-expired", "the token has expired")

        return _caller_from(claims, authorization, self._implications)

    async def _claims_of(self, authorization: str) -> _Claims | None:
        """None if the token is malformed or is not valid."""
        bearer = _BEARER.fullmatch(authorization)
        if not bearer:
            return None

        try:
            claims = await invoke(self._verify, bearer["token"])
            if claims is None or isinstance(claims, Mapping):
                return claims
            raise TypeError(f"verify_token returns the claims or None, not {type(claims).__name__}")
        except IssuerUnusable as error:
            message = f"The token cannot be verified: {error}"
            raise Problem("token-unverifiable", str(error), message=message, cause=error) from None
        except Exception as error:
            raise Problem("token-unverifiable", describe(error), cause=error) from None

    def _check_audience(self, request: HttpRequest, claims: _Claims) -> None:
        audience = claims.get("aud")
        intended = [oauth.canonical(url) for url in _strings_in(audience)]

        for accepted in (*self._resources, *self._settings.audience):
            if oauth.canonical(accepted) in intended:
                return

        named = " and ".join(map(quote, _strings_in(audience)[:_MOST_NAMED])) or "missing"
        detail = f"its audience is {named}, not {self._resource_for(request)}"
        if not self._has_warned_of_audience:
            self._has_warned_of_audience = True
            remedy = "if the issuer means this server by that, pass it as --audience"
            warn(f"refserver: a token was refused, because {visible(detail)}; {remedy}")
        raise Problem("token-for-another-resource", detail)

    def _resource_for(self, request: HttpRequest) -> str:
        """The URL by which this request's client knows the server."""
        host = request.headers.get("host", "").lower()
        for resource in self._resources:
            if urlsplit(resource).netloc == host:
                return resource
        return self._resources[0]

    def _add_challenge(
        self,
        request: HttpRequest,
        error: str | None,
        scopes: tuple[str, ...],
        description: str | None = None,
    ) -> None:
        metadata_url = oauth.well_known(self._resource_for(request), oauth.RESOURCE_METADATA)
        scope = " ".join(scopes) or None
        fields = present(error=error, scope=scope, resource_metadata=metadata_url)
        if description:
            fields["error_description"] = _NOT_IN_A_DESCRIPTION.sub("?", description)

        parameters = ", ".join(f'{name}="{value}"' for name, value in fields.items())
        request.extra_headers.append(("www-authenticate", f"Bearer {parameters}"))


@dataclass(frozen=True)
class Access:
    """What the token of one admitted request allows, and for how long."""

    server: ResourceServer
    request: HttpRequest
    caller: Caller

    def require_scopes(self, scopes: tuple[str, ...]) -> None:
        self.server.require(self.request, self.caller, scopes)

    async def wait_until_ended(self) -> Problem:
        """Verify the token at its expiry, and at intervals before, since it may be revoked."""
        expires = self.caller.claims.get("exp", math.inf)
        while True:
            seconds_left = max(0, expires - time.time())
            await trio.sleep(min(seconds_left, _SECONDS_BETWEEN_CHECKS))
            if _has_expired(self.caller.claims):
                return Problem("token-ended", "the token has expired")

            try:
                await self.server.authenticate(self.request)
            except Problem as problem:
                return Problem("token-ended", problem.detail)


def refuse_any_scope(scopes: tuple[str, ...]) -> None:
    """With no issuer, a scope cannot be verified. So nobody holds one."""
    if scopes:
        detail = f"it needs {', '.join(scopes)}, and the server has no issuer to verify a scope"
        raise Problem("scope-unverifiable", detail)


def _resource_urls(settings: Settings, url: str) -> list[str]:
    if settings.resource:
        return [settings.resource]

    parts = urlsplit(url)
    if not oauth.is_loopback(parts.hostname or ""):
        raise ValueError(
            "beyond loopback, --issuer needs --resource, the URL at which clients reach this server"
        )

    # A client may use the address or `localhost`, and expects the same one in the metadata.
    return [url, f"http://localhost:{parts.port}{parts.path}"]


def _has_expired(claims: _Claims) -> bool:
    """An `exp` that is not a number counts as expired."""
    if "exp" not in claims:
        return False

    expires = claims["exp"]
    is_in_future = isinstance(expires, int | float) and expires > time.time()
    return not is_in_future


def _caller_from(
    claims: _Claims, authorization: str, implications: list[tuple[str, str]]
) -> Caller:
    subject = claims.get("sub")
    client = claims.get("client_id") or claims.get("azp") or None
    if not subject and not client:
        # The token identifies nobody. Use its hash, so that each such token is a separate caller.
        client = hashlib.sha256(authorization.encode()).hexdigest()

    # Issuers give the scopes as one space-separated string, or as a list.
    scopes: list[str] = []
    for text in _strings_in(claims.get("scope") or claims.get("scp")):
        scopes += text.split()

    return Caller(subject, client, oauth.with_implied(scopes, implications), claims)


def _strings_in(claim: Any) -> list[str]:
    """The strings in a claim that may be one value or a list."""
    values = claim if isinstance(claim, list | tuple) else [claim]
    return [value for value in values if isinstance(value, str)]

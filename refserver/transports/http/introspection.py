"""Token introspection (RFC 7662): asking the issuer whether a token is valid."""

import hashlib
import json
import os
import urllib.request
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode

import trio

from refserver.protocol import oauth
from refserver.protocol.messages import Json
from refserver.protocol.text import quote
from refserver.transports.http import tls

# Holds `ID:SECRET`, for an issuer that requires the server to authenticate.
CLIENT_VARIABLE = "REFSERVER_ISSUER_CLIENT"

# The issuer's response is cached for this long, so a revoked token can work for this long too.
_CACHE_SECONDS = 30
_MAX_CACHED = 10_000
_LOCK_COUNT = 16

_TIMEOUT_SECONDS = 5
_SECONDS_TO_CHECK = 3
_MAX_RESPONSE_BYTES = 2**20

# The claims in which various issuers state the type of a token.
_TOKEN_TYPE_CLAIMS = ("token_use", "token_type", "typ")


class IssuerUnusable(Exception):
    """Its message has the cause and the remedy, and nothing that a client must not see."""


class _Cached(NamedTuple):
    expires: float
    claims: Json


class Introspection:
    """Verifies tokens with one issuer, and caches its responses."""

    def __init__(self, issuer: str) -> None:
        self._issuer = issuer
        # The URL of the introspection endpoint. It is discovered on first use.
        self._endpoint = ""
        # The key is the SHA-256 of the token.
        self._cache: dict[bytes, _Cached] = {}
        # A token always uses the same lock, so a burst of requests with it asks the issuer once.
        self._locks = [trio.Lock() for _ in range(_LOCK_COUNT)]

    async def verify(self, token: str) -> Json | None:
        """The claims of an active access token, or None. Raises if the issuer cannot be asked."""
        key = hashlib.sha256(token.encode()).digest()
        if not self._is_fresh(key):
            with trio.fail_after(2 * _TIMEOUT_SECONDS):
                await self._update_cache(key, token)

        claims = self._cache[key].claims
        if claims.get("active") is not True or _is_refresh_token(claims):
            return None
        return claims

    async def check(self) -> None:
        """Ask about a made-up token. Raises IssuerUnusable if no token could be verified."""
        with trio.move_on_after(_SECONDS_TO_CHECK) as scope:
            await trio.to_thread.run_sync(self._ask, "start-up-check", abandon_on_cancel=True)
        if scope.cancelled_caught:
            raise self._unreachable("no response")

    def _is_fresh(self, key: bytes) -> bool:
        cached = self._cache.get(key)
        return cached is not None and cached.expires > trio.current_time()

    async def _update_cache(self, key: bytes, token: str) -> None:
        async with self._locks[key[0] % _LOCK_COUNT]:
            # Another request may have updated it while this one waited for the lock.
            if self._is_fresh(key):
                return

            claims = await trio.to_thread.run_sync(self._ask, token, abandon_on_cancel=True)

            if len(self._cache) >= _MAX_CACHED:
                oldest = next(iter(self._cache))
                del self._cache[oldest]
            self._cache[key] = _Cached(trio.current_time() + _CACHE_SECONDS, claims)

    def _ask(self, token: str) -> Json:
        """Send the introspection request. This blocks, so it runs in a thread."""
        if not self._endpoint:
            self._endpoint = self._discover_endpoint()

        headers = {}
        credentials = os.environ.get(CLIENT_VARIABLE)
        if credentials:
            client_id, _, secret = credentials.partition(":")
            headers["Authorization"] = oauth.basic(client_id, secret)

        form = urlencode({"token": token, "token_type_hint": "access_token"})
        try:
            return _fetch_json(self._endpoint, form=form.encode(), headers=headers)
        except HTTPError as error:
            raise _refusal_of_introspection(
                error.code, has_credentials=bool(credentials)
            ) from error
        except ValueError as error:
            raise IssuerUnusable(f"{self._endpoint} returns no JSON object") from error
        except OSError as error:
            raise self._unreachable(str(error)) from error

    def _discover_endpoint(self) -> str:
        metadata = self._fetch_metadata()

        issuer = metadata.get("issuer")
        if issuer != self._issuer:
            raise IssuerUnusable(
                f"the metadata of {self._issuer} names the issuer {quote(issuer)}; "
                "pass exactly that as --issuer"
            )

        endpoint = str(metadata.get("introspection_endpoint"))
        if not oauth.is_secure(endpoint):
            raise IssuerUnusable(
                f"{self._issuer} has no https introspection_endpoint; turn introspection on, "
                "or verify its JWTs with Settings.verify_token, as docs/library.md shows"
            )
        return endpoint

    def _fetch_metadata(self) -> Json:
        for url in oauth.issuer_metadata_urls(self._issuer):
            try:
                return _fetch_json(url, form=None, headers={})
            except (HTTPError, ValueError):
                continue
            except OSError as error:
                raise self._unreachable(str(error)) from error

        raise IssuerUnusable(f"{self._issuer} serves no metadata; check --issuer")

    def _unreachable(self, why: str) -> IssuerUnusable:
        return IssuerUnusable(
            f"{self._issuer} cannot be reached ({why}); start it, or check --issuer"
        )


def _refusal_of_introspection(status: int, *, has_credentials: bool) -> IssuerUnusable:
    cause = f"the issuer refuses introspection with HTTP {status}"
    if status not in (400, 401, 403):
        return IssuerUnusable(f"{cause}; read its log")
    if has_credentials:
        return IssuerUnusable(f"{cause}; check the ID:SECRET in {CLIENT_VARIABLE}")
    return IssuerUnusable(
        f"{cause}; give this server a client there, as {CLIENT_VARIABLE}=ID:SECRET"
    )


def _is_refresh_token(claims: Json) -> bool:
    """An issuer may ignore `token_type_hint`, and report a refresh token as active."""
    return any("refresh" in str(claims.get(name)).lower() for name in _TOKEN_TYPE_CLAIMS)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Turns a redirect into an HTTPError, so that credentials go only to the checked URL."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def _fetch_json(url: str, *, form: bytes | None, headers: dict[str, str]) -> Json:
    """POST the form, or GET if there is none."""
    if url.startswith("http:"):
        # Plain HTTP is allowed only on loopback, so it must not go through a proxy.
        proxies = urllib.request.ProxyHandler({})
    else:
        proxies = urllib.request.ProxyHandler()
    https = urllib.request.HTTPSHandler(context=tls.client_context())
    opener = urllib.request.build_opener(_NoRedirects, proxies, https)

    headers = {"Accept": "application/json", "User-Agent": oauth.SERVER_AGENT, **headers}
    request = urllib.request.Request(url, form, headers)

    with opener.open(request, timeout=_TIMEOUT_SECONDS) as response:
        body = response.read(_MAX_RESPONSE_BYTES)

    value = json.loads(body)
    if not isinstance(value, dict):
        raise ValueError("it is not an object")
    return value

"""Asking the issuer about a token (RFC 7662)."""

import base64
import hashlib
import json
import os
import urllib.request
from contextlib import suppress
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode

import trio

from refserver.protocol import oauth
from refserver.protocol.messages import Json

# `ID:SECRET`, for an issuer that wants to know who asks.
CLIENT_VARIABLE = "REFSERVER_ISSUER_CLIENT"

# An answer is used for this long, so a revoked token works as long.
_KEPT_SECONDS, _MOST_KEPT = 30, 10_000
_TIMEOUT_SECONDS, _LARGEST_ANSWER = 5, 2**20


class Introspection:
    def __init__(self, issuer: str) -> None:
        self._issuer, self._endpoint = issuer, ""
        self._answers: dict[bytes, tuple[float, Json]] = {}
        # Tokens that share a lock wait for each other, so a burst with one token asks once.
        self._locks = [trio.Lock() for _ in range(16)]

    async def verify(self, token: str) -> Json | None:
        key = hashlib.sha256(token.encode()).digest()
        if not self._is_fresh(key):
            with trio.fail_after(2 * _TIMEOUT_SECONDS):
                async with self._locks[key[0] % len(self._locks)]:
                    if not self._is_fresh(key):
                        answer = await trio.to_thread.run_sync(
                            self._ask, token, abandon_on_cancel=True
                        )
                        if len(self._answers) >= _MOST_KEPT:
                            del self._answers[next(iter(self._answers))]
                        self._answers[key] = trio.current_time() + _KEPT_SECONDS, answer
        claims = self._answers[key][1]
        # The hint is only a hint: an issuer may call a refresh token active too.
        is_for_refresh = any(
            "refresh" in str(claims.get(key)).lower() for key in ("token_use", "token_type", "typ")
        )
        return claims if claims.get("active") is True and not is_for_refresh else None

    def _is_fresh(self, key: bytes) -> bool:
        return key in self._answers and self._answers[key][0] > trio.current_time()

    def _ask(self, token: str) -> Json:
        self._endpoint = self._endpoint or self._discover()
        client = base64.b64encode(os.fsencode(os.environ.get(CLIENT_VARIABLE, ""))).decode()
        form = urlencode({"token": token, "token_type_hint": "access_token"}).encode()
        return _fetch(self._endpoint, form, {"Authorization": f"Basic {client}"} if client else {})

    def _discover(self) -> str:
        for url in oauth.issuer_metadata_urls(self._issuer):
            with suppress(HTTPError):
                metadata = _fetch(url, None, {})
                if metadata.get("issuer") != self._issuer:
                    raise ValueError(
                        f"{url} names the issuer {metadata.get('issuer')!r}, not {self._issuer!r}"
                    )
                if not oauth.is_secure(endpoint := str(metadata.get("introspection_endpoint"))):
                    raise ValueError(f"{url} names no https introspection_endpoint")
                return endpoint
        raise ValueError(f"{self._issuer} serves no metadata")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: Any) -> None:
        return None


def _fetch(url: str, form: bytes | None, headers: dict[str, str]) -> Json:
    proxies = urllib.request.ProxyHandler(
        {} if url.startswith("http:") else None
    )  # plain HTTP is on loopback
    request = urllib.request.Request(
        url, form, {"Accept": "application/json", "User-Agent": oauth.SERVER_AGENT, **headers}
    )
    with urllib.request.build_opener(_NoRedirects, proxies).open(
        request, timeout=_TIMEOUT_SECONDS
    ) as response:
        return dict(json.loads(response.read(_LARGEST_ANSWER)))

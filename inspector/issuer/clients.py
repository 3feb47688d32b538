"""The issuer's clients: preregistered, dynamically registered, or from a metadata document."""

import base64
import hmac
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from inspector.client.oauth.discovery import strings_of
from inspector.client.oauth.fetch import Fetcher, Reach
from inspector.wire.recent import Recent
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


class Refusal(Exception):
    """OAuth's error code, and the class that says more."""

    def __init__(self, code: str, class_name: str, detail: str) -> None:
        self.code, self.problem = code, ObservedProblem(class_name, detail)


@dataclass
class Client:
    id: str
    secret: str | None = None
    name: str = ""
    # None for one from the command line, which may use any on loopback.
    redirects: list[str] | None = None

    def check_redirect(self, uri: str) -> None:
        if self.redirects is None and _on_loopback(uri):
            return
        # A native client cannot know which port will be free (RFC 8252, 7.3).
        if not any(
            uri == each or (_on_loopback(uri) and _on_loopback(uri) == _on_loopback(each))
            for each in self.redirects or ()
        ):
            allowed = ", ".join(map(quote, (self.redirects or [])[:5])) or "a loopback URI"
            raise Refusal(
                "invalid_request",
                "redirect-mismatch",
                f"redirect_uri is {quote(uri)}, not {allowed}",
            )


def _on_loopback(uri: str) -> tuple[str | None, str, str] | None:
    """All of it but the port."""
    parts = (
        urlsplit(uri)
        if oauth.is_secure(uri) and uri.startswith("http://") and _is_plain(uri)
        else None
    )
    return (parts.hostname, parts.path, parts.query) if parts and "@" not in parts.netloc else None


def _is_plain(uri: str) -> bool:
    return uri.isascii() and uri.isprintable() and not set(uri) & set("# \\")


def _redirects_in(metadata: Json) -> list[str]:
    redirects = strings_of(metadata.get("redirect_uris"))
    if not redirects and metadata.get("grant_types") != ["client_credentials"]:
        raise Refusal("invalid_redirect_uri", "redirect-mismatch", "redirect_uris names no URI")
    for uri in redirects:
        if not oauth.is_secure(uri) or not _is_plain(uri):
            raise Refusal(
                "invalid_redirect_uri",
                "redirect-mismatch",
                f"{quote(uri)} is neither https nor on loopback, or has a fragment",
            )
    return redirects


class Clients:
    def __init__(self, given: list[Client]) -> None:
        self._given, self._registered = (
            {client.id: client for client in given},
            Recent[str, Client](),
        )

    def register(self, metadata: Any) -> Json:
        if not isinstance(metadata, dict) or not metadata:
            raise Refusal(
                "invalid_client_metadata",
                "oauth-request-invalid",
                "the registration is not a JSON object",
            )
        if (
            method := metadata.get("token_endpoint_auth_method") or "client_secret_basic"
        ) not in AUTH_METHODS:
            raise Refusal(
                "invalid_client_metadata",
                "oauth-request-invalid",
                f"token_endpoint_auth_method is {quote(method)}",
            )
        secret = None if method == "none" else secrets.token_urlsafe(24)
        client = Client(
            f"client-{secrets.token_hex(4)}",
            secret,
            str(metadata.get("client_name", "")),
            _redirects_in(metadata),
        )
        self._registered[client.id] = client
        given = present(
            client_id=client.id, client_secret=secret, client_secret_expires_at=secret and 0
        )
        return {**metadata, "token_endpoint_auth_method": method, **given}

    async def find(self, client_id: str) -> Client:
        if client := self._given.get(client_id) or self._registered.get(client_id):
            return client
        if not client_id.startswith(("https://", "http://")):
            raise Refusal(
                "invalid_client", "client-unknown", f"no client has the id {quote(client_id)}"
            )
        # A document that is being developed is on loopback. No other private address is fetched.
        is_local = oauth.is_secure(client_id) and oauth.is_loopback(
            urlsplit(client_id).hostname or ""
        )
        try:
            fetched = await Fetcher(Reach.LOOPBACK if is_local else Reach.PUBLIC).get(
                client_id, "fetching the client's metadata"
            )
        except Problem as problem:
            raise Refusal("invalid_client", "client-unknown", problem.detail) from None
        if (
            not (document := fetched.json)
            or document.get("client_id") != client_id
            or not document.get("client_name")
        ):
            raise Refusal(
                "invalid_client",
                "client-unknown",
                "the metadata document needs its own URL as client_id, "
                f"and a client_name ({fetched})",
            )
        return Client(client_id, None, str(document["client_name"]), _redirects_in(document))

    async def authenticate(self, form: dict[str, str], authorization: str) -> Client:
        client_id, secret = form.get("client_id", ""), form.get("client_secret", "")
        if authorization[:6].lower() == "basic ":
            try:
                client_id, secret = map(
                    unquote_plus, base64.b64decode(authorization[6:]).decode().split(":", 1)
                )
            except ValueError:
                raise Refusal(
                    "invalid_client",
                    "client-unknown",
                    "the Basic credentials are not ID:SECRET in base64",
                ) from None
        client = await self.find(client_id)
        if client.secret and not hmac.compare_digest(
            secret.encode(errors="replace"), client.secret.encode(errors="replace")
        ):
            raise Refusal(
                "invalid_client",
                "client-unknown",
                f"the client's secret is {'wrong' if secret else 'missing'}",
            )
        return client

"""The issuer's clients: preregistered, dynamically registered, or from a metadata document."""

import base64
import hmac
import secrets
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus, urlsplit

from inspector.issuer import redirects
from inspector.issuer.refusal import Refusal
from inspector.oauth.discovery import strings_of
from inspector.oauth.fetch import Fetcher
from inspector.oauth.reach import Reach
from inspector.values.recent import Recent
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]


@dataclass
class Client:
    id: str
    secret: str | None = None
    name: str = ""
    # None for one from the command line, which may use any on loopback.
    redirects: list[str] | None = None


def _unknown(detail: str) -> Refusal:
    return Refusal("invalid_client", "client-unknown", detail)


def _invalid_metadata(detail: str) -> Refusal:
    return Refusal("invalid_client_metadata", "oauth-request-invalid", detail)


def _redirects_in(metadata: Json) -> list[str]:
    uris = strings_of(metadata.get("redirect_uris"))
    if not uris and metadata.get("grant_types") != ["client_credentials"]:
        raise Refusal("invalid_redirect_uri", "redirect-mismatch", "redirect_uris names no URI")

    for uri in uris:
        redirects.check_registrable(uri)
    return uris


class Clients:
    def __init__(self, given: list[Client]) -> None:
        self._given = {client.id: client for client in given}
        self._registered: Recent[str, Client] = Recent()

    def register(self, metadata: Any) -> Json:
        """Returns the body of the response."""
        if not isinstance(metadata, dict) or not metadata:
            raise _invalid_metadata("the registration is not a JSON object")

        method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
        if method not in AUTH_METHODS:
            raise _invalid_metadata(f"token_endpoint_auth_method is {quote(method)}")

        client = Client(f"client-{secrets.token_hex(4)}")
        client.name = str(metadata.get("client_name", ""))
        client.redirects = _redirects_in(metadata)
        self._registered[client.id] = client

        registered = {**metadata, "client_id": client.id, "token_endpoint_auth_method": method}
        registered.pop("scope", None)  # it may ask for any
        if method != "none":
            client.secret = secrets.token_urlsafe(24)
            registered.update(client_secret=client.secret, client_secret_expires_at=0)
        return registered

    async def find(self, client_id: str) -> Client:
        client = self._given.get(client_id) or self._registered.get(client_id)
        if client:
            return client
        if client_id.startswith(("https://", "http://")):
            return await _from_document(client_id)
        raise _unknown(f"no client has the id {quote(client_id)}")

    async def authenticate(self, form: dict[str, str], authorization: str) -> Client:
        client_id = form.get("client_id", "")
        secret = form.get("client_secret", "")
        if authorization.lower().startswith("basic "):
            client_id, secret = _basic_credentials(authorization)

        client = await self.find(client_id)
        given = secret.encode(errors="replace")
        if client.secret and not hmac.compare_digest(given, client.secret.encode(errors="replace")):
            raise _unknown(f"the client's secret is {'wrong' if secret else 'missing'}")
        return client


def _basic_credentials(authorization: str) -> tuple[str, str]:
    _, _, encoded = authorization.partition(" ")
    try:
        client_id, secret = base64.b64decode(encoded).decode().split(":", 1)
    except ValueError:
        raise _unknown("the Basic credentials are not ID:SECRET in base64") from None
    return unquote_plus(client_id), unquote_plus(secret)


async def _from_document(url: str) -> Client:
    # A document that is being developed is on loopback. No other private address is fetched.
    is_local = oauth.is_secure(url) and oauth.is_loopback(urlsplit(url).hostname or "")
    fetcher = Fetcher(Reach.LOOPBACK if is_local else Reach.PUBLIC)
    try:
        fetched = await fetcher.get(url, "fetching the client's metadata")
    except Problem as problem:
        raise _unknown(problem.detail) from None

    document = fetched.json or {}
    if document.get("client_id") != url or not document.get("client_name"):
        # A client has chosen the URL, so what it returns is not passed on.
        outcome = fetched.failure or f"HTTP {fetched.status}"
        needs = "its own URL as client_id, and a client_name"
        raise _unknown(f"the metadata document needs {needs} ({outcome})")
    return Client(url, None, str(document["client_name"]), _redirects_in(document))

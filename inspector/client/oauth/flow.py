"""Gets a token from one issuer: registration, the code flow, refresh, and client credentials."""

import base64
import hashlib
import re
import secrets
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote_plus, urlencode

import msgspec
import trio

from inspector.capture.recorder import SignInStep
from inspector.client.oauth.discovery import Discovered, strings_of
from inspector.client.oauth.fetch import Fetched, Fetcher
from inspector.client.oauth.redirect import Prompt, wait_for_redirect
from inspector.client.oauth.store import Registration, Stored
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote, shorten


async def _never(words: str, url: str) -> str:
    await trio.sleep_forever()
    raise AssertionError


@dataclass
class Options:
    # A client that is already registered, or the URL of a client metadata document.
    client_id: str | None = None
    client_secret: str | None = None
    # The client signs in as itself, with no user.
    client_credentials: bool = False
    redirect_port: int = 0
    timeout: float = 120
    prompt: Prompt = _never


def s256(verifier: str) -> str:
    return (
        base64.urlsafe_b64encode(hashlib.sha256(verifier.encode(errors="replace")).digest())
        .decode()
        .rstrip("=")
    )


@dataclass
class Flow:
    """Saves its tokens and its registration in `stored`."""

    fetcher: Fetcher
    found: Discovered
    options: Options
    stored: Stored

    async def refresh(self) -> Problem | None:
        token = self.stored.refresh_token
        client = self._given_client() or self.stored.client or Registration("")
        response = await self._ask_for_token(
            client, {"grant_type": "refresh_token", "refresh_token": token}
        )
        if self._keep(response, self.stored.scopes):
            self.stored.refresh_token = self.stored.refresh_token or token
            return None
        self.stored.refresh_token = None
        return ObservedProblem("refresh-refused", f"refreshing: got no bearer token ({response})")

    async def sign_in(self, scopes: list[str]) -> None:
        if self.options.client_credentials:
            client = Registration(self.options.client_id or "", self.options.client_secret)
            grant = present(grant_type="client_credentials", scope=" ".join(scopes) or None)
        else:
            if scopes and "offline_access" in strings_of(
                self.found.metadata.get("scopes_supported")
            ):
                scopes = list(dict.fromkeys([*scopes, "offline_access"]))
            client, grant = await self._authorize(scopes)
        if not self._keep(response := await self._ask_for_token(client, grant), scopes):
            raise ObservedProblem(
                "token-request-failed", f"requesting the token: got no bearer token ({response})"
            )

    def _given_client(self) -> Registration | None:
        given = self.options.client_id
        is_document = (
            given is not None and given.startswith("https://") and not self.options.client_secret
        )
        is_usable = (
            not is_document
            or self.found.metadata.get("client_id_metadata_document_supported") is True
        )
        return Registration(given, self.options.client_secret) if given and is_usable else None

    async def _authorize(self, scopes: list[str]) -> tuple[Registration, Json]:
        step, metadata = "authorizing", self.found.metadata
        if "S256" not in strings_of(methods := metadata.get("code_challenge_methods_supported")):
            raise ObservedProblem(
                "issuer-metadata-invalid",
                f"{step}: code_challenge_methods_supported is {quote(methods)}, without S256",
            )
        endpoint, _ = await self.fetcher.checked(self._endpoint("authorization", step), step)
        await self.fetcher.checked(self._endpoint("token", step), step)
        listeners = await self._listen()
        try:
            port = listeners[0].socket.getsockname()[1]
            redirect, verifier, state = (
                f"http://127.0.0.1:{port}/callback",
                secrets.token_urlsafe(48),
                secrets.token_urlsafe(16),
            )
            client = self._given_client() or await self._registered(redirect, port)
            fields = {
                "response_type": "code",
                "client_id": client.client_id,
                "redirect_uri": redirect,
                "state": state,
            }
            fields |= {
                "code_challenge": s256(verifier),
                "code_challenge_method": "S256",
                "resource": self.found.resource,
            }
            query = ("&" if "?" in endpoint.target else "?") + urlencode(
                fields | ({"scope": " ".join(scopes)} if scopes else {})
            )
            # The browser makes this request, so only the final redirect is known.
            visit = SignInStep(
                "browser",
                "GET",
                endpoint.target + query,
                [("Host", endpoint.authority)],
                is_tls=endpoint.is_tls,
            )
            returned = None
            with trio.move_on_after(self.options.timeout):
                returned = await wait_for_redirect(
                    endpoint.text.partition("#")[0] + query, state, listeners, self.options.prompt
                )
                visit.status, visit.received = 302, [("Location", f"{redirect}?{returned}")]
        finally:
            for listener in listeners:
                listener.socket.close()
        if self.fetcher.recorder:
            self.fetcher.recorder.sign_in_step(visit)
        if returned is None:
            raise ObservedProblem(
                "authorization-failed",
                f"{step}: the browser did not return to {redirect} "
                f"within {self.options.timeout:g} s",
            )
        grant = {
            "grant_type": "authorization_code",
            "code": self._code_in(dict(parse_qsl(returned, keep_blank_values=True))),
        }
        return client, grant | {"redirect_uri": redirect, "code_verifier": verifier}

    async def _listen(self) -> list[trio.SocketListener]:
        port = self.options.redirect_port or (
            self.stored.client.redirect_port if self.stored.client else 0
        )
        try:
            return await trio.open_tcp_listeners(port, host="127.0.0.1")
        except OSError as error:
            if self.options.redirect_port:
                raise ObservedProblem(
                    "authorization-failed",
                    f"authorizing: cannot listen on port {port}: {error.strerror}",
                ) from None
            return await trio.open_tcp_listeners(0, host="127.0.0.1")

    async def _registered(self, redirect: str, port: int) -> Registration:
        if self.stored.client and self.stored.client.redirect_port == port:
            return self.stored.client
        if not (endpoint := self.found.metadata.get("registration_endpoint")):
            raise ObservedProblem(
                "registration-failed",
                "registering: the issuer's metadata has no registration_endpoint",
            )
        offered = self._auth_methods or ["none"]
        wanted = {
            "client_name": "refinspect",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": next(
                (each for each in ("none", "client_secret_post") if each in offered),
                "client_secret_basic",
            ),
        }
        response = await self.fetcher.post(endpoint, "registering", wanted, as_json=True)
        try:
            self.stored.client = msgspec.convert(
                {**(response.json or {}), "redirect_port": port}, Registration
            )
        except ValueError:
            raise ObservedProblem(
                "registration-failed", f"registering: got no client_id ({response})"
            ) from None
        return self.stored.client

    def _code_in(self, fields: dict[str, str]) -> str:
        step, issuer = "reading the redirect", self.found.issuer
        is_promised = (
            self.found.metadata.get("authorization_response_iss_parameter_supported") is True
        )
        # Check iss first: an error from another issuer must not be shown (RFC 9207).
        if fields.get("iss", None if is_promised else issuer) != issuer:
            raise ObservedProblem(
                "authorization-response-invalid",
                f"{step}: iss is {quote(fields['iss']) if 'iss' in fields else 'missing'}, "
                f"but the issuer is {issuer}",
            )
        if "error" in fields:
            error = f"{fields['error']} {fields.get('error_description', '')}".strip()
            raise ObservedProblem(
                "authorization-failed",
                f"{step}: the issuer returned the error {shorten(error, 300)}",
            )
        if not fields.get("code"):
            raise ObservedProblem(
                "authorization-response-invalid",
                f"{step}: it has no authorization code",
                rule=("MUST", "rfc6749#section-4.1.2"),
            )
        return fields["code"]

    @property
    def _auth_methods(self) -> list[str]:
        return strings_of(self.found.metadata.get("token_endpoint_auth_methods_supported"))

    def _endpoint(self, name: str, step: str) -> object:
        if not (endpoint := self.found.metadata.get(f"{name}_endpoint")):
            raise ObservedProblem(
                "issuer-metadata-invalid",
                f"{step}: the issuer's metadata has no {name}_endpoint",
            )
        return endpoint

    async def _ask_for_token(self, client: Registration, grant: Json) -> Fetched:
        step, offered = "requesting the token", self._auth_methods
        usual = (
            "client_secret_basic" if "client_secret_basic" in offered or not offered else offered[0]
        )
        method = (client.token_endpoint_auth_method or usual) if client.client_secret else "none"
        fields, more = {**grant, "resource": self.found.resource}, []
        if method == "client_secret_basic":
            pair = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret or '')}"
            more = [("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]
        else:
            fields |= present(
                client_id=client.client_id,
                client_secret=None if method == "none" else client.client_secret,
            )
        response = await self.fetcher.post(self._endpoint("token", step), step, fields, more)
        if response.is_unavailable:
            raise ObservedProblem(
                "sign-in-unavailable", f"{step}: got no bearer token ({response})"
            )
        if isinstance(response.value, dict) and response.value.get("error") == "invalid_client":
            self.stored.client = None  # the issuer has forgotten it
        return response

    def _keep(self, response: Fetched, asked: list[str]) -> bool:
        given = response.json or {}
        token, renewal, granted = (
            given.get("access_token"),
            given.get("refresh_token"),
            given.get("scope"),
        )
        if (
            not isinstance(token, str)
            or not re.fullmatch(r"[!-~]+", token)
            or str(given.get("token_type", "bearer")).lower() != "bearer"
        ):
            return False
        self.stored.access_token, self.stored.refresh_token = (
            token,
            renewal if isinstance(renewal, str) else None,
        )
        self.stored.scopes = granted.split() if isinstance(granted, str) else asked
        return True

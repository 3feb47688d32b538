"""Gets a token from one issuer: by the code flow, by a refresh, or with client credentials."""

import base64
import hashlib
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

import trio

from inspector.capture.recorder import SignInStep
from inspector.oauth import callback_pages, causes, registration
from inspector.oauth.discovery import Issuer, Waive
from inspector.oauth.fetch import Fetched, Fetcher
from inspector.oauth.options import Options
from inspector.oauth.redirect import Redirect, open_redirect
from inspector.oauth.store import Registration, Stored
from inspector.system.url import Url
from inspector.traffic.classes import ObservedProblem
from inspector.values.difference import brief
from refserver.protocol import oauth
from refserver.protocol.errors import Problem
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json, present
from refserver.protocol.text import quote, shorten

_AUTHORIZING = "authorizing"
_READING = "reading the redirect"
_REQUESTING = "requesting the token"

_SECRET_METHODS = ("client_secret_basic", "client_secret_post")
_VISIBLE_ASCII = re.compile(r"[!-~]+")
# The optional fields of a token response (RFC 6749, 5.1).
_FIELD_TYPES = {"expires_in": "a number", "refresh_token": "a string", "scope": "a string"}
_JSON_TYPES = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
}


def s256(verifier: str) -> str:
    digest = hashlib.sha256(verifier.encode(errors="replace")).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


@dataclass
class Flow:
    """It puts the tokens that it gets into `stored`, with the registration that they belong to."""

    fetcher: Fetcher
    issuer: Issuer
    resource: str
    options: Options
    stored: Stored
    waive: Waive
    # Called with a fault that does not stop the sign-in.
    note: Callable[[Problem], None]
    # Once the user has been sent to this issuer, no other is tried.
    has_asked_the_user: bool = False
    # After a code flow that has succeeded. The caller must show the outcome, or close it.
    redirect: Redirect | None = None
    _has_registered: bool = False

    async def refresh(self) -> Problem | None:
        """Returns the issuer's refusal, if there is one."""
        stored = self.stored
        token = stored.refresh_token
        client = registration.given_client(self.options, self.issuer) or stored.client

        grant = {"grant_type": "refresh_token", "refresh_token": token}
        response = await self._ask_for_token(client or Registration(""), grant)
        if self._keep(response, stored.scopes):
            stored.refresh_token = stored.refresh_token or token
            return None

        detail = f"refreshing: got no bearer token ({response})"
        cause = causes.of_token_request(response)
        if cause == "sign-in-unavailable" or (cause == "client-refused" and self.options.client_id):
            raise ObservedProblem(cause, detail)  # the refresh token itself may still be good

        stored.refresh_token = None
        if cause == "client-refused":
            stored.client = None  # the issuer has forgotten it
        return ObservedProblem("refresh-refused", detail)

    async def sign_in(self, scopes: list[str]) -> None:
        if self.options.client_credentials:
            client = Registration(self.options.client_id or "", self.options.client_secret)
            grant = present(grant_type="client_credentials", scope=" ".join(scopes) or None)
            await self._exchange(client, grant, scopes)
            return

        self._check_pkce()
        if scopes and "offline_access" in self.issuer.supported("scopes"):
            scopes = list(dict.fromkeys([*scopes, "offline_access"]))

        earlier = self.stored.client
        problem = await self._code_flow(scopes, earlier)

        # The issuer has forgotten the earlier registration, or holds it to its scopes after all.
        is_of_the_client = problem and problem.error_class.name in (
            "scope-refused",
            "client-refused",
        )
        if earlier and is_of_the_client and not self._has_registered and not self.options.client_id:
            problem = await self._code_flow(scopes, None)
        if problem:
            raise problem

    def _check_pkce(self) -> None:
        methods = self.issuer.metadata.get("code_challenge_methods_supported")
        if methods is None:
            detail = (
                f"{_AUTHORIZING}: the issuer's metadata has no code_challenge_methods_supported"
            )
            self.waive(ObservedProblem("pkce-not-advertised", detail))
        elif "S256" not in self.issuer.supported("code_challenge_methods"):
            detail = f"{_AUTHORIZING}: code_challenge_methods_supported is {brief(methods)}"
            raise ObservedProblem("issuer-metadata-invalid", f"{detail}, without S256")

    # The code flow.

    async def _code_flow(self, scopes: list[str], earlier: Registration | None) -> Problem | None:
        """Returns its failure, after the browser has shown that."""
        usual_port = earlier.redirect_port if earlier else self.options.usual_port
        redirect = await open_redirect(self.options, usual_port)
        try:
            await self._get_a_token(redirect, scopes, earlier)
        except Problem as problem:
            await redirect.show(callback_pages.failure(self.resource, problem))
            return problem
        except BaseException:
            redirect.close()
            raise

        self.redirect = redirect
        return None

    async def _get_a_token(
        self, redirect: Redirect, scopes: list[str], earlier: Registration | None
    ) -> None:
        issuer = self.issuer
        endpoint, _ = await self.fetcher.checked(
            issuer.endpoint("authorization", _AUTHORIZING), _AUTHORIZING
        )
        await self.fetcher.checked(issuer.endpoint("token", _AUTHORIZING), _AUTHORIZING)

        given = registration.given_client(self.options, issuer)
        client = given or earlier
        if client is None or not (given or registration.is_fit(client, redirect.uri, scopes)):
            client = await registration.register(self.fetcher, issuer, redirect.uri, scopes)
            client.redirect_port = redirect.port
            self._has_registered = True

        verifier = secrets.token_urlsafe(48)
        query = present(
            response_type="code",
            client_id=client.client_id,
            redirect_uri=redirect.uri,
            state=redirect.state,
            code_challenge=s256(verifier),
            code_challenge_method="S256",
            resource=self.resource,
            scope=" ".join(scopes) or None,
            # Without it, the issuer ignores that scope (OpenID Connect Core, 11).
            prompt="consent" if "offline_access" in scopes else None,
        )
        returned = await self._send_the_user(endpoint, query, redirect)

        grant = {
            "grant_type": "authorization_code",
            "code": self._code_in(returned),
            "redirect_uri": redirect.uri,
            "code_verifier": verifier,
        }
        await self._exchange(client, grant, scopes)
        self.stored.client = None if given else client

    async def _send_the_user(
        self, endpoint: Url, query: Json, redirect: Redirect
    ) -> dict[str, str]:
        """Returns the fields of the redirect."""
        self.has_asked_the_user = True
        added = ("&" if "?" in endpoint.target else "?") + urlencode(query)
        url = endpoint.text.partition("#")[0] + added

        # The browser makes this request, so only the final redirect is known.
        host = [("Host", endpoint.authority)]
        visit = SignInStep("browser", "GET", endpoint.target + added, host, is_tls=endpoint.is_tls)

        returned = None
        with trio.move_on_after(self.options.timeout):
            returned = await redirect.wait(url, self.options)
            visit.status = 302
            visit.received = [("Location", f"{redirect.uri}?{returned}")]
        if self.fetcher.recorder:
            self.fetcher.recorder.sign_in_step(visit)

        if returned is not None:
            return dict(parse_qsl(returned, keep_blank_values=True))
        if redirect.has_seen_no_state:
            detail = f"{_READING}: it has no state, so it was ignored"
            raise ObservedProblem("state-not-returned", detail)

        waited = f"{self.options.timeout:g} s"
        detail = f"{_AUTHORIZING}: the browser did not return to {redirect.uri} within {waited}"
        raise ObservedProblem("browser-did-not-return", detail)

    def _code_in(self, fields: dict[str, str]) -> str:
        name = self.issuer.name
        is_promised = self.issuer.metadata.get("authorization_response_iss_parameter_supported")

        # This comes first, because an error from another issuer must not be shown (RFC 9207).
        if fields.get("iss", name) != name or (is_promised is True and "iss" not in fields):
            stated = quote(fields["iss"]) if "iss" in fields else "missing"
            detail = f"{_READING}: iss is {stated}, but the issuer is {name}"
            raise ObservedProblem("authorization-response-invalid", detail)

        if "error" in fields:
            description = fields.get("error_description", "")
            error = shorten(f"{fields['error']} {description}".strip(), 400)
            cause = causes.of_authorization(fields["error"], description)
            raise ObservedProblem(cause, f"{_READING}: the issuer returned the error {error}")

        if not fields.get("code"):
            raise ObservedProblem("code-missing", f"{_READING}: it has no authorization code")
        return fields["code"]

    # The token endpoint.

    async def _exchange(self, client: Registration, grant: Json, scopes: list[str]) -> None:
        response = await self._ask_for_token(client, grant)
        if not self._keep(response, scopes):
            cause = causes.of_token_request(response)
            if self.issuer.why_no_metadata and response.status in (404, 405):
                raise self.issuer.why_no_metadata
            raise ObservedProblem(cause, f"{_REQUESTING}: got no bearer token ({response})")
        self.stored.asked = scopes

    async def _ask_for_token(self, client: Registration, grant: Json) -> Fetched:
        fields = {**grant, "resource": self.resource}
        more: Headers = []

        method = self._auth_method_of(client)
        if method == "client_secret_basic":
            more.append(
                ("Authorization", oauth.basic(client.client_id, client.client_secret or ""))
            )
        else:
            fields["client_id"] = client.client_id
        if method == "client_secret_post":
            fields["client_secret"] = client.client_secret

        endpoint = self.issuer.endpoint("token", _REQUESTING)
        return await self.fetcher.post_form(endpoint, _REQUESTING, fields, more)

    def _auth_method_of(self, client: Registration) -> str:
        if not client.client_secret:
            return "none"
        if client.token_endpoint_auth_method in ("none", *_SECRET_METHODS):
            return str(client.token_endpoint_auth_method)

        offered = self.issuer.supported("token_endpoint_auth_methods")
        usable = [method for method in _SECRET_METHODS if method in offered]
        return (usable or _SECRET_METHODS)[0]

    def _keep(self, response: Fetched, asked: list[str]) -> bool:
        """Whether the response has a token that can be used."""
        given = response.json or {}
        token = given.get("access_token")
        is_bearer = str(given.get("token_type", "bearer")).lower() == "bearer"
        if not isinstance(token, str) or not _VISIBLE_ASCII.fullmatch(token) or not is_bearer:
            return False

        for problem in _tolerated_faults_of(given):
            self.note(problem)

        refresh_token = given.get("refresh_token")
        granted = given.get("scope")

        self.stored.access_token = token
        self.stored.refresh_token = refresh_token if isinstance(refresh_token, str) else None
        self.stored.scopes = granted.split() if isinstance(granted, str) else asked
        return True


def _tolerated_faults_of(token_response: Json) -> Iterator[Problem]:
    if "token_type" not in token_response:
        yield ObservedProblem("token-type-missing", f"{_REQUESTING}: token_type is missing")

    faults = []
    for name, expected in _FIELD_TYPES.items():
        actual = _JSON_TYPES.get(type(token_response.get(name)), "null")
        if name in token_response and actual != expected:
            faults.append(f"{name} is {actual}, not {expected}")
    if faults:
        yield ObservedProblem("token-field-mistyped", f"{_REQUESTING}: {'; '.join(faults)}")

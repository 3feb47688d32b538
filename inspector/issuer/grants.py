"""Codes and tokens: giving them, exchanging them, and saying what they stand for."""

import math
import re
import secrets
import time
from dataclasses import dataclass

from inspector.issuer import redirects
from inspector.issuer.clients import Client
from inspector.issuer.refusal import Refusal
from inspector.issuer.resources import Resources
from inspector.oauth.flow import s256
from inspector.values.recent import Recent
from refserver.protocol import oauth
from refserver.protocol.messages import Json, present
from refserver.protocol.text import quote

FAULTS = {
    "short-token": "tokens expire after 5 s; short-token=SECONDS sets the time",
    "refuse-refresh": "every refresh is refused",
    "keep-refresh": "a refresh gives no new refresh token, and the old one stays good",
    "step-up": "a client's first token lacks the scopes that it asked for",
    "wrong-iss": "the redirect names another issuer",
}

_CODE_SECONDS = 120
_TOKEN_SECONDS = 3600
_SHORT_TOKEN_SECONDS = 5

_SHORT_TOKEN = re.compile(r"short-token=([1-9]\d{0,5})")
# RFC 7636, 4.1 and 4.2.
_VERIFIER = re.compile(r"[\w.~-]{43,128}", re.ASCII)
_S256_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


def parse_faults(texts: tuple[str, ...]) -> dict[str, int]:
    """Each name, and for short-token the seconds."""
    faults = {}
    for text in texts:
        with_seconds = _SHORT_TOKEN.fullmatch(text)
        if with_seconds:
            faults["short-token"] = int(with_seconds[1])
        elif text in FAULTS:
            faults[text] = _SHORT_TOKEN_SECONDS
        else:
            raise ValueError(f"unknown fault {text!r}; the faults are {', '.join(FAULTS)}")
    return faults


@dataclass
class Grant:
    client: Client
    resource: str
    scopes: list[str]
    subject: str = ""

    # These are from its authorization request.
    redirect: str = ""
    challenge: str = ""
    state: str | None = None

    # The one code or refresh token that is still good.
    next_use: str = ""
    approved_at: float = 0
    is_revoked: bool = False


def _invalid_grant(class_name: str, detail: str) -> Refusal:
    return Refusal("invalid_grant", class_name, detail)


class Grants:
    def __init__(self, issuer: str, resources: Resources, faults: dict[str, int]) -> None:
        self._issuer = issuer
        self._resources = resources
        self._faults = faults

        self._by_code: Recent[str, Grant] = Recent()
        self._by_refresh_token: Recent[str, Grant] = Recent()
        # Each access token, with its grant and its claims.
        self._tokens: Recent[str, tuple[Grant, Json]] = Recent()
        # For the fault step-up: the clients that have had their first token.
        self._stepped_up: Recent[str, None] = Recent()

    async def requested(self, client: Client, query: dict[str, str]) -> Grant:
        response_type = query.get("response_type")
        if response_type != "code":
            detail = f"response_type is {quote(response_type)}, not code"
            raise Refusal("unsupported_response_type", "oauth-request-invalid", detail)

        challenge = _challenge_in(query)
        return Grant(
            client,
            await self._resources.named_in(query),
            query.get("scope", "").split(),
            redirect=query["redirect_uri"],
            challenge=challenge,
            state=query.get("state"),
        )

    def approve(self, grant: Grant, subject: str) -> str:
        """Returns the code."""
        grant.subject = subject
        grant.approved_at = time.time()
        grant.next_use = secrets.token_urlsafe(24)
        self._by_code[grant.next_use] = grant
        return grant.next_use

    async def exchange(self, client: Client, form: dict[str, str]) -> Json:
        """Returns the body of the token response."""
        grant_type = form.get("grant_type")
        if grant_type not in ("authorization_code", "refresh_token", "client_credentials"):
            detail = f"grant_type is {quote(grant_type)}"
            raise Refusal("unsupported_grant_type", "oauth-request-invalid", detail)

        # This is the only wait, so two requests cannot both use one code or refresh token.
        resource = await self._resources.named_in(form)

        if grant_type == "client_credentials":
            return self._for_the_client_itself(client, resource, form)
        if grant_type == "authorization_code":
            grant = self._use_code(client, form)
        else:
            grant = self._use_refresh_token(client, form)

        if oauth.canonical(resource) != oauth.canonical(grant.resource):
            detail = f"resource is {quote(resource)}, but {quote(grant.resource)} was authorized"
            raise Refusal("invalid_target", "resource-wrong", detail)

        if grant_type == "refresh_token" and "keep-refresh" in self._faults:
            return self._issue(grant, None)

        grant.next_use = secrets.token_urlsafe(24)
        self._by_refresh_token[grant.next_use] = grant
        return self._issue(grant, grant.next_use)

    def introspect(self, token: str) -> Json:
        grant, claims = self._tokens.get(token, (None, {}))
        if grant is None or grant.is_revoked or claims["exp"] <= time.time():
            return {"active": False}
        return {"active": True, **claims}

    def _for_the_client_itself(self, client: Client, resource: str, form: dict[str, str]) -> Json:
        if not client.secret:
            detail = "client_credentials needs a client with a secret"
            raise Refusal("unauthorized_client", "client-unknown", detail)

        grant = Grant(client, resource, form.get("scope", "").split(), subject=client.id)
        return self._issue(grant, None)

    def _use_refresh_token(self, client: Client, form: dict[str, str]) -> Grant:
        if "refuse-refresh" in self._faults:
            raise _invalid_grant("fault-injected", "the issuer injected the fault refuse-refresh")

        token = form.get("refresh_token", "")
        return _use(self._by_refresh_token.get(token), token, client, "refresh token")

    def _use_code(self, client: Client, form: dict[str, str]) -> Grant:
        code = form.get("code", "")
        grant = _use(self._by_code.get(code), code, client, "code")
        grant.next_use = ""

        if time.time() > grant.approved_at + _CODE_SECONDS:
            raise _invalid_grant("grant-invalid", f"the code expired after {_CODE_SECONDS} s")

        redirect = form.get("redirect_uri", grant.redirect)  # OAuth 2.1 lets a client leave it out
        if redirect != grant.redirect:
            detail = redirects.mismatch(redirect, grant.redirect, "authorized")
            raise _invalid_grant("redirect-mismatch", detail)

        _check_verifier(form.get("code_verifier", ""), grant.challenge)
        return grant

    def _issue(self, grant: Grant, refresh_token: str | None) -> Json:
        if "step-up" in self._faults and grant.client.id not in self._stepped_up:
            self._stepped_up[grant.client.id] = None
            grant.scopes = ["too-little"]

        seconds = self._faults.get("short-token", _TOKEN_SECONDS)
        scope = " ".join(grant.scopes)
        claims = {
            "iss": self._issuer,
            "sub": grant.subject,
            "client_id": grant.client.id,
            "aud": grant.resource,
            "scope": scope,
            "exp": math.ceil(time.time() + seconds),
        }

        token = secrets.token_urlsafe(24)
        self._tokens[token] = grant, claims
        return present(
            access_token=token,
            token_type="Bearer",
            expires_in=seconds,
            scope=scope or None,
            refresh_token=refresh_token,
        )


def _challenge_in(query: dict[str, str]) -> str:
    challenge = query.get("code_challenge")
    method = query.get("code_challenge_method")

    if not challenge:
        raise Refusal("invalid_request", "pkce-missing", "code_challenge is missing")
    if method != "S256":
        detail = f"code_challenge_method is {quote(method)}, not S256"
        raise Refusal("invalid_request", "pkce-missing", detail)

    if not _S256_CHALLENGE.fullmatch(challenge):
        fault = "has padding" if challenge.endswith("=") else "is not 43 characters of base64url"
        raise Refusal("invalid_request", "pkce-mismatch", f"code_challenge {fault}")
    return challenge


def _check_verifier(verifier: str, challenge: str) -> None:
    if not verifier:
        raise _invalid_grant("pkce-mismatch", "code_verifier is missing")
    if s256(verifier) != challenge:
        raise _invalid_grant("pkce-mismatch", "code_verifier does not match code_challenge")
    if not _VERIFIER.fullmatch(verifier):
        detail = "code_verifier is not 43 to 128 letters, digits, or any of -._~"
        raise _invalid_grant("pkce-mismatch", detail)


def _use(grant: Grant | None, secret: str, client: Client, what: str) -> Grant:
    if grant is None or grant.client.id != client.id:
        raise _invalid_grant("grant-invalid", f"the {what} was not issued to this client")

    if grant.next_use != secret:
        grant.is_revoked = True  # someone else may have it
        class_name = "code-reused" if what == "code" else "refresh-token-reused"
        raise _invalid_grant(class_name, f"the {what} was already used")

    if grant.is_revoked:
        raise _invalid_grant("grant-invalid", f"the {what} has been revoked")
    return grant

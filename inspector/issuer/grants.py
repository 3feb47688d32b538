"""Codes and tokens: giving them, exchanging them, and saying what they stand for."""

import math
import re
import secrets
import time
from dataclasses import dataclass

from inspector.client.oauth.flow import s256
from inspector.issuer.clients import Client, Refusal
from inspector.wire.recent import Recent
from refserver.protocol import oauth
from refserver.protocol.messages import Json, present
from refserver.protocol.text import quote

FAULTS = {
    "short-token": "tokens expire after 5 s; short-token=SECONDS sets the time",
    "refuse-refresh": "every refresh is refused",
    "step-up": "a client's first token lacks the scopes that it asked for",
    "wrong-iss": "the redirect names another issuer",
}
_CODE_SECONDS, _TOKEN_SECONDS, _SHORT_SECONDS = 120, 3600, 5


def parse_faults(texts: tuple[str, ...]) -> dict[str, int]:
    """Each name, and for short-token the seconds."""
    found = [
        re.fullmatch(r"short-token=([1-9]\d{0,5})|" + "|".join(FAULTS), text) for text in texts
    ]
    if None in found:
        raise ValueError(
            f"unknown fault {texts[found.index(None)]!r}; the faults are {', '.join(FAULTS)}"
        )
    return {each[0].partition("=")[0]: int(each[1] or _SHORT_SECONDS) for each in found if each}


@dataclass
class Grant:
    client: Client
    resource: str
    scopes: list[str]
    subject: str = ""
    # Of its authorization request.
    redirect: str = ""
    challenge: str = ""
    state: str | None = None
    # The one code or refresh token that is still good.
    next_use: str = ""
    approved: float = 0
    is_revoked: bool = False


class Grants:
    """With `resources`, a token is given for those alone."""

    def __init__(self, issuer: str, resources: tuple[str, ...], faults: dict[str, int]) -> None:
        self._issuer, self._resources, self._faults = issuer, resources, faults
        self._by_code, self._by_refresh_token = Recent[str, Grant](), Recent[str, Grant]()
        self._tokens, self._stepped_up = Recent[str, tuple[Grant, Json]](), Recent[str, None]()

    def requested(self, client: Client, query: dict[str, str]) -> Grant:
        if query.get("response_type") != "code":
            raise Refusal(
                "unsupported_response_type",
                "oauth-request-invalid",
                f"response_type is {quote(query.get('response_type'))}, not code",
            )
        challenge, method = query.get("code_challenge"), query.get("code_challenge_method")
        if not challenge or method != "S256":
            raise Refusal(
                "invalid_request",
                "pkce-missing",
                f"code_challenge_method is {quote(method)}, not S256"
                if challenge
                else "code_challenge is missing",
            )
        scopes = query.get("scope", "").split()
        return Grant(
            client,
            self._resource_in(query),
            scopes,
            "",
            query["redirect_uri"],
            challenge,
            query.get("state"),
        )

    def approve(self, grant: Grant, subject: str) -> str:
        grant.subject, grant.approved, grant.next_use = (
            subject,
            time.time(),
            secrets.token_urlsafe(24),
        )
        self._by_code[grant.next_use] = grant
        return grant.next_use

    def exchange(self, client: Client, form: dict[str, str]) -> Json:
        match form.get("grant_type"):
            case "authorization_code":
                grant = self._use(self._by_code, form.get("code", ""), client, "code")
                self._check_code(grant, form)
            case "refresh_token" if "refuse-refresh" in self._faults:
                raise Refusal(
                    "invalid_grant",
                    "fault-injected",
                    "the issuer injected the fault refuse-refresh",
                )
            case "refresh_token":
                grant = self._use(
                    self._by_refresh_token, form.get("refresh_token", ""), client, "refresh token"
                )
            case "client_credentials" if client.secret:
                return self._issue(
                    Grant(
                        client, self._resource_in(form), form.get("scope", "").split(), client.id
                    ),
                    None,
                )
            case "client_credentials":
                raise Refusal(
                    "unauthorized_client",
                    "client-unknown",
                    "client_credentials needs a client with a secret",
                )
            case other:
                raise Refusal(
                    "unsupported_grant_type",
                    "oauth-request-invalid",
                    f"grant_type is {quote(other)}",
                )
        if oauth.canonical(resource := self._resource_in(form)) != oauth.canonical(grant.resource):
            raise Refusal(
                "invalid_target",
                "resource-wrong",
                f"resource is {quote(resource)}, but {quote(grant.resource)} was authorized",
            )
        grant.next_use = secrets.token_urlsafe(24)
        self._by_refresh_token[grant.next_use] = grant
        return self._issue(grant, grant.next_use)

    def introspect(self, token: str) -> Json:
        grant, claims = self._tokens.get(token, (None, {}))
        return (
            {"active": True, **claims}
            if grant and not grant.is_revoked and claims["exp"] > time.time()
            else {"active": False}
        )

    def _resource_in(self, fields: dict[str, str]) -> str:
        if not (resource := fields.get("resource")):
            raise Refusal("invalid_target", "resource-missing", "resource is missing")
        is_known = not self._resources or oauth.canonical(resource) in map(
            oauth.canonical, self._resources
        )
        if not is_known or not re.fullmatch(r"(?i)https?://[^\s#/]+[^\s#]*", resource):
            expected = self._resources[0] if self._resources else "a URL with no fragment"
            raise Refusal(
                "invalid_target", "resource-wrong", f"resource is {quote(resource)}, not {expected}"
            )
        return resource

    def _use(self, known: Recent[str, Grant], secret: str, client: Client, what: str) -> Grant:
        if (grant := known.get(secret)) is None or grant.client.id != client.id:
            raise Refusal(
                "invalid_grant", "grant-invalid", f"the {what} was not issued to this client"
            )
        if grant.next_use != secret:
            grant.is_revoked = True  # someone else may have it
            raise Refusal(
                "invalid_grant",
                "code-reused" if what == "code" else "refresh-token-reused",
                f"the {what} was already used",
            )
        if grant.is_revoked:
            raise Refusal("invalid_grant", "grant-invalid", f"the {what} has been revoked")
        return grant

    def _check_code(self, grant: Grant, form: dict[str, str]) -> None:
        grant.next_use = ""
        if time.time() > grant.approved + _CODE_SECONDS:
            raise Refusal(
                "invalid_grant", "grant-invalid", f"the code expired after {_CODE_SECONDS} s"
            )
        # OAuth 2.1 lets a client leave it out here.
        if (redirect := form.get("redirect_uri", grant.redirect)) != grant.redirect:
            raise Refusal(
                "invalid_grant",
                "redirect-mismatch",
                f"redirect_uri is {quote(redirect)}, but {quote(grant.redirect)} was authorized",
            )
        if s256(verifier := form.get("code_verifier", "")) != grant.challenge:
            raise Refusal(
                "invalid_grant",
                "pkce-mismatch",
                "code_verifier does not match code_challenge"
                if verifier
                else "code_verifier is missing",
            )

    def _issue(self, grant: Grant, refresh_token: str | None) -> Json:
        if "step-up" in self._faults and grant.client.id not in self._stepped_up:
            self._stepped_up[grant.client.id], grant.scopes = None, ["too-little"]
        seconds, token, scope = (
            self._faults.get("short-token", _TOKEN_SECONDS),
            secrets.token_urlsafe(24),
            " ".join(grant.scopes),
        )
        claims = {
            "iss": self._issuer,
            "sub": grant.subject,
            "client_id": grant.client.id,
            "aud": grant.resource,
            "scope": scope,
        }
        self._tokens[token] = grant, {**claims, "exp": math.ceil(time.time() + seconds)}
        return present(
            access_token=token,
            token_type="Bearer",
            expires_in=seconds,
            scope=scope or None,
            refresh_token=refresh_token,
        )

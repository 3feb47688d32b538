"""The requests that a user has been asked about, and what the issuer knows of each browser."""

import re
import secrets
from dataclasses import dataclass

from inspector.issuer import redirects
from inspector.issuer.grants import Grant
from inspector.values.recent import Recent

DEFAULT_USER = "developer"

_COOKIE_NAME = "refinspect_issuer"
_COOKIE = re.compile(rf"(?:^|[;,]\s*){_COOKIE_NAME}=([\w-]{{1,40}})", re.ASCII)


@dataclass
class Consent:
    handle: str
    grant: Grant
    browser: str
    # The client had a port open for the redirect when the user was asked.
    was_listening: bool

    # None until the user has decided.
    is_approved: bool | None = None
    code: str | None = None

    @property
    def has_client_gone(self) -> bool:
        return self.was_listening and not redirects.is_listening(self.grant.redirect)


def browser_of(cookies: str) -> str:
    """Its name from the Cookie header, or else a new one."""
    found = _COOKIE.search(cookies)
    return found[1] if found else secrets.token_urlsafe(12)


def cookie_for(browser: str) -> tuple[str, str]:
    # All ports of a host share their cookies, so the path keeps this one from other programs.
    return "Set-Cookie", f"{_COOKIE_NAME}={browser}; Path=/authorize; HttpOnly; SameSite=Lax"


class Consents:
    def __init__(self) -> None:
        self._by_handle: Recent[str, Consent] = Recent()
        # A reload, or Back, sends the same query from the same browser.
        self._by_request: Recent[tuple[str, str], Consent] = Recent()
        # The name that was last approved, by browser and by client id.
        self._users: Recent[str, str] = Recent()

    def ask(self, grant: Grant, browser: str, query: str) -> Consent:
        if (browser, query) not in self._by_request:
            is_listening = redirects.is_listening(grant.redirect)
            consent = Consent(secrets.token_urlsafe(16), grant, browser, is_listening)
            self._by_request[browser, query] = self._by_handle[consent.handle] = consent
        return self._by_request[browser, query]

    def with_handle(self, handle: str) -> Consent | None:
        return self._by_handle.get(handle)

    def usual_user(self, consent: Consent) -> str:
        by_client = self._users.get(consent.grant.client.id, DEFAULT_USER)
        return self._users.get(consent.browser, by_client)

    def remember_user(self, consent: Consent, user: str) -> None:
        self._users[consent.browser] = user
        self._users[consent.grant.client.id] = user

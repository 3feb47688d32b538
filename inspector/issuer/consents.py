"""The requests that a user has been asked about, and what the issuer knows of each browser."""

import re
import secrets
from dataclasses import dataclass
from typing import NamedTuple

from inspector.issuer import redirects
from inspector.issuer.grants import Grant
from inspector.values.recent import Recent
from refserver.protocol import oauth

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
    # Whether it was approved, if the same browser has decided on the same request before.
    earlier_decision: bool | None = None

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


class _Likeness(NamedTuple):
    """What two consents have in common."""

    browser: str | None = None
    client_id: str | None = None
    resource: str | None = None


def _likenesses_of(consent: Consent) -> list[_Likeness]:
    """The closest comes first, so that a step-up stays with the user of its own server."""
    client_id = consent.grant.client.id
    resource = oauth.canonical(consent.grant.resource)
    return [
        _Likeness(browser=consent.browser, client_id=client_id, resource=resource),
        _Likeness(client_id=client_id, resource=resource),
        _Likeness(browser=consent.browser, resource=resource),
        _Likeness(browser=consent.browser),
    ]


class Consents:
    def __init__(self) -> None:
        self._by_handle: Recent[str, Consent] = Recent()
        # A reload, or Back, sends the same query from the same browser.
        self._by_request: Recent[tuple[str, str], Consent] = Recent()
        # The name that was last approved, under each of `_likenesses_of` its consent.
        self._users: Recent[_Likeness, str] = Recent()

    def ask(self, grant: Grant, browser: str, query: str) -> Consent:
        """A request that has been decided is asked again, unless its client has gone."""
        earlier = self._by_request.get((browser, query))
        if earlier and (earlier.is_approved is None or earlier.has_client_gone):
            return earlier

        consent = Consent(
            handle=secrets.token_urlsafe(16),
            grant=grant,
            browser=browser,
            was_listening=redirects.is_listening(grant.redirect),
            earlier_decision=earlier.is_approved if earlier else None,
        )
        self._by_request[browser, query] = consent
        self._by_handle[consent.handle] = consent
        return consent

    def with_handle(self, handle: str) -> Consent | None:
        return self._by_handle.get(handle)

    def usual_user(self, consent: Consent) -> str:
        for likeness in _likenesses_of(consent):
            if likeness in self._users:
                return self._users[likeness]
        return DEFAULT_USER

    def remember_user(self, consent: Consent, user: str) -> None:
        for likeness in _likenesses_of(consent):
            self._users[likeness] = user

"""The issuer's pages."""

import base64
import hashlib
from urllib.parse import urlsplit

from inspector.issuer import redirects
from inspector.issuer.consents import Consent
from inspector.issuer.grants import Grant
from inspector.oauth.page import CONTENT_TYPE, POLICY, facts_of, page
from refserver.protocol.errors import Problem
from refserver.protocol.text import shorten

# The page stays until the client's callback responds. A second click would bring it the code again.
_SUBMIT_ONCE = """
let isSent = false;
addEventListener("submit", (event) => {
  if (isSent) event.preventDefault();
  isSent = true;
});
addEventListener("pageshow", () => { isSent = false; });
"""
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SUBMIT_ONCE.encode()).digest()).decode()

HEADERS = [
    CONTENT_TYPE,
    ("Content-Security-Policy", f"{POLICY}; script-src 'sha256-{_SCRIPT_HASH}'"),
]

_LONGEST_NAME = 200
_START_AGAIN = "To sign in again, start from your client."


def _facts_of_grant(grant: Grant) -> dict[str, str | list[str]]:
    client = grant.client
    name = shorten(client.name, _LONGEST_NAME)
    return {
        "Client": f"{name} ({client.id})" if name else client.id,
        "Wants to use": grant.resource,
        "With the scopes": grant.scopes or "none",
    }


def _title_of_decision(was_approved: bool) -> str:
    return "This sign-in was approved" if was_approved else "This sign-in was denied"


def question(consent: Consent, user: str) -> str:
    grant = consent.grant
    destination = urlsplit(grant.redirect).netloc
    if redirects.has_private_scheme(grant.redirect):
        destination = f"the application that opens {grant.redirect}"

    if consent.earlier_decision is not None:
        title = _title_of_decision(consent.earlier_decision)
        advice = "You can close this page. To get a new code for the same request, approve it now."
    elif redirects.leads_nowhere(grant.redirect):
        title = "No client is waiting for this sign-in"
        advice = (
            f"Nothing listens at {destination}, so your client has probably ended. {_START_AGAIN} "
            "If you made this address by hand, approve it, and the next page shows the code."
        )
    else:
        title = "Allow this client?"
        advice = "It will act in your name."

    facts = {**_facts_of_grant(grant), "You will be sent to": destination}
    form = {"request": consent.handle, "user": user, "script": _SUBMIT_ONCE}
    return page("consent.html", title, advice, facts, **form)


def undelivered(grant: Grant, address: str) -> str:
    """In place of a redirect that would end in a refused connection."""
    advice = (
        f"Nothing listens at {urlsplit(grant.redirect).netloc}. {_START_AGAIN} "
        "If you made the request by hand, or your client takes a pasted address, use this one."
    )
    facts = {**_facts_of_grant(grant), "Address": address}
    title = "No client has received your decision"
    return page("undelivered.html", title, advice, facts, address=address)


def already_decided(grant: Grant, was_approved: bool) -> str:
    advice = f"There is nothing more to do here, so you can close this page. {_START_AGAIN}"
    return page("issuer.html", _title_of_decision(was_approved), advice, _facts_of_grant(grant))


def client_has_gone(grant: Grant) -> str:
    where = urlsplit(grant.redirect).netloc
    advice = f"It no longer listens at {where}, so nothing has been granted. {_START_AGAIN}"
    return page("issuer.html", "The client has stopped waiting", advice, _facts_of_grant(grant))


def refusal(problem: Problem) -> str:
    advice = f"Nothing has been granted. {_START_AGAIN}"
    return page("issuer.html", "The request was refused", advice, facts_of(problem))

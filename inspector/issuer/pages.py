"""The issuer's pages."""

from urllib.parse import urlsplit

from inspector.issuer import redirects
from inspector.issuer.grants import Grant
from inspector.oauth.page import CONTENT_TYPE, POLICY, facts_of, page
from refserver.protocol.errors import Problem
from refserver.protocol.text import shorten

HEADERS = [CONTENT_TYPE, ("Content-Security-Policy", POLICY)]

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


def consent(grant: Grant, request: str, user: str) -> str:
    destination = urlsplit(grant.redirect).netloc
    if redirects.has_private_scheme(grant.redirect):
        destination = f"the application that opens {grant.redirect}"

    facts = {**_facts_of_grant(grant), "You will be sent to": destination}
    advice = "It will act in your name."
    return page("consent.html", "Allow this client?", advice, facts, request=request, user=user)


def already_decided(grant: Grant, was_approved: bool) -> str:
    title = "This sign-in was approved" if was_approved else "This sign-in was denied"
    advice = f"There is nothing more to do here, so you can close this page. {_START_AGAIN}"
    return page("issuer.html", title, advice, _facts_of_grant(grant))


def client_has_gone(grant: Grant) -> str:
    where = urlsplit(grant.redirect).netloc
    advice = f"It no longer listens at {where}, so nothing has been granted. {_START_AGAIN}"
    return page("issuer.html", "The client has stopped waiting", advice, _facts_of_grant(grant))


def refusal(problem: Problem) -> str:
    advice = f"Nothing has been granted. {_START_AGAIN}"
    return page("issuer.html", "The request was refused", advice, facts_of(problem))

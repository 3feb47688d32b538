"""The issuer's pages."""

from urllib.parse import urlsplit

from inspector.issuer import redirects
from inspector.issuer.grants import Grant
from inspector.oauth.page import CONTENT_TYPE, POLICY, as_text, facts_of, page
from refserver.protocol.errors import Problem
from refserver.protocol.text import shorten

HEADERS = [CONTENT_TYPE, ("Content-Security-Policy", POLICY)]

_LONGEST_NAME = 200
_WARNING = (
    "<aside>This issuer is for development. It checks nobody's identity: "
    "never use it in production.</aside>"
)
_FORM = """<form method="post" action="/consent">
<input type="hidden" name="request" value="{request}">
<p><label>Sign in as <input name="user" value="{user}"></label></p>
<button name="decision" value="approve" autofocus>Approve</button>
<button name="decision" value="deny">Deny</button></form>"""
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
    form = _FORM.format(request=request, user=as_text(user))
    advice = "It will act in your name."
    return page("Allow this client?", advice, facts, above=_WARNING, below=form)


def already_decided(grant: Grant, was_approved: bool) -> str:
    title = "This sign-in was approved" if was_approved else "This sign-in was denied"
    advice = f"There is nothing more to do here, so you can close this page. {_START_AGAIN}"
    return page(title, advice, _facts_of_grant(grant), above=_WARNING)


def client_has_gone(grant: Grant) -> str:
    where = urlsplit(grant.redirect).netloc
    advice = f"It no longer listens at {where}, so nothing has been granted. {_START_AGAIN}"
    return page("The client has stopped waiting", advice, _facts_of_grant(grant), above=_WARNING)


def refusal(problem: Problem) -> str:
    advice = f"Nothing has been granted. {_START_AGAIN}"
    return page("The request was refused", advice, facts_of(problem), above=_WARNING)

"""What the browser shows when it comes back from the issuer."""

from inspector.oauth.page import POLICY, Facts, facts_of, page, render
from refserver.protocol.errors import Problem

WORKER_QUERY = "refinspect-worker"
CALLBACK_POLICY = f"{POLICY}; script-src 'unsafe-inline'; worker-src 'self'; connect-src 'self'"

_WORKER_SECONDS = 3600
_GO_BACK = "You can close this page, and go back to refinspect."


def waiting() -> str:
    """The start of the response. One of the outcomes below follows it, and takes its place."""
    advice = (
        "refinspect is getting the token, and trying it on the server. "
        "You can close this page, and go back to refinspect."
    )
    return page("page.html", "Waiting for the server", advice, {})


def _outcome(title: str, advice: str, facts: Facts) -> str:
    return page("outcome.html", title, advice, facts, worker_query=WORKER_QUERY)


def success(server: str, scopes: list[str], why_not_saved: str | None) -> str:
    facts = {"Server": server, "Scopes": scopes or "none"}
    if why_not_saved is None:
        return _outcome("Signed in", _GO_BACK, facts)

    advice = f"It works for now, but the next command will ask you again. {_GO_BACK}"
    return _outcome("The sign-in was not saved", advice, {**facts, "Problem": why_not_saved})


def failure(server: str, problem: Problem) -> str:
    is_denied = problem.error_class.name == "access-denied"
    title = "The sign-in was denied" if is_denied else "The sign-in failed"
    return _outcome(title, _GO_BACK, {"Server": server, **facts_of(problem)})


def not_served(server: str, status: int | None) -> str:
    """`status` is None if there was no response."""
    what = f"responded with HTTP {status}" if status else "did not respond"
    advice = f"The issuer gave a token, but the server {what}. {_GO_BACK}"
    return _outcome("The server has not accepted the token", advice, {"Server": server})


def more_is_needed(server: str) -> str:
    advice = "The server wants more than this token gives. Close this page, and use the next one."
    return _outcome("Another sign-in is needed", advice, {"Server": server})


def of_another_sign_in() -> str:
    advice = (
        "refinspect is waiting for another sign-in than this one. "
        "Close this page, and use the address that it has shown last."
    )
    return page("page.html", "This sign-in is not the current one", advice, {})


def worker(now: float) -> str:
    advice = (
        "refinspect is no longer waiting here, and has said how the sign-in went. "
        "Close this page. To sign in, run the command again."
    )
    over = page("page.html", "This sign-in is over", advice, {})
    expires_ms = int((now + _WORKER_SECONDS) * 1000)
    return render("worker.js", page=over, expires_ms=expires_ms)

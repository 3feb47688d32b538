"""What the browser shows when it comes back from the issuer."""

from inspector.oauth.page import POLICY, facts_of, page, render
from refserver.protocol.errors import Problem

WORKER_QUERY = "refinspect-worker"
CALLBACK_POLICY = f"{POLICY}; script-src 'unsafe-inline'; worker-src 'self'; connect-src 'self'"

_WORKER_SECONDS = 3600


def outcome(problem: Problem | None, server: str, scopes: list[str]) -> str:
    if problem is None:
        title = "Signed in"
        advice = "You can close this page, and go back to refinspect."
        facts = {"Server": server, "Scopes": scopes or "none"}
    else:
        is_denied = problem.error_class.name == "access-denied"
        title = "The sign-in was denied" if is_denied else "The sign-in failed"
        advice = "refinspect has no new token. You can close this page."
        facts = {"Server": server, **facts_of(problem)}
    return page("outcome.html", title, advice, facts, worker_query=WORKER_QUERY)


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

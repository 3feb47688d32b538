"""What the browser shows when it comes back from the issuer."""

import json

from inspector.oauth.page import POLICY, facts_of, page
from refserver.protocol.errors import Problem

WORKER_QUERY = "refinspect-worker"
CALLBACK_POLICY = f"{POLICY}; script-src 'unsafe-inline'; worker-src 'self'; connect-src 'self'"

# The code is taken out of the address bar and the history. Soon after a sign-in, nothing listens
# here any more. So a worker is left, to show a page in place of a refused connection.
_SCRIPT = f"""<script>
history.replaceState(null, "", location.pathname);
navigator.serviceWorker?.register("?{WORKER_QUERY}", {{scope: location.pathname}});
</script>"""

# It passes every request on, so a later program on this port is not affected.
_WORKER = """
const page = %s;
const expires = %d;
self.addEventListener("install", () => self.skipWaiting());
self.addEventListener("fetch", (event) => {
  if (Date.now() > expires) return void self.registration.unregister();
  if (event.request.mode !== "navigate") return;
  if (new URL(event.request.url).pathname !== location.pathname) return;
  const headers = {"Content-Type": "text/html; charset=utf-8"};
  event.respondWith(fetch(event.request).catch(() => new Response(page, {headers})));
});
"""
_WORKER_SECONDS = 3600


def outcome(problem: Problem | None, server: str, scopes: list[str]) -> str:
    if problem is None:
        advice = "You can close this page, and go back to refinspect."
        facts = {"Server": server, "Scopes": scopes or "none"}
        return page("Signed in", advice, facts, below=_SCRIPT)

    is_denied = problem.error_class.name == "access-denied"
    title = "The sign-in was denied" if is_denied else "The sign-in failed"
    advice = "refinspect has no new token. You can close this page."
    return page(title, advice, {"Server": server, **facts_of(problem)}, below=_SCRIPT)


def of_another_sign_in() -> str:
    advice = (
        "refinspect is waiting for another sign-in than this one. "
        "Close this page, and use the address that it has shown last."
    )
    return page("This sign-in is not the current one", advice, {})


def worker(now: float) -> str:
    advice = (
        "refinspect is no longer waiting here, and has said how the sign-in went. "
        "Close this page. To sign in, run the command again."
    )
    over = page("This sign-in is over", advice, {})
    return _WORKER % (json.dumps(over), (now + _WORKER_SECONDS) * 1000)

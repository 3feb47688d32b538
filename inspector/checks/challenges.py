"""The `WWW-Authenticate` challenge of a protected server. A sign-in checks the rest of OAuth."""

import re
from collections.abc import Iterator

from inspector.checks.finding import Finding, should
from inspector.checks.state import Seen
from refserver.protocol import headers, revisions

_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')
_LONGEST_CHECKED = 2000

_SCOPE_CHALLENGES_SINCE = "2025-11-25"
_REFRESH_TOKENS = should("2026-07-28/basic/authorization/index#refresh-tokens")


def check_response_head(seen: Seen) -> Iterator[Finding]:
    revision = seen.exchange.revision
    if seen.frame.status not in (401, 403) or revision is None:
        return

    challenge = headers.combine(seen.frame.headers or []).get("www-authenticate", "")
    if len(challenge) > _LONGEST_CHECKED:
        return
    given = {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(challenge)}

    if revision in revisions.MODERN and "offline_access" in given.get("scope", "").split():
        detail = "the challenge asks for the scope offline_access"
        yield Finding("challenge-unadvisable", detail, _REFRESH_TOKENS, situation="offline-access")

    # A server that names no metadata in its 401 either leaves clients to the well-known path.
    if given.get("resource_metadata"):
        seen.endpoint.names_its_metadata = True
    due = ["scope", "resource_metadata"] if seen.endpoint.names_its_metadata else ["scope"]

    if given.get("error") == "insufficient_scope" and revision >= _SCOPE_CHALLENGES_SINCE:
        missing = [name for name in due if not given.get(name)]
        if seen.frame.status != 403:
            yield Finding("challenge-unadvisable", "insufficient_scope came with HTTP 401, not 403")
        elif missing:
            detail = f"the challenge for insufficient_scope has no {' and no '.join(missing)}"
            yield Finding("challenge-unadvisable", detail)

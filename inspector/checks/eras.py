"""What each era's results should have, and what only the other era's have."""

from collections.abc import Iterator

from inspector.checks.finding import Finding
from inspector.checks.state import Seen
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json

_ONLY_MODERN = ("resultType", "ttlMs", "cacheScope")


def check_result(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    if revision in revisions.MODERN:
        yield from _check_server_info(seen, result)
        return

    # A legacy request for a modern method is served, if at all, with a modern result.
    foreign = [name for name in _ONLY_MODERN if name in result]
    if foreign and request.method != "server/discover":
        detail = f"a legacy result has {foreign[0]}, which only the modern era defines"
        yield Finding("field-of-other-era", detail)


def _check_server_info(seen: Seen, result: Json) -> Iterator[Finding]:
    """A server may be set up to send none. One that has sent it is not."""
    if dig(result, "_meta", envelope.SERVER_INFO) is not None:
        seen.server_notes.has_named_itself = True
    elif seen.server_notes.has_named_itself:
        yield Finding("server-info-missing", "a result has no serverInfo in its _meta")

"""What a server's first response says about its era.

The rules are those of basic/transports, "Backward Compatibility".
"""

from inspector.client.client import Client, HandshakeFailed
from inspector.values.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.errors import RESERVED_CODES

# A legacy server may ignore `server/discover`. Until this time has passed, it may only be slow.
DISCOVER_SECONDS = 10


async def shake_hands(client: Client, timeout: float) -> HandshakeFailed | None:
    """Returns the failure, if the server does not speak the client's era."""
    failure = await _try_once(client, timeout)

    # It has refused the revision, and then offered it.
    if failure and client.era == "modern" and client.revision in supported_revisions(failure):
        return await _try_once(client, timeout)
    return failure


async def _try_once(client: Client, timeout: float) -> HandshakeFailed | None:
    try:
        await client.handshake(timeout)
    except HandshakeFailed as failure:
        return failure
    return None


def may_try_the_other_era(failure: HandshakeFailed) -> bool:
    if failure.sent.is_refused:
        return False

    # Only a modern server has these errors. Then `initialize` is only for a revision that it names.
    is_modern_error = dig(failure.response, "error", "code") in RESERVED_CODES
    if failure.method == "server/discover" and is_modern_error:
        return any(revision in revisions.LEGACY for revision in supported_revisions(failure))
    return True


def supported_revisions(failure: HandshakeFailed) -> list[object]:
    offered = dig(failure.response, "error", "data", "supported")
    return offered if isinstance(offered, list) else []


def note_on_silence(method: str, seconds: float) -> str:
    """A guess from silence may be wrong, so the user is told of it."""
    other_era = "modern" if method == "initialize" else "legacy"
    return (
        f"{method} has had no response for {seconds:g} s, so only the {other_era} era is used; "
        "--era chooses one"
    )

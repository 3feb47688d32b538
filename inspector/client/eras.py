"""What a server's first response says about its era.

The rules are those of basic/transports, "Backward Compatibility".
"""

from inspector.client.client import Client, HandshakeFailed
from inspector.traffic.fallback import rules_out_initialize, supported_in
from inspector.values.lenient import dig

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
    error = dig(failure.response, "error")
    return failure.method == "initialize" or not rules_out_initialize(error)


def supported_revisions(failure: HandshakeFailed) -> list[object]:
    return supported_in(dig(failure.response, "error"))


def note_on_silence(method: str, seconds: float) -> str:
    """A guess from silence may be wrong, so the user is told of it."""
    other_era = "modern" if method == "initialize" else "legacy"
    return (
        f"{method} has had no response for {seconds:g} s, so only the {other_era} era is used; "
        "--era chooses one"
    )

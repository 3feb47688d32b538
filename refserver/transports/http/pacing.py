"""Letting other clients be served while one client's large frame is being handled.

Parsing, recording, running and writing a large frame each hold the event loop for a while.
A pause between these steps keeps the other clients from waiting for all of them together.
"""

import trio

_LARGE_FRAME_BYTES = 2**20
_PAUSE_SECONDS = 0.01


def is_large(size: int) -> bool:
    return size > _LARGE_FRAME_BYTES


async def pause() -> None:
    """Shielded, so that the step after it always runs."""
    with trio.CancelScope(shield=True):
        await trio.sleep(_PAUSE_SECONDS)

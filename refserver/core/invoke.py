"""Calling a user's function, sync or async."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import trio


async def invoke(function: Callable[..., Any], *arguments: Any) -> Any:
    """A sync function runs in a thread of its own. If cancelled, the thread is left to finish unheard."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    # No shared limiter: the limit on requests in flight is the bound, and one slow handler delays no other.
    # The list is for a plain function that returns a coroutine, which trio would refuse.
    [outcome] = await trio.to_thread.run_sync(
        lambda: [function(*arguments)], abandon_on_cancel=True, limiter=trio.CapacityLimiter(math.inf)
    )
    return await outcome if inspect.isawaitable(outcome) else outcome

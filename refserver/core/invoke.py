"""Calling a user's function, sync or async."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import trio


async def invoke(
    function: Callable[..., Any], *arguments: Any, limiter: trio.CapacityLimiter | None = None
) -> Any:
    """A sync function runs in a thread of its own. If cancelled, the thread is left to finish unheard."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    # The list is for a plain function that returns a coroutine, which trio would refuse.
    [outcome] = await trio.to_thread.run_sync(
        lambda: [function(*arguments)],
        abandon_on_cancel=True,
        limiter=limiter or trio.CapacityLimiter(math.inf),
    )
    return await outcome if inspect.isawaitable(outcome) else outcome

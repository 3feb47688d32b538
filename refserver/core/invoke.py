"""Calling a user's function, whether it is sync or async."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import trio


async def invoke(
    function: Callable[..., Any], *arguments: Any, limiter: trio.CapacityLimiter | None = None
) -> Any:
    """A sync function runs in a thread.

    A thread cannot be cancelled, so it then keeps running, and its result is discarded.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)

    def run_in_thread() -> list[Any]:
        # A plain function may return a coroutine, which trio refuses unless it is wrapped.
        return [function(*arguments)]

    limiter = limiter or trio.CapacityLimiter(math.inf)
    [result] = await trio.to_thread.run_sync(run_in_thread, abandon_on_cancel=True, limiter=limiter)

    if inspect.isawaitable(result):
        return await result
    return result

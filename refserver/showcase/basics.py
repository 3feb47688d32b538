"""One tool for each basic outcome of a call: a result, progress, an error or a question."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import trio
from msgspec import Meta

from refserver import Context, Server, ToolError

_SECONDS_PER_STEP = 0.25


async def echo(text: str) -> str:
    """Return the text unchanged."""
    return text


async def sleep(context: Context, seconds: Annotated[float, Meta(ge=0, le=86_400)]) -> str:
    """Wait, and report progress. Cancel it to see a cancellation."""
    start = trio.current_time()
    steps = max(2, math.ceil(seconds / _SECONDS_PER_STEP))

    for step in range(steps):
        await context.progress(step, steps, "sleeping")
        await trio.sleep_until(start + seconds * (step + 1) / steps)

    await context.progress(steps, steps, "awake")
    return f"Slept for {seconds:g} s."


async def fail() -> str:
    """Fail as a tool should: with a result that has isError."""
    raise ToolError("This tool always fails.")


async def crash() -> str:
    """Raise an exception. The client gets -32603, and the exception reporter gets the rest."""
    raise RuntimeError("a secret that the client must not see")


async def unencodable(kind: Literal["surrogate", "nan", "cycle", "bytes"] = "surrogate") -> Any:
    """Return something that UTF-8 JSON cannot hold. This request fails, and no other."""
    cycle: dict[str, Any] = {}
    cycle["self"] = cycle

    values = {
        "surrogate": "\ud800",
        "nan": {"value": math.nan},
        "cycle": cycle,
        "bytes": {"value": b"\xff"},
    }
    return values[kind]


async def meta(context: Context) -> dict[str, Any]:
    """Return the request's _meta."""
    return dict(context.meta)


@dataclass
class Name:
    name: str


async def ask(context: Context) -> str:
    """Ask the user for a name, and greet them."""
    answer = await context.elicit("name", "What is your name?", Name)
    return f"Hello, {answer.name}!"


def register(server: Server) -> None:
    for tool in (echo, sleep, fail, crash, unencodable, meta, ask):
        server.tool(annotations={"readOnlyHint": True})(tool)

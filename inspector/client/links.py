"""Opening the right kind of link for a target, and closing it again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.http_link import HttpLink
from inspector.client.link import Link
from inspector.client.sse_link import SseLink
from inspector.client.stdio_link import StdioLink
from inspector.client.target import Target
from inspector.system import processes

_SECONDS_FOR_LAST_FRAMES = 1


@asynccontextmanager
async def open_link(target: Target, recorder: TrafficRecorder | None = None) -> AsyncIterator[Link]:
    """When the block ends, each open response is hung up on, or the process is stopped."""
    target = await target.with_helpers_headers()
    if recorder:
        target.mark_echoes_in(recorder.capture)

    if target.address:
        async with trio.open_nursery() as nursery:
            kind = HttpLink if target.url else SseLink
            http_link = kind(target, nursery, recorder)
            yield http_link
            await http_link.read_last_bytes()
            nursery.cancel_scope.cancel()
        return

    if target.in_process:
        # It loads the whole server, which no command needs.
        from inspector.client.in_process_link import InProcessLink

        async with target.in_process() as connection, trio.open_nursery() as nursery:
            yield InProcessLink(target, nursery, recorder, connection)
            nursery.cancel_scope.cancel()
        return

    starting = processes.running(target.command, target.environment, cwd=target.cwd)
    async with starting as family, trio.open_nursery() as nursery:
        link = StdioLink(target, nursery, recorder, family)
        try:
            yield link
        finally:
            with trio.CancelScope(shield=True):
                await link.stop()

        with trio.move_on_after(_SECONDS_FOR_LAST_FRAMES):
            await link.is_over.wait()
        nursery.cancel_scope.cancel()


async def hold_link(
    nursery: trio.Nursery,
    target: Target,
    recorder: TrafficRecorder | None = None,
    slots: trio.Semaphore | None = None,
) -> Link:
    """Open a link that lasts until `link.released` is set. It holds one of the `slots`."""

    async def hold(task_status: trio.TaskStatus[Link]) -> None:
        with trio.CancelScope() as holding:
            async with slots or nullcontext(), open_link(target, recorder) as link:
                link.holding = holding
                task_status.started(link)
                await link.released.wait()

    held: Link = await nursery.start(hold)
    return held

"""Opening the right kind of link for a target, and closing it again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.client.http_link import HttpLink
from inspector.client.link import Link
from inspector.client.sse_link import SseLink
from inspector.client.stdio_link import StdioLink, start_process
from inspector.client.target import Target
from inspector.system import killed_with_us

_SECONDS_FOR_LAST_FRAMES = 1


@asynccontextmanager
async def open_link(target: Target, recorder: TrafficRecorder | None = None) -> AsyncIterator[Link]:
    """When the block ends, each open response is hung up on, or the process is stopped."""
    if target.address:
        async with trio.open_nursery() as nursery:
            kind = HttpLink if target.url else SseLink
            yield kind(target, nursery, recorder)
            nursery.cancel_scope.cancel()
        return

    if recorder and recorder.capture:
        target.teach(recorder.capture.masker)

    # Shielded, or a process could start and have no owner.
    with trio.CancelScope(shield=True):
        process = await start_process(target)

    with killed_with_us(process.pid):
        async with trio.open_nursery() as nursery:
            watch = StdioWatch(recorder, f"stdio-{process.pid}", command=target.command)
            link = StdioLink(target, nursery, process, watch)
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

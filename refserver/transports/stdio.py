"""stdio: a frame is a line."""

import os

import trio

from refserver import dispatch
from refserver.core.runtime import FLUSH_SECONDS, Runtime
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.framing import LineSplitter
from refserver.transports.duplex import DuplexExchange, DuplexPeer
from refserver.transports.outbox import Outbox
from refserver.transports.pipes import Descriptor

# At the limit of requests in flight, input waits this many seconds for one of them to end.
_PATIENCE = 0.25


async def serve(
    registry: Registry, runtime: Runtime, stdin: Descriptor, stdout: Descriptor
) -> None:
    async def send_all(data: bytes) -> None:
        if runtime.capture:
            runtime.capture.flush()
        await stdout.send_all(data)

    outbox = Outbox(send_all)
    if runtime.capture:
        runtime.capture.gathers_frames = True

    async def write(frame: bytes) -> None:
        outbox.put(frame + b"\n")
        await outbox.wait_for_room()

    async def write_until_gone() -> None:
        await outbox.run()
        runtime.close(grace=0)

    peer = DuplexPeer(runtime, "stdio", f"stdio-{os.getpid()}", write)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(write_until_gone)
        nursery.start_soon(_note_stall, peer, outbox)
        with trio.CancelScope() as last_writes:
            async with peer.open():
                reading = trio.CancelScope()
                nursery.start_soon(_read, registry, peer, stdin, outbox, reading)
                await runtime.closing.wait()
                reading.cancel()
                peer.end_input()
                await runtime.drain()
                last_writes.deadline = max(
                    runtime.grace.deadline, trio.current_time() + FLUSH_SECONDS
                )
            await outbox.flush()
        nursery.cancel_scope.cancel()


async def _read(
    registry: Registry, peer: DuplexPeer, stdin: Descriptor, outbox: Outbox, scope: trio.CancelScope
) -> None:
    runtime, splitter = peer.runtime, LineSplitter(peer.runtime.settings.max_frame_bytes)
    is_stuck = False
    with scope:
        while True:
            chunk = await stdin.receive_some()
            for line in splitter.feed(chunk):
                if outbox.is_full:
                    await outbox.wait_for_room()
                # Slow input down while calls keep ending. If they do not, read on and refuse, so that
                # the cancellation or reply that would free them can get through.
                if runtime.is_full() and not is_stuck:
                    with trio.move_on_after(_PATIENCE):
                        await runtime.wait_while(runtime.is_full)
                is_stuck = runtime.is_full()
                if (work := dispatch.admit(registry, DuplexExchange(peer), line)).items:
                    peer.nursery.start_soon(dispatch.answer, work, name="answer")
            if runtime.capture:
                runtime.capture.flush()
            if not chunk:
                return runtime.close(runtime.settings.grace)


async def _note_stall(peer: DuplexPeer, outbox: Outbox) -> None:
    seconds = peer.runtime.settings.write_timeout
    while True:
        await outbox.wait_until_stalled(seconds)
        peer.new_recorder().classify(
            Problem("client-not-reading", f"stdout has not been read for {seconds:g} s")
        )
        await outbox.flush()

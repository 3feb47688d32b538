"""stdio: each frame is one line. The process serves one client, until its input ends."""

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

# At the limit of requests in flight, reading waits this long for one of them to end.
_SECONDS_TO_WAIT_FOR_CAPACITY = 0.25


async def serve(
    registry: Registry, runtime: Runtime, stdin: Descriptor, stdout: Descriptor
) -> None:
    await _StdioServer(registry, runtime, stdin, stdout).run()


class _StdioServer:
    def __init__(
        self, registry: Registry, runtime: Runtime, stdin: Descriptor, stdout: Descriptor
    ) -> None:
        self._registry = registry
        self._runtime = runtime
        self._stdin = stdin
        self._stdout = stdout

        self._peer = DuplexPeer(runtime, "stdio", f"stdio-{os.getpid()}", self._write_frame)
        # Only the outbox writes to stdout, so two frames never mix.
        self._outbox = Outbox(self._write_to_stdout)
        self._reading = trio.CancelScope()

        # The capture is flushed once for each read and each write, and not for each frame.
        if runtime.capture:
            runtime.capture.gathers_frames = True

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write_until_stdout_closes)
            nursery.start_soon(self._record_stalls)

            with trio.CancelScope() as last_writes:
                async with self._peer.open():
                    nursery.start_soon(self._read_until_input_ends)
                    await self._runtime.closing.wait()

                    # Shut down: take no more input, and let the running requests finish.
                    self._reading.cancel()
                    self._peer.end_input()
                    await self._runtime.drain()

                    # A client that has stopped reading must not keep the process alive.
                    earliest_end = trio.current_time() + FLUSH_SECONDS
                    last_writes.deadline = max(self._runtime.grace.deadline, earliest_end)
                await self._outbox.flush()

            nursery.cancel_scope.cancel()

    # Reading

    async def _read_until_input_ends(self) -> None:
        settings = self._runtime.settings
        splitter = LineSplitter(settings.max_frame_bytes)
        nursery = self._peer.nursery
        is_stuck = False

        with self._reading:
            while True:
                chunk = await self._stdin.receive_some()

                for line in splitter.feed(chunk):
                    if self._outbox.is_full:
                        await self._outbox.wait_for_room()
                    if self._runtime.is_full():
                        is_stuck = is_stuck or not await self._wait_for_capacity()
                    else:
                        is_stuck = False

                    exchange = DuplexExchange(self._peer)
                    items = dispatch.admit(self._registry, exchange, line)
                    if items:
                        nursery.start_soon(dispatch.respond, exchange, items, name="respond")

                self._flush_capture()
                if not chunk:
                    self._runtime.close(settings.grace)
                    return

    async def _wait_for_capacity(self) -> bool:
        """Slow a fast client down, and return whether a request has ended meanwhile.

        If none has, the server is stuck, and must read on. New requests are then refused, but the
        cancellation or the response that would end a running one can get through.
        """
        with trio.move_on_after(_SECONDS_TO_WAIT_FOR_CAPACITY):
            await self._runtime.wait_while(self._runtime.is_full)
        return not self._runtime.is_full()

    # Writing

    async def _write_frame(self, frame: bytes) -> None:
        self._outbox.put(frame + b"\n")
        if self._outbox.is_full:
            await self._outbox.wait_for_room()

    async def _write_to_stdout(self, data: bytes) -> None:
        self._flush_capture()  # so that the capture has all that the client has seen
        await self._stdout.send_all(data)

    async def _write_until_stdout_closes(self) -> None:
        await self._outbox.run()
        self._runtime.close(grace=0)

    async def _record_stalls(self) -> None:
        seconds = self._runtime.settings.write_timeout
        while True:
            await self._outbox.wait_until_stalled(seconds)
            detail = f"stdout has not been read for {seconds:g} s"
            self._peer.new_recorder().classify(Problem("client-not-reading", detail))
            await self._outbox.flush()

    def _flush_capture(self) -> None:
        if self._runtime.capture:
            self._runtime.capture.flush()

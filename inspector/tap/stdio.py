"""The stdio tap: stands where the server stood in a client's config, and passes all on unchanged."""

import io
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

import trio

from inspector.capture.observer import LARGEST_RECORDED, Observer, StdioWatch
from inspector.checks import shapes
from inspector.client.links import describe_exit, start_process
from inspector.tap.backlog import Backlog
from inspector.tap.faults import Faults, Spoiled
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import is_request, is_response, loads, messages_in
from refserver.protocol.framing import LineSplitter, RawFrame
from refserver.transports.pipes import Descriptor

_STDERR_QUIET = 0.2
_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


async def run(
    command: tuple[str, ...], stdin: Descriptor, stdout: Descriptor, observer: Observer | None, faults: Faults
) -> int:
    """Returns the server's exit status: negative if a signal ended it."""
    with trio.open_signal_receiver(*_SIGNALS) as signals:
        process = await start_process(command)
        tap = _Tap(process, stdin, stdout, StdioWatch(observer, f"stdio-{process.pid}"), faults)

        async def pass_signals() -> None:
            async for number in signals:
                tap.watch.is_client_leaving = True
                process.send_signal(number)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(pass_signals)
            nursery.start_soon(tap.pass_input)
            nursery.start_soon(tap.keep_record)
            async with trio.open_nursery() as outputs:
                outputs.start_soon(tap.pass_output)
                outputs.start_soon(tap.pass_stderr)
                status = await process.wait()
                await tap.wait_until_quiet()
                outputs.cancel_scope.cancel()
            nursery.cancel_scope.cancel()
    tap.backlog.drain()
    tap.watch.end(describe_exit(status))
    return status


def _end(output: Descriptor) -> None:
    """Let the other side see the end. Whatever is written later is discarded."""
    output.restore()
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), output.number, inheritable=False)


def _whole_lines(rest: bytearray, chunk: bytes) -> list[bytes]:
    """Each with its newline, blank ones too, so that what no fault touches stays as it was."""
    rest += chunk
    if chunk and b"\n" not in chunk:
        return []
    end = rest.rfind(b"\n") + 1 if chunk else len(rest)
    lines = io.BytesIO(rest[:end]).readlines()
    del rest[:end]
    return lines


class _Tap:
    """Bytes go on first and are looked at afterwards."""

    def __init__(self, process: trio.Process, stdin: Descriptor, stdout: Descriptor, watch: StdioWatch, faults: Faults):
        assert process.stdin and process.stdout and process.stderr
        self._to_server, self._from_server, self._stderr = process.stdin, process.stdout, process.stderr
        self._stdin, self._stdout, self.watch, self._faults = stdin, stdout, watch, faults
        self.backlog = Backlog(watch.observer)
        self._conversation = Conversation()
        self._writing = trio.StrictFIFOLock()
        self._output_lines = LineSplitter(LARGEST_RECORDED)
        self._open_outputs = 2
        self._passing = 0
        self._all_passed = trio.Event()

    async def keep_record(self) -> None:
        if self.watch.observer:
            await trio.to_thread.run_sync(shapes.load_types)  # slow, so while the server starts
            await self.backlog.run()

    async def wait_until_quiet(self) -> None:
        """After the exit: until the outputs end, or go quiet, since a grandchild may hold them open."""
        while not self._all_passed.is_set():
            with trio.move_on_after(0.5) as waiting:
                await self._all_passed.wait()
            if waiting.cancelled_caught and not self._passing:
                return

    async def pass_input(self) -> None:
        rest = bytearray()
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while True:
                chunk = await self._stdin.receive_some()
                if self._faults:
                    for line in _whole_lines(rest, chunk):
                        await self._intercept(line)
                elif chunk:
                    await self._forward(chunk)
                if not chunk:
                    break
        self.backlog.add(partial(self.watch.from_client, b""), 0)
        await self._to_server.aclose()

    async def _forward(self, chunk: bytes) -> None:
        self.backlog.add(partial(self.watch.from_client, chunk), len(chunk))
        await self._to_server.send_all(chunk)
        self.backlog.drain_if_full()

    def _watch_output(self, chunk: bytes) -> None:
        for line in self._output_lines.feed(chunk):
            self.watch.from_server(line)

    async def _intercept(self, line: bytes) -> None:
        requests = [each for each in messages_in(loads(line)) if is_request(each)]
        if spoiled := self._faults.intercept(requests[0]) if requests else None:
            self.backlog.drain()
            self.watch.from_client(line)
            self.watch.from_server(RawFrame(b"", 0), spoiled.fault, spoiled.frames)
            return await self._write_spoiled(spoiled)
        for request in requests:
            self._conversation.client_sent(request)
        return await self._forward(line)

    async def pass_output(self) -> None:
        rest = bytearray()
        async with trio.open_nursery() as delayed:
            with suppress(trio.ClosedResourceError):
                while True:
                    chunk = bytes(await self._from_server.receive_some())
                    if self._faults:
                        for whole in _whole_lines(rest, chunk):
                            await self._pass_line(whole, delayed)
                    else:
                        self.backlog.add(partial(self._watch_output, chunk), len(chunk))
                        await self._write(chunk)
                        self.backlog.drain_if_full()
                    if not chunk:
                        break
        _end(self._stdout)
        self._output_ended()

    async def _pass_line(self, whole: bytes, delayed: trio.Nursery) -> None:
        self.backlog.drain()
        data = whole.removesuffix(b"\n")
        [message, *_] = messages_in(loads(data)) or [{}]
        asked = self._conversation.request_about(message, "to-client") if is_response(message) else None
        method = asked.method if asked and not asked.is_answered else None
        self._conversation.server_sent(message)
        if not (spoiled := self._faults.spoil(method, data) if method else None):
            if data.strip():
                self.watch.from_server(RawFrame(data, len(data)))
            await self._write(whole)
            return
        self.watch.from_server(RawFrame(data, len(data)), spoiled.fault, spoiled.frames)
        if spoiled.delay:
            delayed.start_soon(self._write_spoiled, spoiled)
        else:
            await self._write_spoiled(spoiled)

    async def _write_spoiled(self, spoiled: Spoiled) -> None:
        with self._busy():
            await trio.sleep(spoiled.delay)
        await self._write(b"".join(frame + b"\n" * (not spoiled.is_cut) for frame in spoiled.frames))
        if spoiled.is_cut:
            self.watch.is_client_leaving = True
            _end(self._stdout)

    async def _write(self, data: bytes) -> None:
        with self._busy():
            try:
                # Only faults make a second writer.
                async with self._writing if self._faults else nullcontext():
                    await self._stdout.send_all(data)
            except OSError:
                self.watch.is_client_leaving = True
                await self._from_server.aclose()  # so that the server finds its stdout closed, as it would have

    async def pass_stderr(self) -> None:
        stderr, has_unreported = Descriptor(2, may_poll=False), False
        while True:
            with trio.move_on_after(_STDERR_QUIET if has_unreported else float("inf")) as quiet:
                chunk = bytes(await self._stderr.receive_some())
            has_unreported = not quiet.cancelled_caught
            self.watch.stderr(chunk if has_unreported else b"")
            if has_unreported and not chunk:
                return self._output_ended()
            if has_unreported:
                with self._busy(), suppress(OSError):
                    await stderr.send_all(chunk)

    def _output_ended(self) -> None:
        self._open_outputs -= 1
        if not self._open_outputs:
            self._all_passed.set()

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._passing += 1
        try:
            yield
        finally:
            self._passing -= 1

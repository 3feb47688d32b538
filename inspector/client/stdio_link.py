"""A link to a server that runs as a child process."""

import math
import signal
from weakref import WeakSet

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.client.delivery import SharedStream
from inspector.client.flood import Flood
from inspector.client.link import Link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.system import platform
from inspector.system.processes import Running, describe_exit
from inspector.system.raw_http import pieces_of
from inspector.traffic.ending import Ending
from inspector.traffic.stderr import QUIET_SECONDS
from refserver.protocol.framing import LineSplitter
from refserver.transports.outbox import Outbox

# How long each step of stopping a server may take.
_STOP_SECONDS = 1
_LAST_WRITE_SECONDS = 0.1
_LAST_STDERR_SECONDS = 0.2

_KEPT_STDERR_BYTES = 2000


class StdioLink(Link):
    def __init__(
        self,
        target: Target,
        nursery: trio.Nursery,
        recorder: TrafficRecorder | None,
        family: Running,
    ) -> None:
        super().__init__(target, nursery, recorder)
        process = family.process
        assert process.stdin and process.stdout and process.stderr
        self._family = family
        self.process = process
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._stderr = process.stderr
        self._watch = StdioWatch(self._recorder, f"stdio-{process.pid}", command=target.command)

        self.stderr_tail = b""
        self._reading_stderr = trio.Lock()
        self._stream = SharedStream()
        # The frames to end when the process does.
        self._in_use: WeakSet[Sent] = WeakSet()
        # Frames wait here, since a server that has stopped reading must not stop its client.
        self._outbox = Outbox(process.stdin.send_all)
        # No other frame may get between the pieces of one.
        self._writing_pieces = trio.StrictFIFOLock()

        nursery.start_soon(self._outbox.run)
        nursery.start_soon(self._read)

    # Sending

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing, self._stream.inbox)
        self._in_use.add(sent)
        if self.exit:
            self._end(sent)

        data = outgoing.body + b"\n" if outgoing.newline else outgoing.body
        self._record(sent, data)
        if outgoing.piece_size or self._writing_pieces.locked():
            await self._write_in_pieces(data, outgoing)
        else:
            self._outbox.put(data)
        if outgoing.end_input:
            self._nursery.start_soon(self._end_input)

        # A burst goes out in a few large writes. Other tasks get a turn before each of those.
        if self._outbox.is_full:
            await trio.lowlevel.checkpoint()
        return sent

    async def _write_in_pieces(self, data: bytes, outgoing: Outgoing) -> None:
        async with self._writing_pieces:
            for index, piece in enumerate(pieces_of(data, outgoing.piece_size)):
                if index:
                    await trio.sleep(outgoing.pause)
                self._outbox.put(piece)

    def time_out(self, sent: Sent) -> None:
        if sent.exchange:
            self._watch.stop_waiting(sent.exchange, Ending.TIMED_OUT)

    def _record(self, sent: Sent, data: bytes) -> None:
        self._watch.case = self.case
        entries = self._watch.from_client(data, sent.outgoing.is_own)
        if sent.outgoing.end_input:
            entries += self._watch.from_client(b"")

        sent.exchange = self._watch.latest_exchange
        self._stream.note_sent(sent, entries)
        if self.exit and sent.exchange and not self.is_flooded:
            self._watch.stop_waiting(sent.exchange, Ending.EXIT)

    async def _end_input(self) -> None:
        await self._outbox.flush()
        await self._stdin.aclose()

    # Reading

    async def _read(self) -> None:
        refusal = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._read_stderr)
            try:
                await self._read_frames()
                with trio.move_on_after(_STOP_SECONDS):
                    await self.process.wait()
            except Flood as flood:
                refusal = str(flood)
                if self._watch.latest_exchange:
                    self._watch.stop_waiting(self._watch.latest_exchange, Ending.FLOOD)
                self._watch.client_leaves()
                await self._stdout.aclose()
            nursery.cancel_scope.deadline = trio.current_time() + _LAST_STDERR_SECONDS

        status = self.process.returncode
        if refusal:
            self.exit = refusal
        elif status is None:
            self.exit = "it closed stdout"
        else:
            self.exit = describe_exit(status)

        self._watch.end(self.exit, None if refusal else status)
        for sent in list(self._in_use):
            self._end(sent)
        self.is_over.set()

    def _end(self, sent: Sent) -> None:
        sent.end(Ending.FLOOD if self.is_flooded else Ending.EXIT, self.exit or "")

    async def _read_frames(self) -> None:
        splitter = LineSplitter(self.target.limits.frame_bytes)
        while True:
            await self._stream.inbox.wait_until_wanted()
            chunk = bytes(await self._stdout.receive_some())
            for line in splitter.feed(chunk):
                self.flood_guard.check_size(line.size)
                entry = self._watch.from_server(line)
                self.has_ended_inside_a_frame = not chunk and not entry.message.is_json
                self._pass_on(entry, was_awaited=self._stream.deliver(entry))

            self.flood_guard.check_size(splitter.unfinished_size)
            if not chunk:
                return

    async def _read_stderr(self) -> None:
        """The watch groups lines, such as those of a traceback, until stderr has gone quiet."""
        seconds_until_quiet = math.inf
        async with self._reading_stderr:
            while True:
                with trio.move_on_after(seconds_until_quiet) as waiting:
                    chunk = bytes(await self._stderr.receive_some())

                if waiting.cancelled_caught:
                    self._watch.stderr(b"")
                    seconds_until_quiet = math.inf
                    continue

                self.stderr_tail = (self.stderr_tail + chunk)[-_KEPT_STDERR_BYTES:]
                self._watch.stderr(chunk)
                if not chunk:
                    return
                seconds_until_quiet = QUIET_SECONDS

    # Stopping

    async def stop(self) -> None:
        """Close its input, then send TERM, then KILL, as the specification says."""
        self._watch.client_leaves()
        self._family.look_around()
        with trio.move_on_after(_LAST_WRITE_SECONDS):
            await self._outbox.flush()

        await self._stdin.aclose()
        with trio.move_on_after(_STOP_SECONDS):
            await self.process.wait()

        # Signal the whole group, since a launcher such as npx has children.
        pid = self.process.pid
        if platform.signal_group(pid, signal.SIGTERM):
            with trio.move_on_after(_STOP_SECONDS):
                while self.process.poll() is None or platform.signal_group(pid, 0):
                    await trio.sleep(0.01)
        await self._family.end()

        # If the reader was cancelled with its owner, the server's last lines are still in the pipe.
        with trio.move_on_after(_STOP_SECONDS):
            await self._read_stderr()

"""Sending exact bytes over stdio or HTTP, and collecting what comes back, behind one interface."""

import itertools
import math
import signal
import subprocess
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import trio

from inspector import system
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.watches import HttpWatch, StdioWatch
from inspector.client import raw_http
from inspector.client.delivery import Delivery
from inspector.client.oauth.sign_in import Attempt, SignInFailed, is_challenge
from inspector.client.processes import cannot_start, describe_exit
from inspector.client.raw_http import Cut, Unreachable
from inspector.client.sent import Inbox, Outgoing, Sent
from inspector.client.target import Target
from inspector.system import killed_with_us, signal_group
from inspector.wire.lenient import loads, messages_in
from inspector.wire.requests import override
from inspector.wire.sse import SseParser
from inspector.wire.stderr import QUIET_SECONDS
from refserver.protocol import headers, revisions
from refserver.protocol.framing import LineSplitter
from refserver.protocol.messages import Json, is_response
from refserver.transports.outbox import Outbox

LARGEST_FRAME = 64 * 2**20
# The flood limit for traffic other than responses: a burst in bytes, and a rate in bytes a second.
# One frame counts for a quarter of the burst at most, so that a single large one is not a flood.
_FLOOD_BYTES, _FLOOD_RATE = 16 * 2**20, 2**20
_FLOOD = f"the server sent a flood: over {_FLOOD_BYTES // 2**20} MiB that no request asked for"
_STOP_SECONDS = 1
_LAST_WRITE_SECONDS = 0.1
_MOST_REDIRECTS = 5


class _Flood(Exception):
    pass


class Link:
    """Calls `on_frame` for each server frame, and `on_change` for each HTTP status and ending."""

    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None = None
    ) -> None:
        self.target = target
        self._nursery = nursery
        self._recorder = recorder
        self.on_frame: Callable[[bytes], None] = lambda frame: None
        self.on_change: Callable[[Sent], None] = lambda sent: None
        self.released = trio.Event()
        # Shared by the clients on it, whose own ids must differ.
        self.ids = itertools.count(1)
        # Set when a stdio server has ended, and `exit` says how.
        self.is_over = trio.Event()
        self.exit: str | None = None
        self.is_flooded = False
        # How many of its requests are waiting for a sign-in.
        self.signing_in = 0
        # Whether to resume a stream that closes before its response, as a legacy client should.
        self.resumes = False
        # The probe's case that is running, for the capture.
        self.case: str | None = None
        # Code that expects much unrequested traffic, such as replay, adds its size here.
        self.allowance = 0
        self._responses_expected, self._excess, self._measured = 0, 0.0, 0.0

    async def send(self, outgoing: Outgoing) -> Sent:
        raise NotImplementedError

    def is_response_owed(self, sent: Sent) -> bool:
        """Whether the checks would take silence after this frame for the server's fault."""
        checker = self._recorder.checker if self._recorder else None
        return bool(checker and sent.exchange and checker.is_response_owed(sent.exchange))

    def time_out(self, sent: Sent) -> None:
        """Record that the client has waited as long as it would, so that the checks can judge."""

    def _read_frame(self, frame: bytes) -> list[Json]:
        """Raises `_Flood` once the server has sent too much unasked."""
        messages = messages_in(loads(frame))
        if self._responses_expected and any(map(is_response, messages)):
            self._responses_expected -= 1
            return messages
        now = trio.current_time()
        self._excess = max(0, self._excess - (now - self._measured) * _FLOOD_RATE) + min(
            len(frame), _FLOOD_BYTES // 4
        )
        self._measured, self.is_flooded = (
            now,
            self.is_flooded or self._excess > _FLOOD_BYTES + self.allowance,
        )
        if self._excess > _FLOOD_BYTES + self.allowance:
            raise _Flood
        return messages


class HttpLink(Link):
    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None
    ) -> None:
        super().__init__(target, nursery, recorder)
        # Where the endpoint has redirected to.
        self._moved: str | None = None
        # Whether the server has ever accepted a connection.
        self.has_connected = False
        # For each frame: what delivers its responses, and the watch of its latest POST.
        self._deliveries = weakref.WeakKeyDictionary[Sent, Delivery]()
        self._watches = weakref.WeakKeyDictionary[Sent, HttpWatch]()

    def time_out(self, sent: Sent) -> None:
        watch = self._watches.get(sent)
        if watch:
            watch.stop_waiting(watch.number, "timed out")

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing)
        self._deliveries[sent] = Delivery(sent.inbox, is_http=True)
        self._deliveries[sent].note_sent(sent)
        self._responses_expected += 1
        await trio.lowlevel.checkpoint()
        self._nursery.start_soon(self._exchange, sent)
        return sent

    async def _exchange(self, sent: Sent) -> None:
        ending, why, out = "hung up", "", sent.outgoing
        try:
            with sent.scope:
                ending, why = await self._follow(sent, out)
                while ending in ("complete", "cut") and self._can_resume(sent):
                    ending, before = "hung up", sent.last_event_id
                    await trio.sleep(sent.retry_seconds)
                    changes = {
                        "Last-Event-ID": before,
                        "Content-Length": None,
                        "Content-Type": None,
                    }
                    session = headers.combine(sent.headers).get(headers.SESSION)
                    changes |= {"Mcp-Session-Id": session} if session else {}
                    ending, why = await self._follow(
                        sent, Outgoing(b"", override(out.headers, changes), "GET")
                    )
        finally:
            sent.end("cut" if sent.why and ending == "complete" else ending, why or sent.why)
        self.on_change(sent)

    def _can_resume(self, sent: Sent) -> bool:
        if not self.resumes or not sent.last_event_id or any(map(is_response, sent.messages)):
            return False
        return (
            sent.outgoing.method == "POST"
            and headers.combine(sent.outgoing.headers).get(headers.VERSION) not in revisions.MODERN
        )

    async def _follow(self, sent: Sent, out: Outgoing) -> tuple[str, str]:
        """Send a request, and repeat it after a 307, a 308 or a challenge.

        Returns how it ended, and why.
        """
        assert self.target.url
        url, path = self.target.url, out.target or self._moved or self.target.url.target
        sign_in = None if "authorization" in headers.combine(out.headers) else self.target.sign_in
        attempt, hops_left = Attempt(), _MOST_REDIRECTS
        while True:
            head = override(out.headers, sign_in.header_for(attempt)) if sign_in else out.headers
            watch = HttpWatch(
                self._recorder,
                url.authority,
                out.method,
                path,
                head,
                out.body,
                True,
                url.is_tls,
                self.case,
            )
            if out is sent.outgoing:
                self._watches[sent] = watch
                sent.exchange = watch.number or None

            ending, why, moved, refusal = "hung up", "", None, None
            try:
                async with raw_http.request(
                    url, out.method, path, head, out.body, half_close=out.end_input
                ) as response:
                    watch.head(response.status, response.headers)
                    if response.status in (307, 308) and hops_left:
                        moved = url.follow(headers.combine(response.headers).get("location", ""))
                    # Ending a session is not worth a sign-in.
                    if sign_in and is_challenge(response) and out.method != "DELETE":
                        refusal = response
                        watch.body(await response.read_some())
                    elif moved is None:
                        await self._read_response(response, sent, watch)
                ending = "complete"
            except _Flood:
                ending, why = "flood", _FLOOD
            except (Cut, Unreachable) as error:
                ending, why = "cut" if isinstance(error, Cut) else "unreachable", str(error)
            finally:
                self.has_connected = self.has_connected or ending in ("complete", "cut")
                watch.end(ending)
            if moved:
                path, hops_left = moved.target, hops_left - 1
                self._moved = self._moved if out.target else path
            elif not (sign_in and refusal):
                return ending, why
            elif failure := await self._sign_in(
                sent, partial(sign_in.renew, attempt, refusal, self._recorder)
            ):
                sent.status, sent.headers = refusal.status, refusal.headers
                return "refused", failure

    async def _sign_in(self, sent: Sent, renew: Callable[[], Awaitable[None]]) -> str | None:
        self.signing_in += 1
        try:
            with sent.signing_in():
                await renew()
        except SignInFailed as failure:
            return str(failure)
        finally:
            self.signing_in -= 1
        return None

    async def _read_response(
        self, response: raw_http.HttpResponse, sent: Sent, watch: HttpWatch
    ) -> None:
        if sent.status is None:
            sent.status, sent.headers = response.status, response.headers
            sent.touch()
            self.on_change(sent)
        elif response.status != 200:
            sent.last_event_id = None  # the stream cannot be resumed
            return
        parser, body = SseParser() if response.media_type == headers.SSE else None, bytearray()
        while chunk := await response.read_some():
            if parser is None:
                body += chunk
            else:
                watch.stream(chunk)
            for event in parser.feed(chunk) if parser else ():
                sent.last_event_id = event.id or sent.last_event_id
                sent.retry_seconds = (
                    sent.retry_seconds if event.retry_ms is None else event.retry_ms / 1000
                )
                if event.data.strip() and event.name in ("message", "endpoint"):
                    self._deliver(sent, event.data)
            if (parser.buffered if parser else len(body)) > LARGEST_FRAME:
                self.is_flooded = True
                raise _Flood
            if (
                sent.outgoing.method == "POST"
                and response.method == "GET"
                and any(map(is_response, sent.messages))
            ):
                return  # a resumed stream may stay open after the response
        if parser and parser.unfinished:
            sent.why = "the stream ended inside an event"
        if body:
            watch.body(bytes(body))
            self._deliver(sent, bytes(body))

    def _deliver(self, sent: Sent, frame: bytes) -> None:
        self._deliveries[sent].deliver(frame, self._read_frame(frame))
        self.on_frame(frame)


class StdioLink(Link):
    def __init__(
        self, target: Target, nursery: trio.Nursery, process: trio.Process, watch: StdioWatch
    ) -> None:
        super().__init__(target, nursery, watch.recorder)
        self.process, self._watch = process, watch
        self.stderr_tail = b""
        self._delivery = Delivery(Inbox())
        self._listening: weakref.WeakSet[Sent] = weakref.WeakSet()
        self._reading_stderr = trio.Lock()

        # Frames wait here, since a server that has stopped reading must not stop its client.
        assert process.stdin
        self._outbox = Outbox(process.stdin.send_all)
        nursery.start_soon(self._outbox.run)
        nursery.start_soon(self._read)

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing, self._delivery.inbox)
        self._delivery.note_sent(sent)
        self._watch.case = self.case
        self._responses_expected += 1
        self._listening.add(sent)
        if self.exit:
            sent.end("flood" if self.is_flooded else "exit", self.exit)

        data = outgoing.body + b"\n" if outgoing.newline else outgoing.body
        self._record(sent, data)

        self._outbox.put(data)
        if outgoing.end_input:
            self._nursery.start_soon(self._end_input)

        # A burst goes out in a few large writes. Other tasks get a turn before each of those.
        if self._outbox.is_full:
            await trio.lowlevel.checkpoint()
        return sent

    def _record(self, sent: Sent, data: bytes) -> None:
        self._watch.from_client(data)
        if sent.outgoing.end_input:
            self._watch.from_client(b"")

        sent.exchange = self._watch.latest_exchange
        if self.exit and sent.exchange and not self.is_flooded:
            self._watch.stop_waiting(sent.exchange, "exit")

    def time_out(self, sent: Sent) -> None:
        if sent.exchange:
            self._watch.stop_waiting(sent.exchange, "timed out")

    async def _end_input(self) -> None:
        assert self.process.stdin
        await self._outbox.flush()
        await self.process.stdin.aclose()

    async def _read(self) -> None:
        assert self.process.stdout
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._read_stderr)
            try:
                await self._read_frames()
                with trio.move_on_after(1):
                    await self.process.wait()
            except _Flood:
                if self._watch.latest_exchange:
                    self._watch.stop_waiting(self._watch.latest_exchange, "flood")
                self._watch.client_leaves()
                await self.process.stdout.aclose()
            nursery.cancel_scope.deadline = trio.current_time() + 0.2
        status = self.process.returncode
        self.exit = (
            _FLOOD
            if self.is_flooded
            else "it closed stdout"
            if status is None
            else describe_exit(status)
        )
        self._watch.end(self.exit, has_failed=status is not None and status < 0)
        for sent in list(self._listening):
            sent.end("flood" if self.is_flooded else "exit", self.exit)
        self.is_over.set()

    async def _read_frames(self) -> None:
        assert self.process.stdout
        splitter = LineSplitter(LARGEST_FRAME)
        while True:
            chunk = bytes(await self.process.stdout.receive_some())
            for line in splitter.feed(chunk):
                self._watch.from_server(line)
                self._delivery.deliver(line.data, self._read_frame(line.data))
                self.on_frame(line.data)
            if not chunk:
                return

    async def _read_stderr(self) -> None:
        assert self.process.stderr
        quiet = math.inf
        async with self._reading_stderr:
            while True:
                chunk = None
                with trio.move_on_after(quiet):
                    chunk = bytes(await self.process.stderr.receive_some())
                self.stderr_tail = (self.stderr_tail + (chunk or b""))[-2000:]
                self._watch.stderr(chunk or b"")
                if chunk == b"":
                    return
                quiet = QUIET_SECONDS if chunk else math.inf

    async def stop(self) -> None:
        """Close its input, then send TERM, then KILL, as the specification says."""
        assert self.process.stdin
        self._watch.client_leaves()
        with trio.move_on_after(_LAST_WRITE_SECONDS):
            await self._outbox.flush()
        await self.process.stdin.aclose()
        with trio.move_on_after(_STOP_SECONDS):
            await self.process.wait()
        # The whole group, for a launcher such as npx.
        if signal_group(self.process.pid, signal.SIGTERM):
            with trio.move_on_after(_STOP_SECONDS):
                while self.process.poll() is None or signal_group(self.process.pid, 0):
                    await trio.sleep(0.01)
            signal_group(self.process.pid, system.KILL)
        await self.process.wait()
        # If the reader was cancelled with its owner, the server's last words are still in the pipe.
        with trio.move_on_after(_STOP_SECONDS):
            await self._read_stderr()


async def _start_process(target: Target) -> trio.Process:
    pipe = subprocess.PIPE
    try:
        return await trio.lowlevel.open_process(
            system.runnable(target.command, dict(target.env).get("PATH")),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=target.environment,
            cwd=target.cwd,
            **system.OWN_GROUP,
        )
    except OSError as error:
        raise Unreachable(cannot_start(target.command, error)) from None


async def hold_link(
    nursery: trio.Nursery,
    target: Target,
    recorder: TrafficRecorder | None = None,
    slots: trio.Semaphore | None = None,
) -> Link:
    """Open a link that holds one of the `slots` until `link.released` is set."""

    async def hold(task_status: trio.TaskStatus[Link]) -> None:
        async with slots or nullcontext(), open_link(target, recorder) as link:
            task_status.started(link)
            await link.released.wait()

    held: Link = await nursery.start(hold)
    return held


@asynccontextmanager
async def open_link(target: Target, recorder: TrafficRecorder | None = None) -> AsyncIterator[Link]:
    """Leaving hangs up each open response, or stops the process."""
    if target.url:
        async with trio.open_nursery() as nursery:
            yield HttpLink(target, nursery, recorder)
            nursery.cancel_scope.cancel()
        return
    if recorder and recorder.capture:
        target.teach(recorder.capture.masker)
    with trio.CancelScope(shield=True):  # or a process could start, and have no owner
        process = await _start_process(target)
    with killed_with_us(process.pid):
        async with trio.open_nursery() as nursery:
            link = StdioLink(target, nursery, process, StdioWatch(recorder, f"stdio-{process.pid}"))
            try:
                yield link
            finally:
                with trio.CancelScope(shield=True):
                    await link.stop()
            with trio.move_on_after(1):
                await link.is_over.wait()
            nursery.cancel_scope.cancel()

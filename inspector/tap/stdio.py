"""The stdio tap: replaces the server in a client's config, and passes all traffic on unchanged.

Each of the three streams has a thread that copies it with blocking calls, as a pipe would.
"""

import io
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from inspector import system
from inspector.capture.watches import StdioWatch
from inspector.client.processes import cannot_start, describe_exit
from inspector.client.raw_http import Unreachable
from inspector.client.target import Target
from inspector.system import killed_with_us, signal_group
from inspector.tap.faults import Faults
from inspector.tap.recorder_process import RecorderProcess
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import is_request, loads, messages_in
from inspector.wire.pairing import Relation
from inspector.wire.spoiling import Spoiled
from inspector.wire.stderr import QUIET_SECONDS
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import is_response

_READ_SIZE = 64 * 1024
# After a signal ends the server: seconds that the tap waits for the client to read more output.
_UNREAD_SECONDS = 1
_TO_THE_GROUP, _TO_THE_SERVER = system.ENDING_SIGNALS + system.QUIT_SIGNALS, system.USER_SIGNALS


def run(target: Target, recorder_process: RecorderProcess, faults: Faults) -> int:
    """Returns the server's exit status: negative if a signal ended it."""
    pipe = subprocess.PIPE
    try:
        # In a group of its own, so that Ctrl-C reaches it once: through the tap.
        process = subprocess.Popen(
            system.runnable(target.command, dict(target.env).get("PATH")),
            env=target.environment,
            cwd=target.cwd,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            **system.OWN_GROUP,
        )
    except OSError as error:
        recorder_process.finish()
        raise Unreachable(cannot_start(target.command, error)) from None
    watch = recorder_process.watch(StdioWatch, f"stdio-{process.pid}", "stdio", target.command)
    tap = _Tap(process, watch, faults)
    for number in _TO_THE_GROUP + _TO_THE_SERVER:
        signal.signal(number, lambda number, _: tap.pass_signal(number))
    with killed_with_us(process.pid):
        status = tap.pass_all()
    recorder_process.finish(lambda: tap.was_signalled)
    return status


def _write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view[:_READ_SIZE]) :]
        except BlockingIOError:  # a client may hand over a descriptor that does not block
            system.wait_until_ready(descriptor, None, to_write=True)


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each with its newline, blank ones too, so that what no fault touches stays as it was."""
    rest = bytearray()
    for chunk in chunks:
        rest += chunk
        if b"\n" in chunk:
            end = rest.rfind(b"\n") + 1
            yield from io.BytesIO(rest[:end])
            del rest[:end]
    if rest:
        yield bytes(rest)


class _Tap:
    def __init__(self, process: subprocess.Popen[bytes], watch: StdioWatch, faults: Faults) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._watch, self._faults = process, watch, faults
        self._to_server, self._from_server, self._stderr = (
            process.stdin,
            process.stdout,
            process.stderr,
        )
        self.was_signalled = False
        self._last_passed = 0.0
        self._conversation = Conversation()
        # Only faults make more than one thread write to the client.
        self._writing, self._delayed = threading.Lock(), list[threading.Timer]()

    def pass_signal(self, number: int) -> None:
        if number in _TO_THE_SERVER:
            self._process.send_signal(number)
        else:
            self.was_signalled = True
            signal_group(self._process.pid, number)

    def pass_all(self) -> int:
        jobs = (self._pass_input, self._pass_output, self._pass_stderr)
        _, *outputs = threads = [threading.Thread(target=job, daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        status = None
        while status is None:
            with suppress(subprocess.TimeoutExpired):
                status = self._process.wait(system.LONGEST_WAIT)
        system.release_pipes(self._process.pid)
        self._last_passed = time.monotonic()
        for thread in outputs:
            while thread.is_alive() and not (
                self.was_signalled and time.monotonic() > self._last_passed + _UNREAD_SECONDS
            ):
                thread.join(0.05)
        if self.was_signalled:
            self._watch.client_leaves()
        self._watch.end(describe_exit(status), status < 0)
        return status

    def _chunks(
        self, descriptor: int, on_quiet: Callable[[], None] = lambda: None
    ) -> Iterator[bytes]:
        """Read to the end. After the exit an empty pipe counts, since a child may hold it open."""
        while True:
            had_exited = self._process.returncode is not None
            if system.wait_until_ready(descriptor, QUIET_SECONDS):
                if not (chunk := os.read(descriptor, _READ_SIZE)):
                    return
                yield chunk
            elif had_exited:
                return
            else:
                on_quiet()

    def _pass_input(self) -> None:
        with suppress(OSError), self._to_server:
            for data in _whole_lines(self._chunks(0)) if self._faults else self._chunks(0):
                self._watch.from_client(data)
                if not (self._faults and self._intercept(data)):
                    _write(self._to_server.fileno(), data)
            self._watch.from_client(b"")

    def _intercept(self, line: bytes) -> bool:
        requests = [each for each in messages_in(loads(line)) if is_request(each)]
        if spoiled := self._faults.intercept(requests[0]) if requests else None:
            self._watch.from_server(RawFrame(b"", 0), spoiled.fault, spoiled.frames)
            self._write_spoiled(spoiled)
            return True
        for request in requests:
            self._conversation.client_sent(request)
        return False

    def _pass_output(self) -> None:
        chunks = self._chunks(self._from_server.fileno())
        try:
            for data in _whole_lines(chunks) if self._faults else chunks:
                if not (self._faults and self._spoil(data)):
                    self._watch.server_wrote(data)
                    self._to_client(data)
        except OSError:
            self._watch.client_leaves()
        self._from_server.close()  # if the client has closed its end, the server now finds that too
        self._watch.server_wrote(b"")
        for timer in self._delayed:
            timer.join()
        self._end_output()

    def _spoil(self, line: bytes) -> bool:
        data = line.removesuffix(b"\n")
        [message, *_] = messages_in(loads(data)) or [{}]
        relation, request = self._conversation.server_sent(message)

        spoiled = None
        if request and relation is Relation.RESPONSE and is_response(message):
            spoiled = self._faults.spoil(request.method, data)
        if spoiled:
            self._watch.from_server(RawFrame.of(data), spoiled.fault, spoiled.frames)
            if spoiled.delay:
                self._delayed = [timer for timer in self._delayed if timer.is_alive()]
                self._delayed.append(
                    timer := threading.Timer(spoiled.delay, self._write_spoiled, [spoiled])
                )
                timer.start()
            else:
                self._write_spoiled(spoiled)
        return spoiled is not None

    def _write_spoiled(self, spoiled: Spoiled) -> None:
        with suppress(OSError):
            self._to_client(
                b"".join(frame + b"\n" * (not spoiled.is_cut) for frame in spoiled.frames)
            )
        if spoiled.is_cut:
            self._watch.client_leaves()
            self._end_output()

    def _to_client(self, data: bytes) -> None:
        with self._writing:
            _write(1, data)
        self._last_passed = time.monotonic()

    def _end_output(self) -> None:
        """Let the client see the end. Whatever is written later is discarded."""
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), 1)

    def _pass_stderr(self) -> None:
        has_unreported = False

        def report() -> None:
            nonlocal has_unreported
            if has_unreported:
                self._watch.stderr(b"")
            has_unreported = False

        for chunk in self._chunks(self._stderr.fileno(), report):
            has_unreported = True
            self._watch.stderr(chunk)
            with suppress(OSError):
                _write(2, chunk)
            self._last_passed = time.monotonic()

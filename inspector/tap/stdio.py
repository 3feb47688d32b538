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

from inspector.capture.stdio_watch import StdioWatch
from inspector.client.target import Target
from inspector.system import platform
from inspector.system.platform import signal_group
from inspector.system.processes import CannotStart, describe_exit, relayed
from inspector.tap.faults import Faults
from inspector.tap.recorder_process import RecorderProcess
from inspector.traffic.conversation import Conversation
from inspector.traffic.pairing import Relation
from inspector.traffic.spoiling import Spoiled
from inspector.traffic.stderr import QUIET_SECONDS
from inspector.values.lenient import is_request, loads, messages_in
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import is_response

_STDIN = 0
_STDOUT = 1
_STDERR = 2

_CHUNK_SIZE = 64 * 1024
# After a signal ends the server: seconds that the tap waits for the client to read more output.
_UNREAD_SECONDS = 1
_POLL_SECONDS = 0.05
# The longest that a signal waits to be passed on.
_SIGNAL_SECONDS = 0.2

_SIGNALS_FOR_THE_GROUP = platform.ENDING_SIGNALS + platform.QUIT_SIGNALS
_SIGNALS_FOR_THE_SERVER = platform.USER_SIGNALS


def run(target: Target, recorder_process: RecorderProcess, faults: Faults) -> int:
    """Returns the server's exit status: negative if a signal ended it."""
    try:
        with relayed(target.command, target.environment, target.cwd) as process:
            name = f"stdio-{process.pid}"
            watch = recorder_process.watch(StdioWatch, name, "stdio", target.command)
            tap = _Tap(process, watch, faults)
            for number in _SIGNALS_FOR_THE_GROUP + _SIGNALS_FOR_THE_SERVER:
                signal.signal(number, lambda received, _: tap.pass_signal(received))

            status = tap.pass_all()
    except CannotStart:
        recorder_process.finish()
        raise

    recorder_process.finish(is_hurried=lambda: tap.was_signalled)
    return status


def _write(descriptor: int, data: bytes) -> None:
    unwritten = memoryview(data)
    while unwritten:
        try:
            count = os.write(descriptor, unwritten[:_CHUNK_SIZE])
            unwritten = unwritten[count:]
        except BlockingIOError:
            # A client may hand over a descriptor that does not block.
            platform.wait_until_ready(descriptor, None, to_write=True)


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
        self.was_signalled = False

        self._process = process
        self._to_server = process.stdin
        self._from_server = process.stdout
        self._stderr = process.stderr
        self._watch = watch
        # When output last went to the client.
        self._last_passed = 0.0

        self._faults = faults
        self._conversation = Conversation()
        self._delayed: list[threading.Timer] = []
        # Only faults make more than one thread write to the client.
        self._writing = threading.Lock()

    def pass_signal(self, number: int) -> None:
        if number in _SIGNALS_FOR_THE_SERVER:
            self._process.send_signal(number)
        else:
            self.was_signalled = True
            signal_group(self._process.pid, number)

    def pass_all(self) -> int:
        """Copy the three streams until the server has exited. Returns its status."""
        input_thread = threading.Thread(target=self._pass_input, daemon=True)
        output_thread = threading.Thread(target=self._pass_output, daemon=True)
        stderr_thread = threading.Thread(target=self._pass_stderr, daemon=True)
        for thread in (input_thread, output_thread, stderr_thread):
            thread.start()

        status = self._wait_for_exit()
        platform.release_pipes(self._process.pid)

        self._last_passed = time.monotonic()
        for thread in (output_thread, stderr_thread):
            while thread.is_alive() and not self._should_abandon_output():
                thread.join(_POLL_SECONDS)

        if self.was_signalled:
            self._watch.client_leaves()
        self._watch.end(describe_exit(status), status)
        return status

    def _wait_for_exit(self) -> int:
        """Only this thread runs signal handlers, and a signal does not always end its wait."""
        waiter = threading.Thread(target=self._process.wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            waiter.join(_SIGNAL_SECONDS)
        return self._process.wait()

    def _should_abandon_output(self) -> bool:
        """A client that has sent a signal may never read the rest."""
        return self.was_signalled and time.monotonic() > self._last_passed + _UNREAD_SECONDS

    def _chunks(
        self, descriptor: int, on_quiet: Callable[[], None] = lambda: None
    ) -> Iterator[bytes]:
        """Read to the end. After the exit an empty pipe counts, since a child may hold it open."""
        while True:
            had_exited = self._process.returncode is not None
            if platform.wait_until_ready(descriptor, QUIET_SECONDS):
                chunk = os.read(descriptor, _CHUNK_SIZE)
                if not chunk:
                    return
                yield chunk
            elif had_exited:
                return
            else:
                on_quiet()

    def _read(self, descriptor: int) -> Iterator[bytes]:
        """Faults need whole lines. Without faults, bytes go on as soon as they arrive."""
        chunks = self._chunks(descriptor)
        return _whole_lines(chunks) if self._faults else chunks

    # From the client to the server.

    def _pass_input(self) -> None:
        with suppress(OSError), self._to_server:
            for data in self._read(_STDIN):
                self._watch.from_client(data)
                if self._faults and self._intercept(data):
                    continue
                _write(self._to_server.fileno(), data)

            self._watch.from_client(b"")

    def _intercept(self, line: bytes) -> bool:
        """Returns whether a fault has taken the line, which the server must then not get."""
        requests = [message for message in messages_in(loads(line)) if is_request(message)]
        if not requests:
            return False

        spoiled = self._faults.intercept(requests[0])
        if spoiled:
            self._watch.fault(spoiled.fault, spoiled.frames)
            self._write_spoiled(spoiled)
            return True

        for request in requests:
            self._conversation.client_sent(request)
        return False

    # From the server to the client.

    def _pass_output(self) -> None:
        output = self._read(self._from_server.fileno())
        try:
            for data in output:
                if self._faults and self._spoil(data):
                    continue
                self._watch.server_wrote(data)
                self._write_to_client(data)
        except OSError:
            self._watch.client_leaves()

        # If the client has closed its end, the server now finds that too.
        self._from_server.close()
        self._watch.server_wrote(b"")

        for timer in self._delayed:
            timer.join()
        self._end_output()

    def _spoil(self, line: bytes) -> bool:
        """Returns whether a fault has taken the line, which the client must then not get."""
        data = line.removesuffix(b"\n")
        messages = messages_in(loads(data))
        message = messages[0] if messages else {}

        relation, request = self._conversation.server_sent(message)
        if not request or relation is not Relation.RESPONSE or not is_response(message):
            return False

        spoiled = self._faults.spoil(request.method, data)
        if spoiled is None:
            return False

        self._watch.fault(spoiled.fault, spoiled.frames, RawFrame.of(data))
        if spoiled.delay:
            self._write_spoiled_later(spoiled)
        else:
            self._write_spoiled(spoiled)
        return True

    def _write_spoiled_later(self, spoiled: Spoiled) -> None:
        self._delayed = [timer for timer in self._delayed if timer.is_alive()]

        timer = threading.Timer(spoiled.delay, self._write_spoiled, [spoiled])
        self._delayed.append(timer)
        timer.start()

    def _write_spoiled(self, spoiled: Spoiled) -> None:
        line_end = b"" if spoiled.is_cut else b"\n"
        data = b"".join(frame + line_end for frame in spoiled.frames)
        with suppress(OSError):
            self._write_to_client(data)

        if spoiled.is_cut:
            self._watch.client_leaves()
            self._end_output()

    def _write_to_client(self, data: bytes) -> None:
        with self._writing:
            _write(_STDOUT, data)
        self._last_passed = time.monotonic()

    def _end_output(self) -> None:
        """Let the client see the end. Whatever is written later is discarded."""
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), _STDOUT)

    def _pass_stderr(self) -> None:
        has_unflushed = False

        def flush_watch() -> None:
            """The watch groups related lines. An empty chunk tells it that the group is over."""
            nonlocal has_unflushed
            if has_unflushed:
                self._watch.stderr(b"")
            has_unflushed = False

        for chunk in self._chunks(self._stderr.fileno(), on_quiet=flush_watch):
            has_unflushed = True
            self._watch.stderr(chunk)

            with suppress(OSError):
                _write(_STDERR, chunk)
            self._last_passed = time.monotonic()

"""The stdio tap: replaces the server in a client's config, and passes all traffic on unchanged.

Each of the three streams has a thread that copies it with blocking calls, as a pipe would.
"""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext, suppress

from inspector.capture.stdio_watch import StdioWatch
from inspector.client.target import Target
from inspector.system import platform
from inspector.system.platform import signal_group
from inspector.system.processes import CannotStart, describe_exit, relayed
from inspector.tap import control
from inspector.tap.gate import Gate
from inspector.tap.lines import Outlet, Splitter, write_all
from inspector.tap.recorder_process import RecorderProcess
from inspector.tap.stdio_changes import StdioChanges
from inspector.traffic.stderr import QUIET_SECONDS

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


def run(target: Target, recorder_process: RecorderProcess, gate: Gate) -> int:
    """Returns the server's exit status: negative if a signal ended it."""
    try:
        with relayed(target.command, target.environment, target.cwd) as process:
            name = f"stdio-{process.pid}"
            watch = recorder_process.watch(StdioWatch, name, "stdio", target.command)
            tap = _Tap(process, watch, gate, name)
            for number in _SIGNALS_FOR_THE_GROUP + _SIGNALS_FOR_THE_SERVER:
                signal.signal(number, lambda received, _: tap.pass_signal(received))

            # With no capture, no inspector sees the traffic.
            is_seen = recorder_process.is_recording
            with control.listening(gate, tap.changes) if is_seen else nullcontext():
                status = tap.pass_all()
    except CannotStart:
        recorder_process.finish()
        raise

    recorder_process.finish(is_hurried=lambda: tap.was_signalled)
    return status


class _Tap:
    def __init__(
        self, process: subprocess.Popen[bytes], watch: StdioWatch, gate: Gate, name: str
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.was_signalled = False

        self._process = process
        self._from_server = process.stdout
        self._stderr = process.stderr
        self._watch = watch

        self._gate = gate
        self._server = Outlet(process.stdin.fileno())
        self._client = Outlet(_STDOUT)
        self.changes = StdioChanges(gate, watch, name, self._server, self._client)
        # When the server's stderr last went on, or the server ended.
        self._last_passed = 0.0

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
        last_passed = max(self._last_passed, self._client.written_at)
        return self.was_signalled and time.monotonic() > last_passed + _UNREAD_SECONDS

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

    def _pieces(self, descriptor: int) -> Iterator[tuple[bytes, bool]]:
        """Each piece, and whether it is a whole line for the rules to look at."""
        splitter = Splitter()
        for chunk in self._chunks(descriptor):
            yield from splitter.feed(chunk, wants_lines=self._gate.is_active)
        yield from splitter.finish()

    def _pass_input(self) -> None:
        with suppress(OSError), closing(self._server):
            for data, is_a_line in self._pieces(_STDIN):
                self._watch.from_client(data)
                if not (is_a_line and self.changes.takes_from_client(data)):
                    self._server.pass_on(data)

            self.changes.finish_input()
            self._watch.from_client(b"")

    def _pass_output(self) -> None:
        try:
            for data, is_a_line in self._pieces(self._from_server.fileno()):
                if not (is_a_line and self.changes.takes_from_server(data)):
                    self._watch.server_wrote(data)
                    self._client.pass_on(data)
        except OSError:
            self._watch.client_leaves()

        # If the client has closed its end, the server now finds that too.
        self._from_server.close()
        self._watch.server_wrote(b"")

        self.changes.finish_output()
        self._client.close()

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
                write_all(_STDERR, chunk)
            self._last_passed = time.monotonic()

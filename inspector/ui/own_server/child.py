"""The `refserver http` that the inspector starts."""

import io
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from typing import IO

from inspector.capture.output import OutputRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.client.target import Target, own_server
from inspector.system.private import environment_for_a_server
from inspector.system.processes import Child
from inspector.system.url import Url
from inspector.ui.own_server.start_report import StartReport
from refserver.cli.plumbing import AppNotLoaded, CannotListen

_USUAL_PORTS = range(8000, 8020)
_READ_SIZE = 2**16
_KEPT_CHUNKS = 400
_SECONDS_OF_A_USUAL_START = 5

# The options that `refserver stdio` does not take, without a value and with one.
_HTTP_FLAG = re.compile(r"--(json-response|no-auth)")
_HTTP_OPTION = re.compile(
    r"--(allow-\w+|host|max-sessions|issuer|resource|audience|scope|resume-bytes|session-idle"
    r"|body-timeout|capture)(?P<value>=.*)?"
)


def with_a_tap_inside(*arguments: str) -> tuple[str, ...]:
    return sys.executable, "-m", "inspector.tap.own_server", *arguments


class StartFailed(Exception):
    pass


class _Output:
    """Reads a child's output in a thread. It is kept back until the child has started."""

    def __init__(self, pipe: IO[bytes], watch: StdioWatch) -> None:
        self._watch = watch
        self._lock = threading.Lock()
        self._kept = deque[bytes](maxlen=_KEPT_CHUNKS)
        self._is_recording = False

        self._thread = threading.Thread(target=self._read, args=[pipe], daemon=True)
        self._thread.start()

    def begin_recording(self) -> None:
        with self._lock:
            self._is_recording = True
            self._record(b"".join(self._kept))

    def all_that_is_kept(self) -> bytes:
        """Blocks until the output has ended."""
        self._thread.join()
        return b"".join(self._kept)

    def _read(self, pipe: io.BufferedReader) -> None:
        with pipe:
            while True:
                chunk = pipe.read1(_READ_SIZE)
                with self._lock:
                    if self._is_recording:
                        self._record(chunk)
                    else:
                        self._kept.append(chunk)
                if not chunk:
                    return

    def _record(self, chunk: bytes) -> None:
        self._watch.stderr(chunk)

        # An unbuffered print writes each argument separately, so wait for the line's end.
        is_pipe_empty = len(chunk) < _READ_SIZE // 2
        if is_pipe_empty and chunk.endswith(b"\n"):
            self._watch.stderr(b"")


class ChildServer:
    """It ends with the inspector, and so does all that it has started."""

    def __init__(self, port: int | None, arguments: list[str], *, may_fail: bool = False) -> None:
        """With `may_fail`, an app that fails to load sets `failure`, and can be restarted."""
        self.failure: str | None = None
        self._ports = [*_USUAL_PORTS, 0] if port is None else [port]
        self._arguments = arguments
        self._may_fail = may_fail
        self._output = StdioWatch(OutputRecorder(), "refserver")

        # Unbuffered, so that a print shows at once.
        self._env = {"PYTHONUNBUFFERED": "1"}
        if may_fail:
            # The cache of bytecode misses an edit that is made within the same second.
            self._env["PYTHONDONTWRITEBYTECODE"] = "1"

        # One thread at a time restarts it. The other lock is held only to start or to end a start.
        self._restarting = threading.Lock()
        self._launching = threading.Lock()
        self._newest_request = 0
        self._starting_since: float | None = None
        self._child: Child | None = None

    def __enter__(self) -> "ChildServer":
        try:
            url = self._start_on_a_free_port()
        except BaseException:
            self.__exit__()
            raise

        token = os.environ.get("REFSERVER_TOKEN")
        headers = (("Authorization", f"Bearer {token}"),) if token else ()
        self.http = Target(Url.parse(url), headers=headers)

        command = own_server("stdio", *self._shared_arguments())
        self.stdio = Target(command=command, env=tuple(self._env.items()))
        return self

    def __exit__(self, *_: object) -> None:
        self._overtake()
        with self._restarting:
            self._stop()

    def restart(self) -> bool:
        """On the same port. It blocks, and returns False if a later restart has overtaken it."""
        assert self.http.url
        request = self._overtake()

        with self._restarting:
            if request == self._newest_request:
                self._stop()
                self._start(self.http.url.port, request)
        return request == self._newest_request

    @property
    def process(self) -> subprocess.Popen[bytes]:
        """The latest one."""
        assert self._child
        return self._child.process

    @property
    def is_protected(self) -> bool:
        return any(word.partition("=")[0] == "--issuer" for word in self._arguments)

    @property
    def trouble(self) -> str | None:
        since = self._starting_since
        if since and time.monotonic() > since + _SECONDS_OF_A_USUAL_START:
            return "the server is still starting; does the app's import block?"

        status = self.process.poll()
        if self._restarting.locked() or status is None:
            return None
        if self.failure:
            return f"the server failed to start: {self.failure}"
        return f"the server has exited with status {status}"

    def _start_on_a_free_port(self) -> str:
        for port in self._ports:
            if port and len(self._ports) > 1 and _is_taken(port):
                continue

            url = self._start(port, self._newest_request)
            if url:
                return url
            self._stop()
            if self.process.returncode != CannotListen.status_for_a_parent:
                break

        if self._may_fail and self.process.returncode == AppNotLoaded.status_for_a_parent:
            return f"http://127.0.0.1:{port or free_port()}/mcp"
        raise StartFailed(self.failure)

    def _overtake(self) -> int:
        """End a start that is under way, since its import may block for ever."""
        with self._launching:
            self._newest_request += 1
            if self._child and self._starting_since:
                self._child.kill()
            return self._newest_request

    def _stop(self) -> None:
        if self._child:
            self._child.stop()

    def _start(self, port: int, request: int) -> str | None:
        """Returns its URL, or else sets `failure`."""
        with self._launching:
            if request != self._newest_request:
                return None

            command = with_a_tap_inside("http", "--port", str(port), *self._arguments)
            report = StartReport()
            environment = {**environment_for_a_server(), **self._env, **report.variables}
            self._child = Child(command, environment)
            self._starting_since = time.monotonic()

        url = self._wait_until_listening(self._child, report)
        self._starting_since = None
        return url

    def _wait_until_listening(self, child: Child, report: StartReport) -> str | None:
        output = _Output(child.output, self._output)
        start = report.wait(child)
        if start.url:
            self.failure = None
            output.begin_recording()
            return start.url

        child.process.wait()
        self.failure = start.failure or last_line_of(output.all_that_is_kept())
        return None

    def _shared_arguments(self) -> list[str]:
        """Those that `refserver stdio` takes too."""
        shared = []
        words = iter(self._arguments)
        for word in words:
            option = _HTTP_OPTION.fullmatch(word)
            if option and not option["value"]:
                next(words, None)
            if not option and not _HTTP_FLAG.fullmatch(word):
                shared.append(word)
        return shared


def last_line_of(output: bytes) -> str:
    """The best reason that there is for a process which has ended without giving one."""
    last_line = output.decode(errors="replace").strip().rpartition("\n")[2]
    return last_line.strip() or "it printed no error message"


def first_free_port() -> int:
    return next((port for port in _USUAL_PORTS if not _is_taken(port)), None) or free_port()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return int(bound.getsockname()[1])


def _is_taken(port: int) -> bool:
    """A quick look, to spare starting a server that would fail. The server has the last word."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False

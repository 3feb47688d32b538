"""The `refserver http` that the inspector starts."""

import io
import os
import re
import socket
import subprocess
import threading
from collections import deque

from inspector import system
from inspector.capture.output import OutputRecorder
from inspector.capture.watches import StdioWatch
from inspector.client.raw_http import Url
from inspector.client.target import Target, own_server
from inspector.private import environment_for_a_server
from refserver.cli.plumbing import LIFELINE_VARIABLE

_DEFAULT_PORT = 8000
_PORTS_TRIED = 20
_READ_SIZE = 2**16
_HTTP_ONLY = re.compile(
    r"--(json-response|no-auth)"
    r"|--(allow-\w+|host|max-sessions|issuer|resource|audience|scope|resume-bytes|session-idle"
    r"|body-timeout|capture)(=.*)?"
)


class StartFailed(Exception):
    pass


class ChildServer:
    """It ends when its stdin does, so it cannot outlive the inspector, however that ends."""

    def __init__(self, port: int | None, arguments: list[str], *, may_fail: bool = False) -> None:
        """With `may_fail`, an app that fails to load sets `failure`, and can be restarted."""
        self._ports = (
            [port] if port is not None else [*range(_DEFAULT_PORT, _DEFAULT_PORT + _PORTS_TRIED), 0]
        )
        self._arguments, self._may_fail = arguments, may_fail
        self._restarting, self._is_closed = threading.Lock(), False
        self._output = StdioWatch(OutputRecorder(), "refserver")
        # Unbuffered, so that a print shows at once.
        # No bytecode, because its cache misses an edit made within the same second.
        self._env = (("PYTHONUNBUFFERED", "1"), *[("PYTHONDONTWRITEBYTECODE", "1")] * may_fail)
        self.failure: str | None = None

    def __enter__(self) -> "ChildServer":
        for port in self._ports:
            if port and len(self._ports) > 1 and _is_taken(port):
                continue
            if (url := self._start(port)) or "cannot listen" not in (self.failure or ""):
                break
        if not url and not (self._may_fail and "--app" in (self.failure or "")):
            raise StartFailed(self.failure)
        token = os.environ.get("REFSERVER_TOKEN")
        url = url or f"http://127.0.0.1:{port or free_port()}/mcp"
        self.http = Target(
            Url.parse(url), headers=(("Authorization", f"Bearer {token}"),) if token else ()
        )
        self.stdio = Target(command=own_server("stdio", *self._shared_arguments()), env=self._env)
        return self

    def __exit__(self, *_: object) -> None:
        with self._restarting:
            self._is_closed = True
            self._stop()

    def restart(self) -> None:
        """On the same port. It blocks."""
        assert self.http.url
        with self._restarting:
            if not self._is_closed:
                self._stop()
                self._start(self.http.url.port)

    @property
    def is_protected(self) -> bool:
        return any(word.partition("=")[0] == "--issuer" for word in self._arguments)

    @property
    def trouble(self) -> str | None:
        if self._restarting.locked() or (status := self.process.poll()) is None:
            return None
        return (
            f"the server failed to start: {self.failure}"
            if self.failure
            else f"the server has exited with status {status}"
        )

    def _stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        try:
            self.process.wait(3)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _start(self, port: int) -> str | None:
        self.process = subprocess.Popen(
            own_server("http", "--port", str(port), *self._arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**environment_for_a_server(), **dict(self._env), LIFELINE_VARIABLE: "1"},
            **system.OWN_GROUP,
        )
        assert self.process.stdout
        said = deque[bytes](maxlen=200)
        for line in self.process.stdout:
            if found := re.match(rb"refserver: listening on (\S+)", line):
                self.failure = None
                threading.Thread(
                    target=self._read_on, args=[self.process.stdout, b"".join(said)], daemon=True
                ).start()
                return found[1].decode()
            said.append(line)
        self.process.communicate()
        self.failure = (
            said[-1].decode(errors="replace").strip().removeprefix("refserver: ")
            if said
            else "it printed no error message"
        )
        return None

    def _read_on(self, output: io.BufferedReader, chunk: bytes) -> None:
        with output:
            while True:
                self._output.stderr(chunk)

                # An unbuffered print writes each argument separately, so wait for the line's end.
                is_pipe_empty = len(chunk) < _READ_SIZE // 2
                if is_pipe_empty and chunk.endswith(b"\n"):
                    self._output.stderr(b"")

                chunk = output.read1(_READ_SIZE)
                if not chunk:
                    self._output.stderr(b"")
                    return

    def _shared_arguments(self) -> list[str]:
        """Those that `refserver stdio` takes too."""
        shared, words = [], iter(self._arguments)
        for word in words:
            if not (found := _HTTP_ONLY.fullmatch(word)):
                shared.append(word)
            elif found[2] and not found[3]:
                next(words, None)
        return shared


def first_free_port() -> int:
    usual = range(_DEFAULT_PORT, _DEFAULT_PORT + _PORTS_TRIED)
    return next((port for port in usual if not _is_taken(port)), None) or free_port()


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

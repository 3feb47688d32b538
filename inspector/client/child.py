"""The `refserver http` that the inspector starts."""

import os
import re
import socket
import subprocess
import threading
from collections import deque

from inspector.client.links import Target, own_server
from inspector.client.raw_http import Url
from refserver.cli.plumbing import LIFELINE_VARIABLE

_DEFAULT_PORT = 8000
_PORTS_TRIED = 20
_HTTP_ONLY = re.compile(
    r"--(json-response|no-auth)|--(allow-\w+|host|max-sessions|resume-bytes|session-idle|body-timeout|capture)(=.*)?"
)


class StartFailed(Exception):
    pass


class ChildServer:
    """It ends when its stdin does, so it cannot outlive the inspector, however that ends."""

    def __init__(self, port: int | None, arguments: list[str]) -> None:
        self._ports = [port] if port is not None else [*range(_DEFAULT_PORT, _DEFAULT_PORT + _PORTS_TRIED), 0]
        self._arguments = arguments
        self.said: deque[str] = deque(maxlen=20)

    def __enter__(self) -> "ChildServer":
        for port in self._ports:
            if (port and len(self._ports) > 1 and _is_taken(port)) or not (url := self._start(port)):
                if self.said and "cannot listen" not in self.said[-1]:
                    break
                continue
            token = os.environ.get("REFSERVER_TOKEN")
            self.http = Target(Url.parse(url), headers=(("Authorization", f"Bearer {token}"),) if token else ())
            self.stdio = Target(command=own_server("stdio", *self._shared_arguments()))
            threading.Thread(target=self._read_on, daemon=True).start()
            return self
        raise StartFailed(self.said[-1].removeprefix("refserver: ") if self.said else "the server did not start")

    def __exit__(self, *_: object) -> None:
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
            env={**os.environ, LIFELINE_VARIABLE: "1"},
            start_new_session=True,
        )
        assert self.process.stdout
        for line in self.process.stdout:
            if found := re.match(rb"refserver: listening on (\S+)", line):
                return found[1].decode()
            self.said.append(line.decode(errors="replace").strip())
        self.process.communicate()
        return None

    def _read_on(self) -> None:
        assert self.process.stdout
        with self.process.stdout:
            self.said.extend(line.decode(errors="replace").strip() for line in self.process.stdout)

    def _shared_arguments(self) -> list[str]:
        """Those that `refserver stdio` takes too."""
        shared, words = [], iter(self._arguments)
        for word in words:
            if not (found := _HTTP_ONLY.fullmatch(word)):
                shared.append(word)
            elif found[2] and not found[3]:
                next(words, None)
        return shared


def _is_taken(port: int) -> bool:
    """A quick look, to spare starting a server that would fail. The server has the last word."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return True
    return False

"""What the real command draws on a real terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

from tests.inspector.outside import Handler, error, result, serving
from tests.support import ROOT, TIMEOUT, forked

ENTER = b"\r"
CTRL_S = b"\x13"


class Terminal:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._output = b""

    @property
    def text(self):
        """All that has been drawn, without the escape sequences."""
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", self._output.decode(errors="replace"))

    def type(self, keys):
        os.write(self._descriptor, keys)

    def wait_for(self, pattern):
        """The first match in all that has been drawn."""
        deadline = time.monotonic() + TIMEOUT
        while not (found := re.search(pattern, self.text)):
            assert self.read() and time.monotonic() < deadline, self.text[-3000:]
        return found

    def read(self):
        """Return whether anything was drawn."""
        is_ready, _, _ = select.select([self._descriptor], [], [], TIMEOUT)
        chunk = os.read(self._descriptor, 65536) if is_ready else b""
        self._output += chunk
        return bool(chunk)


@contextmanager
def refinspect_on_a_terminal(*arguments):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 160, 0, 0))
    streams = {"stdin": follower, "stdout": follower, "stderr": follower}
    environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "160", "LINES": "40"}

    command = forked("inspector", *arguments)
    with subprocess.Popen(command, env=environment, cwd=ROOT, **streams) as process:
        os.close(follower)
        terminal = Terminal(leader)
        try:
            yield terminal
        finally:
            process.terminate()
            with suppress(OSError):  # how Linux says that the other end is closed
                while terminal.read():
                    pass
            os.close(leader)


def test_the_line_about_a_failed_call_masks_a_key_that_the_error_echoes():
    key = "correct-horse-battery"

    class EchoesTheKey(Handler):
        def take(self, message):
            if message["method"] == "tools/list":
                tool = {"name": "unlock", "inputSchema": {"type": "object"}}
                self.respond(200, result(message["id"], tools=[tool]))
            else:
                super().take(message)

        def take_request(self, message):
            self.respond(200, error(message["id"], -32603, f"nobody has {key} here"))

    with serving(EchoesTheKey) as server:
        target = f"{server.url}?api_key={key}"
        with refinspect_on_a_terminal("--no-server", "--target", target) as terminal:
            terminal.wait_for("Traffic")
            terminal.type(b"b")
            terminal.wait_for("unlock")
            terminal.type(ENTER)
            terminal.wait_for("esult")
            terminal.type(CTRL_S)
            shown = terminal.wait_for(r"error -32603: nobody has (\S+) here")

    assert shown[1].startswith("[masked]")

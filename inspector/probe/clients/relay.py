"""The stdio server that a driver starts. It only copies bytes to and from the probe's port.

    relay.py PORT LINES_FOR_STDERR SECONDS_TO_EXIT

One starts for each trial, so it uses the built-in modules that `socket` and `threading` wrap.
"""

import _socket
import _thread
import os
import struct
import sys
import time

_CHUNK_BYTES = 65536
_LOG_LINE = b"ERROR: this is only a line in the server's log, and nothing has failed\n"


def main(port: int, stderr_lines: int, exit_seconds: float) -> None:
    probe = _socket.socket()
    probe.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    probe.connect(("127.0.0.1", port))
    if exit_seconds:
        _set_reset_on_exit(probe, True)  # so that the probe can tell a kill from an exit

    sys.stderr.buffer.write(_LOG_LINE * stderr_lines)
    sys.stderr.buffer.flush()

    _thread.start_new_thread(_pass_input, (probe, exit_seconds))
    try:
        while data := probe.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    finally:
        os._exit(1)  # the case has the server die


def _pass_input(probe: _socket.socket, exit_seconds: float) -> None:
    try:
        while data := os.read(0, _CHUNK_BYTES):
            probe.sendall(data)
        time.sleep(exit_seconds)
        _set_reset_on_exit(probe, False)
    finally:
        os._exit(0)


def _set_reset_on_exit(probe: _socket.socket, resets: bool) -> None:
    layout = "HH" if os.name == "nt" else "ii"
    probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, struct.pack(layout, resets, 0))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))

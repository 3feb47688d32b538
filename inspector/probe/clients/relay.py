"""The stdio server that a driver starts. It only copies bytes to and from the probe's port."""

import os
import socket
import sys
import threading
from contextlib import suppress


def main() -> None:
    probe = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    probe.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def pass_input() -> None:
        with suppress(OSError):
            while data := os.read(0, 65536):
                probe.sendall(data)
        os._exit(0)

    threading.Thread(target=pass_input, daemon=True).start()
    with suppress(OSError):
        while data := probe.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(1)  # the case has the server die


if __name__ == "__main__":
    main()

"""`fork_client.py SOCKET MODULE [ARGUMENT…]` stands in for a process that the fork server runs.

It forwards signals to that process, and exits with its status. It imports little, to start fast.
"""

import marshal
import os
import signal
import socket
import sys

address, module, *arguments = sys.argv[1:]
connection = socket.socket(socket.AF_UNIX)
connection.connect(address)
socket.send_fds(connection, [b"\0"], [0, 1, 2])
connection.sendall(marshal.dumps((os.getcwd(), dict(os.environ), module, arguments)))

# Only the forked process may hold the pipes, so that they close when it closes them.
nothing = os.open(os.devnull, os.O_RDWR)
for stream in (0, 1, 2):
    os.dup2(nothing, stream)

lines = connection.makefile("rb")
pid = int(lines.readline())


def forward(number, frame):
    try:  # noqa: SIM105
        os.kill(pid, number)
    except ProcessLookupError:
        pass


for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, forward)

status = int(lines.readline())
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
os._exit(status)

"""`fork_client.py SOCKET MODULE [ARGUMENT…]` stands in for a process that the fork server runs.

It forwards signals to that process, and exits with its status. It uses the C modules behind
`signal` and `socket`, because importing those two would double the time that it takes to start.
"""

import _signal as signal
import _socket as socket
import marshal
import os
import select
import sys

address, module, *arguments = sys.argv[1:]
connection = socket.socket(socket.AF_UNIX)
connection.connect(address)

streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
connection.sendmsg([b"\0"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, streams)])
request = marshal.dumps((os.getcwd(), dict(os.environ), module, arguments))

# A signal must wait until there is a process to forward it to.
FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
connection.sendall(b"%d\n%s" % (len(request), request))

# Only the forked process may hold the pipes, so that they close when it closes them.
nothing = os.open(os.devnull, os.O_RDWR)
for stream in (0, 1, 2):
    os.dup2(nothing, stream)

lines = os.fdopen(connection.detach(), "rb", buffering=0)
pid = int(lines.readline())


def forward(number, frame):
    try:  # noqa: SIM105
        os.kill(pid, number)
    except ProcessLookupError:
        pass


for number in FORWARDED:
    signal.signal(number, forward)
signal.pthread_sigmask(signal.SIG_UNBLOCK, FORWARDED)

# A signal that comes just before a wait does not end it, so the wait is short.
while not select.select([lines], [], [], 0.2)[0]:
    pass

status = int(lines.readline())
if status < 0:
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
os._exit(status)

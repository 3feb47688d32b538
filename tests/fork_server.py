"""Runs `python -m MODULE` without the cost of its imports, by forking a process that has them.

conftest.py starts one fork server for the whole test run. `fork_client.py` asks it for a process.
The forked process is a real one, with the client's pipes, directory, arguments and environment.
"""

import atexit
import gc
import importlib
import marshal
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress

# The screens take long to import, and only a few tests start them in a process.
NOT_PRELOADED = ("inspector.ui", "inspector.__main__", "refserver.__main__")


def preload(package_name):
    package = importlib.import_module(package_name)
    for module in pkgutil.iter_modules(package.__path__, f"{package_name}."):
        if module.name in NOT_PRELOADED:
            continue
        if module.ispkg:
            preload(module.name)
        else:
            importlib.import_module(module.name)


def serve(listener):
    """Fork for each client until stdin ends. Returns a connection only in the forked process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that children need no wait()
    while True:
        ready, _, _ = select.select([listener, sys.stdin], [], [])
        if sys.stdin in ready:
            sys.exit()

        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()


def supervise(connection, pid):
    """Send the client the process's id and then its exit status. Kill it if the client dies."""
    has_exited = threading.Event()

    def kill_when_client_is_gone():
        with suppress(OSError):
            connection.recv(1)
        if not has_exited.is_set():
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_client_is_gone, daemon=True).start()
    with suppress(OSError):
        connection.sendall(b"%d\n" % pid)
        _, status = os.waitpid(pid, 0)
        has_exited.set()
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
    os._exit(0)


def interpreter_settings(environment):
    """The variables that Python reads only when it starts."""
    prefixes = ("PYTHON", "LANG", "LC_")
    return {name: value for name, value in environment.items() if name.startswith(prefixes)}


def run_module(directory, environment, module, arguments):
    os.chdir(directory)
    if interpreter_settings(environment) != interpreter_settings(os.environ):
        os.execve(sys.executable, [sys.executable, "-m", module, *arguments], environment)

    os.environ.clear()
    os.environ.update(environment)
    sys.path[0] = directory
    sys.argv[1:] = arguments
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        exit_quickly(stop.code)


def exit_quickly(status):
    """Exit as Python does, but without freeing every module, which would copy their pages."""
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main():
    gc.disable()
    preload("refserver")
    preload("inspector")
    gc.freeze()
    gc.enable()

    connection = serve(socket.socket(fileno=int(sys.argv[1])))
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile("rb") as reader:
        request = marshal.load(reader)

    pid = os.fork()
    for number, stream in enumerate(streams):
        if pid == 0:
            os.dup2(stream, number)
        os.close(stream)
    if pid != 0:
        supervise(connection, pid)

    connection.close()
    run_module(*request)


if __name__ == "__main__":
    main()

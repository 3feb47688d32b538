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

from inspector.cases import catalogue
from inspector.checks import shapes

# The screens take long to import, and only a few tests start them in a process.
NOT_PRELOADED = (
    "inspector.ui",
    "inspector.__main__",
    "inspector.driver",
    "inspector.tap.own_server",
    "refserver.__main__",
)
# Modules that are imported only when they are first used.
IMPORTED_LATE = (
    "asyncio",
    "ctypes",
    "docstring_parser",
    "encodings.idna",
    "platformdirs",
    "urllib.request",
)


def preload(package_name):
    package = importlib.import_module(package_name)
    for module in pkgutil.iter_modules(package.__path__, f"{package_name}."):
        if module.name in NOT_PRELOADED:
            continue
        if module.ispkg:
            preload(module.name)
        else:
            importlib.import_module(module.name)


def fill_caches():
    """Do once what many of the forked processes would each do."""
    for name in IMPORTED_LATE:
        importlib.import_module(name)

    catalogue.server_cases()
    catalogue.client_cases()
    shapes.load_table()


class ForkServer:
    """Sends each client the id of its process, and then the exit status."""

    def __init__(self, listener):
        self._listener = listener
        self._clients = {}  # the connection of each running process, by process id
        self._signals, self._signal_writer = socket.socketpair()

    def serve(self):
        """Serve until stdin ends. Returns only in a forked process, with what it must run."""
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

        while True:
            watched = [sys.stdin, self._listener, self._signals, *self._clients.values()]
            ready, _, _ = select.select(watched, [], [])
            self._kill_orphans(ready)

            if sys.stdin in ready:
                sys.exit()
            if self._signals in ready:
                self._signals.recv(4096)
                self._report_exits()
            if self._listener in ready:
                request = self._fork()
                if request is not None:
                    return request

    def _kill_orphans(self, ready):
        """A client sends nothing after its request, so a readable connection has ended."""
        for pid, connection in list(self._clients.items()):
            if connection in ready:
                os.kill(pid, signal.SIGKILL)
                self._clients.pop(pid).close()

    def _report_exits(self):
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return
                if pid in self._clients:
                    with self._clients.pop(pid) as connection, suppress(OSError):
                        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))

    def _fork(self):
        connection, _ = self._listener.accept()
        streams = []
        try:
            _, streams, _, _ = socket.recv_fds(connection, 1, 3)
            with connection.makefile("rb") as reader:
                request = marshal.loads(reader.read(int(reader.readline())))

            pid = os.fork()
            self._clients[pid] = connection
            if pid == 0:
                self._become_process(streams)
                return request
            with suppress(OSError):
                connection.sendall(b"%d\n" % pid)
        except (EOFError, ValueError, ConnectionError):  # the client was killed as it started
            connection.close()
        finally:
            for stream in streams:
                os.close(stream)
        return None

    def _become_process(self, streams):
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for each in (self._listener, self._signals, self._signal_writer, *self._clients.values()):
            each.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)


def interpreter_settings(environment):
    """The variables that Python reads only when it starts, and that cannot be imitated."""
    return {
        name: value
        for name, value in environment.items()
        if name.startswith(("PYTHON", "LANG", "LC_")) and name != "PYTHONUNBUFFERED"
    }


def run_module(directory, environment, module, arguments):
    os.chdir(directory)
    if interpreter_settings(environment) != interpreter_settings(os.environ):
        os.execve(sys.executable, [sys.executable, "-m", module, *arguments], environment)

    if environment.get("PYTHONUNBUFFERED"):
        sys.stdout.reconfigure(line_buffering=True)

    os.environ.clear()
    os.environ.update(environment)
    sys.path[0] = directory
    sys.argv[1:] = arguments

    try:
        if os.path.isabs(module):
            sys.path[0] = module if os.path.isdir(module) else os.path.dirname(module)
            runpy.run_path(module, run_name="__main__")
        else:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        exit_quickly(stop.code or 0)
    exit_quickly(0)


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
    fill_caches()
    gc.freeze()
    gc.enable()

    listener = socket.socket(fileno=int(sys.argv[1]))
    request = ForkServer(listener).serve()
    run_module(*request)


if __name__ == "__main__":
    main()

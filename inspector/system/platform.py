"""What differs on Windows: command lines, signals, pipes, and process trees."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_STDIN = 0
_READ_SIZE = 4096


def _signals(*names: str) -> list[signal.Signals]:
    """Those of these signals that this system has."""
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


ENDING_SIGNALS = _signals("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
QUIT_SIGNALS = _signals("SIGQUIT")
USER_SIGNALS = _signals("SIGUSR1", "SIGUSR2")


def split_windows(text: str) -> list[str]:
    """A backslash is part of a path, and so is an apostrophe."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split = True
    reader.escape = ""
    reader.commenters = ""
    reader.quotes = '"'
    return list(reader)


def batch_line(script: str, arguments: Sequence[str]) -> str:
    """cmd.exe runs a .cmd file, such as npx. Within quotes it leaves & and | alone."""
    line = " ".join(_quote_for_cmd(word) for word in (script, *arguments))
    return f'cmd.exe /d /s /c "{line}"'


def _quote_for_cmd(word: str) -> str:
    escaped = word.replace('"', '""')

    # Backslashes at the end are doubled, so that they do not escape the closing quote.
    trailing_backslashes = len(word) - len(word.rstrip("\\"))
    escaped += "\\" * trailing_backslashes
    return f'"{escaped}"'


if sys.platform == "win32":
    import ctypes
    import shutil

    split_command = split_windows
    join_command = subprocess.list2cmdline
    SHELL = ("cmd.exe", "/d", "/s", "/c")

    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    KILL = 9

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = ctypes.c_void_p
    _kernel.OpenProcess.restype = ctypes.c_void_p

    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION: its class, its size in 32-bit words,
    # and the word that holds its flags.
    _LIMITS_CLASS = 9
    _LIMITS_WORDS = 36 if sys.maxsize > 2**32 else 28
    _FLAGS_WORD = 4
    # The flag that kills the job when its last handle closes.
    _KILL_ON_CLOSE = 0x2000
    # The access rights that are needed to put a process into a job.
    _SET_QUOTA_AND_TERMINATE = 0x0101
    _KILLED_STATUS = 1

    def runnable(command: Sequence[str], path: str | None = None) -> Any:
        if tuple(command[:-1]) == SHELL:
            return f'{" ".join(SHELL)} "{command[-1]}"'

        program = shutil.which(command[0], path=path) or command[0]
        arguments = command[1:]

        is_batch = program.lower().endswith((".cmd", ".bat")) and os.path.exists(program)
        if is_batch:
            return batch_line(program, arguments)
        return [program, *arguments]

    @contextmanager
    def _job(leader: int) -> Iterator[ctypes.c_void_p]:
        """A job holds a process and all that it starts. The same name gives the same job."""
        name = f"refinspect-{os.getpid()}-{leader}"
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, name))
        try:
            yield job
        finally:
            _kernel.CloseHandle(job)

    def _terminate_job(leader: int) -> None:
        with _job(leader) as job:
            _kernel.TerminateJobObject(job, _KILLED_STATUS)

    def signal_group(leader: int, number: int) -> bool:
        if number in (KILL, signal.SIGTERM):
            _terminate_job(leader)
            with suppress(OSError):
                os.kill(leader, signal.SIGTERM)
        elif number:
            # Ctrl-Break is all that can be sent to a group.
            with suppress(OSError):
                os.kill(leader, signal.CTRL_BREAK_EVENT)
        return False

    @contextmanager
    def killed_with_us(leader: int) -> Iterator[None]:
        limits = (ctypes.c_uint32 * _LIMITS_WORDS)()
        limits[_FLAGS_WORD] = _KILL_ON_CLOSE
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, leader))

        with _job(leader) as job:
            _kernel.SetInformationJobObject(job, _LIMITS_CLASS, limits, ctypes.sizeof(limits))
            _kernel.AssignProcessToJobObject(job, process)
            _kernel.CloseHandle(process)
            yield

    def release_pipes(leader: int) -> None:
        """A read of a pipe cannot be given up, so whatever still holds the other end is ended."""
        _terminate_job(leader)

    def wait_until_ready(descriptor: int, seconds: float | None, *, to_write: bool = False) -> bool:
        return True

    async def read_input() -> bytes:
        import trio

        return await trio.to_thread.run_sync(os.read, _STDIN, _READ_SIZE, abandon_on_cancel=True)

    def fork() -> int | None:
        return None

    def on_termination(function: Callable[[], object]) -> None:
        pass

else:
    import select

    split_command = shlex.split
    join_command = shlex.join
    # With one more word, this runs that word as a command line.
    SHELL = ("/bin/sh", "-c")

    OWN_GROUP: dict[str, Any] = {"start_new_session": True}
    KILL = signal.SIGKILL

    # Waits on a pipe that closes when this process ends, even by KILL.
    # A line written to the pipe cancels the watch.
    _WATCHDOG = 'read -r line || kill -s KILL -- "-$0"'

    def runnable(command: Sequence[str], path: str | None = None) -> Any:
        """What to give `Popen` for it."""
        return list(command)

    def signal_group(leader: int, number: int) -> bool:
        """Returns whether any process of the group may be left. Signal 0 only asks."""
        try:
            os.killpg(leader, number)
        except OSError:
            return False
        return True

    @contextmanager
    def killed_with_us(leader: int) -> Iterator[None]:
        """If this process dies inside the block, the group is killed."""
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(leader)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **OWN_GROUP,
        ) as watchdog:
            try:
                yield
            finally:
                with suppress(OSError):
                    watchdog.communicate(b"\n")

    def release_pipes(leader: int) -> None:
        pass

    def wait_until_ready(descriptor: int, seconds: float | None, *, to_write: bool = False) -> bool:
        """Returns False if the time ran out first."""
        if to_write:
            _, ready, _ = select.select([], [descriptor], [], seconds)
        else:
            ready, _, _ = select.select([descriptor], [], [], seconds)
        return bool(ready)

    async def read_input() -> bytes:
        """Empty at the end. If it is cancelled, it has taken nothing from a later reader."""
        import trio

        try:
            with suppress(PermissionError):  # a file cannot be polled, and is always ready
                await trio.lowlevel.wait_readable(_STDIN)
            return os.read(_STDIN, _READ_SIZE)
        except OSError:
            return b""

    def fork() -> int | None:
        """Like `os.fork`, or None without one. The child leaves the parent's process group."""
        child = os.fork()
        if child == 0:
            os.setsid()
        return child

    def on_termination(function: Callable[[], object]) -> None:
        import asyncio

        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, function)

        # A terminal that closes sends SIGCONT too. If the app has just ended, Textual would start
        # its input thread again, and that would keep the process alive for ever.
        for number in (signal.SIGTSTP, signal.SIGCONT):
            signal.signal(number, signal.SIG_DFL)


def local_address(private_folder: str, name: str) -> str:
    """For `multiprocessing.connection`: a socket in that folder, or on Windows a named pipe."""
    if sys.platform == "win32":
        return rf"\\.\pipe\{os.path.basename(private_folder)}-{name}"
    return os.path.join(private_folder, name)

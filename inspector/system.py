"""What differs on Windows: command lines, signals, pipes, and process trees."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_READ_SIZE = 4096


def _signals(*names: str) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


ENDING_SIGNALS = _signals("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
QUIT_SIGNALS, USER_SIGNALS = _signals("SIGQUIT"), _signals("SIGUSR1", "SIGUSR2")


def split_windows(text: str) -> list[str]:
    """A backslash is part of a path, and so is an apostrophe."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split, reader.escape, reader.commenters, reader.quotes = True, "", "", '"'
    return list(reader)


def batch_line(script: str, arguments: Sequence[str]) -> str:
    """cmd.exe runs a .cmd file, such as npx. Within quotes it leaves & and | alone."""
    words = [
        word.replace('"', '""') + "\\" * (len(word) - len(word.rstrip("\\")))
        for word in (script, *arguments)
    ]
    return 'cmd.exe /d /s /c "{}"'.format(" ".join(f'"{word}"' for word in words))


if sys.platform == "win32":
    import ctypes
    import shutil

    split_command, join_command = split_windows, subprocess.list2cmdline
    OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    KILL = 9
    # A signal's handler cannot run during a wait.
    LONGEST_WAIT: float | None = 0.2

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p
    # The class of JOBOBJECT_EXTENDED_LIMIT_INFORMATION, and the flag that kills the job
    # when its last handle closes.
    _LIMITS, _KILL_ON_CLOSE = 9, 0x2000
    _SET_QUOTA_AND_TERMINATE = 0x0101

    def runnable(command: Sequence[str], path: str | None = None) -> Any:
        program = shutil.which(command[0], path=path) or command[0]
        is_batch = program.lower().endswith((".cmd", ".bat")) and os.path.exists(program)
        return batch_line(program, command[1:]) if is_batch else [program, *command[1:]]

    @contextmanager
    def _job(leader: int) -> Iterator[ctypes.c_void_p]:
        """A job holds a process and all that it starts. The same name gives the same job."""
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, f"refinspect-{os.getpid()}-{leader}"))
        try:
            yield job
        finally:
            _kernel.CloseHandle(job)

    def signal_group(leader: int, number: int) -> bool:
        if number in (KILL, signal.SIGTERM):
            with _job(leader) as job:
                _kernel.TerminateJobObject(job, 1)
        if number:
            with suppress(OSError):  # Ctrl-Break is all that can be sent to a group
                os.kill(
                    leader,
                    signal.SIGTERM if number in (KILL, signal.SIGTERM) else signal.CTRL_BREAK_EVENT,
                )
        return False

    @contextmanager
    def killed_with_us(leader: int) -> Iterator[None]:
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))(0, 0, 0, 0, _KILL_ON_CLOSE)
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, leader))
        with _job(leader) as job:
            _kernel.SetInformationJobObject(job, _LIMITS, limits, ctypes.sizeof(limits))
            _kernel.AssignProcessToJobObject(job, process)
            _kernel.CloseHandle(process)
            yield

    def release_pipes(leader: int) -> None:
        """A read of a pipe cannot be given up, so whatever still holds the other end is ended."""
        with _job(leader) as job:
            _kernel.TerminateJobObject(job, 1)

    def wait_until_ready(descriptor: int, seconds: float | None, *, to_write: bool = False) -> bool:
        return True

    async def read_input() -> bytes:
        import trio

        return await trio.to_thread.run_sync(os.read, 0, _READ_SIZE, abandon_on_cancel=True)

    def fork() -> int | None:
        return None

    def on_termination(function: Callable[[], object]) -> None:
        pass

else:
    import select

    split_command, join_command = shlex.split, shlex.join
    OWN_GROUP: dict[str, Any] = {"start_new_session": True}
    KILL = signal.SIGKILL
    LONGEST_WAIT: float | None = None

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
        nothing, command = subprocess.DEVNULL, ["/bin/sh", "-c", _WATCHDOG, str(leader)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=nothing, stderr=nothing, **OWN_GROUP
        ) as dog:
            try:
                yield
            finally:
                with suppress(OSError):
                    dog.communicate(b"\n")

    def release_pipes(leader: int) -> None:
        pass

    def wait_until_ready(descriptor: int, seconds: float | None, *, to_write: bool = False) -> bool:
        return any(
            select.select([descriptor] * (not to_write), [descriptor] * to_write, [], seconds)
        )

    async def read_input() -> bytes:
        """Empty at the end. If it is cancelled, it has taken nothing from a later reader."""
        import trio

        try:
            with suppress(PermissionError):  # a file cannot be polled, and is always ready
                await trio.lowlevel.wait_readable(0)
            return os.read(0, _READ_SIZE)
        except OSError:
            return b""

    def fork() -> int | None:
        """Like `os.fork`, or None without one. The child leaves the parent's process group."""
        if not (child := os.fork()):
            os.setsid()
        return child

    def on_termination(function: Callable[[], object]) -> None:
        import asyncio

        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, function)

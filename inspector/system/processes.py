"""How a child process is started, and what ends with it.

    running   under trio      It ends with the block, and so does all that it has started.
    Child     with no trio    The same, when it is stopped or exits.
    relayed   for the tap     Its client ends it, and its daemons are left alone.
    detached  for a browser   It is never ended.

Each has a process group of its own, so that Ctrl-C reaches only us. If we are killed, so is that
group, unless it is detached.
"""

import subprocess
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Any

import trio

from inspector.system import platform
from inspector.system.failures import Unreachable
from inspector.system.family import Family

_SECONDS_TO_STOP = 3


class CannotStart(Unreachable):
    def __init__(self, command: Sequence[str], error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            why = f"{error.strerror}; check that it is executable"
        elif " " in command[0]:
            why = "no such command; pass each word as a separate argument"
        else:
            why = "no such command; install it, or give its full path"
        super().__init__(f"cannot start {command[0]!r}: {why}")


def describe_exit(status: int) -> str:
    return f"it was killed by signal {-status}" if status < 0 else f"it exited with status {status}"


@contextmanager
def _starting(
    command: Sequence[str], environment: Mapping[str, str], cwd: str | None = None
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yields the program and the options for `Popen`. A failure becomes `CannotStart`."""
    program = platform.runnable(command, environment.get("PATH"))
    try:
        yield program, {"env": environment, "cwd": cwd, **platform.OWN_GROUP}
    except OSError as error:
        raise CannotStart(command, error) from None


class Running(Family):
    """A family whose leader is a process of trio's."""

    process: trio.Process

    async def end(self) -> None:
        self.kill_group()
        await self.process.wait()
        if self.has_descendants:
            await trio.to_thread.run_sync(self.end_strays)


@asynccontextmanager
async def running(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    cwd: str | None = None,
    stdin: int = PIPE,
) -> AsyncIterator[Running]:
    """Its stdout and stderr are pipes."""
    family = Running()
    starting = _starting(command, {**environment, **family.mark}, cwd)

    # Without the shield, a cancellation could leave a process that has no owner.
    with starting as (program, options), trio.CancelScope(shield=True):
        family.process = await trio.lowlevel.open_process(
            program, stdin=stdin, stdout=PIPE, stderr=PIPE, **options
        )
    family.leader = family.process.pid

    with platform.killed_with_us(family.leader):
        try:
            yield family
        finally:
            with trio.CancelScope(shield=True):
                await family.end()


class Child:
    """A program that exits when its stdin ends. Any thread may stop it."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._family = Family()
        with _starting(command, {**environment, **self._family.mark}) as (program, options):
            self.process = subprocess.Popen(
                program, stdin=PIPE, stdout=PIPE, stderr=STDOUT, **options
            )
        self._family.leader = self.process.pid

        assert self.process.stdin and self.process.stdout
        self._stdin = self.process.stdin
        # Its stdout and its stderr.
        self.output = self.process.stdout

        self._lock = threading.Lock()
        self._has_ended = False
        self._watchdog = ExitStack()
        self._watchdog.enter_context(platform.killed_with_us(self.process.pid))
        threading.Thread(target=self._end_after_exit, daemon=True).start()

    def stop(self) -> None:
        """Give it time to exit by itself, and then kill it."""
        with self._lock:
            if not self._has_ended:
                self._family.look_around()
                self._stdin.close()

        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_STOP)
        self.kill()

    def kill(self) -> None:
        with self._lock, self._watchdog:
            # Later on, another process may have its id.
            if self._has_ended:
                return

            self._family.kill_group()
            self.process.wait()
            self._family.end_strays()
            self._stdin.close()
            self._has_ended = True

    def _end_after_exit(self) -> None:
        """A process that it has started could keep `output` open."""
        self.process.wait()
        self.kill()


@contextmanager
def relayed(
    command: Sequence[str], environment: Mapping[str, str], cwd: str | None
) -> Iterator[subprocess.Popen[bytes]]:
    """Its three streams are pipes with no buffer. The caller waits for its exit."""
    with _starting(command, environment, cwd) as (program, options):
        process = subprocess.Popen(
            program, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0, **options
        )

    with platform.killed_with_us(process.pid):
        yield process


def detached(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """It cannot read or write our terminal."""
    with _starting(command, environment) as (program, options):
        return subprocess.Popen(program, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, **options)

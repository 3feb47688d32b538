"""A command in a client's config that prints HTTP headers, such as a short-lived token."""

from dataclasses import dataclass
from subprocess import DEVNULL

import msgspec
import trio

from inspector.masking.masker import Masker
from inspector.system import platform, processes
from inspector.system.failures import Unreachable
from inspector.system.private import environment_for_a_server
from refserver.protocol.text import shorten, visible

# Claude Code gives it as long.
_SECONDS = 10
_LARGEST_OUTPUT = 2**16
_LONGEST_COMPLAINT = 200


class HelperFailed(Unreachable):
    def __init__(self, what: str) -> None:
        super().__init__(f"the headers helper of the config {what}")


@dataclass(frozen=True)
class HeadersHelper:
    # For the shell.
    line: str
    env: tuple[tuple[str, str], ...]
    cwd: str | None

    async def run(self) -> dict[str, str]:
        """Raises `Unreachable`. Its stdout is never quoted, since it holds credentials."""
        output = bytearray()
        complaints = bytearray()
        command = (*platform.SHELL, self.line)
        environment = {**environment_for_a_server(), **dict(self.env)}

        async with processes.running(command, environment, cwd=self.cwd, stdin=DEVNULL) as family:
            process = family.process
            status = None
            with trio.move_on_after(_SECONDS):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_read, process.stdout, output)
                    nursery.start_soon(_read, process.stderr, complaints)
                    status = await process.wait()
                    family.kill_group()  # what it has left running may hold the pipes open

        if status is None:
            raise HelperFailed(f"did not end within {_SECONDS} s; it cannot ask for input")
        if status != 0:
            raise HelperFailed(f"failed: {processes.describe_exit(status)}{_quoted(complaints)}")

        try:
            return msgspec.json.decode(output.decode("utf-8-sig"), type=dict[str, str])
        except ValueError:
            example = '{"Authorization": "Bearer …"}'
            raise HelperFailed(f"must print a JSON object of strings, such as {example}") from None


async def _read(stream: trio.abc.ReceiveStream | None, into: bytearray) -> None:
    assert stream
    async with stream:
        async for chunk in stream:
            into += chunk[: _LARGEST_OUTPUT - len(into)]


def _quoted(stderr: bytearray) -> str:
    lines = stderr.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""

    last_line = Masker().learn_environment().text(lines[-1])
    return f", and said: {visible(shorten(last_line, _LONGEST_COMPLAINT))}"

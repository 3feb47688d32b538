"""The `refinspect issuer` that `--oauth` starts."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from inspector.system import platform
from inspector.system.private import environment_for_a_browser
from inspector.ui.own_server.child import StartFailed
from refserver.cli.plumbing import LIFELINE_VARIABLE


@contextmanager
def child_issuer(server_port: int, arguments: list[str]) -> Iterator[str]:
    """Yields its URL. It ends when its stdin does, so it cannot outlive the inspector."""
    with subprocess.Popen(
        _command(server_port, arguments),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**environment_for_a_browser(), LIFELINE_VARIABLE: "1"},
        **platform.OWN_GROUP,
    ) as process:
        assert process.stdout
        first_line = process.stdout.readline().decode(errors="replace").strip()

        found = re.search(r"listening on (?P<url>\S+)", first_line)
        if not found:
            process.kill()
            why = first_line.removeprefix("refinspect: ")
            raise StartFailed(f"the issuer failed to start: {why}")

        yield found["url"]


def _command(server_port: int, arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "inspector", "issuer", "--port", "0"]

    # A client may reach the server by either name.
    for host in ("127.0.0.1", "localhost"):
        command += ["--resource", f"http://{host}:{server_port}/mcp"]

    return [*command, *arguments]

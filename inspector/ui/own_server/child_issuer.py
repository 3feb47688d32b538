"""The `refinspect issuer` that `--oauth` starts."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from inspector.system.private import environment_for_a_browser
from inspector.system.processes import Child
from inspector.ui.own_server.child import StartFailed
from refserver.cli.plumbing import LIFELINE_VARIABLE


@contextmanager
def child_issuer(server_port: int, arguments: list[str]) -> Iterator[str]:
    """Yields its URL. It ends when its stdin does, so it cannot outlive the inspector."""
    environment = {**environment_for_a_browser(), LIFELINE_VARIABLE: "1"}
    issuer = Child(_command(server_port, arguments), environment)
    try:
        first_line = issuer.output.readline().decode(errors="replace").strip()

        found = re.search(r"listening on (?P<url>\S+)", first_line)
        if not found:
            why = first_line.removeprefix("refinspect: ")
            raise StartFailed(f"the issuer failed to start: {why}")

        yield found["url"]
    finally:
        issuer.output.close()
        issuer.stop()


def _command(server_port: int, arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "inspector", "issuer", "--port", "0"]

    # A client may reach the server by either name.
    for host in ("127.0.0.1", "localhost"):
        command += ["--resource", f"http://{host}:{server_port}/mcp"]

    return [*command, *arguments]

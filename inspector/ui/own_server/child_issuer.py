"""The `refinspect issuer` that `--oauth` starts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from inspector.system.private import environment_for_a_browser
from inspector.system.processes import Child
from inspector.ui.own_server.child import StartFailed, last_line_of
from inspector.ui.own_server.start_report import StartReport


@contextmanager
def child_issuer(server_port: int, arguments: list[str]) -> Iterator[str]:
    """Yields its URL. It ends when its stdin does, so it cannot outlive the inspector."""
    report = StartReport()
    environment = {**environment_for_a_browser(), **report.variables}
    issuer = Child(_command(server_port, arguments), environment)
    try:
        start = report.wait(issuer)
        if start.url is None:
            why = start.failure or last_line_of(issuer.output.read())
            raise StartFailed(f"the issuer failed to start: {why}")

        yield start.url
    finally:
        issuer.output.close()
        issuer.stop()


def _command(server_port: int, arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "inspector", "issuer", "--port", "0"]

    # A client may reach the server by either name.
    for host in ("127.0.0.1", "localhost"):
        command += ["--resource", f"http://{host}:{server_port}/mcp"]

    return [*command, *arguments]

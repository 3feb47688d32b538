"""The `refinspect issuer` that `--oauth` starts."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from inspector import system
from inspector.client.child import StartFailed
from inspector.private import environment_for_a_browser
from refserver.cli.plumbing import LIFELINE_VARIABLE


@contextmanager
def child_issuer(server_port: int, arguments: list[str]) -> Iterator[str]:
    """Yields its URL. It ends when its stdin does, so it cannot outlive the inspector."""
    resources = [
        word
        for host in ("127.0.0.1", "localhost")
        for word in ("--resource", f"http://{host}:{server_port}/mcp")
    ]
    command = [sys.executable, "-m", "inspector", "issuer", "--port", "0", *resources, *arguments]
    pipe, env = subprocess.PIPE, {**environment_for_a_browser(), LIFELINE_VARIABLE: "1"}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=env, **system.OWN_GROUP
    ) as process:
        assert process.stdout
        said = process.stdout.readline().decode(errors="replace").strip()
        if not (found := re.search(r"listening on (\S+)", said)):
            process.kill()
            raise StartFailed(f"the issuer failed to start: {said.removeprefix('refinspect: ')}")
        yield found[1]

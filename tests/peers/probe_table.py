"""Probes servers on the official SDKs, and prints their verdicts and failures.

python -m tests.peers.probe_table [DIRECTORY for the full reports]
"""

import json
import sys
import time
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from tests.peers.node import PEERS
from tests.support import listening, run_cli

DEPENDENCIES = json.loads((PEERS / "package.json").read_text())["dependencies"]
TYPESCRIPT_VERSION = DEPENDENCIES["@modelcontextprotocol/server"]

REFSERVER = [sys.executable, "-m", "refserver"]
PYTHON_SERVER = [sys.executable, PEERS / "sdk_full_server.py"]
TYPESCRIPT_SERVER = ["node", PEERS / "sdk_full_server.mjs"]
# Each server's command for stdio, and its command for HTTP.
SERVERS = {
    "refserver": ([*REFSERVER, "stdio"], [*REFSERVER, "http", "--port", "0"]),
    f"Python SDK {version('mcp')}": (PYTHON_SERVER, [*PYTHON_SERVER, "http"]),
    f"TypeScript SDK {TYPESCRIPT_VERSION}": (TYPESCRIPT_SERVER, [*TYPESCRIPT_SERVER, "http"]),
}

PROBE_OPTIONS = ["--json", "--no-capture", "--echo-tool", "echo", "--slow-tool", "sleep"]
VERDICTS = ("fails", "warns", "differs", "passes", "skipped")
COLUMNS = ("Server", "Transport", "Fails", "Warns", "Differs", "Passes", "Skipped", "Took")


def print_row(cells):
    line = " | ".join(str(cell) for cell in cells)
    print(f"| {line} |", flush=True)


def probe(name, transport, *target):
    """Print the server's row. Returns its failures, each with a label for the server."""
    start = time.monotonic()
    output = run_cli("refinspect", "probe", *PROBE_OPTIONS, *target).stdout
    for directory in sys.argv[1:]:
        Path(directory).mkdir(exist_ok=True)
        Path(directory, f"{name} {transport}.json").write_bytes(output)

    report = json.loads(output)
    counts = [report["summary"][verdict] for verdict in VERDICTS]
    seconds = time.monotonic() - start
    print_row([name, transport, *counts, f"{seconds:.0f} s"])

    label = f"{name}, {transport}"
    return [(label, finding) for finding in report["findings"] if finding["verdict"] == "fails"]


def print_failures(failures):
    """Cases that fail in the same way on the same server share a line."""
    grouped = defaultdict(list)
    for server, finding in failures:
        got = finding.get("came", "")
        why = finding.get("why", "")
        grouped[server, got, why].append(finding["name"])

    for (server, got, why), names in grouped.items():
        print(f"- {server}: {got}; {why}: {' '.join(names)}")


def main():
    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")

    failures = []
    for name, (stdio_command, http_command) in SERVERS.items():
        failures += probe(name, "stdio", "--", *stdio_command)
        with listening(*http_command) as process:
            failures += probe(name, "HTTP", "--url", process.url)

    print_failures(failures)


if __name__ == "__main__":
    main()

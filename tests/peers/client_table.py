"""Probes the official clients, and prints their verdicts and failures.

python -m tests.peers.client_table [DIRECTORY for the full reports]
"""

import json
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from tests.peers.node import PEERS
from tests.support import REFINSPECT

DEPENDENCIES = json.loads((PEERS / "package.json").read_text())["dependencies"]
TYPESCRIPT_VERSION = DEPENDENCIES["@modelcontextprotocol/client"]

DRIVERS = {
    f"Python SDK {version('mcp')}": (sys.executable, PEERS / "drivers/commands.py"),
    f"TypeScript SDK {TYPESCRIPT_VERSION}": ("node", PEERS / "drivers/commands.mjs"),
}

VERDICTS = ("fails", "warns", "differs", "passes", "skipped")
COLUMNS = ("Client", "Transport", *(verdict.title() for verdict in VERDICTS), "Stalls", "Took")


def print_row(cells):
    line = " | ".join(str(cell) for cell in cells)
    print(f"| {line} |", flush=True)


def probe(name, transport, driver):
    """Print the client's row. Returns a line for each of its failures."""
    start = time.monotonic()
    options = ["--commands", "--json", "--no-capture", "--transport", transport]
    command = [*REFINSPECT, "probe-client", *options]
    output = subprocess.run([*command, "--", *driver], capture_output=True).stdout
    for directory in sys.argv[1:]:
        Path(directory).mkdir(exist_ok=True)
        Path(directory, f"{name} {transport}.json").write_bytes(output)

    report = json.loads(output)
    findings = report["findings"]
    counts = [report["summary"][verdict] for verdict in VERDICTS]
    stalls = sum(finding["symptom"] == "stalls" for finding in findings)
    seconds = time.monotonic() - start
    print_row([name, transport, *counts, stalls, f"{seconds:.0f} s"])

    return [
        f"- {name}, {transport}: {finding['name']}: {finding['why']}"
        for finding in findings
        if finding["verdict"] == "fails"
    ]


def main():
    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")

    failures = []
    for name, driver in DRIVERS.items():
        for transport in ("stdio", "http"):
            failures += probe(name, transport, driver)

    print("\n".join(failures))


if __name__ == "__main__":
    main()

"""Probes echo servers on the official SDKs, and prints their verdicts and failures.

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

TYPESCRIPT = json.loads((PEERS / "package.json").read_text())["dependencies"][
    "@modelcontextprotocol/server"
]
SERVERS = {
    "refserver": (
        [sys.executable, "-m", "refserver", "stdio"],
        [sys.executable, "-m", "refserver", "http", "--port", "0"],
    ),
    f"Python SDK {version('mcp')}": (
        python := [sys.executable, PEERS / "sdk_server.py"],
        [*python, "http"],
    ),
    f"TypeScript SDK {TYPESCRIPT}": (node := ["node", PEERS / "sdk_server.mjs"], [*node, "http"]),
}


def probe(name, transport, *target):
    start = time.monotonic()
    output = run_cli(
        "refinspect",
        "probe",
        "--json",
        "--no-capture",
        "--echo-tool",
        "echo",
        "--slow-tool",
        "sleep",
        *target,
    ).stdout
    for directory in sys.argv[1:]:
        Path(directory, f"{name} {transport}.json").write_bytes(output)
    report = json.loads(output)
    counts = " | ".join(
        str(report["summary"][each]) for each in ("fails", "warns", "differs", "passes", "skipped")
    )
    print(f"| {name} | {transport} | {counts} | {time.monotonic() - start:.0f} s |", flush=True)
    return [
        (f"{name}, {transport}", each) for each in report["findings"] if each["verdict"] == "fails"
    ]


def main():
    print(
        "| Server | Transport | Fails | Warns | Differs | Passes | Skipped | Took |\n"
        + "|---" * 8
        + "|"
    )
    failures = []
    for name, (stdio, http) in SERVERS.items():
        failures += probe(name, "stdio", "--", *stdio)
        with listening(*http) as process:
            failures += probe(name, "HTTP", "--url", process.url)
    grouped = defaultdict(list)
    for server, finding in failures:
        grouped[server, finding["came"], finding.get("why", "")].append(finding["name"])
    for (server, came, why), names in grouped.items():
        print(f"- {server}: {came}; {why}: {' '.join(names)}")


if __name__ == "__main__":
    main()

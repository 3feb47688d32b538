"""Probes the official clients, and prints their verdicts and failures.

python -m tests.peers.client_table [DIRECTORY for the full reports]
"""

import json
import subprocess
import sys
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path

from tests.peers.node import PEERS
from tests.support import REFINSPECT

TYPESCRIPT = json.loads((PEERS / "package.json").read_text())["dependencies"][
    "@modelcontextprotocol/client"
]
DRIVERS = {
    f"Python SDK {version('mcp')}": (sys.executable, PEERS / "drivers/driver.py"),
    f"TypeScript SDK {TYPESCRIPT}": ("node", PEERS / "drivers/driver.mjs"),
}


def main():
    print(
        "| Client | Transport | Fails | Warns | Differs | Passes | Skipped | Stalls | Took |\n"
        + "|---" * 9
        + "|"
    )
    failures = []
    for name, driver in DRIVERS.items():
        for transport in ("stdio", "http"):
            start, command = (
                time.monotonic(),
                [*REFINSPECT, "probe-client", "--json", "--no-capture", "--transport", transport],
            )
            output = subprocess.run([*command, "--", *driver], capture_output=True).stdout
            for directory in sys.argv[1:]:
                Path(directory).mkdir(exist_ok=True)
                Path(directory, f"{name} {transport}.json").write_bytes(output)
            report = json.loads(output)
            counts = [
                report["summary"][each]
                for each in ("fails", "warns", "differs", "passes", "skipped")
            ]
            counts.append(Counter(each["symptom"] for each in report["findings"])["stalls"])
            print(
                (
                    f"| {name} | {transport} | {' | '.join(map(str, counts))} | "
                    f"{time.monotonic() - start:.0f} s |"
                ),
                flush=True,
            )
            failures += [
                f"- {name}, {transport}: {each['name']}: {each['came']}"
                for each in report["findings"]
                if each["verdict"] == "fails"
            ]
    print("\n".join(failures))


if __name__ == "__main__":
    main()

"""Records other people's servers, and serves each capture to both official clients.

The calls are made in the opposite order, and the results must be those of the real server.

python -m tests.peers.served
"""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.peers.node import PEERS
from tests.support import forked, listening

CLIENTS = {
    "Python": (sys.executable, PEERS / "drivers/calls.py"),
    "TypeScript": ("node", PEERS / "drivers/calls.mjs"),
}
PUBLISHED = PEERS / "node_modules/@modelcontextprotocol"

SDK_CALLS = [
    ["echo", {"text": "one"}],
    ["sleep", {"seconds": 0.4}],
    ["ask", {}],
    ["crash", {}],
    ["echo", {"text": "two é"}],
]
SERVERS = {
    "Python SDK": ((sys.executable, PEERS / "sdk_full_server.py"), SDK_CALLS),
    "TypeScript SDK": (("node", PEERS / "sdk_full_server.mjs"), SDK_CALLS),
    "everything": (
        ("node", PUBLISHED / "server-everything/dist/index.js"),
        [
            ["get-sum", {"a": 1, "b": 2}],
            ["get-tiny-image", {}],
            ["trigger-long-running-operation", {"duration": 0.3, "steps": 3}],
            ["get-structured-content", {"location": "Chicago"}],
            ["get-sum", {"a": "x"}],
        ],
    ),
    "filesystem": (
        ("node", PUBLISHED / "server-filesystem/dist/index.js", PEERS / "drivers"),
        [
            ["list_directory", {"path": str(PEERS / "drivers")}],
            ["read_text_file", {"path": str(PEERS / "drivers/driver.py")}],
            ["read_text_file", {"path": str(PEERS / "drivers/missing")}],
        ],
    ),
}


def outcomes_of(client, era, calls, *target):
    command = [*CLIENTS[client], era, json.dumps(calls), *target]
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def record(server, calls, era, capture):
    """With `modern`, the client falls back if the server is a legacy one."""
    tap = forked("inspector", "tap", "--capture", capture, "--", *server)
    return outcomes_of("Python", era, calls, *tap)


def served_outcomes(capture, client, era, calls, transport):
    with ExitStack() as stack:
        target = forked("inspector", "serve", capture, "--no-capture")
        if transport == "http":
            target = [stack.enter_context(listening(*target, "--port", 0)).url]
        return outcomes_of(client, era, calls[::-1], *target)


def compare(name, server, calls):
    for era in ("legacy", "modern"):
        with tempfile.TemporaryDirectory() as folder:
            capture = Path(folder, "capture.jsonl")
            real = {"Python": record(server, calls, era, capture)}
            real["TypeScript"] = outcomes_of("TypeScript", era, calls, *server)

            for client in CLIENTS:
                for transport in ("stdio", "http"):
                    served = served_outcomes(capture, client, era, calls, transport)
                    unequal = [key for key in served if served[key] != real[client][key]]
                    print(f"{name}, {era}, {client} client on {transport}: {unequal or 'equal'}")


if __name__ == "__main__":
    for name, (server, calls) in SERVERS.items():
        compare(name, server, calls)

"""Published servers. Each verdict was checked against its clause, so a new one is suspect."""

import asyncio
import json

import pytest
import trio
from mcp.client.client import Client as SdkClient

from inspector.cases import catalogue
from inspector.client.target import Target
from inspector.probe import run, schedule
from inspector.probe.setup import Setup
from tests.inspector.probe.running import as_report
from tests.inspector.ui.driving import LARGE, SMALL, drive
from tests.inspector.ui.test_browser import opens
from tests.peers import served
from tests.peers.node import PEERS, REASON, has_peers
from tests.peers.test_official import spawned
from tests.support import forked, need, run_cli

MODULES = PEERS / "node_modules"
EVERYTHING = (
    "node",
    str(MODULES / "@modelcontextprotocol/server-everything/dist/index.js"),
    "stdio",
)
FILESYSTEM = (
    "node",
    str(MODULES / "@modelcontextprotocol/server-filesystem/dist/index.js"),
    str(PEERS),
)
OLD_MEMORY = ("node", str(MODULES / "old-memory-server/dist/index.js"))


@pytest.fixture(autouse=True)
def peers_are_there():
    need(has_peers(), REASON)


@pytest.mark.parametrize(
    ("command", "tool", "arguments"),
    [
        (EVERYTHING, "get-structured-content", {"location": "Chicago"}),
        (FILESYSTEM, "list_directory", {"path": str(PEERS)}),
        (OLD_MEMORY, "read_graph", {}),
    ],
    ids=["everything", "filesystem", "old memory"],
)
def test_a_session_has_no_finding(command, tool, arguments, tmp_path):
    async def use():
        tap = forked("inspector", "tap", "--capture", tmp_path / "c", "--", *command)
        async with SdkClient(spawned(*tap)) as client:
            await client.list_tools()
            assert not (await client.call_tool(tool, arguments)).is_error

    asyncio.run(use())
    checked = run_cli("refinspect", "check", "--json", tmp_path / "c")
    assert json.loads(checked.stdout)["findings"] == []


# The filesystem server is left out: it has the same SDK as the everything server.
@pytest.mark.parametrize("command", [EVERYTHING, OLD_MEMORY], ids=["everything", "old memory"])
def test_the_probe_has_only_the_true_findings(command, monkeypatch):
    # Each case that runs beside another needs its own process, and Node is slow to start.
    monkeypatch.setitem(schedule._MOST_SCENARIOS_AT_ONCE, "stdio", 2)
    cases = [case for case in catalogue.server_cases() if case.name in catalogue.QUICK]

    async def run_cases():
        probe = run.Probe(Setup(Target(command=command), {}, timeout=4))
        await probe.find_eras(("legacy",))
        await probe.run(probe.plan(cases), lambda result: None)
        return as_report(probe)

    rows = trio.run(run_cases)["findings"]

    accused = [row["case"] for row in rows if row["verdict"] in ("fails", "warns")]
    # They give no response to a request whose _meta is not an object. For an unknown tool, one
    # gives a result with isError, and the other -32603.
    assert accused == ["c-meta-string", "tool-unknown"]


@pytest.mark.parametrize(
    ("command", "size", "tool", "typed", "shown"),
    [
        (EVERYTHING, SMALL, "echo", "007", "Echo: 007"),
        (FILESYSTEM, LARGE, "read_text_file", str(PEERS / "package.json"), "mcp-refserver-peers"),
    ],
    ids=["everything", "filesystem"],
)
def test_a_tool_is_called_in_three_keys(command, size, tool, typed, shown):
    async def script(user):
        await user.press("b")
        await opens(user, tool)
        await user.types(typed)
        await user.press("ctrl+s")
        await user.sees("✓ result", shown)

    drive(script, size, targets=[Target(command=command)])


def test_a_capture_is_served_to_another_client_in_another_order(tmp_path):
    server, calls = served.SERVERS["filesystem"]
    capture = tmp_path / "capture.jsonl"

    served.record(server, calls, "legacy", capture)
    real = served.outcomes_of("TypeScript", "legacy", calls, *server)
    assert served.served_outcomes(capture, "TypeScript", "legacy", calls, "http") == real

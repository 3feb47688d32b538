"""The official suite's client scenarios, on the inspector's own client."""

import json
import re
import shlex
import subprocess

import pytest

from tests.peers.node import PEERS, REASON, has_peers
from tests.support import LEGACY, MODERN, ROOT, forked, need


def run_suite(command, directory, *arguments):
    """The checks that did not pass, for each scenario."""
    need(has_peers(), REASON)
    suite = [
        "node",
        "-r",
        PEERS / "stay_on_loopback.cjs",
        PEERS / "node_modules/.bin/conformance",
        "client",
    ]
    done = subprocess.run(
        [
            *suite,
            "--command",
            shlex.join(command),
            "--timeout",
            "120000",
            "-o",
            directory,
            *arguments,
        ],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    found = {
        re.sub(r"-\d{4}-\d\d-\d\dT.*", "", str(path.parent.relative_to(directory))): json.loads(
            path.read_text()
        )
        for path in directory.glob("**/checks.json")
    }
    assert done.returncode == 0, done.stdout[-3000:]
    return {
        name: [each["id"] for each in checks if each["status"] in ("FAILURE", "WARNING")]
        for name, checks in found.items()
        if checks
    }


@pytest.mark.parametrize(("revision", "count"), [(LEGACY, 18), (MODERN, 32)])
def test_each_required_scenario_passes(revision, count, tmp_path):
    found = run_suite(
        forked("tests.peers.conformance_driver"),
        tmp_path / "results",
        "--requirements",
        revision,
    )
    listed = (
        PEERS / f"node_modules/@modelcontextprotocol/conformance/requirements/{revision}.yaml"
    ).read_text()
    required = [
        line.strip("- ")
        for line in listed.split("\nclient:")[1].split("\nnot_scored:")[0].split("\n")
        if line.startswith("  - ")
    ]
    assert {name: found.get(name) for name in required} == {name: [] for name in required} and len(
        required
    ) == count


def test_list_by_itself_passes_a_scenario_that_needs_only_a_sign_in(tmp_path):
    scenario = "auth/token-endpoint-auth-basic"
    assert run_suite(
        forked("inspector", "list", "--url"), tmp_path / "results", "--scenario", scenario
    ) == {scenario: []}

"""Every scenario finds a bug of the buggy server, and none accuses it when it has no bug."""

import json
import re
from contextlib import ExitStack

import pytest
import trio

from inspector.client.raw_http import Url
from inspector.client.target import Target
from inspector.probe import catalogue, report, run
from inspector.probe.setup import Setup
from refserver.events.capture import Capture
from tests.inspector.probe.agreement import assert_check_agrees
from tests.inspector.probe.bugs import BUGGY_SERVER, HERE, SERVER_BUGS, TOOLS
from tests.support import TIMEOUT, listening

CASES = {case.name: case for case in catalogue.built_in()}
# The bugs wait for most of their time, so many run at once.
BATCHES = 4
# A bug that loses a response does so for ever, so a short timeout shows it.
SHORT_TIMEOUT = 1


def target_with(bug, transport, servers):
    if transport == "stdio":
        return Target(command=(*BUGGY_SERVER, bug))
    server = servers.enter_context(listening(*BUGGY_SERVER, bug, "http"))
    return Target(Url.parse(server.url))


async def report_of(target, cases, eras, timeout, capture):
    probe = run.Probe(Setup(target, TOOLS, timeout), Capture("refinspect probe", capture))
    await probe.find_eras(eras)
    await probe.run(probe.plan(cases), lambda: None)
    return json.loads(report.as_json(str(target), probe.eras, probe.results()))


def test_every_scenario_and_every_bug_has_a_row():
    sources = "".join(path.read_text() for path in (HERE / "buggy_server").glob("[!_]*.py"))
    assert set(re.findall(r'bug\("([\w-]+)"\)', sources)) == {row.bug for row in SERVER_BUGS}
    assert {case.name for case in catalogue.scenarios()} <= {row.case for row in SERVER_BUGS}


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_each_bug_is_named(batch, tmp_path):
    rows = SERVER_BUGS[batch::BATCHES]
    captures = {row: tmp_path / f"{index}.jsonl" for index, row in enumerate(rows)}
    reports = {}

    async def try_bug(row, target):
        cases = [CASES[row.case]]
        reports[row] = await report_of(target, cases, (row.era,), SHORT_TIMEOUT, captures[row])

    with ExitStack() as servers:
        targets = [target_with(row.bug, row.transport, servers) for row in rows]
        async with trio.open_nursery() as nursery:
            for row, target in zip(rows, targets, strict=True):
                nursery.start_soon(try_bug, row, target)
                await trio.sleep(0.1)

    misnamed = []
    for row in rows:
        assert_check_agrees(reports[row], captures[row])
        result = reports[row]["findings"][-1]
        is_named = result["verdict"] in ("fails", "warns") and row.class_name in result["classes"]
        if not is_named or ("/" in row.case and not result["proof"]):
            misnamed.append((row, result))
    assert misnamed == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_with_no_bug_every_scenario_passes(transport, capture, monkeypatch):
    monkeypatch.setattr(run, "_MOST_SCENARIOS_AT_ONCE", 40)
    monkeypatch.setattr(run, "_STAGGER_SECONDS", 0.02)

    with ExitStack() as servers:
        target = target_with("none", transport, servers)
        eras = ("modern", "legacy")
        whole = await report_of(target, catalogue.scenarios(), eras, TIMEOUT, capture)

    assert_check_agrees(whole, capture)
    assert [row for row in whole["findings"] if row["verdict"] != "passes"] == []

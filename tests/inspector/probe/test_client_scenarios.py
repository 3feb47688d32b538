"""Every scenario finds a bug of the buggy client, and none accuses it when it has no bug."""

import re

import pytest
import trio

from inspector.cases import catalogue
from inspector.probe.clients.run import ClientProbe
from inspector.probe.clients.short_driver import ShortDriver
from refserver.events.capture import Capture
from tests.inspector.probe.agreement import assert_check_agrees
from tests.inspector.probe.bugs import BUGGY_CLIENT, CLIENT_BUGS, HERE
from tests.inspector.probe.running import as_report
from tests.support import TIMEOUT

# test_commands.py sees each other scenario fail.
WITH_A_BUG = {row.case for row in CLIENT_BUGS}
SCENARIOS = {case.name: case for case in catalogue.client_cases() if case.name in WITH_A_BUG}
BATCHES = 2
# A client that stalls does so for ever, so a short timeout shows it.
SHORT_TIMEOUT = 1.5


async def report_of(bug, transport, cases, eras, timeout, capture):
    driver = ShortDriver((*BUGGY_CLIENT, bug), transport, TIMEOUT, TIMEOUT)
    probe = ClientProbe(driver, Capture("refinspect probe-client", capture))
    await probe.find_eras(eras)

    driver.timeout = timeout
    await probe.run(probe.plan(cases), lambda result: None)
    return as_report(probe)


def test_every_bug_has_a_row():
    source = (HERE / "buggy_client.py").read_text()
    assert set(re.findall(r'bug\("([\w-]+)"\)', source)) == {row.bug for row in CLIENT_BUGS}
    assert set(SCENARIOS) == {row.case for row in CLIENT_BUGS}


@pytest.mark.parametrize("batch", range(BATCHES))
async def test_each_bug_is_named(batch, tmp_path):
    rows = CLIENT_BUGS[batch::BATCHES]
    captures = {row: tmp_path / f"{index}.jsonl" for index, row in enumerate(rows)}
    reports = {}

    async def try_bug(row):
        cases = [SCENARIOS[row.case]]
        arguments = (row.bug, row.transport, cases, (row.era,), SHORT_TIMEOUT, captures[row])
        reports[row] = await report_of(*arguments)

    async with trio.open_nursery() as nursery:
        for row in rows:
            nursery.start_soon(try_bug, row)
            await trio.sleep(0.15)

    misnamed = []
    for row in rows:
        assert_check_agrees(reports[row], captures[row])
        result = reports[row]["findings"][-1]
        if result["verdict"] not in ("fails", "warns") or row.class_name not in result["classes"]:
            misnamed.append((row, result))
    assert misnamed == []


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_with_no_bug_every_scenario_passes(transport, capture):
    cases = list(SCENARIOS.values())
    whole = await report_of("none", transport, cases, ("modern", "legacy"), TIMEOUT, capture)

    assert_check_agrees(whole, capture)
    assert [row for row in whole["findings"] if row["verdict"] != "passes"] == []

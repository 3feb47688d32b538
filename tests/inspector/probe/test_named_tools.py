"""Naming the tools that the probe may call, and what it suggests when none is named."""

import shlex

import pytest

from inspector.cases import named_tools
from tests.inspector.probe.bugs import BUGGY_SERVER
from tests.inspector.probe.running import only, probe, run_probe
from tests.support import events_in, forked

ONE_OF_EACH = only(
    "cancellation/after-the-response",
    "concurrency/crash-beside-a-call",
    "questions/answered",
    "subscriptions/delivers",
)


def tool(required=(), **properties):
    fields = {name: {"type": kind} for name, kind in properties.items()}
    return {"inputSchema": {"type": "object", "properties": fields, "required": list(required)}}


def test_skipped_cases_are_counted_by_flag_and_the_suggested_flags_unlock_them(capture):
    server = ("--era", "modern", "--", *forked("refserver", "stdio"))

    done = run_probe(*ONE_OF_EACH, "--capture", capture, *server)

    assert b"1 needs --slow-tool and --crash-tool" in done.stdout
    assert b"1 needs --change-tool" in done.stdout
    assert not any("tools/call" in frame.get("text", "") for frame in events_in(capture, "frame"))

    flags = shlex.split(done.stderr.decode().partition("safe to call: ")[2])
    assert "bump:counter://value" in flags
    _, report = probe(*ONE_OF_EACH, *flags, *server)
    assert [row["verdict"] for row in report["findings"]] == ["passes"] * 4


def test_the_suites_fixtures_serve_as_tools_in_both_eras():
    cases = only("questions/answered", "subscriptions/delivers", "tool-error", "tool-echo")

    _, report = probe("--conformance-tools", *cases, "--", *forked("refserver", "stdio"))

    skipped = [row["case"] for row in report["findings"] if row["verdict"] != "passes"]
    assert skipped == ["tool-echo"]
    assert report["summary"]["passes"] == 5


def test_a_server_with_none_of_the_fixtures_is_named():
    done = run_probe("--conformance-tools", "--quick", "--", *BUGGY_SERVER, "none")

    assert done.returncode == 2
    assert b"lists none of the suite's tools" in done.stderr


@pytest.mark.parametrize(
    ("listed", "flags"),
    [
        ({"echo": tool(["message"], message="string")}, "--echo-tool echo:message"),
        ({"long-running-job": tool(duration="number")}, "--slow-tool long-running-job:duration"),
        ({"sleep": tool(["ms"], ms="number")}, ""),
        ({"echo": tool(["text", "to"], text="string", to="string")}, ""),
        ({"ask": tool(["topic"], topic="string"), "unmask": tool()}, ""),
        ({"change": {**tool(), "annotations": {"destructiveHint": True}}}, ""),
        ({"change_tools": tool()}, "--change-tool change_tools"),
        ({"sleep_computer": tool(seconds="number"), "change_password": tool()}, ""),
        ({"delete_task": tool(duration="number"), "bump": tool(), "panic": tool()}, ""),
        ({"sleep": {**tool(seconds="number"), "annotations": {"readOnlyHint": False}}}, ""),
        ({"testSleepTool": tool(seconds="number")}, "--slow-tool testSleepTool"),
    ],
)
def test_a_tool_is_suggested_only_if_it_can_be_called_as_that_kind(listed, flags):
    suggested = named_tools.suggest(named_tools.OWN_TOOLS, listed, [])

    assert " ".join(named_tools.as_flags(suggested)) == flags

"""A probe on the screen, and the way from a bug to a test."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from inspector.capture.reader import CaptureReader
from inspector.ui.verdicts.screen import VerdictScreen
from inspector.ui.widgets.wish_form import WishForm
from tests.inspector.commands.running import refinspect
from tests.inspector.ui.driving import SMALL, drive
from tests.inspector.ui.test_row_server import selects
from tests.support import ROOT, events_in, forked, run_cli

SAMPLE = ROOT / "tests/samples/capture-probe-v1.jsonl"
SHOP = Path(__file__).with_name("shop.py")


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def edited_sample(tmp_path, edit):
    *events, verdicts = events_in(SAMPLE)
    edit(verdicts)
    (tmp_path / "c").write_text("".join(json.dumps(each) + "\n" for each in [*events, verdicts]))
    return CaptureReader(tmp_path / "c")


async def has_ended(user, text):
    """A probe has to start its server, which may take longer than one wait."""
    await user.app.workers.wait_for_complete()
    await user.sees(text)


def test_a_bug_becomes_a_case_that_fails_before_the_fix_and_passes_after_it(tmp_path):
    shop = (sys.executable, SHOP, tmp_path / "fixed")
    tap = (*forked("inspector"), "tap", "--capture", tmp_path / "c", "--", *shop)
    refinspect("call", "price", "fruit=kiwi", "basket:=null", "--no-capture", "--", *tap)

    async def script(user):
        await selects(user, "tool:price")
        await user.press("T")
        await user.sees("What should happen?", "Now: ✗")
        await user.types(["5", "tab", "tab", *"kiwi", "enter"])
        await user.sees("Saved in mcp-cases.json", "--only mine/kiwi")
        await user.press("ctrl+y")
        await has_ended(user, "1 fails")

        (tmp_path / "fixed").touch()
        await user.press("r")
        await has_ended(user, "run again; before: fails")
        await user.sees("1 passes")

        await user.press("escape", "T")
        await user.until(lambda: isinstance(user.app.screen, WishForm))
        await user.types(["tab", "tab", *"kiwi", "enter"])
        await user.sees("the name mine/kiwi is taken")

        await user.press("escape")
        await user.press("c")
        await user.sees("tools/call")
        await user.composes("mine/kiwi", '"fruit": "kiwi"')

    drive(script, SMALL, file=CaptureReader(tmp_path / "c"))


def test_a_failure_leads_to_its_frames_and_back():
    async def script(user):
        await user.sees("Causes and cases", "1 fails", "2 passes", "✗ fails   mine/loud@legacy")
        await user.press("enter")
        await user.sees("Traffic", "Escape goes back", "server-misses-step")
        assert {row.case for row in user.overview.view.exchanges} == {"mine/loud@legacy"}
        assert user.overview.selected.target == "echo"

        await user.press("escape")
        await user.sees("fails: mine/loud@legacy")
        await user.picks("slash", "tool-echo")
        await user.sees("passes: tool-echo@legacy")

        await user.press("enter", "P")
        await user.sees("passes: tool-echo@legacy")
        await user.press("escape")
        assert user.overview.view.exchanges == user.overview.traffic.exchanges

    drive(script, SMALL, file=CaptureReader(SAMPLE))


def test_a_capture_cannot_make_it_run_anything_but_a_probe(tmp_path):
    def edit(verdicts):
        for row in verdicts["report"]["findings"]:
            row["again"] = "touch ran"

    async def script(user):
        await user.sees("1 fails")
        await user.press("r", "ctrl+y")
        await user.sees("touch ran", "It must start with `refinspect probe`")

    drive(script, SMALL, file=edited_sample(tmp_path, edit))
    assert not (tmp_path / "ran").exists()


def test_damaged_verdicts_leave_the_traffic(tmp_path):
    async def script(user):
        await user.sees("mine/loud")
        await user.press("P")
        assert user.app.screen is user.overview

    drive(script, (160, 48), file=edited_sample(tmp_path, lambda line: line.update(report=[])))


def test_the_verdicts_are_found_in_a_later_part(tmp_path):
    header, *events, verdicts = events_in(SAMPLE)
    header = {**header, "run": "r", "repeatable": True}
    for number, lines in enumerate([[header, *events], [header, verdicts]], 1):
        text = "".join(json.dumps(line) + "\n" for line in lines)
        (tmp_path / f"r-000{number}.jsonl").write_text(text)

    drive(lambda user: user.sees("1 fails"), file=CaptureReader(tmp_path / "r-0001.jsonl"))


def test_a_case_for_a_client_is_shown_and_run_again_once_that_is_confirmed(tmp_path):
    driver = (sys.executable, ROOT / "tests/inspector/probe/faulty_client.py", "none")
    options = ["--only", "plain", "--era", "legacy", "--json", "--capture", tmp_path / "c"]
    done = refinspect("probe-client", *options, "--", *driver)
    assert events_in(tmp_path / "c")[-1]["report"] == json.loads(done.stdout)

    async def script(user):
        await user.until(lambda: isinstance(user.app.screen, VerdictScreen))
        await user.press("r")
        await user.sees("The capture names this command", "refinspect probe-client")
        await user.press("ctrl+y")
        await has_ended(user, "run again; before: passes")

        result = user.app.screen.selected
        await user.until(lambda: user.overview.traffic.exchanges[-1].run == result.run)
        await user.press("enter")
        assert user.overview.selected.run == result.run != str(tmp_path / "c")

    drive(script, SMALL, file=CaptureReader(tmp_path / "c"))


def test_a_probe_that_ends_while_the_inspector_watches_has_its_verdicts_behind_a_key():
    server = forked("refserver", "stdio", "--no-capture")

    async def script(user):
        await asyncio.to_thread(run_cli, "refinspect", "probe", "--only", "id-zero", "--", *server)
        await user.until(lambda: user.app._probes._by_run)
        assert user.app.screen is user.overview

        await user.press("P")
        await user.sees("Causes and cases", "passes: id-zero@")

    drive(script, SMALL)


def test_even_with_exact_the_verdicts_hold_no_credential_of_the_command(tmp_path):
    token = "sesame-0123456789"
    server = ("env", f"API_TOKEN={token}", *forked("refserver", "stdio", "--no-capture"))
    refinspect("probe", "--only", "id-zero", "--exact", "--capture", tmp_path / "c", "--", *server)

    verdicts = json.dumps(events_in(tmp_path / "c", "verdicts"))
    assert "API_TOKEN=[masked]" in verdicts and token not in verdicts


def test_a_case_runs_again_in_the_folder_of_its_probe(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    case = {"name": "mine/a", "steps": [{"request": "tools/list", "as": "a"}, {"expect": "error"}]}
    (project / "cases.json").write_text(json.dumps({"version": 2, "case": [case]}))

    options = ["--cases", "cases.json", "--only", "mine/", "--era", "modern", "--timeout", "0.2"]
    server = forked("refserver", "stdio", "--no-capture")
    run_cli("refinspect", "probe", *options, "--capture", "c", "--", *server, cwd=project)

    async def script(user):
        await user.sees("1 fails")
        await user.press("r")
        await user.sees("Run again")
        await user.press("ctrl+y")
        await has_ended(user, "run again; before: fails")

        traffic = user.overview.traffic
        await user.until(lambda: len({each.run for each in traffic.exchanges}) == 2)
        await user.press("enter")
        await user.sees('case:"=mine/a@modern" run:')

    drive(script, file=CaptureReader(project / "c"))


def test_a_wish_that_the_bug_meets_already_is_questioned(tmp_path):
    server = forked("refserver", "stdio", "--no-capture")
    run_cli("refinspect", "call", "fail", "--capture", tmp_path / "c", "--", *server)

    async def script(user):
        await selects(user, "tool:fail")
        await user.press("T")
        await user.sees("What should happen?")
        await user.press("down", "enter")
        await user.sees("The call does that already")
        assert not (tmp_path / "mcp-cases.json").exists()

        await user.press("enter")
        await user.sees("Saved in mcp-cases.json")

    drive(script, file=CaptureReader(tmp_path / "c"))


def test_new_verdicts_come_before_those_of_the_selected_row():
    def probe(case):
        server = forked("refserver", "stdio", "--no-capture")
        run_cli("refinspect", "probe", "--only", case, "--era", "modern", "--", *server)

    async def script(user):
        for count, case in enumerate(("id-zero", "tool-unknown"), 1):
            await asyncio.to_thread(probe, case)
            await user.until(lambda: len(user.app._probes._by_run) == count)  # noqa: B023
            await user.press("P")
            await user.sees("Causes and cases", f"passes: {case}@modern")
            await user.press("escape")
            await user.press("home")

    drive(script)

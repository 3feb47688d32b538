"""Acting on the server of a row, which only a capture names."""

import json
import re
import subprocess

import pytest

from inspector.capture.reader import CaptureReader
from inspector.ui.widgets.menu import Menu
from inspector.ui.widgets.prompt import Prompt
from tests.inspector.commands.running import refinspect
from tests.inspector.commands.test_limits import UNRULY
from tests.inspector.ui.driving import SMALL, drive
from tests.inspector.ui.test_browser import opens
from tests.support import events_in, forked, http_process


@pytest.fixture
def tapped(tmp_path):
    """A tap's capture of a call."""
    tap = (*forked("inspector"), "tap", "--capture", tmp_path / "c", "--", *UNRULY, "none")
    refinspect("call", "t0", "--no-capture", "--", *tap)
    return tmp_path / "c"


def with_command(capture, command):
    events = events_in(capture)
    for event in events:
        if "command" in event:
            event["command"] = command
    capture.write_text("".join(json.dumps(event) + "\n" for event in events))
    return CaptureReader(capture)


async def selects(user, query):
    await user.until(lambda: user.overview.selected)
    await user.types(["slash", *query, "enter"])
    await user.until(lambda: user.overview.selected.method == "tools/call")


def calls_in(captures):
    sent = [each for each in events_in(captures, "frame") if each["direction"] == "to-server"]
    return [json.loads(each["text"]) for each in sent if "tools/call" in each.get("text", "")]


def test_a_tapped_request_is_sent_again_once_its_command_is_confirmed(tapped, captures):
    async def script(user):
        await selects(user, "tool:t0")
        await user.press("S")
        await user.sees("The capture names this command", "Run it")
        await user.press("ctrl+y")
        await user.receives("content")

        await user.press("escape", "S")
        await user.until(lambda: user.app.composer.transcript.plain.count('"content"') == 2)

        await user.press("escape", "b")
        await user.sees("browse", "t0")

    drive(script, SMALL, file=CaptureReader(tapped))
    first, second = calls_in(captures)
    assert first["params"] == second["params"] and first["id"] != second["id"]


def test_keys_that_are_typed_ahead_run_no_command(tapped, tmp_path):
    async def script(user):
        await selects(user, "tool:t0")
        await user.types(["b", *"yes", "enter"])
        await user.until(lambda: user.app.screen is user.overview)
        assert user.app.servers.others == [] and user.app.browser is None

    drive(script, SMALL, file=with_command(tapped, f"touch {tmp_path}/ran"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("server --token [masked]", "A secret is masked in it"),
        ("server" + " " * 2000 + "more", "too long to show"),
        ("server \x1b[8m more", "cannot be shown"),
    ],
    ids=["masked", "long", "hidden"],
)
def test_a_command_that_cannot_be_shown_as_it_runs_must_be_edited(command, why, tapped):
    async def script(user):
        await selects(user, "tool:t0")
        await user.press("S", "ctrl+y")
        await user.sees(why, "Edit it first")
        assert isinstance(user.app.screen, Menu)

        if "[masked]" in command:
            await user.press("ctrl+e", "enter")
            await user.sees("It holds [masked]")
            assert isinstance(user.app.screen, Prompt)
        assert user.app.servers.others == []

    drive(script, SMALL, file=with_command(tapped, command))


def test_a_url_is_confirmed_and_its_masked_header_is_not_sent(tmp_path, captures):
    async def script(user):
        await selects(user, "tool:echo")
        await user.press("S")
        await user.sees("The capture names this URL", server.url)
        await user.press("ctrl+y")
        await user.receives("again")

    with http_process("--no-capture") as server:
        options = ["-H", "X-Api-Key: sesame", "--capture", tmp_path / "c", "--url", server.url]
        refinspect("call", "echo", "text=again", *options)
        drive(script, SMALL, file=CaptureReader(tmp_path / "c"))

    assert "X-Api-Key" in (tmp_path / "c").read_text()
    assert "X-Api-Key" not in str(events_in(captures)) and len(calls_in(captures)) == 1


def test_a_look_at_the_browser_keeps_the_selected_row(tapped):
    async def script(user):
        await user.until(lambda: len(user.overview.view.exchanges) > 3)
        await user.press("down")
        selected = user.overview.selected
        await user.press("b", "ctrl+y")
        await user.sees("browse", "t0")
        await user.press("escape")
        assert user.overview.selected is selected and not user.overview.is_following

    drive(script, SMALL, file=CaptureReader(tapped))


def test_the_history_has_the_browsers_calls_and_shows_what_differs():
    async def script(user):
        for text in ("one", "two", "three"):
            await opens(user, "echo")
            user.app.screen.editor.text = json.dumps({"text": text})
            await user.press("ctrl+s")
            await user.sees("✓ result")
            await user.press("escape")

        await user.press("escape", "c")
        await user.sees("tools/call")
        await user.press("ctrl+r")
        await user.sees("From 2 to 3", 'params.arguments.text  "two" → "three"')
        await user.press("tab", "down", "down")
        await user.sees("From 3 to 1", '"three" → "one"')

        await user.press("enter", "ctrl+s")
        await user.receives('"one"')

    drive(script, SMALL)


def test_a_request_that_is_sent_again_through_a_live_tap_is_captured_once(captures):
    async def script(user):
        await selects(user, "tool:echo")
        await user.press("S", "ctrl+y")
        await user.receives("again")
        await user.until(lambda: len(user.overview.view.exchanges) >= 2)

    with http_process("--no-capture") as server:
        command = [*forked("inspector"), "tap", "--url", server.url, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tap:
            try:
                url = re.search(r"http://\S+", tap.stderr.readline())[0]
                refinspect("call", "echo", "text=again", "--no-capture", "--url", url)
                drive(script, SMALL)
            finally:
                tap.terminate()

    assert len(calls_in(captures)) == 2

"""The browser's forms, subscriptions and keys."""

import subprocess

import pytest
import trio
from textual.events import Paste

from inspector.capture.recent import recent_captures
from inspector.client.target import Target
from inspector.ui.own_server.child import ChildServer
from tests.inspector.commands.running import refinspect
from tests.inspector.commands.test_limits import UNRULY
from tests.inspector.ui.driving import SMALL, drive, forked_child, forked_server
from tests.inspector.ui.test_browser import app, opens
from tests.support import ROOT, TIMEOUT, events_in, eventually, forked, is_running


def sent_in(captures):
    return "".join(frame.get("text", "") for frame in events_in(captures, "frame"))


def test_a_question_is_a_form_that_sends_only_what_was_given():
    async def script(user):
        await opens(user, "order")
        for keys, shown in (
            ([*"Ada", "ctrl+s"], 'got {"name": "Ada", "size": "l"}'),
            (["ctrl+x"], "chose to decline"),
            (["escape"], "chose to cancel"),
        ):
            await user.press("ctrl+s")
            await user.sees("What will it be?", "Your name", "Large", "Accept", "Decline", "Cancel")
            await user.types(keys)
            await user.sees(shown)

    drive(script, SMALL, targets=app("forms"))


@pytest.mark.parametrize(("era", "outcome"), [("modern", "· declined"), ("legacy", "✗")])
def test_sampling_is_answered_or_declined(era, outcome, captures):
    async def script(user):
        await opens(user, "muse", era)
        for keys, shown in (([*"tea", "ctrl+s"], "thought of tea"), (["ctrl+x"], outcome)):
            await user.press("ctrl+s")
            await user.sees("Your answer", "Think of something.")
            await user.types(keys)
            await user.sees(shown)
        assert "reconnects" not in user.screen

    drive(script, targets=app("forms"))
    assert ('"error":{"code":-1,' in sent_in(captures)) == (era == "legacy")


def test_a_form_marks_what_is_chosen_and_a_restart_ends_its_call():
    async def script(user):
        await opens(user, "survey")
        await user.press("ctrl+s")
        await user.sees("▐ ▌ saw", "▐X▌ drill")

        await user.types([*"nobody", "tab", *"200", "ctrl+s"])
        await user.sees("! it is not of the format email", "! 200 is greater", "see mail, age;")
        await user.press("ctrl+r")
        await user.sees("✗ failed", "opened again")

    drive(script, SMALL, targets=app("forms"))


def test_an_answer_can_be_typed_ahead_and_a_letter_makes_a_choice(monkeypatch):
    monkeypatch.setattr("inspector.ui.browser.call_screen._SECONDS_FOR_A_QUICK_CALL", TIMEOUT)

    async def script(user):
        await opens(user, "order")
        await user.types(["ctrl+s", *"Ada", "tab", "s", "tab", "n", "ctrl+s"])
        await user.sees('got {"name": "Ada", "size": "s", "agree": false}')
        assert user.app.screen.editor.text == "{}"

        await user.press("escape")
        await opens(user, "consult")
        await user.types(["ctrl+s", *"otter", "ctrl+s"])
        await user.sees("the model said otter")

    drive(script, SMALL, targets=app("forms"))


def footer_of(user):
    bindings = [active.binding for active in user.app.screen.active_bindings.values()]
    return list(dict.fromkeys(each.description for each in bindings if each.show))


def test_the_footer_keeps_its_order_and_has_only_the_keys_that_apply():
    async def script(user):
        await opens(user, "order")
        assert footer_of(user) == ["Send", "Cancel call", "View", "Composer", "Back"]
        in_the_palette = {each.title for each in user.app.get_system_commands(user.app.screen)}
        assert in_the_palette & {"Send", "Answer", "Subscribe"} == {"Send"}

        await user.press("ctrl+s")
        await user.sees("What will it be?")
        in_a_form = ["Answer", "Decline", "Cancel call", "View", "Composer", "Cancel"]
        assert footer_of(user) == in_a_form
        await user.press("tab")
        assert footer_of(user) == in_a_form

    drive(script, SMALL, targets=app("forms"))


def test_a_paste_is_text_and_tab_offers_it_to_the_next_tool(captures):
    async def script(user):
        await opens(user, "read")
        user.app.post_message(Paste('C:\\new "a"\rb'))
        await user.press("ctrl+s")
        await user.sees("✓ result")
        assert r'"arguments":{"path":"C:\\new \"a\"\nb"}' in sent_in(captures)

        await user.press("escape")
        await opens(user, "join")
        await user.types(["tab", "ctrl+n", *"x", "ctrl+n", *"y", "ctrl+s"])
        await user.sees('C:\\new "a"', "b has x+y")

    drive(script, targets=app("forms"))


def test_a_table_gets_cells_and_rows_beside_the_whole_description():
    async def script(user):
        await opens(user, "tabulate")
        await user.sees("for so much text", "heading.", "another row")
        await user.types(["a", "ctrl+n", "b", "down", "ctrl+n", "c", "ctrl+n", "d", "ctrl+s"])
        await user.sees("a+b / c+d")

    drive(script, targets=app("forms"))


def test_a_nested_member_has_its_own_hint_and_choices():
    async def script(user):
        await opens(user, "invite")
        await user.sees("┃{ ", "The list's file.")
        await user.press("tab")
        await user.sees("diet any | vegan")
        assert "tab completes" not in user.screen

        await user.types(["v", "tab", "tab"])
        await user.sees("How the guest came.")

        await user.press("ctrl+s")
        await user.sees("diet: vegan")

    drive(script, SMALL, targets=app("forms"))


def test_the_cursor_stays_in_sight_when_the_result_takes_the_room():
    async def script(user):
        await opens(user, "join")
        await user.types(["p", "tab", "a", *["ctrl+n", "b"] * 8, "ctrl+n", *"last", "ctrl+s"])
        await user.sees("✓ result", '"last"')

    drive(script, SMALL, targets=app("forms"))


def test_an_optional_member_is_added_to_the_object_at_the_cursor():
    async def script(user):
        await opens(user, "chart")
        await user.types([*"a.png", "down"])
        await user.sees("ctrl+t adds look.title, look.width")

        await user.picks("ctrl+t", "width")
        await user.types("7")
        await user.picks("ctrl+t", "title")
        await user.types([*"Sales", "ctrl+s"])
        await user.sees("a.png: Sales, 7")

    drive(script, SMALL, targets=app("forms"))


def test_a_notice_is_not_stacked_on_itself():
    async def script(user):
        for text in ("No match.", "No match.", "Saved."):
            user.app.notify(text, timeout=TIMEOUT)

        await user.until(lambda: "Saved." in [each.message for each in user.app._notifications])
        assert len(user.app._notifications) == 2

    drive(script)


def test_a_double_click_opens_the_row_under_it():
    async def script(user):
        await user.press("b")
        await user.sees("total")
        await user.pilot.double_click("#offers", offset=(5, 2))
        await user.sees("Arguments", "total(")

    drive(script, targets=app("forms"))


def test_a_tools_error_can_be_read_whole_on_a_small_screen():
    async def script(user):
        await opens(user, "refuse")
        await user.press("ctrl+s")
        await user.sees("✗ tool error")
        await user.press("escape", "escape")
        await user.sees("Detail", "and that is why")

    drive(script, SMALL, targets=app("forms"))


def test_progress_of_an_earlier_call_is_not_shown_as_this_ones():
    async def script(user):
        await user.types(["b", "enter", "ctrl+s"])
        await user.sees("✓ result", "progress 1 current")
        await user.press("ctrl+s")
        await user.sees("✓ result", "progress 2")
        assert "progress 2 current" in user.screen

    drive(script, targets=[Target(command=(*UNRULY, "late-progress"))])


def test_tab_completes_what_is_typed_and_keeps_what_is_complete():
    async def script(user):
        await opens(user, "welcome")
        await user.types(["S", "tab", "tab", *"Ada", "ctrl+s"])
        await user.sees("Ada joins Sales")

        await user.press("escape")
        await opens(user, "welcome")
        await user.types(["tab", *"Bo", "ctrl+s"])
        await user.sees("Bo joins Sales")

    drive(script, targets=app("forms"))


def test_keys_typed_ahead_are_kept_and_an_item_is_added(captures):
    async def script(user):
        keys = ["b", *"total", "enter", "4", "ctrl+n", "5", "tab", *"sum", "ctrl+s"]
        await user.types(keys)
        await user.sees("sum=9")

        await user.press("escape")
        await user.sees("Type to search", "order", "first", "second")

    drive(script, SMALL, targets=app("forms"))


def test_an_escape_that_is_typed_ahead_waits_for_its_turn(captures, monkeypatch):
    monkeypatch.setattr("inspector.ui.typing_ahead._SECONDS_OF_PATIENCE", TIMEOUT)
    monkeypatch.setattr("inspector.ui.browser.call_screen._SECONDS_FOR_A_QUICK_CALL", TIMEOUT)

    async def script(user):
        first_call = ["b", *"read", "enter", *"a", "ctrl+s", "escape"]
        await user.types([*first_call, *"join", "enter", "tab", "tab", *"x", "ctrl+s"])
        await user.sees("a has x")
        assert "cancelled" not in sent_in(captures)

    drive(script, targets=app("forms"))


def test_escape_leaves_a_server_that_hangs_and_drops_the_keys_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr("inspector.ui.typing_ahead._SECONDS_OF_PATIENCE", 0)

    async def script(user):
        await user.types(["b", "enter", *"xq", "escape"])
        await user.until(lambda: user.app.screen is user.overview)
        assert ["dropped" in each.message for each in user.app._notifications] == [True]

    hanging = Target(command=(*UNRULY, "hangs-at-initialize", str(tmp_path / "pids")))
    drive(script, targets=[hanging])


def test_the_composer_gets_the_arguments_byte_for_byte(captures):
    typed = '{"text":1.50,"text":1e400,"big":12345678901234567890123,"e":"\\u00e9"}'

    async def script(user):
        await opens(user, "total")
        user.app.screen.editor.text = typed
        await user.press("ctrl+e")
        await user.sees("Body")
        await user.settles()
        await user.press("ctrl+s")
        await user.until(lambda: typed in sent_in(captures))

    drive(script, targets=app("forms"))


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_subscribed_resource_is_read_again_when_it_changes(era):
    async def script(user):
        await opens(user, "counter://value", era)
        await user.sees('"text": "0"')
        await user.press("ctrl+u")
        await user.sees("subscribed")

        bump = [*forked("inspector", "call", "bump", "--no-capture"), "--url", child.http.url.text]
        subprocess.run(bump, check=True, capture_output=True)
        await user.sees("updated at", '"text": "1"')
        assert "Unsubscribe" in footer_of(user)

    with forked_child() as child:
        drive(script, child=child)


def test_a_subscription_outlasts_a_restart(captures):
    def subscriptions():
        return sent_in(captures).count('"resources/subscribe"')

    async def script(user):
        await opens(user, "counter://value", "legacy")
        await user.press("ctrl+u")
        await user.sees("subscribed")
        assert subscriptions() == 1

        await user.press("ctrl+r")
        await user.until(lambda: subscriptions() == 2)

    drive(script, targets=[Target(command=forked_server("stdio", "--no-capture"))])


def test_a_call_that_is_typed_after_a_restart_goes_to_the_new_server(captures, monkeypatch):
    monkeypatch.setattr("inspector.ui.browser.call_screen._SECONDS_FOR_A_RESTART", TIMEOUT)

    async def script(user):
        await opens(user, "read")
        earlier = user.app.browser.connection
        await user.types(["ctrl+r", "ctrl+s"])
        await user.until(lambda: user.app.browser.connection is not earlier)
        await user.sees("✓ result")

        sent = sent_in(captures)
        assert sent.rindex("server/discover") < sent.index("tools/call")

    with forked_child("--no-capture") as child:
        drive(script, child=child, targets=app("forms"))


def test_a_skills_files_and_an_app_are_shown_as_text(tmp_path, monkeypatch):
    async def script(user):
        await opens(user, "skill://three-rules/SKILL.md")
        await user.sees(" skill ", "# Three rules")
        await user.press("escape")
        await opens(user, "references/rules.md")
        await user.sees(" file ", "is a parse error")
        await user.press("escape")
        await opens(user, "ui://")
        await user.sees(" app ", "<!DOCTYPE html>")

        monkeypatch.chdir(tmp_path)
        await user.press("ctrl+f")
        await user.picks("s", "html")
        await user.until(lambda: list(tmp_path.glob("mcp-*.html")))

    options = ["--no-capture", "--app", "refserver.showcase.whole_suite:server"]
    drive(script, targets=[Target(command=forked_server("stdio", *options))])
    [saved] = tmp_path.glob("mcp-*.html")
    assert saved.read_bytes() == (ROOT / "refserver/showcase/app.html").read_bytes()


STARTS_A_HELPER = """
import os, subprocess
from refserver import Server
helper = subprocess.Popen(["sleep", "600"])
with open("pids", "a") as pids:
    pids.write(f"{os.getpid()} {helper.pid} ")
server = Server("mine", "1")
"""


def test_reloading_goes_on_after_an_import_that_blocks_and_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "mine.py"
    source.write_text(STARTS_A_HELPER)

    def pids():
        return (tmp_path / "pids").read_text().split()

    async def save(user, text):
        before = len(pids())
        source.write_text(text)
        await user.until(lambda: len(pids()) > before)

    async def script(user):
        await user.press("b")
        await user.sees("modern 2026")
        await save(user, STARTS_A_HELPER + "helper.wait()")
        await save(user, STARTS_A_HELPER)
        await save(user, STARTS_A_HELPER + "helper.wait()")

    with ChildServer(0, ["--app", "mine:server"], may_fail=True) as child:
        drive(script, child=child, watched=tmp_path)
    trio.run(eventually, lambda: not any(map(is_running, pids())))


def test_recent_captures_are_told_apart():
    for tool in ("echo", "fail"):
        refinspect("call", tool, "text=a", "--", *forked_server("stdio", "--no-capture"))

    newer, older = [about for _, about in recent_captures().values()]
    assert newer.startswith("call fail")
    assert older.startswith("call echo")

"""The composer among several servers, some of which have only one era."""

from inspector.client.target import Target
from inspector.system.url import Url
from tests.inspector.commands.test_limits import UNRULY
from tests.inspector.ui.driving import drive
from tests.inspector.ui.test_browser import app, opens
from tests.inspector.ui.test_calls import sent_in
from tests.support import LEGACY, MODERN, TIMEOUT, events_in, forked, http_process


def legacy_only(way="none"):
    return Target(command=(*UNRULY, way), name=f"old-{way}")


def test_it_finds_the_era_and_compares_nothing_with_an_era_that_is_missing(captures):
    async def script(user):
        await user.press("c")
        await user.sees("tools/list")
        await user.composes("tool t0", '"t0"')
        assert user.app.composer.revision == LEGACY

        await user.press("ctrl+g")
        await user.receives("old-none has no modern era to compare")
        assert "tools/call" not in sent_in(captures)

    drive(script, targets=[legacy_only()])


def test_it_finds_the_era_of_a_server_that_is_chosen_later():
    async def script(user):
        await user.press("c")
        await user.sees("tools/list", MODERN)
        await user.chooses("target", 1)
        await user.press("ctrl+s")
        await user.receives('"t0"')
        assert user.app.composer.revision == LEGACY

    drive(script, targets=[*app("forms"), legacy_only()])


def test_typing_replaces_a_templates_placeholder():
    async def script(user):
        await user.press("c")
        await user.sees("tools/list")
        await user.composes("tool read", '"read"')
        await user.types([*"a.txt", "ctrl+s"])
        await user.receives("read a.txt")

    drive(script, targets=app("forms"))


def test_a_request_is_sent_again_to_the_server_that_got_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def script(user):
        await user.picks("b", "old-none")
        await user.types(["enter", "ctrl+s"])
        await user.sees("✓ result")
        await user.press("escape", "escape")
        await user.sees("tools/call t0")

        await user.until(lambda: user.overview.selected.method == "tools/call")
        command = await user.exports("capture")
        assert command[3:] == ["--", *UNRULY, "none"]

        await user.press("C")
        await user.sees("Body", "tools/call")
        assert user.app.composer.target.name == "old-none"

    drive(script, targets=[legacy_only("chatters"), legacy_only()])


def test_a_server_that_dies_is_said_to_have_ended_and_starts_again(monkeypatch):
    monkeypatch.setattr("inspector.ui.composer.screen._SECONDS_FOR_A_DRAFT", TIMEOUT)

    async def script(user):
        await user.press("c")
        await user.sees("tools/list")
        await user.composes("tool t0", '"t0"')
        await user.press("ctrl+s")
        await user.receives("The server has ended: it exited with status 3")

        # The template has to wait for the new process, and the key after it waits too.
        await user.types(["ctrl+t", *"tools/list", "enter", "ctrl+s"])
        await user.receives("A tool.")

        await user.press("escape")
        await user.sees("server-exit")
        await user.types(["slash", *"is:reported", "enter"])
        await user.sees("(server-exit)  reported · unruly 1")

    drive(script, targets=[legacy_only("dies-mid-frame")])


def test_a_call_shows_what_the_checks_find_while_it_waits():
    faulty = (*forked("inspector"), "tap", "--no-capture", "--fault", "retype-id:tools/call")

    async def script(user):
        await user.press("b")
        await user.sees("legacy 2025")
        await opens(user, "t0")
        await user.press("ctrl+s")
        await user.sees("… running", "fails id-unknown")

    drive(script, targets=[Target(command=(*faulty, "--", *UNRULY, "none"))])


def test_a_question_stays_open_while_the_user_sends_other_requests():
    async def script(user):
        await user.press("c")
        await user.sees("tools/list")
        await user.press("ctrl+s")
        await user.receives("roots/list")

        await user.composes("tool t0", '"t0"')
        await user.press("ctrl+s")
        await user.receives("content")
        await user.press("ctrl+n")
        await user.sees('"roots": [')

    drive(script, targets=[legacy_only("wants-roots")])


def test_over_http_a_response_joins_its_call_and_quitting_ends_each_session(captures):
    async def script(user):
        await opens(user, "ask", "legacy")
        await user.press("ctrl+s")
        await user.sees("Your answer")
        await user.types([*"Ada", "ctrl+s"])
        await user.sees("Hello, Ada!")
        await user.press("escape", "escape")
        await user.sees("↳ response ask")

        await user.press("c")
        await user.sees("tools/list", LEGACY, "Mcp-Session-Id")

    with http_process("--no-capture") as server:
        drive(script, targets=[Target(Url.parse(server.url))])

    frames = events_in(captures, "frame")
    endings = {frame["exchange"] for frame in frames if frame.get("method") == "DELETE"}
    responses = [frame for frame in frames if frame["exchange"] in endings and "status" in frame]
    assert [frame["status"] // 100 for frame in responses] == [2, 2]


def test_a_key_that_overtakes_the_news_of_the_list_still_chooses(monkeypatch):
    monkeypatch.setattr("inspector.ui.browser.screen.Browser._note_change", lambda _: None)

    async def script(user):
        await user.press("b")
        browser = user.app.browser
        await user.until(lambda: browser.connection and browser.connection.offers)

        # The trio thread has the list, and the screen has yet to be told.
        await user.press("enter")
        browser.post_message(browser.Changed())
        await user.sees("Result")

    drive(script, targets=[legacy_only()])


def test_a_response_that_arrives_as_the_user_quits_is_dropped():
    async def script(user):
        await user.press("c")
        await user.sees("tools/list")

        user.app.exit()
        user.app.composer.transcript.add("received", b"{}")

    drive(script, targets=[legacy_only()])

"""The browser, the viewer, the sequence view, and working on one's own server."""

import json
import sys
from pathlib import Path

import pytest
from rich.cells import cell_len

from inspector.capture.reader import CaptureReader
from inspector.client.target import Target
from inspector.ui.composer.history import History
from inspector.ui.own_server.child import ChildServer
from inspector.ui.viewer import rows
from inspector.ui.viewer.contents import contents_in
from inspector.ui.viewer.screen import Document, Viewer
from tests.inspector.capture.test_captures import SAMPLE
from tests.inspector.ui.driving import SMALL, drive, forked_child, forked_server
from tests.support import TIMEOUT, events_in


def app(name):
    options = ["--no-capture", "--page-size", 100, "--app", f"tests.inspector.ui.apps:{name}"]
    return [Target(command=forked_server("stdio", *options))]


async def opens(user, name, era="modern"):
    if user.app.screen is user.overview:
        await user.press("b")
        await user.sees("modern 2026")
        if era == "legacy":
            await user.press("ctrl+g")
            await user.sees("legacy 2025")
    await user.types(name)
    await user.until(lambda: user.app.browser.selected and name in user.app.browser.selected.name)
    await user.press("enter")
    await user.sees("esult")  # a resource is read at once, and then the title is "✓ result"


def test_a_tool_is_found_called_and_read_in_three_keys_and_what_is_typed_is_sent(captures):
    async def script(user):
        await opens(user, "echo")
        await user.types(["0", "0", "7", "ctrl+s"])
        await user.sees("✓ result", '"text": "007"')
        user.app.screen.editor.text = '{\n  "text": 1.50\n}'
        await user.sees('is not of type "string"')
        await user.press("ctrl+s")
        await user.sees("✗ tool error")
        await user.press("ctrl+e")
        await user.sees("Body", '"name": "echo"', 'sends:{"jsonrpc"')
        await user.press("escape", "escape", "escape")
        await user.sees("invalid-arguments")

    drive(script, SMALL)
    sent = "".join(frame["text"] for frame in events_in(captures, "frame"))
    assert '"arguments":{"text":"007"}' in sent and '"arguments":{"text":1.50}' in sent


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_question_is_answered_in_place_and_a_call_is_cancelled(era):
    async def script(user):
        await opens(user, "ask", era)
        await user.press("ctrl+s")
        await user.sees("The server asks: What is your name?", "Your answer")
        await user.types("Ada")
        await user.press("ctrl+s")
        await user.sees("Hello, Ada!")
        await user.press("escape")
        await opens(user, "sleep")
        await user.types("600")
        await user.press("ctrl+s")
        await user.sees("progress ", "sleeping")
        await user.press("ctrl+k")
        await user.sees("· cancelled")
        await user.press("escape", "escape")
        await user.until(
            lambda: any(each.outcome == "cancelled" for each in user.overview.view.exchanges)
        )

    # The one is captured by the server, and the other by the inspector.
    drive(
        script, targets=[Target(command=forked_server("stdio", "--no-capture"))] * (era == "legacy")
    )


def test_the_server_completes_and_a_task_is_followed():
    async def script(user):
        await opens(user, "rules://")
        await user.sees("tab completes: a · b · c")
        await user.press("tab", "ctrl+s")
        await user.sees("not valid UTF-8")
        await user.press("escape")
        await opens(user, "confirm_delete")
        await user.press("ctrl+s")
        await user.sees("Your answer")
        await user.press("enter", "down", "enter", "ctrl+s")
        await user.sees("task completed", "Would delete")

    drive(script)


def test_every_page_is_listed_and_kept_current():
    async def script(user):
        await opens(user, "grow")
        await user.press("ctrl+s")
        await user.sees("grown")  # leaving sooner would cancel the call
        await user.press("escape")
        await user.until(lambda: len(user.app.browser.connection.offers) == 252)
        await user.types("newc")
        await user.sees("newcomer()")

    drive(script, targets=app("many"))


def test_outside_text_stays_text_in_the_browser():
    async def script(user):
        async def is_inert(*shown):
            await user.sees("[/x][red]", *shown)
            assert not {"\x1b", "\x9b", "\u202e"} & set(user.screen)

        await user.press("b")
        await is_inert("About")
        for key, shown in (
            ("enter", "Arguments"),
            ("ctrl+s", "Your answer"),
            ("ctrl+s", "at last"),
            ("ctrl+f", "1 of 1"),
        ):
            await user.press(key)
            await is_inert(shown)

    drive(script, targets=app("hostile"))


def test_a_server_starts_only_when_it_is_chosen_and_its_failure_is_told(tmp_path, monkeypatch):
    def failing(name):
        return Target(
            command=(sys.executable, "-c", f"open({str(tmp_path / name)!r}, 'w'); exit('no key')"),
            name=name,
        )

    async def script(user):
        await user.press("b")
        await user.sees("stdio first", "stdio second")
        await user.types("second")
        await user.press("enter")
        await user.sees("it ended during startup", "stderr: no key")
        await user.press("escape")
        await user.until(lambda: len(user.overview.view.reports) == 2)

        # Each of the two tries has a process of its own, and none is sent to after its end.
        asked = [each.method for each in user.overview.view.exchanges if each.transport]
        assert asked == ["server/discover", "initialize"]

    monkeypatch.setattr("inspector.client.eras.DISCOVER_SECONDS", TIMEOUT)
    drive(script, targets=[failing("first"), failing("second")])
    assert not (tmp_path / "first").exists()


APP = """
from refserver import Server
server = Server("mine", "1")
@server.tool
def half(n: int) -> str:
    print("halving", n)
    return str(n // 0)
"""


def test_a_handler_is_mended_under_reload_by_way_of_a_syntax_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := Path("mine.py")).write_text(APP)

    async def script(user):
        await opens(user, "half")
        await user.press("ctrl+s")
        await user.sees("✗ failed")
        await user.press("escape", "escape")
        await user.press("n")
        await user.sees("ZeroDivisionError", "mine.py:7 in half  return str(n // 0)")
        assert len(user.overview.view.reports) == 1  # what it printed is no exception
        source.write_text(APP + "def")
        await user.sees("failed to start", "SyntaxError")
        source.write_text(APP.replace("// 0", "/ 2"))
        await user.until(lambda: "failed to start" not in user.screen)
        await opens(user, "half")
        await user.press("ctrl+s")
        await user.sees('"0.5"')

    with ChildServer(0, ["--app", "mine:server"], may_fail=True) as child:
        drive(script, child=child, watched=tmp_path)


def test_the_viewer_searches_folds_and_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def script(user):
        await user.sees("23 exchanges")
        await user.press("slash")
        await user.types("method:tools/list")
        await user.sees("2 of 23")
        await user.press("enter", "enter", "slash")
        await user.types('"GREET"')
        await user.press("enter")
        await user.sees('"name": "greet"')
        await user.press("enter", "s")
        await user.sees(" rows")

    drive(script, SMALL, file=CaptureReader(SAMPLE))
    assert json.loads(next(tmp_path.glob("mcp-*.json")).read_text())["result"]["tools"]


def test_a_long_frame_is_laid_out_as_far_as_it_is_read():
    frame = json.dumps({"text": "line\n" * 35_000 + "the end"}).encode()

    async def script(user):
        viewer = Viewer([Document("Long", frame)])
        await user.app.push_screen(viewer)
        await user.sees("over 10,000")

        viewer.pane.scroll_end(animate=False)
        await user.sees("over 20,000")
        await user.press("end")
        await user.sees("the end", " 35,004 ")

    drive(script, SMALL)


def test_text_is_laid_out_as_text_and_found_across_rows():
    frame = json.dumps({"text": "one\ntwo " + "x" * 30 + "needle\x1b", "n": 1}).encode()
    laid = list(rows.rows_of(frame, 40))
    assert (
        laid[1:4] == ['  "text": ↓', "    │ one", "    │ two " + "x" * 30]
        and laid[4] == "    │ needle\\x1b"
    )
    assert (
        rows.find(laid, "XXXneedle", 0, 1),
        rows.find(laid, "one", 0, -1),
        rows.find(laid, "no", 0, 1),
    ) == (
        3,
        2,
        None,
    )
    folded = list(laid)
    assert rows.toggle_fold(folded, 3) == 1 and len(folded) == 4 and rows.unfolded(folded) == laid
    assert list(rows.rows_of(b'{"\xff', 40)) == ['{"\\xff']


@pytest.mark.parametrize("repeats", [20, 20_000])
@pytest.mark.parametrize("words", ["日本語のテキスト", "a smile 🙂 and words "])
def test_wide_characters_fit_their_row_and_none_is_lost(words, repeats):
    frame = json.dumps({"text": words * repeats}, ensure_ascii=False).encode()
    _, _, *text_rows, _ = rows.rows_of(frame, 40)

    assert max(map(cell_len, text_rows)) <= 40
    assert "".join(row.partition(rows.TEXT)[2] for row in text_rows) == words * repeats


def test_base64_is_folded_until_it_is_asked_for():
    frame = json.dumps({"data": "QUJD" * 200 + "Zm91bmQ=", "mimeType": "image/png"}).encode()
    laid = list(rows.rows_of(frame, 60))

    assert laid[1] == '  "data": … 808 characters of base64'
    assert rows.unfolded(laid, "mimeType") == laid
    assert rows.unfolded(laid, "Zm91bmQ")[-3].endswith("Zm91bmQ=")


def test_the_contents_of_a_result_are_decoded():
    blocks = [
        {"type": "text", "text": "é"},
        {"type": "image", "data": "QUJD", "mimeType": "image/png"},
        {"type": "image", "data": "Q", "mimeType": "image/png"},
        {"type": "resource", "resource": {"uri": "a://b", "blob": "AA==", "mimeType": "../x"}},
    ]
    found = [(each.extension, each.data) for each in contents_in({"content": blocks})]
    assert found == [("txt", "é".encode()), ("png", b"ABC"), ("bin", b"\0")]


def test_a_question_is_drawn_in_both_eras_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def script(user):
        await user.sees("23 exchanges")
        await user.press("slash")
        await user.types("tool:ask")
        await user.press("enter")
        await user.sees("← Request")
        await user.press("d", "e")
        await user.sees(
            "legacy http", "modern http", " elicitation/create ─│", "input_required", "+ answers"
        )
        await user.press("m")
        await user.sees("Exported")

    drive(script, file=CaptureReader(SAMPLE))
    assert "    Server->>Client: elicitation/create (+" in next(tmp_path.glob("*.mmd")).read_text()


def test_history_outlasts_the_run_without_credentials(tmp_path):
    async def script(user):
        await user.press("c")
        await user.sees("Host: ")
        composer = user.app.composer
        composer.body.move_cursor((2, 99))
        await user.types(["enter"])
        assert composer.body.cursor_location == (3, 4)
        composer.head.text += "\nX-Api-Key: sk-0123456789"
        composer.body.text = composer.body.text.replace('"text"', '"password": "hunter2", "text"')
        await user.press("ctrl+s")
        await user.receives("result")

    with forked_child() as child:
        drive(script, child=child)
    stored = (tmp_path / "state/mcp-refserver/history.json").read_text()
    assert (
        "hello" in History().entries[0][0].body and "hunter2" not in stored and "sk-0" not in stored
    )


def test_a_sentence_about_a_password_is_sent_and_a_mask_is_not():
    sentence = "How do I reset my password for this account?"

    async def script(user):
        await user.press("c")
        await user.sees("Host: ")
        body = user.app.composer.body
        body.text = body.text.replace("hello", sentence)
        await user.press("ctrl+s")
        await user.receives("result")

        body.text = body.text.replace(sentence, "[masked]")
        await user.press("ctrl+s")
        await user.receives("Not sent: replace [masked]")

    with forked_child() as child:
        drive(script, child=child)
    [(draft, _)] = History().entries
    assert sentence in draft.body


def test_after_the_composer_the_highlighted_row_is_the_one_in_detail():
    async def script(user):
        await user.sees("23 exchanges")
        await user.press("c")
        await user.sees("bytes, and a newline")
        await user.press("ctrl+s", "escape")
        await user.until(lambda: user.overview.selected is not user.overview.view.exchanges[0])
        assert (
            user.overview.view.exchanges[user.overview.exchanges.cursor] is user.overview.selected
        )

    drive(script, file=CaptureReader(SAMPLE))

"""The three panes and the composer."""

import asyncio
import base64
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import termios
import time
from contextlib import suppress

import pytest
import trio

from inspector.capture.follow import read_whole
from inspector.capture.reader import CaptureReader
from inspector.capture.recorder import SignInStep, TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.ui.app import Inspector
from inspector.values.layout import compact
from refserver.events.capture import Capture
from refserver.events.directory import is_live
from tests.inspector.capture.test_captures import HOSTILE, LINES, SAMPLE
from tests.inspector.commands.running import refinspect
from tests.inspector.ui.driving import LARGE, SMALL, User, drive, forked_child
from tests.support import (
    LEGACY,
    MODERN,
    REFINSPECT,
    ROOT,
    TIMEOUT,
    events_in,
    eventually,
    http_process,
    modern,
    need,
    run_cli,
)


@pytest.fixture
def child():
    with forked_child() as server:
        yield server


@pytest.mark.parametrize(
    ("rule", "shown", "code", "name"),
    [
        ("A", r'"\xff":1', "-32700", "key-not-utf8"),
        ("B", r':"\xff"', "-32603", "response-unencodable"),
        ("C", '"_meta":[]', "-32602", "meta-not-object"),
    ],
)
def test_from_the_empty_screen_a_rule_is_sent_seen_exported_run_and_replayed(
    rule, shown, code, name, child, tmp_path, monkeypatch
):
    need(shutil.which("curl"), "needs curl")
    monkeypatch.chdir(tmp_path)
    commands = []

    async def script(user):
        await user.sees(str(child.http), "malformed ones", "curl", "mcpServers")
        await user.composes(f"rule {rule}", shown)
        await user.press("ctrl+s")
        await user.receives(code)
        await user.press("escape")
        await user.sees("Traffic", "Classifications", "Exception reporter", code, name)
        summary = user.overview.query_one("#summary")
        outcome = "UnicodeEncodeError" if rule == "B" else "not reported"
        await user.until(lambda: outcome in str(summary.content))
        panes = user.overview.exchanges, user.overview.classifications, user.overview.reports
        assert [pane.cursor is not None for pane in panes] == [True, True, rule == "B"]
        commands.extend([await user.exports("curl"), await user.exports("capture")])

    drive(script, SMALL, child=child)
    assert (
        code.encode()
        in subprocess.run(
            commands[0], capture_output=True, env={**os.environ, "no_proxy": "*"}
        ).stdout
    )
    assert refinspect(*commands[1][1:]).stdout == b"1 exchanges replayed, no difference\n"


def test_the_demo_and_a_stdio_server_that_someone_else_starts_both_show(child):
    async def script(user):
        await user.until(lambda: len(user.overview.view.reports) == 8)
        assert (
            len({(each.transport, each.era) for each in user.overview.view.exchanges if each.era})
            == 4
        )
        await asyncio.to_thread(
            run_cli, "refserver", "stdio", input=modern("tools/call", name="greet")
        )
        await user.sees("tools/call greet", "Hello, World!")
        await user.sees("The demo has ended")
        await user.press("n")
        await user.sees("The tool raised.")
        assert child.process.poll() is None

    drive(script, child=child, demo=True)


def test_what_is_sent_is_what_is_shown_and_overrides_hold(child, captures):
    async def script(user):
        await user.composes("tool echo", '"text": "text"')
        composer = user.app.composer
        composer.head.text = composer.head.text.replace(
            "Mcp-Name: echo", r"Mcp-Name: \xff"
        ).replace("Accept", "X-Was")
        composer.body.text = composer.body.text.replace('"text": "text"', r'"text": "\x00\xfe"')
        await user.press("ctrl+s")
        await user.receives("-32700")
        [frame] = [each for each in events_in(captures, "frame") if "base64" in each]
        shown = [
            line.replace(r"\xff", "\xff").split(": ", 1)
            for line in composer.head.text.split("\n")[1:]
        ]
        assert (
            frame["headers"] == shown
            and "Accept" not in dict(shown)
            and dict(shown)["Mcp-Name"] == "\xff"
        )
        assert base64.b64decode(frame["base64"]) == compact(composer.body.text).encode().replace(
            rb"\x00\xfe", b"\x00\xfe"
        )
        await user.composes("tools/list", "tools/list")
        await user.picks("ctrl+r", "")
        await user.sees(r"\x00\xfe", "X-Was")

    drive(script, child=child)


# Modern HTTP cancels by disconnecting. The other three cancel with a notification.
@pytest.mark.parametrize(
    ("target", "revision"), [(0, MODERN), (1, LEGACY)], ids=["modern-http", "legacy-stdio"]
)
def test_a_question_is_answered_and_a_call_cancelled_by_hand(target, revision, child):
    async def script(user):
        await user.composes("tool ask", '"ask"')
        await user.chooses("target", target)
        await user.chooses("revision", revision)
        await user.press("ctrl+s")
        await user.receives("What is your name?")
        await user.press("ctrl+n", "ctrl+s")
        await user.receives("Hello, text!")
        await user.composes("tool sleep", '"sleep"')
        user.app.composer.body.text = re.sub(
            r'("seconds": ?)1', r"\g<1>600", user.app.composer.body.text
        )
        await user.press("ctrl+s", "escape")
        await user.sees("pending")
        await user.press("c", "ctrl+k", "escape")
        await user.sees("↳", "cancelled")
        assert (user.overview.selected.transport, user.overview.selected.era) == (
            ["http", "stdio"][target],
            "modern" if revision == MODERN else "legacy",
        )

    drive(script, child=child)


def test_one_key_compares_the_eras_and_the_selection_can_be_resent(child):
    async def script(user):
        await user.composes("resources/read", "test://static-text")
        user.app.composer.body.text = user.app.composer.body.text.replace("static-text", "missing")
        await user.press("ctrl+g")
        await user.receives("error.code\n  legacy -32002\n  modern -32602")
        await user.composes("tools/list", "tools/list")

        await user.picks("ctrl+r", "missing")
        await user.until(lambda: "test://missing" in user.app.composer.body.text)
        await user.composes("tools/list", "tools/list")

        await user.press("escape", "slash")
        await user.types("code:-32002")
        await user.press("enter", "C")
        await user.sees("resources/read", "legacy 2025-11-25", "Mcp-Session-Id")

    drive(script, child=child)


def test_the_composer_reaches_another_server_and_its_traffic_is_inferred():
    async def script(user):
        await user.press("c")
        await user.sees("Body", "tools/")
        user.app.composer.query_one("#target").value = -1
        await user.sees("Another server")
        await user.types(server.url)
        await user.press("enter")
        await user.sees("Host: ")
        await user.composes("rule C", '"_meta":[]')
        await user.press("ctrl+s", "escape")
        await user.sees("meta-not-object", "inferred from the traffic")

    with http_process("--no-capture") as server:
        drive(script)


def test_a_send_takes_what_was_shown_and_a_change_of_server_keeps_the_bytes(child):
    odd = '{"jsonrpc":"2.0", "id":1,"id":"refinspect-9","method":"ping","params":{"a":1e2}}'

    async def script(user):
        await user.composes("tools/list", "tools/list")
        await user.chooses("revision", LEGACY)
        composer = user.app.composer
        composer.body.text = odd
        await user.chooses("target", 1)
        assert composer.body.text == odd
        composer.action_send()
        composer.body.text = "half typed"
        await user.receives('"refinspect-9"')

    drive(script, child=child)


def test_a_task_is_carried_through_to_its_result(child):
    async def script(user):
        await user.composes("tool confirm_delete", "confirm_delete")
        for text in ("working", "input_required", "→ tasks/update", "Would keep"):
            await user.press("ctrl+s")
            await user.receives(text)
            await user.press("ctrl+n")

    drive(script, child=child)


def test_finding_things():
    async def script(user):
        overview = user.overview
        await user.sees("23 exchanges")
        await user.press("n")
        assert overview.selected.target == "crash" and overview.reports.cursor == 0
        await user.pilot.click("#classifications", offset=(3, 5))
        await user.sees("params._meta is an array, not an object", "the client's fault")
        assert (
            overview.view.exchanges[overview.exchanges.cursor].outcome_text == "-32602"
            and overview.reports.cursor is None
        )
        await user.press("slash", *"metod:x")
        await user.sees("did you mean method?")
        await user.press("escape")
        await user.picks("number_sign", "key-not")
        await user.sees("2 of 23", "▶\\xff")
        await user.picks("s", "2025-11-25")
        await user.sees("13 of 23")
        await user.press("escape", "g")
        await user.sees("20 of 23", "asks→ok")
        await user.press("y")
        await user.until(lambda: user.app.clipboard)
        assert user.app.clipboard.startswith("# MCP traffic")
        await user.press("z")
        await user.until(lambda: "Exception reporter" not in user.screen)
        await user.press("escape", "ctrl+p", *"Clear")
        await user.until(lambda: all(worker.is_finished for worker in user.app.workers))
        await user.sees("Empty the view")
        await user.press("enter")
        await user.sees("0 exchanges")

    drive(script, LARGE, file=CaptureReader(SAMPLE))


def test_pause_holds_the_view_and_loses_nothing():
    async def script(user):
        await user.press("space")
        await asyncio.to_thread(run_cli, "refserver", "stdio", input=modern("tools/list"))
        await user.sees("PAUSED", "0 exchanges")
        await user.press("space")
        await user.sees("tools/list")

    drive(script)


def test_the_screen_says_what_was_skipped(tmp_path):
    (tmp_path / "c").write_bytes(b"".join([LINES[0], b"junk\n", *LINES[1:], b'{"kind']))
    drive(
        lambda user: user.sees(
            "skipped 1 damaged line (2); the last line is cut short", "23 exchanges"
        ),
        file=CaptureReader(tmp_path / "c"),
    )


def test_eras_transports_and_injected_frames_are_named_in_words(tmp_path):
    recorder = TrafficRecorder(Capture("test", tmp_path / "c"))
    recorder.sign_in_step(SignInStep("issuer", "GET", "/token", [], status=200))
    watch = StdioWatch(recorder, "stdio-1")
    watch.case = "cut@modern"
    watch.from_client(modern("tools/list") + b"\n")
    watch.fault("cut", [b"{"])
    recorder.capture.close()

    async def script(user):
        await user.sees("2 exchanges", "not MCP")
        await user.press("end")
        await user.sees(
            "modern era, because params._meta",
            "probe-client broke this response",
            "Injected by probe-client",
        )

    drive(script, LARGE, file=CaptureReader(tmp_path / "c"))


def test_outside_text_stays_text_on_every_screen(tmp_path):
    body = json.dumps(
        {
            "id": HOSTILE,
            "method": "initialize",
            "params": {"name": HOSTILE, "clientInfo": {"name": HOSTILE}},
        },
        ensure_ascii=False,
    )
    common = {"time": 1, "exchange": 1, "class": HOSTILE}
    events = [
        {"kind": "header", "version": 1},
        {
            "kind": "frame",
            **common,
            "direction": "to-server",
            "transport": "http",
            "session": HOSTILE,
            "text": body + HOSTILE,
            "headers": [[HOSTILE, HOSTILE]],
        },
        {
            "kind": "classification",
            **common,
            "detail": HOSTILE,
            "party": HOSTILE,
            "effect": HOSTILE,
        },
        {"kind": "report", **common, "exception": HOSTILE, "traceback": HOSTILE},
    ]
    (path := tmp_path / "[red]\x1b.jsonl").write_text(
        "".join(json.dumps(event) + "\n" for event in events)
    )

    async def script(user):
        for keys in (
            [],
            ["r"],
            ["s"],
            ["escape", "number_sign"],
            ["enter"],
            ["escape", "v"],
            ["escape", "d"],
            ["escape", "a"],
            ["T"],
            # The capture does not say where the request went, so the server is chosen.
            ["escape", "C", "enter"],
        ):
            await user.press(*keys)
            await user.sees("[/x][red]")
            assert "\x1b" not in user.screen and "\x9b" not in user.screen

    drive(script, file=CaptureReader(path))


@pytest.fixture
def utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


SCREENS = {
    "rule-b-small": (SMALL, ["end"]),
    "rule-a-large": (LARGE, ["end", "up"]),
    "light-filtered": (LARGE, ["t", "slash", *"is:reported", "enter"]),
    "help": (SMALL, ["question_mark"]),
    "composer": (SMALL, ["c"]),
}


@pytest.mark.parametrize("name", SCREENS)
def test_the_main_screens(name, snap_compare, utc):
    size, keys = SCREENS[name]

    async def prepare(pilot):
        await (user := User(pilot)).sees("23 exchanges")
        await user.press(*keys)
        if name == "composer":
            await user.sees("Body", '"method": "tools/call"', "bytes, and a newline")
            pilot.app.composer.body.cursor_blink = False
            # Textual caches a steady cursor and one that has blinked off under the same key.
            pilot.app.composer.body.notify_style_update()
            pilot.app.composer.body.refresh()

    app = Inspector(file=CaptureReader(SAMPLE))
    app.animation_level = "none"
    assert snap_compare(app, terminal_size=size, run_before=prepare)


def test_the_scrollbar_shows_where_a_list_is_that_scrolled_before_it_had_one():
    async def script(user):
        await user.sees("0 exchanges")
        pane = user.overview.exchanges
        pane.rows[:] = read_whole(SAMPLE)[0].exchanges
        pane.show(22, reveal=22)
        await user.until(lambda: pane.show_vertical_scrollbar)
        assert pane.vertical_scrollbar.position == pane.scroll_y > 0

    drive(script, SMALL)


def read_until(terminal, text):
    output = b""
    deadline = time.monotonic() + TIMEOUT
    while text not in output:
        seconds_left = deadline - time.monotonic()
        assert seconds_left > 0, output
        if select.select([terminal], [], [], seconds_left)[0]:
            output += os.read(terminal, 65536)
    return output


@pytest.mark.parametrize("ending", ["quit", "kill", "terminate"])
def test_in_a_terminal_it_takes_a_free_port_honours_no_color_and_leaves_no_child(
    ending, captures, request
):
    leader, follower = pty.openpty()
    fcntl.ioctl(follower, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    with suppress(OSError):  # if this fails, the port is taken already
        request.addfinalizer(socket.create_server(("127.0.0.1", 8000)).close)
    environment = {
        **os.environ,
        "NO_COLOR": "1",
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
    }
    with subprocess.Popen(
        REFINSPECT, stdin=follower, stdout=follower, stderr=follower, env=environment, cwd=ROOT
    ) as process:
        os.close(follower)
        try:
            output = read_until(leader, b"mcpServers")
        except BaseException:
            process.kill()
            raise

        # A server that has lost a port to another test has left a capture too.
        live = list(filter(is_live, captures.iterdir()))
        if ending == "quit":
            os.write(leader, b"q")
        else:
            getattr(process, ending)()

        with suppress(OSError):
            while chunk := os.read(leader, 65536):
                output += chunk
                # A terminal that is closed while the inspector ends sends this.
                if b"\x1b[?1049l" in chunk:
                    process.send_signal(signal.SIGCONT)
    assert ending == "kill" or b"\x1b[?1049l" in output  # it left the alternate screen
    os.close(leader)
    assert int(re.search(rb"127\.0\.0\.1:(\d+)/mcp", output)[1]) > 8000
    assert all(
        len(set(colour)) == 1 for colour in re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", output)
    )

    [capture] = live
    trio.run(eventually, lambda: not is_live(capture))

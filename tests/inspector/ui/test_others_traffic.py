"""Reading the traffic of a server that is not ours: its exceptions, its times and its lists."""

import sys

import pytest

from inspector.capture.reader import CaptureReader
from inspector.client.target import Target, own_server
from tests.inspector.capture.test_stderr_of_calls import NODE, PYTHON, Shop
from tests.inspector.capture.test_time_and_size import busy_shop, tool
from tests.inspector.ui.driving import SMALL, drive
from tests.inspector.ui.test_browser import app, opens

SDK_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop")

@server.tool()
def price() -> int:
    return {}["kiwi"]

server.run()
"""


def shows(shop, script, size=SMALL):
    async def after_loading(user):
        await user.sees("initialize")
        await script(user)

    drive(after_loading, size, file=CaptureReader(shop.closed()))


def test_an_exception_on_the_official_sdk_is_at_its_call_with_its_line(tmp_path):
    pytest.importorskip("mcp")
    path = tmp_path / "shop.py"
    path.write_text(SDK_SERVER)

    async def script(user):
        await opens(user, "price")
        await user.press("ctrl+s")
        await user.sees("Error executing tool price")
        await user.press("escape", "escape")
        await user.sees("KeyError: 'kiwi' · shop.py:8", 'shop.py:8 in price  return {}["kiwi"]')
        assert user.overview.selected.target == "price"

    drive(script, SMALL, targets=[Target(command=(sys.executable, str(path)))])


def test_a_guess_is_marked_and_uniform_columns_are_left_out(tmp_path):
    shop = Shop(tmp_path / "c")
    shop.calls(1, 1, "price")
    shop.prints(1.1, PYTHON)
    shop.fails(1.2, 1)
    shop.calls(2, 2, "stock")
    shop.prints(2.1, NODE)
    shop.responds(2.2, 2)

    async def script(user):
        await user.press("end")
        await user.sees("KeyError: 'kiwi' · shop.py:12", "shop.js:3 · maybe stock", "(a guess")
        header = user.screen.split("\n")[2]
        assert not {"via", "era", "HTTP"} & set(header.split())

    shows(shop, script, (120, 35))


def test_the_slowest_and_the_largest_and_the_overlapping(tmp_path):
    async def script(user):
        await user.press("o")
        await user.sees("slowest first", "tools/call slow  ok · id 1 · 3.0s")
        await user.press("o")
        await user.sees("largest first", "20kB")
        assert user.overview.selected.target == "large"

        await user.press("o", "w")
        await user.sees("Timeline", "750ms        1 │")
        await user.press("down", "enter")
        await user.sees("tools/call quick  ok")

        await user.press("d", "s")
        await user.sees("result, id 2", "result, id 1")

    shows(busy_shop(tmp_path / "c"), script)


def test_two_rows_are_compared_from_the_menu(tmp_path):
    shop = Shop(tmp_path / "c")
    for id, fruit in enumerate(["apple", "kiwi"], 1):
        shop.calls(id, id, "price", fruit=fruit)
        shop.responds(id + 0.1, id)

    async def script(user):
        await user.press("end", "a")
        await user.sees("Compare with…")
        await user.picks("equals_sign", "")
        await user.sees("params.arguments.fruit", '- "apple"', '+ "kiwi"', "Response: the same")

    shows(shop, script)


def test_a_later_list_shows_what_has_changed_and_lists_can_be_hidden(tmp_path):
    shop = Shop(tmp_path / "c")
    shop.asks(1, 1, "tools/list")
    shop.responds(1.1, 1, tools=[tool("price"), tool("order")])
    shop.asks(2, 2, "tools/list")
    shop.responds(2.1, 2, tools=[tool("price", fruit={}), tool("refund")])

    async def script(user):
        await user.press("end")
        await user.sees("tools/list +1 -1 ~1", "added    refund", "removed  order", "refund 65B")
        await user.sees("inputSchema.properties.fruit: a new optional")

        await user.press("a")
        await user.sees("Hide such rows")
        await user.press("end", "enter")
        await user.sees("-is:setup", "0 of 4")

    shows(shop, script)


def test_output_outside_any_call_is_drawn_in_its_session(tmp_path):
    shop = Shop(tmp_path / "c")
    shop.prints(1, "the cache is warm\n")

    async def script(user):
        await user.press("end", "d")
        await user.sees("its session", "initialize", "(stderr: the cache is warm)")

    shows(shop, script)


@pytest.mark.parametrize(("key", "shown"), [("b", "Offered"), ("c", "Body")])
def test_a_look_at_another_screen_keeps_the_selected_row(key, shown):
    async def script(user):
        await opens(user, "refuse")
        await user.press("ctrl+s")
        await user.sees("long story")
        await user.press("escape", "escape")
        await user.sees("tools/call refuse")

        await user.press("home")
        selected = user.overview.selected
        await user.press(key)
        await user.sees(shown)
        await user.press("escape")
        await user.sees("press f to follow")
        assert user.overview.selected is selected

    drive(script, targets=app("forms"))


def test_the_browser_shows_sizes_and_marks_a_new_tool():
    async def script(user):
        await opens(user, "grow")
        await user.press("ctrl+s")
        await user.sees("grown")
        await user.press("escape")
        await user.sees("1 added (+)")

        await user.types("newcomer")
        size = user.app.browser.selected.size
        await user.sees("+ tool", f"{size}B", "The list before did not have it")

    drive(script, targets=app("many"))


def test_after_a_restart_the_browser_marks_what_is_changed_or_gone(tmp_path, monkeypatch):
    def write_app(*signatures):
        tools = "".join(f"@server.tool\ndef {each} -> str: ...\n" for each in signatures)
        source = f"from refserver import Server\nserver = Server('shop', '1')\n{tools}"
        (tmp_path / "shop.py").write_text(source)

    async def script(user):
        await user.press("b")
        await user.sees("price()", "order")

        write_app("price(fruit: str)")
        await user.press("ctrl+r")
        await user.sees("1 removed (-), 1 changed (~)", "~ tool     price", "- tool     order")
        await user.sees("a new required argument")

    write_app("price()", "order()")
    monkeypatch.chdir(tmp_path)
    command = own_server("stdio", "--app", "shop:server")
    drive(script, (160, 48), targets=[Target(command=command)])


def test_a_switch_that_is_off_is_empty():
    async def script(user):
        await user.press("c")
        # The first draft sets the switch when it arrives.
        await user.sees("tools/list", "▐X▌ compact: on")
        await user.chooses("compact", False)
        await user.sees("▐ ▌ compact: off")

    drive(script, targets=app("forms"))

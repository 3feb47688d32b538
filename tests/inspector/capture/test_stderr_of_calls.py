"""What a server prints goes to the call that has caused it."""

import json

import pytest

from inspector.capture import filter as filters
from inspector.capture.follow import read_whole
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from refserver.events.capture import Capture
from tests.inspector.commands.running import refinspect
from tests.inspector.traffic.test_stack_traces import PRINTED

PYTHON = (PRINTED / "python-cause.txt").read_text()
NODE = (PRINTED / "node-cause.txt").read_text()


class Shop:
    """Writes a capture of a stdio server. Each step is given its time in seconds."""

    def __init__(self, path):
        self.path = path
        self.recorder = TrafficRecorder(Capture("test", path))
        self.watch = StdioWatch(self.recorder, "stdio-1")

        hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
        info = {"name": "shop", "version": "1"}
        self.asks(0, "hello", "initialize", **hello, clientInfo=info)
        hello["capabilities"] = {"tools": {}}
        self.responds(0.01, "hello", **hello, serverInfo=info)
        self.watch.from_client(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def _at(self, time):
        self.recorder.moment = 1000 + time

    def asks(self, time, id, method, **params):
        self._at(time)
        request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        self.watch.from_client(json.dumps(request).encode() + b"\n")

    def calls(self, time, id, name, **arguments):
        self.asks(time, id, "tools/call", name=name, arguments=arguments)

    def responds(self, time, id, **result):
        self._at(time)
        response = {"jsonrpc": "2.0", "id": id, "result": result or {"content": []}}
        self.watch.server_wrote(json.dumps(response).encode() + b"\n")

    def fails(self, time, id):
        self.responds(time, id, content=[], isError=True)

    def prints(self, time, text):
        self._at(time)
        self.watch.stderr(text.encode())

    def closed(self):
        self._at(100)
        self.watch.stderr(b"")
        self.recorder.capture.close()
        return self.path

    def traffic(self):
        return read_whole(self.closed())[0]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.jsonl")


def reports_in(traffic):
    return [(note.exchange.id, note.is_guess) for note in traffic.notes if note.is_report]


def ids_matching(traffic, text):
    return [each.id for each in filter(filters.parse(text), traffic.exchanges)]


def test_a_traceback_goes_to_its_call_although_later_calls_come_before_it_is_whole(shop):
    shop.calls(1, 1, "price")
    shop.prints(1.1, PYTHON)
    shop.fails(1.11, 1)
    for id in (2, 3, 4):
        shop.calls(1.1 + id / 50, id, "stock")
        shop.responds(1.11 + id / 50, id)

    traffic = shop.traffic()
    assert reports_in(traffic) == [("1", False)]
    assert ids_matching(traffic, "tool:price is:reported") == ["1"]
    assert ids_matching(traffic, "price_of") == ["1"]


def test_a_traceback_that_is_read_just_after_the_response_goes_to_the_call_that_failed(shop):
    shop.calls(1, 1, "first")
    shop.fails(1.1, 1)
    shop.calls(1.101, 2, "second")
    shop.prints(1.102, NODE)
    shop.responds(1.11, 2)
    assert reports_in(shop.traffic()) == [("1", False)]


@pytest.mark.parametrize(("first", "expected"), [("price", ("1", False)), ("other", ("2", True))])
def test_of_two_failures_it_is_the_one_that_it_names_or_else_a_guess(shop, first, expected):
    shop.calls(1, 1, first)
    shop.calls(1.1, 2, "stock")
    shop.prints(1.2, PYTHON)
    shop.fails(1.3, 1)
    shop.fails(1.3, 2)
    assert reports_in(shop.traffic()) == [expected]


def test_an_exception_beside_a_call_that_succeeds_is_a_guess(shop):
    shop.calls(1, 1, "stock")
    shop.prints(1.2, NODE)
    shop.responds(1.3, 1)
    assert reports_in(shop.traffic()) == [("1", True)]


def test_output_goes_to_a_running_call_and_else_has_a_row_of_its_own(shop):
    shop.calls(1, 1, "stock")
    shop.prints(1.1, "counting\n")
    shop.responds(1.2, 1)
    shop.prints(5, "idle\n")

    traffic = shop.traffic()
    call, idle = traffic.exchanges[-2:]
    assert (call.printed, call.is_problem, call.process_report) == ("counting", False, "")
    assert (idle.target, idle.process_report) == ("idle", "server-stderr")
    assert ids_matching(traffic, "COUNTING") == ["1"]


def test_an_export_of_the_failed_call_keeps_its_traceback(shop):
    shop.calls(1, 1, "price")
    shop.prints(1.1, PYTHON)
    shop.fails(1.2, 1)

    exported = refinspect("export", str(shop.closed()), "--filter", "KeyError").stdout
    assert b"return PRICES[fruit]" in exported
    assert b"tools/call price" in exported
    assert "KeyError: 'kiwi' · shop.py:12" in exported.decode()


def test_a_secret_that_a_log_has_wrapped_is_masked(shop):
    secret = "sk-" + "a1B2" * 12
    margin = " " * 29
    pieces = ["api_key=" + secret[:29], secret[29:]]
    head = f"[01/02/27 14:46:41] ERROR    {'Refused:':<37} server.py:544\n"
    shop.prints(1, head + "".join(f"{margin}{piece:<51}\n" for piece in pieces))

    assert "a1B2a1B2" not in shop.closed().read_text()

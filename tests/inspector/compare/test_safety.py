"""A replay destroys nothing that it is not allowed to, and sends no mask."""

import pytest

from tests.inspector import outside
from tests.inspector.outside import frame, request, stdio_handshake, text_result, write_capture
from tests.support import run_cli

TOOLS = [
    {"name": "wipe", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": True}},
    {"name": "store", "inputSchema": {"type": "object"}},
]


class Tools(outside.Handler):
    def take(self, message):
        if message.get("method") == "tools/list":
            self.list_tools(message["id"])
        else:
            super().take(message)

    def list_tools(self, request_id):
        self.respond(200, outside.result(request_id, tools=TOOLS))

    def take_request(self, message):
        self.respond(200, text_result(message["id"], "done for hunter2"))


class Unlisted(Tools):
    def list_tools(self, request_id):
        self.respond(200, outside.error(request_id, -32603, "Internal error"))


def replayed(tmp_path, calls, *options, handler=Tools, recorded_text="done for hunter2"):
    """The summary, the whole output, and the tools that the server has run."""
    events = stdio_handshake()
    for number, (name, arguments) in enumerate(calls, 3):
        call = request(number, "tools/call", name=name, arguments=arguments)
        events.append(frame(number, "to-server", call))
        events.append(frame(number, "to-client", text_result(number, recorded_text), final=True))

    with outside.serving(handler) as server:
        capture = write_capture(tmp_path / "c", *events)
        done = run_cli("refinspect", "replay", capture, *options, "--url", server.url)

    calls = [message for _, message in server.received if message["method"] == "tools/call"]
    output = done.stdout.decode()
    return output.splitlines()[-1], output, [call["params"]["name"] for call in calls]


def test_a_destructive_tool_is_skipped_although_the_capture_has_no_list(tmp_path):
    summary, output, called = replayed(tmp_path, [("wipe", {}), ("store", {})])
    assert (summary, called) == ("3 exchanges replayed, 0 differ, 1 skipped", ["store"])
    assert "marks 'wipe' as destructive; --allow" in output


def test_allow_names_a_tool_to_call_all_the_same(tmp_path):
    summary, _, called = replayed(tmp_path, [("wipe", {}), ("store", {})], "--allow", "wipe")
    assert (summary, called) == ("4 exchanges replayed, no difference", ["wipe", "store"])


def test_no_tool_is_called_if_the_list_fails(tmp_path):
    _, output, called = replayed(tmp_path, [("store", {})], handler=Unlisted)
    assert called == [] and "may be destructive" in output


@pytest.mark.parametrize("value", ["[masked]", "[masked]~0a1b2c", "user:[masked]@host"])
def test_a_mask_is_never_sent(value, tmp_path):
    summary, output, called = replayed(tmp_path, [("store", {"to": value})], "--allow", "store")
    assert (summary, called) == ("2 exchanges replayed, 0 differ, 1 skipped", [])
    assert "has a mask" in output


@pytest.mark.parametrize(
    ("recorded", "summary"), [("done for [masked]", "no difference"), ("not [masked]", "1 differ")]
)
def test_a_mask_in_a_recorded_response_stands_for_any_value(recorded, summary, tmp_path):
    assert replayed(tmp_path, [("store", {})], recorded_text=recorded)[0].endswith(summary)

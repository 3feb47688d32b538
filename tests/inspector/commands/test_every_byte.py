"""Every byte that arrives is judged, whoever closes, and `call` shows the verdict."""

import json

import pytest

from tests.inspector import outside
from tests.inspector.outside import report_of, result
from tests.support import run_cli

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
BANANA = {
    "name": "banana",
    "inputSchema": {"type": "object", "properties": {"a": {"type": "banana"}}},
}
RESULTS = {
    "sound": {"content": [{"type": "text", "text": '{"n":1}'}], "structuredContent": {"n": 1}},
    "misfit": {"content": [{"type": "text", "text": '{"n":""}'}], "structuredContent": {"n": ""}},
    "blob": {
        "content": [{"type": "resource", "resource": {"uri": "a://b", "blob": "-_-_"}}],
        "structuredContent": {"n": 1},
    },
}


class JsonBodies(outside.Handler):
    def take(self, message):
        if message.get("method") == "tools/list":
            tools = [
                {"name": name, "inputSchema": SCHEMA, "outputSchema": SCHEMA} for name in RESULTS
            ]
            self.respond(200, result(message["id"], tools=[*tools, BANANA]))
        else:
            super().take(message)

    def take_request(self, message):
        self.respond(200, result(message["id"], **RESULTS.get(message["params"].get("name"), {})))


def classes_found_in(capture):
    return [finding["class"] for finding in report_of("check", capture)[1]["findings"]]


def test_the_last_response_of_a_probes_lists_is_judged():
    with outside.serving(JsonBodies) as server:
        status, report = report_of("probe", "--only", "lists", "--url", server.url)
    assert (status, [row["case"] for row in report["findings"]]) == (1, ["lists/invalid-schema"])


@pytest.mark.parametrize("capturing", [[], ["--no-capture"]])
@pytest.mark.parametrize(
    ("tool", "where"), [("misfit", b"output-breaks-schema"), ("blob", b"blob")]
)
def test_call_prints_the_result_and_its_finding_and_exits_1(tool, where, capturing):
    with outside.serving(JsonBodies) as server:
        done = run_cli("refinspect", "call", tool, "--json", *capturing, "--url", server.url)
    assert (done.returncode, json.loads(done.stdout)) == (1, RESULTS[tool])
    assert b"refinspect: fails " in done.stderr and where in done.stderr


def test_a_fault_of_another_tool_fails_no_call_and_list_names_it(tmp_path):
    with outside.serving(JsonBodies) as server:
        called = run_cli("refinspect", "call", "sound", "--url", server.url)
        listed = run_cli("refinspect", "list", "--url", server.url)
        run_cli("refinspect", "call", "misfit", "--capture", tmp_path / "c", "--url", server.url)

    assert (called.returncode, called.stderr) == (0, b"")
    assert b"fails invalid-schema" in listed.stderr
    assert len(classes_found_in(tmp_path / "c")) == 2


@pytest.mark.parametrize("ending", ["hung up", "cut"])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_body_is_judged_if_it_was_whole_when_the_connection_ended(ending, is_whole, tmp_path):
    body = json.dumps({**result(0, **outside.SERVER_FACTS), "jsonrpc": "1.0"})
    sent, received = outside.http_exchange(1, outside.INITIALIZE, body if is_whole else body[:-9])
    outside.write_capture(tmp_path / "c", sent, {**received, "ending": ending})

    assert ("invalid-server-message" in classes_found_in(tmp_path / "c")) == is_whole


def test_a_second_response_that_follows_in_its_own_chunk_is_found():
    class RespondsTwice(JsonBodies):
        def take_request(self, message):
            event = f"data: {json.dumps(result(message['id'], **RESULTS['sound']))}\n\n"
            self.stream([event.encode()] * 2)

    with outside.serving(RespondsTwice) as server:
        done = run_cli("refinspect", "call", "sound", "--url", server.url)
    assert done.returncode == 1 and b"answered-twice" in done.stderr

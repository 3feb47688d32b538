"""The lines that `refinspect list` prints for each entry."""

from tests.inspector.outside import SERVER_FACTS, Handler, result, serving
from tests.support import run_cli

RESULTS = {
    "initialize": {**SERVER_FACTS, "capabilities": {"tools": {}, "resources": {}}},
    "tools/list": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]},
    "resources/list": {"resources": [{"uri": "note://1", "name": "Shopping"}]},
    "resources/templates/list": {
        "resourceTemplates": [{"uriTemplate": "note://{number}", "name": "Any note"}]
    },
}


class DescribesNothing(Handler):
    def take(self, message):
        if message["method"] in RESULTS:
            self.respond(200, result(message["id"], **RESULTS[message["method"]]))
        else:
            super().take(message)


def test_a_name_stands_in_for_a_description_only_under_a_uri():
    with serving(DescribesNothing) as server:
        done = run_cli("refinspect", "list", "--era", "legacy", "--url", server.url)

    assert done.stdout.decode().splitlines() == [
        "1 tool",
        "  work()",
        "1 resource",
        "  note://1",
        "      Shopping",
        "1 template",
        "  note://{number}",
        "      Any note",
    ]

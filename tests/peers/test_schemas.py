"""On a tour of all features, every server frame is valid under the official schema."""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema_rs
import pytest
import trio

from inspector.values.examples import answer_to, example
from inspector.values.lenient import is_request
from refserver.protocol import envelope, revisions
from tests.support import MODERN, ask, call, client_on, events_in, need

RESULTS = {
    "initialize": "InitializeResult",
    "server/discover": "DiscoverResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
    "subscriptions/listen": "SubscriptionsListenResult",
}
CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}


def closed(node):
    """The schemas allow any extra field. Closing them shows a field that the revision lacks."""
    if isinstance(node, list):
        return list(map(closed, node))
    if not isinstance(node, dict):
        return node
    is_json_schema = {"type", "required"} <= set(
        node.get("properties", ())
    ) or "$schema" in node.get("properties", ())
    copy = {key: closed(value) for key, value in node.items()}
    return (
        {"additionalProperties": False, **copy}
        if node.get("type") == "object" and node.get("properties") and not is_json_schema
        else copy
    )


@pytest.fixture(autouse=True)
def schemas_are_there():
    need(
        os.environ.get("MCP_SCHEMA_DIR"),
        "set MCP_SCHEMA_DIR to the specification's schema directory",
    )


def checker(revision):
    directory = os.environ["MCP_SCHEMA_DIR"]
    schema = json.loads(Path(directory, revision, "schema.json").read_text())
    section = "$defs" if "$defs" in schema else "definitions"
    closed_schema = closed(schema)

    @cache
    def validator(name, is_closed):
        root = closed_schema if is_closed else schema
        return jsonschema_rs.validator_for({**root, "$ref": f"#/{section}/{name}"}, offline=True)

    def errors(name, value, *, is_closed=False):
        return [f"{name}: {error}"[:600] for error in validator(name, is_closed).iter_errors(value)]

    return errors


async def tour(client, nursery):
    def reply_to_questions(frame):
        if is_request(question := json.loads(frame)):
            nursery.start_soon(
                client.tell, {"jsonrpc": "2.0", "id": question["id"], "result": answer_to(question)}
            )

    async def in_rounds(method, **params):
        meta = {"progressToken": "t", envelope.LOG_LEVEL: "debug"}
        while "inputRequests" in (
            result := (await ask(client, method, _meta=meta, **params)).get("result", {})
        ):
            answers = {
                key: answer_to(question) for key, question in result["inputRequests"].items()
            }
            params |= {"inputResponses": answers, "requestState": result["requestState"]}

    client.link.on_entry = lambda entry: reply_to_questions(entry.message.data)
    uri = "test://watched-resource"
    if client.era == "modern":
        wanted = {
            "toolsListChanged": True,
            "promptsListChanged": True,
            "resourceSubscriptions": [uri],
        }
        await client.send(client.build("subscriptions/listen", {"notifications": wanted}, "s"))
    for method in ("ping", "resources/subscribe", "resources/templates/list", "no/such/method"):
        await ask(client, method, uri=uri)
    for tool in (await ask(client, "tools/list"))["result"]["tools"]:
        await in_rounds("tools/call", name=tool["name"], arguments=example(tool["inputSchema"]))
    await call(client, "echo")
    for prompt in (await ask(client, "prompts/list"))["result"]["prompts"]:
        await in_rounds(
            "prompts/get",
            name=prompt["name"],
            arguments={each["name"]: uri for each in prompt["arguments"]},
        )
    for resource in [
        *(await ask(client, "resources/list"))["result"]["resources"],
        {"uri": "rules://a"},
        {"uri": "rules://z"},
    ]:
        await in_rounds("resources/read", uri=resource["uri"])
    await ask(
        client,
        "completion/complete",
        ref={"type": "ref/resource", "uri": "rules://{letter}"},
        argument={"name": "letter", "value": ""},
    )


@pytest.mark.parametrize("revision", revisions.ALL)
async def test_a_tour_of_all_features_is_valid(revision, tmp_path):
    errors = checker(revision)
    async with (
        client_on("in-process", revision, None, CAPABILITIES, capture=tmp_path / "c") as client,
        trio.open_nursery() as nursery,
    ):
        await tour(client, nursery)
    found, methods, shapes = [], {}, set()
    for frame in events_in(tmp_path / "c", "frame"):
        message = json.loads(frame["text"])
        if frame["direction"] == "to-server":
            methods[frame["exchange"]] = message.get("method")
            continue
        found += errors("JSONRPCMessage", message)
        if "method" in message:
            shape, value = "ServerRequest" if "id" in message else "ServerNotification", message
            if revision < "2025-11-25":  # these schemas keep the JSON-RPC fields apart
                value = {"method": message["method"], "params": message["params"]}
        elif "result" in message:
            value = message["result"]
            shape = (
                "InputRequiredResult"
                if "inputRequests" in value
                else RESULTS.get(methods[frame["exchange"]], "EmptyResult")
            )
        else:
            assert revision == MODERN or message["error"]["code"] not in range(-32099, -32019)
            continue
        shapes.add(shape)
        found += errors(shape, value, is_closed=revision != MODERN)
    assert found == [] and len(shapes) >= 11


def test_the_check_notices_a_field_that_the_revision_lacks():
    listing = {"tools": [{"name": "a", "title": "A", "inputSchema": {"type": "object"}}]}
    assert checker("2025-03-26")("ListToolsResult", listing, is_closed=True)
    assert not checker("2025-06-18")("ListToolsResult", listing, is_closed=True)

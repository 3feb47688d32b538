"""A sight is something that traffic has shown: a method, or a kind of content.

A check that has had nothing to judge has proved nothing. So a requirement names its sights.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from inspector.checks.meta import TRACE_KEYS
from inspector.traffic.conversation import ServerFacts
from inspector.traffic.entry import Entry
from inspector.traffic.extensions import app_of
from inspector.traffic.pairing import Relation, Request
from inspector.values.lenient import dig, messages_in
from refserver.protocol import headers
from refserver.protocol.errors import CLASSES, load_table
from refserver.protocol.messages import CANCELLED, Json

SIGN_IN = "sign-in"

_URL_ERROR = CLASSES["url-elicitation-required"].code_in("legacy")


@cache
def unlocks() -> dict[str, str]:
    """For each sight, what would bring it about."""
    return load_table(Path(__file__).with_name("sights.toml"))


def sights_in(entry: Entry) -> set[str]:
    """A client's request shows its method only in the entry of its result."""
    server = entry.exchange.conversation.server
    is_from_client = entry.frame.direction == "to-server"
    if entry.frame.injected:
        return set()

    sights = set() if is_from_client else set(_of_http_response(entry))
    for message, (relation, request) in entry.paired:
        if is_from_client:
            if request and request.method == "tools/call" and relation is Relation.REQUEST:
                sights.update(_of_call(server, message.get("params")))
        elif "method" in message:
            sights.update(_of_server_message(message))
            if message["method"] == CANCELLED and not entry.exchange.is_http:
                sights.add("withdrawal")
        elif request and isinstance(message.get("result"), dict):
            sights.update(_of_result(server, request, message["result"]))
        elif "error" in message:
            sights.add("error")
            if request and request.method == "initialize":
                sights.add("refused-initialize")
            if dig(message, "error", "code") == _URL_ERROR:
                sights.add("url-error")
    return sights


def _of_http_response(entry: Entry) -> Iterator[str]:
    frame = entry.frame
    exchange = entry.exchange

    if frame.event_id is not None:
        yield "event-id"
    if exchange.http_method == "GET" and exchange.conversation.revision:
        yield "GET"
    if exchange.resumes and exchange.status == 200:
        yield "resumption"

    if frame.status in (401, 403) and "www-authenticate" in headers.combine(frame.headers or []):
        yield "challenge" if frame.status == 401 else "scope-challenge"


def _of_call(server: ServerFacts, params: Any) -> Iterator[str]:
    name = str(dig(params, "name"))

    for path in server.mirrored.get(name, {}).values():
        value = dig(params, "arguments", *path)
        if value is None:
            yield "unmirrored-argument"
        elif type(value) is int:
            yield "mirrored-integer"

    has_tasks = dig(server.capabilities.get("legacy"), "tasks") is not None
    if has_tasks and name in server.tools and dig(params, "task") is not None:
        if dig(server.tools[name], "execution", "taskSupport") in (None, "forbidden"):
            yield "forbidden-task"


def _of_server_message(message: Json) -> Iterator[str]:
    """For a request, a notification, or a question in a round."""
    method = str(message.get("method"))
    params = message.get("params")
    yield method
    yield from _of_meta(params)

    if method.endswith(("/list_changed", "/resources/updated")):
        yield "change"
    if dig(params, "mode") == "url":
        yield "url-question"
    if "id" in message and dig(params, "_meta", "progressToken") is not None:
        yield "server-token"
    if method.startswith("notifications/tasks"):
        yield from _of_task(params)


def _of_result(server: ServerFacts, request: Request, result: Json) -> Iterator[str]:
    yield "anything"
    yield request.method
    yield from _of_meta(result)

    if result.get("resultType") == "input_required":
        yield "input_required"
        yield from _of_questions(result)
    elif result.get("resultType") == "task" or dig(result, "task", "taskId") is not None:
        yield "task"
    elif request.method == "tools/call":
        yield from _of_outcome(server.tools.get(str(request.params.get("name"))), result)
    elif request.method == "tasks/get":
        yield from _of_task(result)
    elif request.method.endswith("/list"):
        yield from _of_page(request, result)


def _of_meta(holder: Any) -> Iterator[str]:
    meta = dig(holder, "_meta")
    if isinstance(meta, dict) and not meta.keys().isdisjoint(TRACE_KEYS):
        yield "trace-context"


def _of_questions(holder: Any) -> Iterator[str]:
    asked = dig(holder, "inputRequests")
    if isinstance(asked, dict):
        for question in messages_in(list(asked.values())):
            yield from _of_server_message(question)


def _of_task(state: Any) -> Iterator[str]:
    if dig(state, "status") == "failed":
        yield "failed-task"
    if dig(state, "inputRequests"):
        yield "task-question"
        yield from _of_questions(state)


def _of_outcome(tool: Json | None, result: Json) -> Iterator[str]:
    if result.get("structuredContent") is not None:
        yield "structured-content"
    if dig(tool, "outputSchema") is not None and result.get("isError") is not True:
        yield "output-schema"
    if any(block.get("type") == "resource" for block in messages_in(result.get("content"))):
        yield "embedded-resource"
    if app_of(tool) is not None:
        yield "app-call"


def _of_page(request: Request, result: Json) -> Iterator[str]:
    if "cursor" in request.params:
        yield "later-page"

    for tool in messages_in(result.get("tools")):
        if app_of(tool) is not None:
            yield "app"
        if dig(tool, "execution", "taskSupport") == "required":
            yield "required-task"

    for prompt in messages_in(result.get("prompts")):
        if any(argument.get("required") for argument in messages_in(prompt.get("arguments"))):
            yield "required-prompt-argument"

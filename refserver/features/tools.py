"""Tools: checking the arguments, calling the user's function, and making a result of what it returns."""

import re
from collections.abc import Callable
from typing import Any

from refserver.core.call import Call
from refserver.features.registry import Registry, Tool, entries, page
from refserver.handlers.content import Content, ToolResult, blocks_of, is_content
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import ToolError, leaves
from refserver.handlers.hints import Record, as_json, is_record, parts_of
from refserver.handlers.schemas import Schema, with_plain_headers
from refserver.handlers.signature import Signature
from refserver.protocol import codec, headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, present, read_as
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote


def define(
    function: Callable[..., Any],
    listing: Json,
    annotations: Json | None = None,
    input_schema: Json | None = None,
    output_schema: Json | None = None,
) -> Tool:
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", listing["name"]):
        raise ValueError("a name is 1 to 128 letters, digits, '_', '-' or '.'")
    signature = Signature(function)
    derived = (
        Record(signature.returns, is_output=True).schema
        if is_record(signature.returns) and not output_schema
        else None
    )
    inputs = signature.schema() if input_schema is None else input_schema
    outputs, checked_inputs = output_schema or derived, Schema(inputs, "input_schema")
    if inputs.get("type") != "object":
        raise ValueError('input_schema must have "type": "object"')
    signature.check_is_filled_by(inputs.get("required", []), "input_schema's `required`")
    inputs = with_plain_headers(inputs) if input_schema is None else inputs
    listing = {
        **listing,
        **present(annotations=annotations, inputSchema=inputs, outputSchema=outputs),
    }
    checked_outputs = Schema(outputs, "output_schema") if outputs else None
    returns_typed = any(map(is_record, parts_of(signature.returns)))
    return Tool(
        listing,
        signature,
        checked_inputs,
        checked_outputs,
        returns_typed,
        headers.mirrored_arguments(inputs),
    )


async def list_tools(registry: Registry, call: Call) -> Json:
    if not revisions.has(call.client.revision, Feature.SESSION_TASKS):
        return page(call, "tools", entries(registry.tools.values()))
    # Only a tool that has the context can call `run_as_task`.
    optional, tools = {"execution": {"taskSupport": "optional"}}, list(registry.tools.values())
    listed = [
        (tool.position, tool.listing | optional if tool.signature.context_name else tool.listing)
        for tool in tools
    ]
    return page(call, "tools", listed)


class _CallTool(Params):
    name: str
    arguments: Json | None = None


async def call_tool(registry: Registry, call: Call) -> Json:
    params = read_as(_CallTool, call.params)
    tool, arguments = registry.tools.get(params.name), params.arguments or {}
    if tool is None:
        detail = f"no tool is named {quote(params.name)}"
        raise Problem("unknown-tool", detail, message=f"Tool not found: {params.name}")
    if call.era == "modern" and call.exchange.is_http:
        headers.check_mirrored(call.exchange.headers, tool.mirrored, arguments)
    if (
        call.params.get("task") is not None
        and not call.task
        and revisions.has(call.client.revision, Feature.SESSION_TASKS)
    ):
        if not tool.signature.context_name:
            raise Problem(
                "task-forbidden", f"the tool {quote(params.name)} has no execution.taskSupport"
            )
        raise BecomeTask

    try:
        bound = tool.signature.bind(call, arguments, "invalid-arguments", "arguments")
        tool.input_schema.check(arguments, "invalid-arguments", "arguments")
    except Problem as problem:
        if not revisions.has(call.client.revision, Feature.ARGUMENT_ERRORS_AS_RESULTS):
            raise
        return _failure(call, problem, f"Invalid arguments: {problem.detail}")

    try:
        return _result(tool, call, await bound())
    except (ToolError, ExceptionGroup) as exception:
        if not all(isinstance(leaf, ToolError) for leaf in leaves(exception)):
            raise
        text = "\n".join(map(str, leaves(exception)))
        return _failure(call, Problem("tool-error", f"the tool said {quote(text)}"), text)


def _failure(call: Call, problem: Problem, text: str) -> Json:
    call.classify(problem)
    return {"content": [Content.text(text)], "isError": True}


def _result(tool: Tool, call: Call, value: Any) -> Json:
    if isinstance(value, ToolResult):
        content, structured = blocks_of(value.content), value.structured
        call.result_meta.update(value.meta or {})
    elif not tool.output_schema and is_content(value):
        content, structured = blocks_of(value), None
    else:
        content, structured = [], value
    if structured is None and not tool.output_schema:
        return {"content": content}
    structured = as_json(structured, typed=tool.returns_typed)
    text = codec.encode(structured).decode()
    if tool.output_schema:
        tool.output_schema.check(structured, "invalid-output", "structuredContent")
    elif isinstance(structured, str) and not isinstance(value, ToolResult):  # such as a date
        return {"content": [Content.text(structured)]}
    # The same as text, for clients that read no structured output.
    return {"content": content or [Content.text(text)], "structuredContent": structured}

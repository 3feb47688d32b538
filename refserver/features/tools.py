"""Tools: checking the arguments, calling the user's function, and making a result of what it returns."""

import re
from collections.abc import Callable
from typing import Any, get_args

from refserver.core.call import Call
from refserver.features.registry import Registry, Tool, page
from refserver.handlers.content import Content, ToolResult, blocks_of
from refserver.handlers.exceptions import ToolError, leaves
from refserver.handlers.schemas import Schema, is_record, object_schema_of, plain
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
    derived = None if output_schema else object_schema_of(signature.returns)
    inputs = signature.schema() if input_schema is None else input_schema
    outputs, checked_inputs = output_schema or derived, Schema(inputs, "input_schema")
    if inputs.get("type") != "object":
        raise ValueError('input_schema must have "type": "object"')
    signature.check_is_filled_by(inputs.get("required", []), "input_schema's `required`")
    listing = {**listing, **present(annotations=annotations, inputSchema=inputs, outputSchema=outputs)}
    checked_outputs = Schema(outputs, "output_schema") if outputs else None
    returns_typed = any(map(is_record, (signature.returns, *get_args(signature.returns))))
    return Tool(listing, signature, checked_inputs, checked_outputs, returns_typed, headers.mirrored_arguments(inputs))


async def list_tools(registry: Registry, call: Call) -> Json:
    return page(call, "tools", registry.tools.values())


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

    try:
        bound = tool.signature.bind(call, arguments, "invalid-arguments", "arguments")
        tool.input_schema.check(arguments, "invalid-arguments", "arguments")
    except Problem as problem:
        if not revisions.has(call.client.revision, Feature.ARGUMENT_ERRORS_AS_RESULTS):
            raise
        return _failure(call, problem, f"Invalid arguments: {problem.detail}")

    try:
        return _result(tool, await bound())
    except (ToolError, ExceptionGroup) as exception:
        if not all(isinstance(leaf, ToolError) for leaf in leaves(exception)):
            raise
        text = "\n".join(map(str, leaves(exception)))
        return _failure(call, Problem("tool-error", f"the tool said {quote(text)}"), text)


def _failure(call: Call, problem: Problem, text: str) -> Json:
    call.classify(problem)
    return {"content": [Content.text(text)], "isError": True}


def _result(tool: Tool, value: Any) -> Json:
    if isinstance(value, ToolResult):
        content, structured = blocks_of(value.content), value.structured
        if content is None:
            raise TypeError("ToolResult.content must be text, Content, or a list of them")
    elif not tool.output_schema and (content := blocks_of(value)) is not None:
        structured = None
    else:
        content, structured = [], value
    if structured is None and not tool.output_schema:
        return {"content": content}
    structured = plain(structured, typed=tool.returns_typed)
    as_json = codec.encode(structured).decode()
    if tool.output_schema:
        tool.output_schema.check(structured, "invalid-output", "structuredContent")
    # The same as text, for clients that read no structured output.
    return {"content": content or [Content.text(as_json)], "structuredContent": structured}

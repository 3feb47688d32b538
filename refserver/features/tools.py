"""Tools: checking the arguments, calling the user's function, and making its result."""

from typing import Any

from refserver.core.call import Call
from refserver.features import paging
from refserver.features.registry import Registry, Tool
from refserver.handlers.content import Content, ToolResult, blocks_of, is_content
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import ToolError, consists_of, leaves
from refserver.handlers.hints import as_json
from refserver.protocol import codec, headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote


async def list_tools(registry: Registry, call: Call) -> Json:
    has_session_tasks = revisions.has(call.client.revision, Feature.SESSION_TASKS)

    entries = []
    for tool in list(registry.tools.values()):
        listing = tool.listing
        if has_session_tasks and _can_be_a_task(tool):
            listing = {**listing, "execution": {"taskSupport": "optional"}}
        entries.append(paging.Entry(tool.position, listing))
    return paging.page(call, "tools", entries)


class _CallToolParams(Params):
    name: str
    arguments: Json | None = None


async def call_tool(registry: Registry, call: Call) -> Json:
    params = read_as(_CallToolParams, call.params)
    arguments = params.arguments or {}

    tool = registry.tools.get(params.name)
    if tool is None:
        detail = f"no tool is named {quote(params.name)}"
        raise Problem("unknown-tool", detail, message=f"Tool not found: {params.name}")

    if call.exchange.is_http and call.era == "modern":
        headers.check_mirrored(call.exchange.headers, tool.mirrored, arguments)
        fault = headers.unsafe_integer(tool.mirrored, arguments)
        if fault:
            raise Problem("header-mismatch", fault)
    if call.params.get("task") is not None:
        _become_task_if_supported(call, tool)

    try:
        run_handler = tool.signature.bind(call, arguments, "invalid-arguments", "arguments")
        tool.input_schema.check(arguments, "invalid-arguments", "arguments")
    except Problem as problem:
        # From 2025-11-25 on this is a tool error, so that the model can read it and try again.
        if revisions.has(call.client.revision, Feature.ARGUMENT_ERRORS_AS_RESULTS):
            return _tool_error(call, problem, f"Invalid arguments: {problem.detail}")
        raise

    try:
        returned = await run_handler()
    except Exception as exception:
        if not consists_of(exception, ToolError):
            raise  # the pipeline responds with an internal error, and reports the exception
        text = "\n".join(str(error) for error in leaves(exception))
        return _tool_error(call, Problem("tool-error", f"the tool said {quote(text)}"), text)

    return _result_of(tool, call, returned)


def _tool_error(call: Call, problem: Problem, text: str) -> Json:
    """A tool's failure is a result with `isError`, and not a JSON-RPC error."""
    call.classify(problem)
    return {"content": [Content.text(text)], "isError": True}


def _result_of(tool: Tool, call: Call, returned: Any) -> Json:
    """A handler returns content, data for structured output, or a `ToolResult` with both."""
    if isinstance(returned, ToolResult):
        call.result_meta.update(returned.meta or {})
        content = blocks_of(returned.content)
        if returned.structured is None and not tool.output_schema:
            return {"content": content}
        data = as_json(returned.structured, typed=tool.returns_typed)
        return _structured_result(tool, data, content)

    if not tool.output_schema and is_content(returned):
        return {"content": blocks_of(returned)}

    data = as_json(returned, typed=tool.returns_typed)
    if isinstance(data, str) and not tool.output_schema:  # such as a date or a path
        return {"content": [Content.text(data)]}
    return _structured_result(tool, data, content=[])


def _structured_result(tool: Tool, data: Any, content: list[Json]) -> Json:
    data_as_text = codec.encode(data).decode()
    if tool.output_schema:
        tool.output_schema.check(data, "invalid-output", "structuredContent")

    # The data is repeated as text, for clients that do not read structured output.
    if not content:
        content = [Content.text(data_as_text)]
    return {"content": content, "structuredContent": data}


def _can_be_a_task(tool: Tool) -> bool:
    # Only a handler that takes the context can call `context.run_as_task`.
    return tool.signature.context_name is not None


def _become_task_if_supported(call: Call, tool: Tool) -> None:
    """The client has sent `params.task`. Only 2025-11-25 gives that a meaning."""
    if call.is_task or not revisions.has(call.client.revision, Feature.SESSION_TASKS):
        return

    if not _can_be_a_task(tool):
        detail = f"the tool {quote(tool.listing['name'])} has no execution.taskSupport"
        raise Problem("task-forbidden", detail)
    raise BecomeTask

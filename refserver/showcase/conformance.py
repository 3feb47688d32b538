"""The tools, prompts and resources that the official conformance suite uses.

Those that ask the client a question are in conformance_questions.py.
"""

import json
import re
from typing import Annotated, Any
from urllib.parse import quote

import trio
from msgspec import Meta

from refserver import Content, Context, Server, ToolError
from refserver.showcase.media import RED_PIXEL_PNG, SILENT_WAV

# A scheme, a colon, and then only characters that a URI may contain.
_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:[\w/:?#@!$&'()*+,;=.~%-]*")

CONTACT_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
        }
    },
    "properties": {
        "name": {"type": "string"},
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": {"type": "string"},
        "email": {"type": "string"},
    },
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


def register(server: Server) -> None:
    _register_content_tools(server)
    _register_stream_tools(server)
    _register_task_tools(server)
    _register_prompts_and_resources(server)


def _register_content_tools(server: Server) -> None:
    @server.tool
    async def test_simple_text() -> str:
        """Return text."""
        return "This is a simple text response for testing."

    @server.tool
    async def test_image_content() -> Content:
        """Return an image."""
        return Content.image(RED_PIXEL_PNG, "image/png")

    @server.tool
    async def test_audio_content() -> Content:
        """Return a sound."""
        return Content.audio(SILENT_WAV, "audio/wav")

    @server.tool
    async def test_embedded_resource() -> Content:
        """Return an embedded resource."""
        return Content.resource("test://embedded-resource", "An embedded resource.", "text/plain")

    @server.tool
    async def test_multiple_content_types() -> list[Content]:
        """Return text, an image and a resource."""
        return [
            Content.text("Three kinds:"),
            await test_image_content(),
            await test_embedded_resource(),
        ]

    @server.tool
    async def test_error_handling() -> str:
        """Return a tool error."""
        raise ToolError("This tool fails on purpose.")

    @server.tool(input_schema=CONTACT_SCHEMA)
    async def json_schema_2020_12_tool(**contact: Any) -> str:
        """Take arguments under a schema that uses JSON Schema 2020-12."""
        return f"Received {', '.join(contact)}."

    @server.tool
    async def test_mirrored_header(
        region: Annotated[str, Meta(extra_json_schema={"x-mcp-header": "Region"})],
    ) -> str:
        """Take an argument that a modern HTTP client mirrors in the header Mcp-Param-Region."""
        return f"The region is {region}."


def _register_stream_tools(server: Server) -> None:
    @server.tool
    async def test_tool_with_logging(context: Context) -> str:
        """Send three log messages."""
        messages = ["Tool execution started", "Tool processing data", "Tool execution completed"]
        for message in messages:
            await context.log("info", message)
            await trio.sleep(0.05)
        return "Logged three messages."

    @server.tool
    async def test_logging_tool(context: Context) -> str:
        """Log once at debug, info and error, to show which levels the client asked for."""
        await context.log("debug", "A debug message", logger="showcase")
        await context.log("info", "An info message", logger="showcase")
        await context.log("error", "An error message", logger="showcase")
        return "Logged at three levels."

    @server.tool
    async def test_tool_with_progress(context: Context) -> str:
        """Report progress three times."""
        for progress in (0, 50, 100):
            await context.progress(progress, 100)
            await trio.sleep(0.05)
        return "Reported progress."

    @server.tool
    async def test_reconnection(context: Context) -> str:
        """Close the SSE stream before responding, so that the client must resume it."""
        await context.close_stream()
        await trio.sleep(0.1)
        return "The answer came after the stream was closed."

    @server.tool
    async def test_trigger_tool_change() -> str:
        """Announce that the tools changed. The list stays the same: other clients share it."""
        server.list_changed("tools")
        return "Announced."

    @server.tool
    async def test_trigger_prompt_change() -> str:
        """Announce that the prompts changed. The list stays the same."""
        server.list_changed("prompts")
        return "Announced."


def _register_task_tools(server: Server) -> None:
    @server.tool
    async def greet(name: str = "World") -> str:
        """Greet at once, never as a task."""
        return f"Hello, {name}!"

    @server.tool
    async def slow_compute(
        context: Context, seconds: Annotated[float, Meta(ge=0)] = 1, label: str = "work"
    ) -> str:
        """Wait, as a task if the client has the tasks extension."""
        await context.run_as_task()
        await trio.sleep(seconds)
        return f"Finished {label} after {seconds:g} s."

    @server.tool
    async def failing_job(context: Context) -> str:
        """A task that completes with a tool error."""
        await context.run_as_task(required=True)
        await trio.sleep(1)
        raise ToolError("The job failed on purpose.")

    @server.tool
    async def protocol_error_job(context: Context) -> str:
        """A task that fails with a JSON-RPC error."""
        await context.run_as_task()
        raise RuntimeError("the job crashed on purpose")


def _register_prompts_and_resources(server: Server) -> None:
    @server.prompt
    async def test_simple_prompt() -> str:
        """A prompt with no arguments."""
        return "This is a simple prompt for testing."

    @server.prompt(complete={"arg1": ["paris", "park", "party", "test"]})
    async def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
        """A prompt with two arguments. The first can be completed."""
        return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"

    @server.prompt
    async def test_prompt_with_embedded_resource(resourceUri: str) -> list[str | Content]:
        """A prompt that embeds a resource. An argument that is not a URI is turned into one."""
        uri = resourceUri
        if not _URI.fullmatch(uri):
            uri = "test://" + quote(uri, errors="replace")

        return [
            Content.resource(uri, "An embedded resource.", "text/plain"),
            "Read the resource above.",
        ]

    @server.prompt
    async def test_prompt_with_image() -> list[str | Content]:
        """A prompt with an image."""
        return [Content.image(RED_PIXEL_PNG, "image/png"), "Describe the image above."]

    @server.resource("test://static-text", mime_type="text/plain")
    async def static_text() -> str:
        """A text resource."""
        return "This is the content of the static text resource."

    @server.resource("test://static-binary", mime_type="image/png")
    async def static_binary() -> bytes:
        """A binary resource."""
        return RED_PIXEL_PNG

    @server.resource("test://watched-resource", mime_type="text/plain")
    async def watched() -> str:
        """A resource to subscribe to. The tool `touch` announces an update."""
        return "Watched."

    @server.resource("test://template/{id}/data", mime_type="application/json")
    async def template(id: str) -> str:
        """A resource template."""
        return json.dumps({"id": id, "templateTest": True, "data": f"Data for ID: {id}"})

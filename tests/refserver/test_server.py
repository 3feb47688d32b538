import re
import threading
from functools import partial
from pathlib import Path
from typing import Annotated

import mcp_types
import msgspec
import pydantic
import pytest

from tests.refserver.features.test_features import header, quiet, takes


def nothing(): ...
def generator():
    yield


def positional(x, /): ...
def untyped_context(context): ...
def foreign(lock: threading.Event): ...
def marked(x: Annotated[int, range(3)]): ...
def mixed(x: Annotated[int, msgspec.Meta(ge=1), pydantic.Field(le=5)]): ...
def other_sdk() -> mcp_types.CallToolResult: ...
def unresolved(x: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("register", "cause"),
    [
        (lambda server: [server.tool(takes), server.tool(takes)], "already registered"),
        (lambda server: server.tool(name="two words")(takes), "1 to 128"),
        (lambda server: server.tool("name"), "expected a function"),
        (lambda server: server.tool(generator), "generator"),
        (lambda server: server.tool(positional), "'x' cannot be passed by name"),
        (lambda server: server.tool(untyped_context), "needs a type hint"),
        (lambda server: server.tool(foreign), "'lock' has the type"),
        (lambda server: server.tool(unresolved), "Missing"),
        (lambda server: server.tool(description="\ud800")(takes), "not valid UTF-8"),
        (lambda server: server.tool(input_schema={"type": "array"})(nothing), '"type": "object"'),
        (lambda server: server.tool(input_schema={"type": 7})(nothing), "not a usable JSON Schema"),
        (lambda server: server.tool(input_schema={"type": "object"})(takes), "'x' has no default"),
        (
            lambda server: server.tool(
                input_schema={"type": "object", "$ref": Path(__file__).as_uri()}
            )(nothing),
            "not a usable",
        ),
        (lambda server: server.tool(input_schema=header("a b"))(nothing), "not a header name"),
        (
            lambda server: server.tool(input_schema=header("A", type="number"))(nothing),
            "must mark a string",
        ),
        (
            lambda server: server.tool(input_schema={"type": "object", "anyOf": [header("A")]})(
                nothing
            ),
            "`properties` alone",
        ),
        (lambda server: server.resource("no-scheme")(lambda: ""), "scheme"),
        (lambda server: server.resource("a://{y}")(takes), "names 'y'"),
        (lambda server: server.resource("a://b")(takes), "'x' has no default"),
        (lambda server: server.resource("a://{?x}")(takes), "'x' has no default"),
        (lambda server: server.resource("a://{x:3}")(takes), "cannot be matched"),
        (lambda server: server.resource("a://{?x}/b")(takes), "at the end"),
        (lambda server: server.resource("a://{x")(takes), "no partner"),
        (lambda server: server.resource("a://{x}")(partial(takes, x=1)), "names 'x'"),
        (lambda server: server.tool(marked), "would be ignored"),
        (lambda server: server.tool(mixed), "mixes msgspec.Meta with pydantic"),
        (lambda server: server.tool(other_sdk), "another SDK's"),
        (lambda server: server.tool(icons=["a.png"])(takes), "icons[0]"),
        (lambda server: server.tool(icons=[{"src": "a.png"}])(takes), "icons[0].src"),
        (lambda server: server.tool(annotations={"readOnlyHint": "yes"})(takes), "readOnlyHint"),
        (lambda server: server.tool(title=5)(takes), "title"),
        (lambda server: server.prompt(meta=[])(takes), "_meta"),
        (lambda server: server.resource("a://{x}", annotations={"priority": 2})(takes), "priority"),
        (lambda server: server.resource(takes), "name or URI"),
        (lambda server: server.prompt(complete={"y": []})(takes), "names 'y'"),
        (lambda server: server.method("tools/list")(takes), "reserves"),
    ],
)
def test_a_wrong_registration_fails_at_once_and_names_the_cause(register, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        register(quiet())

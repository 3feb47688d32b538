import re
import threading
from pathlib import Path

import pytest

from tests.refserver.features.test_features import header, quiet, takes


def nothing(): ...
def generator():
    yield


def positional(x, /): ...
def untyped_context(context): ...
def foreign(lock: threading.Event): ...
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
            lambda server: server.tool(input_schema={"type": "object", "$ref": Path(__file__).as_uri()})(nothing),
            "not a usable",
        ),
        (lambda server: server.tool(input_schema=header("a b"))(nothing), "not a header name"),
        (lambda server: server.tool(input_schema=header("A", type="number"))(nothing), "must mark a string"),
        (
            lambda server: server.tool(input_schema={"type": "object", "anyOf": [header("A")]})(nothing),
            "`properties` alone",
        ),
        (lambda server: server.resource("no-scheme")(lambda: ""), "scheme"),
        (lambda server: server.resource("a://{y}")(takes), "names 'y'"),
        (lambda server: server.resource("a://b")(takes), "'x' has no default"),
        (lambda server: server.resource("a://{?x}")(takes), "only {name}"),
        (lambda server: server.resource(takes), "name or URI"),
        (lambda server: server.prompt(complete={"y": []})(takes), "names 'y'"),
        (lambda server: server.method("tools/list")(takes), "reserves"),
    ],
)
def test_a_wrong_registration_fails_at_once_and_names_the_cause(register, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        register(quiet())

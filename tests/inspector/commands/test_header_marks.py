"""`x-mcp-header` is a mark only where it is a keyword of a schema."""

import sys

import pytest

from refserver import Server
from refserver.protocol.header_marks import mirrored_arguments
from tests.support import listening, run_cli

LOOKS_MARKED = {"type": "string", "x-mcp-header": "Region"}

DATA_THAT_LOOKS_MARKED = {
    "type": "object",
    "examples": [{"x-mcp-header": "in examples"}],
    "required": ["region"],
    "properties": {
        "region": LOOKS_MARKED,
        "a": {"default": LOOKS_MARKED},
        "b": {"const": LOOKS_MARKED},
        "c": {"enum": [LOOKS_MARKED]},
        "d": {"$ref": "#/properties/region"},
        "x-mcp-header": {"type": "string"},
    },
    "dependentRequired": {"x-mcp-header": ["region"]},
    "$defs": {"x-mcp-header": {"type": "string"}},
}

server = Server("marks")


@server.tool(input_schema=DATA_THAT_LOOKS_MARKED)
def locate(region: str, **others) -> str:
    return f"in {region}"


def test_a_tool_whose_data_looks_marked_can_be_called(tmp_path):
    capture = tmp_path / "capture"
    command = (sys.executable, "-m", "refserver", "http", "--app", f"{__name__}:server")

    with listening(*command, "--port", "0") as process:
        options = ("--url", process.url, "--era", "modern", "--capture", capture)
        done = run_cli("refinspect", "call", *options, "locate", "region=west")

    assert (done.returncode, done.stdout.strip()) == (0, b"in west"), done.stderr
    assert "mcp-param-region" in capture.read_text().lower()
    assert b"invalid-header-mark" not in run_cli("refinspect", "check", capture).stdout


@pytest.mark.parametrize(
    "schema",
    [
        LOOKS_MARKED,
        {"properties": {"a": {"items": LOOKS_MARKED}}},
        {"anyOf": [{"properties": {"a": LOOKS_MARKED}}]},
        {"if": {"properties": {"a": LOOKS_MARKED}}},
        {"dependentSchemas": {"a": {"properties": {"b": LOOKS_MARKED}}}},
        {"$defs": {"examples": LOOKS_MARKED}},
        {"properties": {"a": {"$ref": "#/components/a"}}, "components": {"a": LOOKS_MARKED}},
    ],
)
def test_a_mark_in_any_other_subschema_is_refused(schema):
    with pytest.raises(ValueError, match="through `properties` alone"):
        mirrored_arguments(schema)


def test_a_property_may_have_the_name_of_a_keyword():
    schema = {"properties": {"default": {"properties": {"enum": LOOKS_MARKED}}}}
    assert mirrored_arguments(schema) == {"Mcp-Param-Region": ("default", "enum")}


def test_a_reference_that_leads_back_to_itself_ends():
    assert mirrored_arguments({"$ref": "#/own/a", "own": {"a": {"$ref": "#/own/a"}}}) == {}

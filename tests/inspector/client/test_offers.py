"""What is typed is what is sent, and a costly schema stays cheap."""

import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.client.offers import Offer
from inspector.ui.browser.arguments_editor import required_only

INTEGER = {"type": "integer"}
NULL = {"type": "null"}


def tool(schema):
    return Offer("tool", {"name": "t", "inputSchema": schema})


def with_field(field, **more):
    return {"type": "object", "properties": {"x": field, "width": INTEGER}, **more}


@pytest.mark.parametrize(
    "schema",
    [
        with_field({"anyOf": [{"$ref": "#/properties/width"}, NULL]}),
        with_field(
            {"$ref": "#/$defs/a/properties/b"},
            **{"$defs": {"a": with_field({}) | {"properties": {"b": INTEGER}}}},
        ),
        with_field({"$ref": "#/definitions/a~1b%20c"}, definitions={"a/b c": INTEGER}),
        with_field({"$ref": "#n"}, **{"$defs": {"a": {"$anchor": "n", **INTEGER}}}),
        with_field({"allOf": [{"minimum": 0}, INTEGER]}),
        with_field({"enum": [4, 5]}),
        {"$ref": "#/$defs/box", "$defs": {"box": with_field(INTEGER)}},
        {"allOf": [with_field(INTEGER)]},
        {"type": "object", "additionalProperties": INTEGER},
    ],
)
def test_a_number_is_found_behind_a_reference(schema):
    assert tool(schema).typed("x", "4") == b"4"


def test_text_that_fits_no_branch_stays_text_and_is_marked():
    offer = tool(with_field({"anyOf": [NULL, {"type": "string", "pattern": r"^\d{5}$"}]}))
    assert offer.typed("x", "1234") == b'"1234"'
    assert offer.misfit({"x": "1234"})
    assert offer.typed("x", "null") == b"null"


VALUES_OF_TYPE = {
    "string": st.text(st.characters(codec="utf-8"))
    | st.sampled_from(["007", "1e5", "true", "[1]"]),
    "integer": st.integers(),
    "boolean": st.booleans(),
    "array": st.lists(st.integers(), max_size=2),
    "object": st.dictionaries(st.text("ab"), st.integers(), max_size=2),
}


def wrapped(field, way, definitions):
    """A schema that takes what `field` takes."""
    if way == "ref":
        name = f"d{len(definitions)}"
        definitions[name] = {"properties": {"inner": field}}
        return {"$ref": f"#/$defs/{name}/properties/inner"}
    if way == "allOf":
        return {"allOf": [{"description": "any"}, field]}
    return {way: [{"enum": [[None]]}, field]}


@given(st.data(), st.lists(st.sampled_from(["ref", "allOf", "anyOf", "oneOf"])), st.booleans())
def test_a_value_arrives_as_typed_however_its_schema_is_written(data, ways, has_ref_at_root):
    kind = data.draw(st.sampled_from(list(VALUES_OF_TYPE)))
    value = data.draw(VALUES_OF_TYPE[kind])

    definitions = {}
    field = {"type": kind}
    for way in ways:
        field = wrapped(field, way, definitions)

    root = with_field(field)
    if has_ref_at_root:
        root = wrapped(root, "ref", definitions)
    schema = {**root, "$defs": definitions}

    text = value if kind == "string" else json.dumps(value)
    sent = json.loads(tool(schema).typed("x", text))
    assert (sent, type(sent)) == (value, type(value))
    assert jsonschema_rs.is_valid(schema, {"x": sent})


JSON = st.recursive(
    st.sampled_from([None, True, 1, "string", "integer", "#", "#/properties/x", "http://a/b"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["type", "$ref", "anyOf", "allOf", "enum", "items", "required"]), inner
        )
    ),
)


@given(JSON, st.sampled_from(["007", "1.50", "1e400", "null", '"a"', "a b", "[1, 2]", ""]))
def test_with_any_schema_a_value_is_its_own_bytes_or_its_own_text(field, text):
    offer = tool(with_field(field, required=["x"]))
    sent = offer.typed("x", text)
    assert sent == text.encode() or json.loads(sent) == text
    assert "x" in json.loads(required_only(offer))


@pytest.mark.parametrize("keyword", ["anyOf", "allOf", "oneOf"])
def test_a_long_chain_of_shared_references_is_not_followed_every_way(keyword):
    """There are 2**60 ways through it, so this test would never end."""
    definitions = {"d60": INTEGER}
    for level in range(60):
        definitions[f"d{level}"] = {keyword: [{"$ref": f"#/$defs/d{level + 1}"}] * 2}
    offer = tool(with_field({"$ref": "#/$defs/d0"}, required=["x"], **{"$defs": definitions}))

    assert offer.typed("x", "4") == b"4"
    assert list(json.loads(required_only(offer))) == ["x"]
    offer.misfit({"x": "text"})
    offer.misfit({"x": 4})


def test_a_recursive_schema_with_many_fields_gives_a_small_form():
    names = [f"f{number}" for number in range(50)]
    schema = {"properties": {name: {"$ref": "#"} for name in names}, "required": names}
    text = required_only(tool(schema))
    assert list(json.loads(text)) == names
    assert len(text) < 200_000


@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("file:///{path:path}", "file:///a/b%20c"),
        ("file:///{path*}", "file:///a%2Fb%20c"),
        ("n://{path:int}", "n://a%2Fb%20c"),
        ("n://{path:1}", "n://a"),
    ],
)
def test_a_template_with_a_routers_converter(template, uri):
    offer = Offer("template", {"uriTemplate": template})
    assert list(offer.fields) == ["path"]
    assert offer.params({"path": "a/b c"}) == {"uri": uri}

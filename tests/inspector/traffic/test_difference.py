import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.values.compatibility import BREAKS, MAY_BREAK
from inspector.values.difference import differences
from inspector.values.ignoring import Ignoring

STRING = {"type": "string"}


def tool(name, required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "inputSchema": schema}


def listed(*tools):
    return {"result": {"tools": list(tools)}}


def test_three_changes_are_named_and_nothing_else():
    lines = [f"Line {number} says that the quick fox has jumped." for number in range(1, 60)]
    old_text = {"name": "essay", "description": "\n".join(lines)}
    lines[32] = lines[32].replace("quick", "quiet")
    new_text = {"name": "essay", "description": "\n".join(lines)}

    found = differences(
        listed(tool("echo", text=STRING), old_text),
        listed(tool("added"), tool("echo", ["mode"], text=STRING, mode=STRING), new_text),
    )

    assert [(each.path, each.summary, each.consequence) for each in found] == [
        ("result.tools[added]", "a new tool", ""),
        ("result.tools[echo].inputSchema.properties.mode", "a new required argument", BREAKS),
        ("result.tools[essay].description", 'line 33: "quick" became "quiet"', ""),
    ]
    assert found[2].after == '"Line 33 says that the quiet fox has jumped."'


@pytest.mark.parametrize(
    ("before", "after", "as_input", "as_output"),
    [
        ({"type": "number"}, {"type": "integer"}, BREAKS, ""),
        ({"type": "integer"}, {"type": ["integer", "null"]}, "", BREAKS),
        ({"type": "integer"}, {"type": "string"}, BREAKS, BREAKS),
        ({"enum": [1, 2]}, {"enum": [1]}, BREAKS, ""),
        ({"enum": [1]}, {"enum": [2, 1]}, "", BREAKS),
        ({}, {"enum": [1]}, BREAKS, ""),
        ({"maximum": 5}, {"maximum": 4}, BREAKS, ""),
        ({"minLength": 5}, {"minLength": 4}, "", BREAKS),
        ({"pattern": "a"}, {}, "", BREAKS),
        ({"pattern": "a"}, {"pattern": "b"}, MAY_BREAK, MAY_BREAK),
        ({}, {"additionalProperties": False}, BREAKS, ""),
        ({"description": "a"}, {"description": "b"}, "", ""),
        ({"default": 1}, {"default": 2}, MAY_BREAK, MAY_BREAK),
        ({"items": {"type": "number"}}, {"items": {"type": "integer"}}, BREAKS, ""),
        ({"anyOf": [STRING, {"type": "null"}]}, {"anyOf": [STRING]}, BREAKS, ""),
        ({"$defs": {"a": {"maximum": 2}}}, {"$defs": {"a": {"maximum": 1}}}, BREAKS, ""),
        ({"properties": {"a": STRING}}, {"properties": {}}, BREAKS, BREAKS),
        ({"properties": {}}, {"properties": {"a": STRING}}, "", ""),
        ({"properties": {"a": {}}}, {"properties": {"a": {}}, "required": ["a"]}, BREAKS, ""),
        ({"properties": {"a": {}}, "required": ["a"]}, {"properties": {"a": {}}}, "", BREAKS),
    ],
)
def test_a_schema_change_breaks_callers_on_one_side(before, after, as_input, as_output):
    for key, expected in (("inputSchema", as_input), ("outputSchema", as_output)):
        found = differences(listed({"name": "t", key: before}), listed({"name": "t", key: after}))
        assert {each.consequence for each in found} == {expected}


def test_the_order_of_what_is_offered_does_not_count_but_that_of_data_does():
    one = tool("a", ["x", "y"], x={"enum": [1, 2]}, y=STRING)
    other = tool("a", ["y", "x"], y=STRING, x={"enum": [2, 1]})
    assert differences(listed(one, tool("b")), listed(tool("b"), other)) == []

    [found] = differences([{"name": "a"}, {"name": "b"}], [{"name": "b"}, {"name": "a"}])
    assert found.summary == "the order has changed"


def test_what_is_gone_and_a_required_prompt_argument_break_callers():
    before = {"result": {"prompts": [{"name": "p"}, {"name": "q"}]}}
    after = {"result": {"prompts": [{"name": "p", "arguments": [{"name": "a", "required": True}]}]}}

    assert [(each.summary, each.consequence) for each in differences(before, after)] == [
        ("a new required argument", BREAKS),
        ("the prompt is gone", BREAKS),
    ]


@pytest.mark.parametrize(
    "place",
    [
        "text",
        "result.tools[*].text",
        "result.tools[a.b].text",
        "result.tools[0].text",
        "result.*",
        "result.tools.0.text",
        "result.tools.*.text",
        "result.tools.a.b.text",
        "result.t*l*[a.*].*xt",
        "result.nothing|result.tools",
    ],
)
def test_a_place_is_ignored_by_key_name_or_index(place):
    before = listed({"name": "a.b", "text": "one"})
    after = listed({"name": "a.b", "text": "two"})

    assert differences(before, after, Ignoring([place])) == []
    for other in ("result.tools[1].text", "result.tools.1", "result.tools[a]", "*.text", "r*x*t"):
        assert differences(before, after, Ignoring([other]))


def test_a_pattern_is_ignored_inside_text_and_the_rest_is_compared():
    text = "Job {} ended at {} with {}."
    before = text.format("0f8fad5b-d9cb-469f-a165-70867728950e", "2026-01-02T03:04:05.678Z", "ok")
    after = text.format("7c9e6679-7425-40de-944b-e07fc1f90ae7", "2026-02-03 04:05:06+01:00", "ko")

    [found] = differences(before, after, Ignoring(patterns=["uuid", "timestamp"]))
    assert found.summary == '"ok" became "ko"'
    assert differences(before, after, Ignoring(patterns=["uuid", "timestamp", "ok|ko"])) == []


@pytest.mark.parametrize("pattern", ["(", "a*"])
def test_a_useless_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"regular expression|matches empty text"):
        Ignoring(patterns=[pattern])


def test_one_inserted_line_or_item_is_one_difference():
    [line] = differences("a\nb\nc", "a\nnew\nb\nc")
    [item] = differences([1, 2, 3], [0, 1, 2, 3])
    assert (line.summary, line.after) == ("line 2 is new", '"new"')
    assert (item.path, item.after) == ("[0]", "0")


@given(st.text("ab \n", max_size=8), st.text("ab \n", max_size=8), st.sampled_from(["x", "x "]))
def test_texts_that_differ_never_look_the_same(one, other, padding):
    before, after = (padding * 400 + middle + padding * 400 for middle in (one, other))

    found = differences(before, after)
    assert bool(found) == (one != other)
    assert all(each.before != each.after for each in found)


def test_true_is_not_one():
    assert differences({"a": True}, {"a": 1})
    assert differences({"a": 1.0}, {"a": 1}) == []


def test_a_rule_that_has_moved_into_a_branch_only_may_break_callers():
    before = tool("a", text={"anyOf": [STRING]})
    found = differences(listed(before), listed(tool("a", text=STRING)))
    assert [each.consequence for each in found] == [MAY_BREAK, MAY_BREAK]

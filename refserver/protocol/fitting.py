"""Fitting a message to an older revision.

Handlers and features write the newest shapes. `fit` takes out what the client's revision lacks.
A shape is named by a word such as "tool", or by a method. A method stands for its result, or for
its params if the server is the one that sends it.
"""

from typing import Any

from refserver.protocol.messages import Json
from refserver.protocol.revisions import ALL, CONTENT_TYPES, FIELDS_SINCE, Feature, has

# For each shape, the fields that hold other shapes.
_CHILDREN = {
    "initialize": {"serverInfo": "implementation", "capabilities": "capabilities"},
    "server/discover": {"capabilities": "capabilities"},
    "tools/list": {"tools": "tool"},
    "tools/call": {"content": "content"},
    "prompts/list": {"prompts": "prompt"},
    "prompts/get": {"messages": "message"},
    "resources/list": {"resources": "resource"},
    "resources/templates/list": {"resourceTemplates": "resource"},
    "resources/read": {"contents": "resource"},
    "sampling/createMessage": {"messages": "message"},
    "prompt": {"arguments": "argument"},
    "message": {"content": "content"},
    "content": {"annotations": "annotations", "resource": "resource"},
    "resource": {"annotations": "annotations"},
}


def fit(revision: str, shape: str, value: Any) -> Any:
    """`value` without what `revision` lacks. The original is not changed."""
    if revision == ALL[0]:
        return value
    if isinstance(value, list):
        return [fit(revision, shape, item) for item in value]
    if not isinstance(value, dict):
        return value

    if shape == "content":
        feature = CONTENT_TYPES.get(value.get("type", ""))
        if feature and not has(revision, feature):
            return _described_as_text(value, revision)
    elif shape == "elicitation/create" and not has(revision, Feature.RICH_FORMS):
        schema = _plain_form(value["requestedSchema"])
        return {"message": value["message"], "requestedSchema": schema}
    elif shape == "sampling/createMessage" and not has(revision, Feature.SAMPLING_LISTS):
        value = {**value, "messages": _one_block_each(value["messages"])}

    fitted = _fit_fields(revision, shape, value)
    if shape in ("tool", "tools/call") and not has(revision, Feature.ANY_STRUCTURED_OUTPUT):
        _drop_output_that_is_not_an_object(fitted)
    return fitted


def _fit_fields(revision: str, shape: str, value: Json) -> Json:
    added_in = FIELDS_SINCE.get(shape, {})
    children = _CHILDREN.get(shape, {})

    fitted = {}
    for name, item in value.items():
        if name in added_in and revision < added_in[name]:
            continue
        if name in children:
            item = fit(revision, children[name], item)
        fitted[name] = item
    return fitted


def _drop_output_that_is_not_an_object(value: Json) -> None:
    if "outputSchema" in value and value["outputSchema"].get("type") != "object":
        del value["outputSchema"]
    if "structuredContent" in value and not isinstance(value["structuredContent"], dict):
        del value["structuredContent"]


def _described_as_text(block: Json, revision: str) -> Json:
    subject = block.get("uri") or block.get("mimeType")
    text = f"[{block['type']} {subject}: revision {revision} has no such content]"
    return {"type": "text", "text": text}


def _one_block_each(messages: list[Json]) -> list[Json]:
    """Split each sampling message that has several blocks into several messages."""
    split = []
    for message in messages:
        blocks = message["content"]
        if not isinstance(blocks, list):
            blocks = [blocks]
        for block in blocks:
            split.append({**message, "content": block})
    return split


def _plain_form(schema: Json) -> Json:
    plain = dict(schema)
    plain.pop("$schema", None)
    fields = schema["properties"]
    plain["properties"] = {name: _plain_field(field) for name, field in fields.items()}
    return plain


def _plain_field(field: Json) -> Json:
    """2025-06-18 allows a default on booleans alone, and has the titles of choices in enumNames."""
    plain = dict(field)
    if plain.get("type") != "boolean":
        plain.pop("default", None)

    choices = plain.pop("oneOf", None)
    if choices:
        plain["enum"] = [choice["const"] for choice in choices]
        plain["enumNames"] = [choice["title"] for choice in choices]
    return plain

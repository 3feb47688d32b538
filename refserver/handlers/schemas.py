"""JSON Schemas: validating a value, and simplifying a schema for forms and headers."""

import json
import re
from collections.abc import Iterable
from typing import Any

import jsonschema_rs

from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import as_detail, describe, path_text

# A code point that UTF-8 cannot encode.
_SURROGATE = re.compile("[\ud800-\udfff]")

_ENUM_TYPES = {str: "string", int: "integer", bool: "boolean"}
# The only string formats that an elicitation form may use.
_FORM_FORMATS = ("date", "date-time", "email", "uri")


class Schema:
    """A compiled JSON Schema. If it is invalid, raises a ValueError that calls it `what`."""

    def __init__(self, schema: Json, what: str) -> None:
        try:
            # Without `offline`, a `$ref` could make the server fetch any URL or file.
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{what} is not a usable JSON Schema: {reason}") from None

    def check(self, value: Any, class_name: str, root: str) -> None:
        """Raise a Problem of the class `class_name` if the value, called `root`, does not match."""
        try:
            try:
                self._validator.validate(value)
            except UnicodeEncodeError:
                # The validator needs valid UTF-8, so check a copy. The handler gets the original.
                self._validator.validate(_without_surrogates(value))
        except jsonschema_rs.ValidationError as error:
            raise mismatch(class_name, root, error.instance_path, error.message) from None
        except ValueError as error:
            raise Problem(class_name, f"{root} cannot be checked: {describe(error)}") from None


def _without_surrogates(value: Any) -> Any:
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(_SURROGATE.sub("\ufffd", text))


def mismatch(class_name: str, root: str, path: Iterable[str | int], reason: str) -> Problem:
    """A Problem that says where a value is invalid, as in `arguments.items[2]: reason`."""
    location = root + path_text(path)
    return Problem(class_name, as_detail(f"{location}: {reason}"))


def definition_name(reference: str) -> str:
    """The key in `$defs` that a `$ref` points to."""
    return reference.removeprefix("#/$defs/")


def flatten(field: Json, root: Json) -> Json:
    """A copy of a field's schema with `$ref` resolved, null removed, and a type on each enum."""
    field = dict(field)

    # `X | None` becomes `X`.
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del field["anyOf"]
        field.update(choices[0])

    if "$ref" in field:
        name = definition_name(field.pop("$ref"))
        field = {**root["$defs"][name], **field}

    if "const" in field:
        field["enum"] = [field.pop("const")]

    if "enum" in field:
        field["enum"] = [choice for choice in field["enum"] if choice is not None]
        for python_type, json_type in _ENUM_TYPES.items():
            if all(type(choice) is python_type for choice in field["enum"]):
                field["type"] = json_type

    if field.get("type") == "array" and "items" in field:
        field["items"] = flatten(field["items"], root)

    # This drops `"default": null`.
    return {key: value for key, value in field.items() if value is not None}


def as_form(schema: Json) -> Json:
    """An object's schema in the restricted form that elicitation allows."""
    fields = {name: flatten(field, schema) for name, field in schema["properties"].items()}
    for field in fields.values():
        if field.get("format") not in _FORM_FORMATS:
            field.pop("format", None)

    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def with_plain_headers(schema: Json) -> Json:
    """Flatten each property that has `x-mcp-header`.

    A client rejects the tool unless such a property has a plain `type`. The generated schema of a
    `Literal` or of an optional value has none.
    """
    fields = dict(schema["properties"])
    for name, field in fields.items():
        variants = [field, *field.get("anyOf", ())]
        if any("x-mcp-header" in variant for variant in variants):
            fields[name] = flatten(field, schema)

    return {**schema, "properties": fields}

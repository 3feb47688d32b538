"""JSON Schemas: checking a value, by jsonschema-rs, and the flat fields that forms and headers need."""

import json
import re
from typing import Any

import jsonschema_rs

from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import describe, shorten, visible

_SURROGATE = re.compile("[\ud800-\udfff]")


class Schema:
    def __init__(self, schema: Json, what: str) -> None:
        try:
            # Offline, or a `$ref` would fetch whatever address or file it names.
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            raise ValueError(
                f"{what} is not a usable JSON Schema: {str(error).splitlines()[0]}"
            ) from None

    def check(self, value: Any, class_name: str, root: str) -> None:
        try:
            try:
                self._validator.validate(value)
            except UnicodeEncodeError:
                # The validator cannot hold such text. It judges a copy; the handler gets the original.
                self._validator.validate(
                    json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
                )
        except jsonschema_rs.ValidationError as error:
            path = "".join(
                f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
            )
            raise Problem(
                class_name, visible(shorten(f"{root}{path}: {error.message}", 300))
            ) from None
        except ValueError as error:
            raise Problem(class_name, f"{root} cannot be checked: {describe(error)}") from None


def flatten(field: Json, root: Json) -> Json:
    """The field with no `$ref`, no null and no untyped enum."""
    field = dict(field)
    choices = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
    if len(choices) == 1:
        del field["anyOf"]
        field |= choices[0]
    if "$ref" in field:
        field = root["$defs"][field.pop("$ref").removeprefix("#/$defs/")] | field
    if "const" in field:
        field["enum"] = [field.pop("const")]
    if "enum" in field:
        field["enum"] = [choice for choice in field["enum"] if choice is not None]
        for kind, name in ((str, "string"), (int, "integer"), (bool, "boolean")):
            if all(type(choice) is kind for choice in field["enum"]):
                field["type"] = name
    if field.get("type") == "array" and "items" in field:
        field["items"] = flatten(field["items"], root)
    return {key: value for key, value in field.items() if value is not None}


def as_form(schema: Json) -> Json:
    fields = {name: flatten(field, schema) for name, field in schema["properties"].items()}
    for field in fields.values():
        if field.get("format") not in ("date", "date-time", "email", "uri"):
            field.pop("format", None)
    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def with_plain_headers(schema: Json) -> Json:
    """A client rejects a tool whose `x-mcp-header` is not on a plain type, as that of a `Literal` or optional is."""
    fields = dict(schema["properties"])
    for name, field in fields.items():
        if any("x-mcp-header" in each for each in (field, *field.get("anyOf", ()))):
            fields[name] = flatten(field, schema)
    return {**schema, "properties": fields}

"""JSON Schemas: made from type hints by msgspec, and checked by jsonschema-rs."""

import dataclasses
import json
import re
from functools import cache
from typing import Any, is_typeddict

import jsonschema_rs
import msgspec

from refserver.handlers.content import ToolResult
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
            raise ValueError(f"{what} is not a usable JSON Schema: {str(error).splitlines()[0]}") from None

    def check(self, value: Any, class_name: str, root: str) -> None:
        try:
            try:
                self._validator.validate(value)
            except UnicodeEncodeError:
                # The validator cannot hold such text. It judges a copy; the handler gets the original.
                self._validator.validate(json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))))
        except jsonschema_rs.ValidationError as error:
            path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
            raise Problem(class_name, visible(shorten(f"{root}{path}: {error.message}", 300))) from None
        except ValueError as error:
            raise Problem(class_name, f"{root} cannot be checked: {describe(error)}") from None


def is_record(kind: Any) -> bool:
    if not isinstance(kind, type) or kind is ToolResult:
        return False
    return issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind) or is_typeddict(kind)


def object_schema_of(kind: Any) -> Json | None:
    """The schema of a Struct, dataclass or TypedDict, with the object at its root as MCP wants it."""
    if not is_record(kind):
        return None
    [reference], definitions = msgspec.json.schema_components([kind], ref_template="#/$defs/{name}")
    name = reference["$ref"].removeprefix("#/$defs/")
    schema = {key: value for key, value in definitions[name].items() if key != "title"}
    if json.dumps(reference["$ref"]) not in json.dumps(definitions):  # it does not contain itself
        del definitions[name]
    return {**schema, "$defs": definitions} if definitions else schema


@cache
def form_of(kind: type) -> Json:
    """The schema of a record as an elicitation form, which has no `$ref`, no null and no untyped enum."""
    schema = object_schema_of(kind)
    if schema is None:
        raise TypeError(f"a form is a Struct, dataclass, TypedDict or schema, not {kind!r}")

    def flatten(field: Json) -> Json:
        field = dict(field)
        choices = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
        if len(choices) == 1:
            del field["anyOf"]
            field |= choices[0]
        if "$ref" in field:
            field = schema["$defs"][field.pop("$ref").removeprefix("#/$defs/")] | field
        if "enum" in field and all(isinstance(choice, str) for choice in field["enum"]):
            field["type"] = "string"
        if field.get("format") not in ("date", "date-time", "email", "uri"):
            field.pop("format", None)
        if "items" in field:
            field["items"] = flatten(field["items"])
        return {key: value for key, value in field.items() if value is not None}

    fields = {name: flatten(field) for name, field in schema["properties"].items()}
    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def plain(value: Any, *, typed: bool = False) -> Any:
    """A record as dicts and lists. Anything else is left for `encode` to judge, so nothing is coerced unasked."""
    if not typed and not is_record(type(value)):
        return value
    try:
        return msgspec.to_builtins(value, str_keys=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise Problem("response-unencodable", describe(error), cause=error) from error

"""From type hints to JSON Schemas, and between JSON values and typed values.

msgspec does the work where it can, and pydantic does the rest. pydantic is slow to import, so it
is imported only for a hint that needs it.
"""

import dataclasses
import json
import sys
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from refserver.handlers.content import ToolResult
from refserver.handlers.schemas import definition_name, mismatch
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import read_as
from refserver.protocol.text import describe

# Inspecting hints


def is_record(kind: Any) -> bool:
    """Whether this is a msgspec Struct, a dataclass, a TypedDict or a pydantic model."""
    if not isinstance(kind, type) or kind is ToolResult:
        return False

    return (
        issubclass(kind, msgspec.Struct)
        or dataclasses.is_dataclass(kind)
        or is_typeddict(kind)
        or _is_pydantic_model(kind)
    )


def _is_pydantic_model(kind: type) -> bool:
    # If pydantic has not been imported, no model can exist.
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and issubclass(kind, pydantic.BaseModel)


def is_pydantic(part: Any) -> bool:
    """Whether this type, value or annotation is one that only pydantic understands."""
    return (
        hasattr(part, "__get_pydantic_core_schema__")
        or hasattr(part, "__pydantic_validator__")
        or type(part).__module__.startswith(("pydantic", "annotated_types"))
    )


def parts_of(kind: Any, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The hint, and every type and annotation inside it. A pydantic model is not looked into.

    `seen` holds the enclosing hints, so that a recursive type is visited only once.
    """
    yield kind

    if is_record(kind) and not _is_pydantic_model(kind) and kind not in seen:
        children = _field_hints(kind)
    elif get_origin(kind) is Literal:
        children = []  # Its arguments are values, not types.
    else:
        children = list(get_args(kind))

    for child in children:
        yield from parts_of(child, (*seen, kind))


def _field_hints(record: Any) -> list[Any]:
    """The hints of a record's fields, and any `pydantic.Field` that is used as a default."""
    hints = list(get_type_hints(record, include_extras=True).values())

    if dataclasses.is_dataclass(record):
        for field in dataclasses.fields(record):
            if is_pydantic(field.default):
                hints.append(field.default)
    return hints


def needs_pydantic(kind: Any) -> bool:
    """Whether msgspec cannot handle the hint. Raises ValueError if a part would be ignored."""
    parts = list(parts_of(kind))
    for part in parts:
        if get_origin(part) is Annotated:
            _check_annotations(part)

    if any(is_pydantic(part) for part in parts):
        if any(isinstance(part, msgspec.Meta) for part in parts):
            raise ValueError(
                "one hint mixes msgspec.Meta with pydantic, which would ignore it; "
                "use pydantic.Field"
            )
        return True

    try:
        msgspec.json.schema(kind, schema_hook=_path_schema)
    except TypeError:
        return True  # pydantic supports more types, such as a union of two dataclasses.
    return False


def _check_annotations(annotated: Any) -> None:
    _type, *annotations = get_args(annotated)
    for annotation in annotations:
        if not isinstance(annotation, str | msgspec.Meta) and not is_pydantic(annotation):
            raise ValueError(
                f"the annotation {annotation!r} would be ignored; "
                "use msgspec.Meta or pydantic.Field"
            )


# From JSON to typed values


class Record:
    """The schema and the reader for a Struct, dataclass, TypedDict or pydantic model.

    Args:
        is_output: Describe the values that the server writes, not those that it accepts.

    Attributes:
        schema: The JSON Schema. Its root is the object itself and not a `$ref`, as MCP requires.
    """

    def __init__(self, kind: Any, *, is_output: bool = False) -> None:
        self._kind = kind
        # A `pydantic.TypeAdapter`, or None if msgspec handles the type.
        self._adapter: Any = None

        if needs_pydantic(kind):
            self._adapter, schema = _pydantic_adapter_and_schema(kind, is_output)
        else:
            schema = _msgspec_schema(kind, is_output)

        self.schema: Json = _with_object_at_root(schema)

    def read(self, value: Any, class_name: str, root: str, *, lax: bool = False) -> Any:
        """Convert a JSON value to the type, or raise a Problem of the class `class_name`.

        `root` is what the Problem calls the value. With `lax`, msgspec also accepts a string for a
        number or a boolean. pydantic does that by default.
        """
        if self._adapter is None:
            convert = _CONVERT_LAXLY if lax else _CONVERT_STRICTLY
            return read_as(self._kind, value, class_name, root, convert)

        try:
            return self._adapter.validate_python(value)
        except sys.modules["pydantic"].ValidationError as error:
            first = error.errors(include_input=False)[0]
            raise mismatch(class_name, root, first["loc"], first["msg"]) from None


record_of = cache(Record)


def _pydantic_adapter_and_schema(kind: Any, is_output: bool) -> tuple[Any, Json]:
    import pydantic

    try:
        adapter = pydantic.TypeAdapter(kind)
        schema = adapter.json_schema(mode="serialization" if is_output else "validation")
    except pydantic.PydanticUserError as error:
        first_sentence, _, _ = error.message.partition(". ")
        raise TypeError(first_sentence) from None
    return adapter, schema


def _msgspec_schema(kind: Any, is_output: bool) -> Json:
    schema = msgspec.json.schema(kind, schema_hook=_path_schema)

    # The format "date-time" requires a time zone. A handler may return a datetime without one,
    # which would then break the output schema. So only input schemas get the format.
    if not is_output:
        type_info = msgspec.inspect.type_info(kind)
        _add_datetime_formats(type_info, schema, schema["$defs"], visited=set())
    return schema


def _with_object_at_root(schema: Json) -> Json:
    """Replace a `$ref` at the root with its definition, and drop the generated title."""
    definitions = schema.pop("$defs", {})

    reference = schema.get("$ref")
    if reference:
        name = definition_name(reference)
        schema = definitions[name]

        is_recursive = json.dumps(reference) in json.dumps(definitions)
        if not is_recursive:
            del definitions[name]

    root = {key: value for key, value in schema.items() if key != "title"}
    if definitions:
        root["$defs"] = definitions
    return root


def _path_schema(kind: type) -> Json:
    """msgspec calls this for each type that it does not know."""
    if kind not in (Path, PurePath):
        raise NotImplementedError
    return {"type": "string"}


def _read_path(kind: type, value: Any) -> Any:
    if not isinstance(value, str):
        raise TypeError("Expected a path, as `str`")
    return kind(value)


def _add_datetime_formats(info: Any, schema: Json, definitions: Json, visited: set[str]) -> None:
    """Walk a type and its schema together, and set the format of each datetime.

    msgspec sets the format only if the hint requires a time zone.
    """
    while isinstance(info, msgspec.inspect.Metadata):
        info = info.type

    reference = schema.get("$ref")
    if hasattr(info, "fields") and reference and reference not in visited:
        visited.add(reference)
        schema = definitions[definition_name(reference)]

    if isinstance(info, msgspec.inspect.DateTimeType) and schema.get("type") == "string":
        schema["format"] = "date-time"

    for child_info, child_schema in _children_with_schemas(info, schema):
        if isinstance(child_schema, dict):
            _add_datetime_formats(child_info, child_schema, definitions, visited)


def _children_with_schemas(info: Any, schema: Json) -> Iterator[tuple[Any, Any]]:
    """Each type directly inside this one, with the part of the schema that may describe it."""
    # A record.
    properties = schema.get("properties", {})
    for field in getattr(info, "fields", ()):
        yield field.type, properties.get(field.encode_name)

    # A union. `anyOf` may list the members in another order, so try every pair.
    for member in getattr(info, "types", ()):
        for choice in schema.get("anyOf", ()):
            yield member, choice

    # A tuple of fixed length.
    yield from zip(getattr(info, "item_types", ()), schema.get("prefixItems", ()), strict=False)

    # A list or a set.
    if hasattr(info, "item_type"):
        yield info.item_type, schema.get("items")

    # A dict.
    if hasattr(info, "value_type"):
        yield info.value_type, schema.get("additionalProperties")


# From typed values to JSON


def as_json(value: Any, *, typed: bool = False) -> Any:
    """Convert records, dates, enums, sets and paths to JSON values.

    Bytes become base64 only if a schema says so: the value is a record, or `typed` is set. Other
    bytes, NaN and invalid text are left as they are, and `encode` rejects them later.
    """
    has_schema = typed or is_record(type(value))
    unconverted = () if has_schema else (bytes, bytearray, memoryview)

    try:
        return msgspec.to_builtins(
            value, str_keys=True, builtin_types=unconverted, enc_hook=_convert_unknown_type
        )
    except RecursionError:
        return value  # `encode` reports where the cycle is.
    except (TypeError, ValueError) as error:
        raise Problem("response-unencodable", describe(error), cause=error) from error


def _convert_unknown_type(value: Any) -> Any:
    if is_pydantic(value):
        adapter = sys.modules["pydantic"].TypeAdapter(type(value))
        return adapter.dump_python(value, mode="json", by_alias=True)

    # A subclass of a JSON type, such as NumPy's float64.
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)

    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


# JSON's keys are always strings, so `str_keys` lets "1" fill a `dict[int, …]`.
_CONVERT_STRICTLY = partial(msgspec.convert, str_keys=True, dec_hook=_read_path)
_CONVERT_LAXLY = partial(_CONVERT_STRICTLY, strict=False)

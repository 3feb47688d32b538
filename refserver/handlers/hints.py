"""From type hints to schemas and values: by msgspec, or by pydantic for the types that are pydantic's.

pydantic is slow to import, so it is imported only for a hint that needs it.
"""

import dataclasses
import json
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from refserver.handlers.content import ToolResult
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, read_as
from refserver.protocol.text import describe, shorten, visible


def is_record(kind: Any) -> bool:
    if not isinstance(kind, type) or kind is ToolResult:
        return False
    is_plain = (
        issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind) or is_typeddict(kind)
    )
    return is_plain or _is_model(kind)


def _is_model(kind: type) -> bool:
    return "pydantic" in sys.modules and issubclass(kind, sys.modules["pydantic"].BaseModel)


def parts_of(kind: Any, seen: tuple[Any, ...] = ()) -> Iterator[Any]:
    """The hint, and every type and annotation within it. A pydantic model is one part."""
    yield kind
    inner = () if get_origin(kind) is Literal else get_args(kind)
    if is_record(kind) and not _is_model(kind) and kind not in seen:
        defaults = (
            [field.default for field in dataclasses.fields(kind)]
            if dataclasses.is_dataclass(kind)
            else []
        )
        inner = (
            *get_type_hints(kind, include_extras=True).values(),
            *filter(is_pydantic, defaults),
        )
    for part in inner:
        yield from parts_of(part, (*seen, kind))


def is_pydantic(part: Any) -> bool:
    is_its_type = any(
        hasattr(part, name) for name in ("__get_pydantic_core_schema__", "__pydantic_validator__")
    )
    return is_its_type or type(part).__module__.startswith(("pydantic", "annotated_types"))


def needs_pydantic(kind: Any) -> bool:
    """Raises ValueError for a hint that neither library would honour in full."""
    parts = list(parts_of(kind))
    for note in (
        note for part in parts if get_origin(part) is Annotated for note in get_args(part)[1:]
    ):
        if not isinstance(note, str | msgspec.Meta) and not is_pydantic(note):
            raise ValueError(
                f"the annotation {note!r} would be ignored; use msgspec.Meta or pydantic.Field"
            )
    if any(map(is_pydantic, parts)):
        if any(isinstance(part, msgspec.Meta) for part in parts):
            raise ValueError(
                "one hint mixes msgspec.Meta with pydantic, which would ignore it; use pydantic.Field"
            )
        return True
    try:
        msgspec.json.schema(kind, schema_hook=_path_schema)
    except TypeError:
        return True  # pydantic knows more types, such as a union of two dataclasses
    return False


class Record:
    """A Struct, dataclass, TypedDict or model. Its `schema` has the object at the root, as MCP wants it."""

    def __init__(self, kind: Any, *, is_output: bool = False) -> None:
        self._kind, self._adapter = kind, None
        if needs_pydantic(kind):
            import pydantic

            try:
                self._adapter = pydantic.TypeAdapter(kind)
                root = self._adapter.json_schema(
                    mode="serialization" if is_output else "validation"
                )
            except pydantic.PydanticUserError as error:
                raise TypeError(error.message.partition(". ")[0]) from None
        else:
            root = msgspec.json.schema(kind, schema_hook=_path_schema)
            if (
                not is_output
            ):  # a datetime with no zone is taken, but would break the format on its way out
                _name_formats(msgspec.inspect.type_info(kind), root, root["$defs"], set())
        definitions = root.pop("$defs", {})
        if reference := root.get("$ref"):
            root = definitions[name := reference.removeprefix("#/$defs/")]
            if json.dumps(reference) not in json.dumps(definitions):  # it does not contain itself
                del definitions[name]
        self.schema: Json = {key: value for key, value in root.items() if key != "title"}
        self.schema |= {"$defs": definitions} if definitions else {}

    def read(self, value: Any, class_name: str, root: str, *, lax: bool = False) -> Any:
        if self._adapter is None:
            return read_as(self._kind, value, class_name, root, lax=lax, dec_hook=_read_path)
        try:
            return self._adapter.validate_python(value)
        except sys.modules["pydantic"].ValidationError as error:
            first = error.errors(include_input=False)[0]
            path = "".join(
                f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]
            )
            raise Problem(
                class_name, visible(shorten(f"{root}{path}: {first['msg']}", 300))
            ) from None


record_of = cache(Record)


def _path_schema(kind: type) -> Json:
    if kind not in (Path, PurePath):
        raise NotImplementedError
    return {"type": "string"}


def _read_path(kind: type, value: Any) -> Any:
    if not isinstance(value, str):
        raise TypeError("Expected a path, as `str`")
    return kind(value)


def _name_formats(info: Any, schema: Json, definitions: Json, seen: set[str]) -> None:
    """msgspec names the format of a datetime only if the hint demands a time zone. Walk both, and add it."""
    if isinstance(info, msgspec.inspect.Metadata):
        return _name_formats(info.type, schema, definitions, seen)
    if hasattr(info, "fields") and (reference := schema.get("$ref")) and reference not in seen:
        seen.add(reference)
        schema = definitions[reference.removeprefix("#/$defs/")]
    if isinstance(info, msgspec.inspect.DateTimeType) and schema.get("type") == "string":
        schema["format"] = "date-time"
    pairs = [
        *(
            (field.type, schema.get("properties", {}).get(field.encode_name))
            for field in getattr(info, "fields", ())
        ),
        *(
            (member, choice)
            for member in getattr(info, "types", ())
            for choice in schema.get("anyOf", ())
        ),
        *zip(getattr(info, "item_types", ()), schema.get("prefixItems", ()), strict=False),
        (getattr(info, "item_type", None), schema.get("items")),
        (getattr(info, "value_type", None), schema.get("additionalProperties")),
    ]
    for inner, part in pairs:
        if inner is not None and isinstance(part, dict):
            _name_formats(inner, part, definitions, seen)
    return None


def as_json(value: Any, *, typed: bool = False) -> Any:
    """Records, dates, enums, sets and paths as JSON values. NaN and invalid text are left for `encode` to refuse.

    So are bytes, unless they are `typed`: a record's field, whose schema says that it is base64.
    """
    kept = () if typed or is_record(type(value)) else (bytes, bytearray, memoryview)
    try:
        return msgspec.to_builtins(value, str_keys=True, builtin_types=kept, enc_hook=_write_other)
    except RecursionError:
        return value  # `encode` says where the cycle is
    except (TypeError, ValueError) as error:
        raise Problem("response-unencodable", describe(error), cause=error) from error


def _write_other(value: Any) -> Any:
    if is_pydantic(value):
        return (
            sys.modules["pydantic"]
            .TypeAdapter(type(value))
            .dump_python(value, mode="json", by_alias=True)
        )
    for base in (str, int, float):  # a subclass, such as NumPy's float64
        if isinstance(value, base):
            return base(value)
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")

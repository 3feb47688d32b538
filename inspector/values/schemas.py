"""Reading a server's JSON Schema: its fields, and the types that each takes.

Nothing here raises on a bad schema, or fetches anything. References may be shared or recursive, so
each is followed once.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

import jsonschema_rs

from refserver.protocol.messages import Json
from refserver.protocol.subschemas import (
    BRANCHES,
    ROOT_URI,
    References,
    Role,
    children,
    keywords_with,
    walk,
)

ALL_TYPES = frozenset({"null", "boolean", "object", "array", "number", "string"})

_APPLIED_TO_THE_VALUE = keywords_with(Role.BRANCH, Role.CONDITION)
_MOST_REFERENCES_IN_A_ROW = 100


def type_of(value: Any) -> str:
    """An integer counts as a number."""
    by_class = {type(None): "null", bool: "boolean", dict: "object", list: "array", str: "string"}
    return by_class.get(type(value), "number")


class Schema:
    def __init__(self, root: Any) -> None:
        self.root: Json = root if isinstance(root, dict) else {}
        self.references = References(self.root)
        self._types: dict[str, frozenset[str]] = {}

    def resolved(self, schema: Any) -> Json:
        """The schema with its `$ref` followed. The keywords beside a reference take precedence."""
        if not isinstance(schema, dict):
            return {}

        for _ in range(_MOST_REFERENCES_IN_A_ROW):
            target = self.references.target_of(schema)
            if not isinstance(target, dict):
                break
            beside = {key: value for key, value in schema.items() if key != "$ref"}
            schema = {**target, **beside}
        return dict(schema)

    def parts_of(self, schema: Any, keywords: tuple[str, ...]) -> Iterator[Json]:
        """The schema, and those that it brings in by `$ref` and by these keywords, each once."""
        waiting = [schema]
        seen: set[int] = set()

        while waiting:
            part = waiting.pop()
            if isinstance(part, dict) and id(part) not in seen:
                seen.add(id(part))
                yield part
                waiting += [child for _, child in children(part, keywords)][::-1]
                waiting.append(self.references.target_of(part))

    def fields_of(self, schema: Any) -> Json:
        """The schema of each property, by name. One that several branches have is any of those."""
        found: dict[str, list[Any]] = {}
        for part in self.parts_of(schema, BRANCHES):
            properties = part.get("properties")
            for name, field in properties.items() if isinstance(properties, dict) else ():
                found.setdefault(name, []).append(field)

        return {name: _any_of(fields) for name, fields in found.items()}

    def required_of(self, schema: Any) -> dict[str, None]:
        """An ordered set."""
        names: dict[str, None] = {}
        for part in self.parts_of(schema, ("allOf",)):
            if isinstance(part.get("required"), list):
                names.update(dict.fromkeys(map(str, part["required"])))
        return names

    def items_of(self, schema: Any) -> Any:
        """The schema of an array's items, also where the array is one branch of several."""
        parts = self.parts_of(schema, BRANCHES)
        return next((part["items"] for part in parts if "items" in part), {})

    def part_at(self, path: Iterable[str | None]) -> Any:
        """The schema of the value that these keys lead to. None stands for an array's item."""
        part: Any = self.root
        for key in path:
            part = self.items_of(part) if key is None else self.fields_of(part).get(key, {})
        return part

    def types_of(self, schema: Any) -> frozenset[str]:
        """The types of value that it may take."""
        try:
            return self._types_of(schema)
        except RecursionError:
            return ALL_TYPES

    def _types_of(self, schema: Any) -> frozenset[str]:
        if not isinstance(schema, dict):
            return ALL_TYPES

        types = _stated_types(schema) & self._types_of_target(schema)
        for _, part in children(schema, ["allOf"]):
            types &= self._types_of(part)

        for keyword in ("anyOf", "oneOf"):
            branches = schema.get(keyword)
            if isinstance(branches, list) and branches:
                types &= frozenset().union(*map(self._types_of, branches))
        return types

    def _types_of_target(self, schema: Json) -> frozenset[str]:
        reference = schema.get("$ref")
        if not isinstance(reference, str):
            return ALL_TYPES

        if reference not in self._types:
            self._types[reference] = frozenset()  # a way back to itself adds no type
            self._types[reference] = self._types_of(self.references.target_of(schema))
        return self._types[reference]

    def allows(self, schema: Any, value: Any) -> bool:
        """Whether a value fits a part of this schema. True too if that cannot be told."""
        try:
            part = _pointing_at_the_root(schema)
            if isinstance(part, dict) and "$schema" in self.root:
                part["$schema"] = self.root["$schema"]

            validator = jsonschema_rs.validator_for(
                part, registry=self.references.registry, offline=True, validate_formats=False
            )
            return validator.is_valid(value)
        except (ValueError, TypeError, RecursionError, jsonschema_rs.ReferencingError):
            return True


def _any_of(schemas: list[Any]) -> Any:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _stated_types(schema: Json) -> frozenset[str]:
    types = ALL_TYPES

    stated = schema.get("type")
    if isinstance(stated, str | list):
        names = map(str, stated) if isinstance(stated, list) else [stated]
        known = ALL_TYPES & {"number" if name == "integer" else name for name in names}
        types = known or ALL_TYPES

    if isinstance(schema.get("enum"), list):
        types &= frozenset(map(type_of, schema["enum"]))
    if "const" in schema:
        types &= {type_of(schema["const"])}
    return types


def _pointing_at_the_root(part: Any) -> Any:
    """A copy that can stand alone, since its references name the document that it is from."""
    copy = deepcopy(part)
    for _, schema in walk(copy):
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference.startswith("#"):
            schema["$ref"] = ROOT_URI + reference
    return copy


def repeated_visits(root: Json, value: Any) -> int:
    """How often a validator that explains a failure would try a schema on a value once more.

    With shared references under `anyOf`, this grows exponentially. Counting it does not.
    """
    schema = Schema(root)
    visits: dict[tuple[int, int], int] = {}

    def count(part: Any, item: Any) -> int:
        key = id(part), id(item)
        if not isinstance(part, dict):
            return 0
        if key not in visits:
            visits[key] = 0
            visits[key] = 1 + sum(count(*pair) for pair in _applied_by(schema, part, item))
        return visits[key]

    # Small values, such as 0, are one object wherever they stand, so allow for each place.
    return count(root, value) - len(visits) - _size_of(value) * 8


def _size_of(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_size_of, inner))


def _applied_by(schema: Schema, part: Json, value: Any) -> Iterator[tuple[Any, Any]]:
    yield schema.references.target_of(part), value
    for _, inner in children(part, _APPLIED_TO_THE_VALUE):
        yield inner, value

    if isinstance(value, dict):
        properties = part.get("properties")
        named = properties if isinstance(properties, dict) else {}
        for name, item in value.items():
            yield named.get(name, part.get("additionalProperties")), item

    if isinstance(value, list):
        for _, inner in children(part, ["items", "prefixItems"]):
            for item in value:
                yield inner, item

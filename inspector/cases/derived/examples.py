"""Values that fit a shape of shapes.toml, and the ways in which each part of them can be wrong."""

import json
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inspector.checks import shapes

Path = tuple[str | int, ...]

LEFT_OUT = object()

_PLAIN_EXAMPLES: dict[str, Any] = {
    "any": "a",
    "null": None,
    "string": "a",
    "boolean": True,
    "number": 1,
    "integer": 1,
    "count": 1,
    "fraction": 0.5,
    "uri": "https://example.com/a",
    "file-uri": "file:///a",
    "template": "example://{a}",
    "base64": "YQ==",
}
_OTHER_TYPES: dict[type, list[Any]] = {
    str: [7, {}],
    bool: ["true"],
    int: ["7", 1.5],
    float: ["7"],
    list: [{}, "a"],
    dict: [[], "a"],
}
# These have the right type, but code often mishandles them.
_EDGES: dict[type, list[Any]] = {
    str: ["", "constructor", "__proto__", "%zz/../\u0000", "日本 🙂\r\n", "${repeat:5000:a}"],
    int: [0, -1, 2**63],
    list: [[], [None]],
    dict: [{}, {"": None, "__proto__": {"a": 1}}],
}


@dataclass
class Example:
    value: Any
    # The parts that must be there.
    required: set[Path] = field(default_factory=set)


class Variant(NamedTuple):
    # Such as "params.name is null".
    description: str
    value: Any


def example_of(row: Any, revision: str, *, is_full: bool) -> Example | None:
    """With only what is required, or with all fields. None if the revision lacks the shape."""
    example = Example(None)
    example.value = Builder(revision, is_full, example.required).of_row(row, ())
    return None if example.value is LEFT_OUT else example


@dataclass
class Builder:
    revision: str
    is_full: bool
    required: set[Path]

    def of_row(self, row: Any, path: Path) -> Any:
        if isinstance(row, dict):
            return self.of_record(row, path)

        for name in shapes.names_in_revision(row, self.revision):
            return self.of_type(name, path)
        return LEFT_OUT

    def of_record(self, row: dict[str, Any], path: Path) -> Any:
        record = {}
        for key, types in shapes.fields_with_bases(row).items():
            name = key.removesuffix("?")
            is_required = name == key
            value = self.of_row(types, (*path, name)) if is_required or self.is_full else LEFT_OUT

            if value is not LEFT_OUT:
                record[name] = value
            if value is not LEFT_OUT and is_required:
                self.required.add((*path, name))
        return record

    def of_type(self, name: str, path: Path) -> Any:
        inside = name[1:-1]
        if name.startswith("["):
            return [self.of_type(inside, (*path, 0))]
        if name.startswith("{"):
            return {} if inside == "any" else {"example.com/a": self.of_type(inside, path)}
        if name.startswith("'"):
            return inside
        if name in _PLAIN_EXAMPLES:
            return _PLAIN_EXAMPLES[name]
        return self.of_row(shapes.load_table()["types"][name], path)


def paths_in(value: Any, deepest: int, path: Path = ()) -> Iterator[Path]:
    """Those of all its parts, but not its own."""
    if len(path) == deepest or not isinstance(value, dict | list):
        return

    for key in value if isinstance(value, dict) else range(len(value)):
        yield (*path, key)
        yield from paths_in(value[key], deepest, (*path, key))


def changed(value: Any, path: Path, new: Any) -> Any:
    key, *deeper = path
    result = copy(value)

    if deeper:
        result[key] = changed(value[key], tuple(deeper), new)
    elif new is LEFT_OUT:
        del result[key]
    else:
        result[key] = new
    return result


def value_in(value: Any, path: Path) -> Any:
    for key in path:
        value = value[key]
    return value


def variants_at(example: Example, path: Path, *, with_edges: bool) -> Iterator[Variant]:
    kind = type(value_in(example.value, path))
    place = ".".join(map(str, path))

    if path in example.required:
        yield Variant(f"{place} is left out", changed(example.value, path, LEFT_OUT))

    edges = _EDGES.get(kind, ()) if with_edges else ()
    for new in (None, *_OTHER_TYPES.get(kind, ()), *edges):
        yield Variant(f"{place} is {_shown(new)}", changed(example.value, path, new))


def _shown(value: Any) -> str:
    if isinstance(value, str) and value.startswith("${repeat"):
        return "very long"
    return json.dumps(value)

"""The `x-mcp-header` marks with which a tool's schema asks for arguments in headers."""

import re
from collections.abc import Iterator
from typing import Any

from refserver.protocol.headers import Mirrored
from refserver.protocol.messages import Json

_MARK = "x-mcp-header"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

# The keys that lead to an argument. None for a place that is not reached by `properties` alone.
_Path = tuple[str, ...] | None


def mirrored_arguments(schema: Json) -> Mirrored:
    """The headers that the schema asks for. Raises ValueError for a mark that clients reject."""
    mirrored: Mirrored = {}
    used_names = set()

    for path, field in _marked_fields(schema, path=()):
        name = field[_MARK]
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{_MARK} {name!r} is not a header name")
        if not path:
            raise ValueError(f"{_MARK} {name!r} must be reached through `properties` alone")
        if field.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"{_MARK} {name!r} must mark a string, an integer or a boolean")
        if name.lower() in used_names:
            raise ValueError(f"{_MARK} {name!r} is used twice")

        used_names.add(name.lower())
        mirrored[f"Mcp-Param-{name}"] = path
    return mirrored


def _marked_fields(node: Any, path: _Path) -> Iterator[tuple[_Path, Json]]:
    if isinstance(node, list):
        for item in node:
            yield from _marked_fields(item, path=None)
    if not isinstance(node, dict):
        return

    if _MARK in node:
        yield path, node
    for key, child in node.items():
        if key == "properties" and isinstance(child, dict):
            yield from _marked_properties(child, path)
        else:
            yield from _marked_fields(child, path=None)


def _marked_properties(properties: Json, path: _Path) -> Iterator[tuple[_Path, Json]]:
    for name, field in properties.items():
        field_path = None if path is None else (*path, name)
        yield from _marked_fields(field, field_path)

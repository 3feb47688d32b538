"""The `x-mcp-header` marks with which a tool's schema asks for arguments in headers."""

import re

from refserver.protocol import subschemas
from refserver.protocol.headers import Mirrored
from refserver.protocol.messages import Json

_MARK = "x-mcp-header"
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def mirrored_arguments(schema: Json) -> Mirrored:
    """The headers that the schema asks for. Raises ValueError for a mark that clients reject."""
    mirrored: Mirrored = {}
    used_names = set()

    for path, field in subschemas.walk_with_references(schema):
        if _MARK not in field:
            continue

        keys = _keys_of_argument(path)
        name = field[_MARK]
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise ValueError(f"{_MARK} {name!r} is not a header name")
        if not keys:
            raise ValueError(f"{_MARK} {name!r} must be reached through `properties` alone")
        if field.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"{_MARK} {name!r} must mark a string, an integer or a boolean")
        if name.lower() in used_names:
            raise ValueError(f"{_MARK} {name!r} is used twice")

        used_names.add(name.lower())
        mirrored[f"Mcp-Param-{name}"] = keys
    return mirrored


def _keys_of_argument(path: subschemas.Path) -> tuple[str, ...]:
    """Empty for a place that is not reached by `properties` alone."""
    if any(step.keyword != "properties" for step in path):
        return ()
    return tuple(str(step.name) for step in path)

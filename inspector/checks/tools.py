"""A tool's own contracts: its listing, and the schemas that its arguments and results must fit."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from inspector.checks.finding import Finding
from inspector.wire.lenient import dig, messages_in
from refserver.protocol import header_marks, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote, shorten, visible

# Other dialects are not checked, because they would have to be fetched.
_DIALECT = re.compile(
    r"https?://json-schema\.org/(draft-0[467]|draft/(?:2019-09|2020-12))/schema#?"
)
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_HOLDS_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties")
_IS_SCHEMA = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")


def check_listing(tools: Any, revision: str) -> Iterator[Finding]:
    names = set()
    for tool in messages_in(tools):
        if isinstance(name := tool.get("name"), str):
            if name in names:
                yield Finding("bad-tool-name", f"tool {quote(name)} is listed twice")
            names.add(name)
        yield from check_tool(tool, revision)


def check_tool(tool: Json, revision: str) -> Iterator[Finding]:
    which = f"tool {quote(name := tool.get('name'))}"
    if isinstance(name, str) and not _NAME.fullmatch(name):
        yield Finding("bad-tool-name", f"{which} has a name that some hosts refuse")
    for key in ("inputSchema", "outputSchema") if revision >= "2025-06-18" else ("inputSchema",):
        if isinstance(tool.get(key), dict) and isinstance(
            fault := _compiled(json.dumps(tool[key])), tuple
        ):
            yield Finding(fault[0], visible(shorten(f"{which}: {key}{fault[1]}", 300)))
    if not isinstance(schema := tool.get("inputSchema"), dict):
        return
    if root := next(
        (keyword for keyword in ("anyOf", "oneOf", "allOf") if keyword in schema), None
    ):
        yield Finding("schema-not-portable", f"{which}: inputSchema has {root} at its root")
    if path := next(_bare_arrays(schema, "inputSchema"), None):
        yield Finding(
            "schema-not-portable",
            visible(shorten(f"{which}: {path} is an array with no items", 300)),
        )
    try:
        if revision in revisions.MODERN:
            header_marks.mirrored_arguments(schema)
    except ValueError as error:
        yield Finding("invalid-header-mark", visible(shorten(f"{which}: {error}", 300)))


def check_outcome(tool: Json | None, result: Json, revision: str) -> Iterator[Finding]:
    if revision < "2025-06-18" or result.get("isError") is True:
        return
    if tool and isinstance(schema := tool.get("outputSchema"), dict):
        which = f"tool {quote(tool.get('name'))}"
        if "structuredContent" not in result:
            yield Finding(
                "output-breaks-schema",
                f"{which} has an outputSchema, but its result has no structuredContent",
            )
        elif wrong := misfit(schema, result["structuredContent"], "structuredContent"):
            yield Finding("output-breaks-schema", f"{which}: {wrong}")
    blocks = messages_in(result.get("content"))
    if result.get("structuredContent") is not None and not any(
        block.get("type") == "text" for block in blocks
    ):
        yield Finding(
            "structured-without-text", "the result has structuredContent and no text block"
        )


def misfit(schema: Any, value: Any, root: str) -> str | None:
    """Where the value breaks the schema. None if it fits, or if the schema cannot be used."""
    validator = _compiled(json.dumps(schema)) if isinstance(schema, dict) else None
    try:
        if validator is not None and not isinstance(validator, tuple):
            validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return visible(shorten(f"{root}{_path(error)}: {error.message}", 250))
    except ValueError:
        pass  # invalid text, which has classes of its own
    return None


@lru_cache(maxsize=4096)
def _compiled(source: str) -> Any:
    """A validator, or the class and place of the schema's fault, or None if that is unknown."""
    schema = json.loads(source)
    dialect = _DIALECT.fullmatch(
        str(schema.get("$schema", "https://json-schema.org/draft/2020-12/schema"))
    )
    if dialect is None:
        return (
            "schema-not-portable",
            f".$schema is {quote(schema['$schema'])}, a dialect that few clients know",
        )
    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        return (
            "invalid-schema",
            f"{_path(error)}: {error.message}, in {dialect[1].removeprefix('draft/')}",
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
    try:
        return jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        is_reference = isinstance(
            getattr(error, "kind", None), jsonschema_rs.ValidationErrorKind.Referencing
        )
        # Otherwise it may be a pattern that JavaScript knows and this validator does not.
        return (
            (
                "schema-not-portable",
                f" has a reference that cannot be resolved: {str(error).splitlines()[0]}",
            )
            if is_reference
            else None
        )


def _path(error: jsonschema_rs.ValidationError) -> str:
    return "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path
    )


def _bare_arrays(schema: Any, path: str) -> Iterator[str]:
    if dig(schema, "type") == "array" and not {"items", "prefixItems"} & schema.keys():
        yield path
    for key, inner in schema.items() if isinstance(schema, dict) else ():
        if key in _HOLDS_SCHEMAS and isinstance(inner, dict):
            for name, field in inner.items():
                yield from _bare_arrays(field, f"{path}.{key}.{name}")
        elif key in _IS_SCHEMA:
            for each in messages_in(inner):
                yield from _bare_arrays(each, f"{path}.{key}")

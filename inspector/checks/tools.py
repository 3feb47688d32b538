"""A tool's own contracts: its listing, and the schemas that its arguments and results must fit."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jsonschema_rs

from inspector.checks import apps
from inspector.checks.finding import Finding
from inspector.values.lenient import messages_in
from inspector.values.schemas import repeated_visits
from refserver.protocol import header_marks, revisions, subschemas
from refserver.protocol.messages import Json
from refserver.protocol.text import as_detail, path_text, quote

_DEFAULT_DIALECT = "https://json-schema.org/draft/2020-12/schema"
# Other dialects are not checked, because they would have to be fetched.
_KNOWN_DIALECT = re.compile(
    r"https?://json-schema\.org/(draft-0[467]|draft/(?:2019-09|2020-12))/schema#?"
)
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_PORTABLE_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OUTPUT_SCHEMAS_SINCE = "2025-06-18"
_MOST_REPEATED_VISITS = 2000


class _Compiled(NamedTuple):
    """A validator, or the schema's fault. Neither, if it is unknown whose fault the failure is."""

    validator: jsonschema_rs.Validator | None = None
    fault_class: str | None = None
    # It continues the name of the schema, as in `inputSchema` + `.type: …`.
    fault: str = ""


def check_listing(tools: Any, revision: str) -> Iterator[Finding]:
    names = set()
    for tool in messages_in(tools):
        name = tool.get("name")
        if isinstance(name, str):
            if name in names:
                yield Finding("bad-tool-name", f"tool {quote(name)} is listed twice", subject=name)
            names.add(name)
        for finding in check_tool(tool, revision):
            finding.subject = str(name)
            yield finding


def check_tool(tool: Json, revision: str) -> Iterator[Finding]:
    name = tool.get("name")
    named = f"tool {quote(name)}"
    yield from apps.check_tool(tool, revision)

    if isinstance(name, str) and not _TOOL_NAME.fullmatch(name):
        yield Finding("bad-tool-name", f"{named} has a name that some hosts refuse")

    schema_keys = ["inputSchema"]
    if revision >= _OUTPUT_SCHEMAS_SINCE:
        schema_keys.append("outputSchema")

    for key in schema_keys:
        compiled = _compile(tool.get(key))
        if compiled.fault_class:
            yield Finding(compiled.fault_class, as_detail(f"{named}: {key}{compiled.fault}"))

    if isinstance(tool.get("inputSchema"), dict):
        yield from _check_input_schema(named, tool["inputSchema"], revision)


def _check_input_schema(named: str, schema: Json, revision: str) -> Iterator[Finding]:
    at_root = [keyword for keyword in subschemas.BRANCHES if keyword in schema]
    if at_root:
        yield Finding("schema-not-portable", f"{named}: inputSchema has {at_root[0]} at its root")

    path = next(_arrays_without_items(schema), None)
    if path:
        detail = as_detail(f"{named}: {path} is an array with no items")
        yield Finding("schema-not-portable", detail)

    key = next(_keys_that_hosts_refuse(schema), None)
    if key is not None:
        detail = f"{named}: some hosts refuse the whole list for the property key {quote(key)}"
        yield Finding("schema-not-portable", detail, situation="property-key")

    if revision in revisions.MODERN:
        try:
            header_marks.mirrored_arguments(schema)
        except ValueError as error:
            yield Finding("invalid-header-mark", as_detail(f"{named}: {error}"))


def check_outcome(tool: Json | None, result: Json, revision: str) -> Iterator[Finding]:
    if revision < _OUTPUT_SCHEMAS_SINCE or result.get("isError") is True:
        return

    if tool and isinstance(tool.get("outputSchema"), dict):
        yield from _check_structured_content(tool, result)

    has_text = any(block.get("type") == "text" for block in messages_in(result.get("content")))
    if result.get("structuredContent") is not None and not has_text:
        detail = "the result has structuredContent and no text block"
        yield Finding("structured-without-text", detail)


def _check_structured_content(tool: Json, result: Json) -> Iterator[Finding]:
    name = tool.get("name")
    named = f"tool {quote(name)}"
    if "structuredContent" not in result:
        detail = f"{named} has an outputSchema, but its result has no structuredContent"
        yield Finding("output-breaks-schema", detail, subject=str(name))
        return

    fault = misfit(tool["outputSchema"], result["structuredContent"], "structuredContent")
    if fault:
        yield Finding("output-breaks-schema", f"{named}: {fault}", subject=str(name))


def misfit(schema: Any, value: Any, root: str) -> str | None:
    """Where the value breaks the schema. None if it fits, or if the schema cannot be used."""
    validator = _compile(schema).validator
    if validator is None:
        return None

    try:
        if validator.is_valid(value):
            return None
        if not _can_be_explained(schema, value):
            limit = f"{_MOST_REPEATED_VISITS:,} ways through it"
            return (
                f"{root}: it does not fit the schema, which has over {limit}, too many to say where"
            )
        validator.validate(value)
    except jsonschema_rs.ValidationError as error:
        return as_detail(f"{root}{path_text(error.instance_path)}: {error.message}")
    except ValueError:
        pass  # invalid text, which has classes of its own
    return None


def _can_be_explained(schema: Json, value: Any) -> bool:
    try:
        return repeated_visits(schema, value) <= _MOST_REPEATED_VISITS
    except RecursionError:
        return False


def _compile(schema: Any) -> _Compiled:
    if not isinstance(schema, dict):
        return _Compiled()
    return _compile_source(json.dumps(schema))


@lru_cache(maxsize=4096)
def _compile_source(source: str) -> _Compiled:
    schema = json.loads(source)
    dialect = _KNOWN_DIALECT.fullmatch(str(schema.get("$schema", _DEFAULT_DIALECT)))
    if dialect is None:
        fault = f".$schema is {quote(schema['$schema'])}, a dialect that few clients know"
        return _Compiled(None, "schema-not-portable", fault)

    try:
        jsonschema_rs.meta.validate(schema)
    except jsonschema_rs.ValidationError as error:
        dialect_name = dialect[1].removeprefix("draft/")
        fault = f"{path_text(error.instance_path)}: {error.message}, in {dialect_name}"
        return _Compiled(None, "invalid-schema", fault)
    except (ValueError, jsonschema_rs.ReferencingError):
        return _Compiled()

    try:
        return _Compiled(jsonschema_rs.validator_for(schema, offline=True, validate_formats=False))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        kind = getattr(error, "kind", None)
        if not isinstance(kind, jsonschema_rs.ValidationErrorKind.Referencing):
            return _Compiled()  # it may be a pattern that JavaScript knows, and this library not

        first_line = str(error).splitlines()[0]
        fault = f" has a reference that cannot be resolved: {first_line}"
        return _Compiled(None, "schema-not-portable", fault)


def _keys_that_hosts_refuse(root: Json) -> Iterator[str]:
    for _, schema in subschemas.walk(root, subschemas.DESCRIBING):
        properties = schema.get("properties")
        for key in properties if isinstance(properties, dict) else ():
            if not _PORTABLE_KEY.fullmatch(key):
                yield key


def _arrays_without_items(root: Json) -> Iterator[str]:
    for path, schema in subschemas.walk(root, subschemas.DESCRIBING):
        if schema.get("type") == "array" and "items" not in schema and "prefixItems" not in schema:
            keys = [key for step in path for key in step if key is not None]
            yield ".".join(["inputSchema", *keys])

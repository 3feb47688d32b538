"""The table of shapes agrees with the official schemas, on valid and on spoiled values."""

import json
import os
from itertools import pairwise
from pathlib import Path

import jsonschema_rs
import pytest

from inspector.checks import shapes
from refserver.protocol import envelope, revisions
from tests.peers.test_schemas import RESULTS
from tests.support import need

SAMPLES = {
    "string": "a",
    "integer": 1,
    "number": 1,
    "boolean": True,
    "null": None,
    "uri": "file:///a",
    "byte": "YQ==",
}
WRONG = [None, "a b", 1.5, -1, True, [], {}]
# Any JSON may stand within these. The official schema, unlike its TypeScript source,
# leaves out null and fractions.
LENIENT = {
    "experimental",
    "extensions",
    "logging",
    "completions",
    "metadata",
    "form",
    "url",
    "context",
    "tools",
}


def samples(schema, root, depth=0):
    """Valid values with every field, and between them each member of each union."""
    if "$ref" in schema:
        return (
            samples(root[schema["$ref"].rpartition("/")[2]], root, depth + 1)
            if depth < 14
            else ["a"]
        )
    if members := schema.get("anyOf"):
        return [value for member in members for value in samples(member, root, depth + 1)][:24]
    if "const" in schema or "enum" in schema:
        return schema.get("enum") or [schema["const"]]
    if schema.get("type") == "array":
        return [[value] for value in samples(schema["items"], root, depth)]
    if schema.get("type") == "object":
        fields = {
            key: samples(each, root, depth) for key, each in schema.get("properties", {}).items()
        }
        if isinstance(others := schema.get("additionalProperties"), dict) and others and depth < 8:
            fields["key"] = samples(others, root, depth + 1)
        count = max(map(len, fields.values()), default=1)
        return [
            {key: values[index % len(values)] for key, values in fields.items()}
            for index in range(count)
        ]
    kind = schema.get("type", "string")
    return [SAMPLES.get(schema.get("format"), SAMPLES[kind if isinstance(kind, str) else kind[0]])]


def spoiled(value, seen, path=()):
    """The value with one part wrong or left out, in each way.

    The samples of a schema share most of their parts, so a part that is in `seen` is skipped.
    """
    if isinstance(value, dict):
        parts = value.items()
        kind = json.dumps([value.get("type"), value.get("mode"), sorted(value)])
    elif isinstance(value, list):
        parts = enumerate(value)
        kind = "list"
    else:
        return

    for key, part in parts:
        here = (*path, key)
        identity = (here, kind, json.dumps(part))
        if identity in seen:
            continue
        seen.add(identity)

        replacements = [(here, each) for each in WRONG]
        replacements += spoiled(part, seen, here)
        for where, other in replacements:
            if isinstance(value, dict):
                yield where, {**value, key: other}
            else:
                yield where, [other]

        if isinstance(value, dict):
            yield here, {name: each for name, each in value.items() if name != key}


def rows(root):
    """Each table and method, with the official schema of what it describes."""
    for method, name in RESULTS.items():
        if name in root and method in shapes.load_table()["server-results"]:
            yield "server-results", method, root[name]
    for method, name in (
        ("sampling/createMessage", "CreateMessageResult"),
        ("elicitation/create", "ElicitResult"),
    ):
        if name in root:
            yield "client-results", method, root[name]
    for schema in root.values():
        fields = schema.get("properties", {})
        for table in ("client-params", "server-params"):
            if (method := fields.get("method", {}).get("const")) in shapes.load_table()[
                table
            ] and "params" in fields:
                yield table, method, fields["params"]


@pytest.mark.parametrize("revision", revisions.ALL)
def test_the_table_refuses_what_the_official_schema_refuses_and_no_more(revision):
    need(
        os.environ.get("MCP_SCHEMA_DIR"),
        "set MCP_SCHEMA_DIR to the specification's schema directory",
    )
    whole = json.loads(Path(os.environ["MCP_SCHEMA_DIR"], revision, "schema.json").read_text())
    root, disagreements, count = whole.get("$defs") or whole["definitions"], {}, 0
    for table, method, schema in rows(root):
        is_valid = jsonschema_rs.validator_for(
            {**whole, **schema}, validate_formats=True, offline=True
        ).is_valid
        common = (
            "Result"
            if table == "server-results"
            else "Notice"
            if "notifications/" in method
            else "Request"
        )
        seen = set()
        for sample in filter(is_valid, samples(schema, root)):
            for path, value in (((), sample), *spoiled(sample, seen)):
                count += 1
                wrong = shapes.misfit(
                    table,
                    method,
                    revision,
                    value,
                    "",
                    None if table == "client-results" else common,
                )
                if is_valid(value) != (wrong is None) and not is_intended(
                    table, method, path, wrong, revision
                ):
                    disagreements[table, method, *path[-2:]] = wrong
    assert disagreements == {} and count > 1500


def is_intended(table, method, path, wrong, revision):
    if wrong is not None:
        return "base64" in wrong  # a format that the validator does not know
    is_envelope = path in (("_meta",), ("_meta", envelope.VERSION))  # which has checks of its own
    is_servers = table == "client-params" and method == "notifications/progress"
    is_free = "key" in path and any(
        pair[0] in LENIENT and pair[1] == "key" for pair in pairwise(path)
    )
    return (
        path == ("content", "key")
        or is_free
        or (revision in revisions.MODERN and (is_envelope or is_servers))
    )

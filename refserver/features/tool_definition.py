"""Making a tool from a user's function, with schemas from its type hints unless they are given."""

import re
from collections.abc import Callable
from typing import Any

from refserver.features.registry import Tool
from refserver.handlers.hints import Record, is_record, parts_of
from refserver.handlers.schemas import Schema, with_plain_headers
from refserver.handlers.signature import Signature
from refserver.protocol.header_marks import mirrored_arguments
from refserver.protocol.messages import Json, present

_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


def define(
    function: Callable[..., Any],
    listing: Json,
    annotations: Json | None = None,
    input_schema: Json | None = None,
    output_schema: Json | None = None,
) -> Tool:
    if not _TOOL_NAME.fullmatch(listing["name"]):
        raise ValueError("a name is 1 to 128 letters, digits, '_', '-' or '.'")
    signature = Signature(function)

    if not output_schema:
        output_schema = _schema_of_return_type(signature)

    is_derived = input_schema is None
    if input_schema is None:
        input_schema = signature.schema()
    input_validator = Schema(input_schema, "input_schema")

    if input_schema.get("type") != "object":
        raise ValueError('input_schema must have "type": "object"')
    signature.check_is_filled_by(input_schema.get("required", []), "input_schema's `required`")
    if is_derived:
        input_schema = with_plain_headers(input_schema)

    more = present(annotations=annotations, inputSchema=input_schema, outputSchema=output_schema)
    return Tool(
        listing={**listing, **more},
        signature=signature,
        input_schema=input_validator,
        output_schema=Schema(output_schema, "output_schema") if output_schema else None,
        returns_typed=any(is_record(part) for part in parts_of(signature.returns)),
        mirrored=mirrored_arguments(input_schema),
    )


def _schema_of_return_type(signature: Signature) -> Json | None:
    if is_record(signature.returns):
        return Record(signature.returns, is_output=True).schema
    return None

"""The headers in which a modern HTTP request mirrors its body, so that a proxy can route without parsing."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from refserver.protocol.credentials import is_credential
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message
from refserver.protocol.text import quote

VERSION = "mcp-protocol-version"
SESSION = "mcp-session-id"
JSON = "application/json"
SSE = "text/event-stream"

# As on the wire: in order, with repeats, and with each byte read as Latin-1.
Headers = list[tuple[str, str]]

# The param that Mcp-Name mirrors, for each method that has one.
NAME_PARAM = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}

# Header name to the path of the argument that it mirrors.
Mirrored = dict[str, tuple[str, ...]]

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"[\t\x20-\x7e]*")
_DECIMAL = re.compile(r"-?\d{1,30}(\.\d{1,30})?")
_BASE64 = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)


def combine(pairs: Headers) -> dict[str, str]:
    """Lower-case names, with repeated headers joined as RFC 9110 joins them, so that none hides another."""
    headers: dict[str, str] = {}
    for name, value in pairs:
        key = name.lower()
        headers[key] = f"{headers[key]}, {value}" if key in headers else value
    return headers


def media_type(value: str) -> str:
    return value.partition(";")[0].strip().lower()


def check_standard(headers: Mapping[str, str], message: Message, version: str) -> None:
    _compare(headers, "MCP-Protocol-Version", version, "the envelope's version", encodable=False)
    _compare(headers, "Mcp-Method", message.method, "method", encodable=False)
    param = NAME_PARAM.get(message.method)
    # A name of the wrong type is a fault of the params, and is answered as one.
    if param and isinstance(name := message.params.get(param), str):
        _compare(headers, "Mcp-Name", name, f"params.{param}")


def check_mirrored(headers: Mapping[str, str], mirrored: Mirrored, arguments: Json) -> None:
    for header, path in mirrored.items():
        value, where = argument_at(arguments, path), "arguments." + ".".join(path)
        if value is not None:
            _compare(headers, header, value, where)
        elif header.lower() in headers:
            raise Problem("header-mismatch", f"{header} is sent, but {where} is absent")


def argument_at(arguments: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        arguments = arguments.get(key) if isinstance(arguments, dict) else None
    return arguments


def mirrored_arguments(schema: Json) -> Mirrored:
    """The `x-mcp-header` marks of an input schema. Raises ValueError for one that a client must reject."""
    mirrored: Mirrored = {}
    for path, field in _marked(schema, ()):
        name = field["x-mcp-header"]
        if not isinstance(name, str) or not _TOKEN.fullmatch(name):
            raise ValueError(f"x-mcp-header {name!r} is not a header name")
        if not path:
            raise ValueError(f"x-mcp-header {name!r} must be reached through `properties` alone")
        if field.get("type") not in ("string", "integer", "boolean"):
            raise ValueError(f"x-mcp-header {name!r} must mark a string, an integer or a boolean")
        if f"mcp-param-{name}".lower() in map(str.lower, mirrored):
            raise ValueError(f"x-mcp-header {name!r} is used twice")
        mirrored[f"Mcp-Param-{name}"] = path
    return mirrored


def _marked(
    node: Any, path: tuple[str, ...] | None
) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    if isinstance(node, list):
        for item in node:
            yield from _marked(item, None)
    elif isinstance(node, dict):
        if "x-mcp-header" in node:
            yield path, node
        for key, child in node.items():
            if key == "properties" and isinstance(child, dict):
                for name, field in child.items():
                    yield from _marked(field, None if path is None else (*path, name))
            else:
                yield from _marked(child, None)


def _compare(
    headers: Mapping[str, str], name: str, value: Any, where: str, encodable: bool = True
) -> None:
    sent = headers.get(name.lower())
    if sent is None:
        raise Problem("header-mismatch", f"{name} is missing; {where} is {quote(value)}")
    if not _PLAIN.fullmatch(sent):
        raise Problem("header-mismatch", f"{name} holds characters that are not printable ASCII")
    if encodable and (wrapped := _BASE64.fullmatch(sent)):
        try:
            # As in the body, bytes that are not UTF-8 are carried, not replaced.
            sent = base64.b64decode(wrapped[1], validate=True).decode(errors="surrogateescape")
        except binascii.Error:
            raise Problem("header-mismatch", f"{name} is not valid base64: {quote(sent)}") from None
    if isinstance(value, bool):
        same = sent == str(value).lower()
    elif isinstance(value, int | float):
        same = _DECIMAL.fullmatch(sent) is not None and Decimal(sent) == value
    else:
        same = sent == value
    if not same and is_credential(name):
        raise Problem("header-mismatch", f"{name} differs from {where}")
    if not same:
        raise Problem("header-mismatch", f"{name} is {quote(sent)} but {where} is {quote(value)}")

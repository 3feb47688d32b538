"""MCP's HTTP headers.

A modern request repeats parts of its body in headers, so that a proxy can route it without parsing.
The server must check that the two agree.
"""

import base64
import binascii
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from refserver.protocol import revisions
from refserver.protocol.credentials import is_credential
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message
from refserver.protocol.text import quote

VERSION = "mcp-protocol-version"
SESSION = "mcp-session-id"

JSON = "application/json"
SSE = "text/event-stream"

# Headers as on the wire: in order, with repeats, and with each byte read as Latin-1.
Headers = list[tuple[str, str]]

# For each Mcp-Param-* header of a tool, the path of the argument that it repeats.
Mirrored = dict[str, tuple[str, ...]]

# The param that Mcp-Name repeats, for each method that has one.
NAME_PARAM = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}

_LARGEST_MIRRORED_INTEGER = 2**53 - 1

_PRINTABLE_ASCII = re.compile(r"[\t\x20-\x7e]*")
_DECIMAL_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?")
# How a client sends a value that is not printable ASCII.
_BASE64_WRAPPER = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)


def claim_modern_era(sent: Mapping[str, str]) -> bool:
    """Whether the version header is modern, or is unknown and comes with no session."""
    version = sent.get(VERSION)
    if not version or version in revisions.LEGACY:
        return False
    return version in revisions.MODERN or SESSION not in sent


def combine(pairs: Headers) -> dict[str, str]:
    """Headers by lower-case name. Repeats are joined as RFC 9110 says, so none hides another."""
    headers: dict[str, str] = {}
    for name, value in pairs:
        key = name.lower()
        value = value.strip(" \t")
        if key in headers:
            headers[key] += f", {value}"
        else:
            headers[key] = value
    return headers


def media_type(value: str) -> str:
    without_parameters = value.partition(";")[0]
    return without_parameters.strip().lower()


def check_standard(headers: Mapping[str, str], message: Message, version: str) -> None:
    """Check the headers that every modern request has."""
    _compare(headers, "MCP-Protocol-Version", version, "the envelope's version")
    _compare(headers, "Mcp-Method", message.method, "method")

    if message.method in NAME_PARAM:
        param = NAME_PARAM[message.method]
        name = message.params.get(param)
        # A name that is not a string is a fault of the params, and gets that error later.
        if isinstance(name, str):
            _compare(headers, "Mcp-Name", name, f"params.{param}", may_be_base64=True)


def check_mirrored(headers: Mapping[str, str], mirrored: Mirrored, arguments: Json) -> None:
    """Check the Mcp-Param-* headers that a tool's schema asks for."""
    for header, path in mirrored.items():
        value = argument_at(arguments, path)
        field = "arguments." + ".".join(path)

        if value is not None:
            _compare(headers, header, value, field, may_be_base64=True)
        elif header.lower() in headers:
            raise Problem("header-mismatch", f"{header} is sent, but {field} is absent")


def unsafe_integer(mirrored: Mirrored, arguments: Json) -> str | None:
    """Say which mirrored integer is too large, if any. A proxy may round it, and misroute."""
    for header, path in mirrored.items():
        value = argument_at(arguments, path)
        if isinstance(value, int | float) and abs(value) > _LARGEST_MIRRORED_INTEGER:
            return f"{header} holds an integer outside the range from -(2^53 - 1) to 2^53 - 1"
    return None


def argument_at(arguments: Any, path: tuple[str, ...]) -> Any:
    value = arguments
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _compare(
    headers: Mapping[str, str], name: str, value: Any, field: str, *, may_be_base64: bool = False
) -> None:
    """Raise unless the header `name` holds `value`, which is the body's `field`."""
    sent = headers.get(name.lower())
    if sent is None:
        raise Problem("header-mismatch", f"{name} is missing; {field} is {quote(value)}")
    if not _PRINTABLE_ASCII.fullmatch(sent):
        raise Problem("header-mismatch", f"{name} holds characters that are not printable ASCII")

    if may_be_base64:
        sent = _unwrap_base64(name, sent)
    if _is_same_value(sent, value):
        return

    if is_credential(name):
        raise Problem("header-mismatch", f"{name} differs from {field}")
    raise Problem("header-mismatch", f"{name} is {quote(sent)} but {field} is {quote(value)}")


def _unwrap_base64(name: str, sent: str) -> str:
    wrapper = _BASE64_WRAPPER.fullmatch(sent)
    if not wrapper:
        return sent

    try:
        data = base64.b64decode(wrapper[1], validate=True)
    except binascii.Error:
        raise Problem("header-mismatch", f"{name} is not valid base64: {quote(sent)}") from None
    # As in the body, bytes that are not UTF-8 are kept, not replaced.
    return data.decode(errors="surrogateescape")


def _is_same_value(sent: str, value: Any) -> bool:
    if isinstance(value, bool):
        return sent == str(value).lower()
    if isinstance(value, (int, float)):
        return _DECIMAL_NUMBER.fullmatch(sent) is not None and Decimal(sent) == value
    return bool(sent == value)

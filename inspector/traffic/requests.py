"""What a correct client adds to a message: the envelope, and the HTTP headers."""

import base64
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from inspector.values.lenient import dig, dumps, loads
from refserver.protocol import envelope, headers, revisions
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import as_sent
from refserver.version import __version__

# The ids of the requests that the inspector makes by itself start with this.
OWN_ID_PREFIX = "refinspect-"
CLIENT_INFO = {"name": "refinspect", "version": __version__}

# Printable ASCII, with no space at either end.
_PLAIN_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


def header_value(value: Any, *, encodes: bool = False) -> str:
    """The value as it is. It is in base64 with `encodes`, or if a header could not carry it."""
    text = value if isinstance(value, str) else dumps(value).decode()

    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if _PLAIN_VALUE.fullmatch(text) and not looks_encoded and not encodes:
        return text

    encoded = base64.b64encode(as_sent(text)).decode()
    return f"=?base64?{encoded}?="


def protocol_headers(
    body: bytes,
    revision: str,
    session: str | None = None,
    mirrored: Mapping[str, headers.Mirrored] | None = None,
) -> Headers:
    """The headers that MCP requires for a body, as far as the body can be read.

    `mirrored` says, for each tool, which arguments are repeated in headers.
    """
    message = loads(body)
    common = [
        ("Content-Type", "application/json"),
        ("Accept", "application/json, text/event-stream"),
    ]

    if revisions.ERAS[revision] == "legacy":
        return common + _legacy_headers(message, revision, session)
    return common + _modern_headers(message, revision, mirrored or {})


def _legacy_headers(message: Any, revision: str, session: str | None) -> Headers:
    if dig(message, "method") == "initialize":
        return []

    required = []
    if session:
        required.append(("Mcp-Session-Id", session))
    if revisions.has(revision, Feature.VERSION_HEADER):
        required.append(("MCP-Protocol-Version", revision))
    return required


def _modern_headers(
    message: Any, revision: str, mirrored: Mapping[str, headers.Mirrored]
) -> Headers:
    params = dig(message, "params")

    stated_version = dig(params, "_meta", envelope.VERSION)
    version = header_value(stated_version) if isinstance(stated_version, str) else revision
    required = [("MCP-Protocol-Version", version)]

    method = dig(message, "method")
    if not isinstance(method, str):
        return required
    required.append(("Mcp-Method", header_value(method)))

    name = dig(params, headers.NAME_PARAM[method]) if method in headers.NAME_PARAM else None
    if not isinstance(name, str):
        return required
    required.append(("Mcp-Name", header_value(name)))

    if method == "tools/call":
        for header, path in mirrored.get(name, {}).items():
            value = dig(params, "arguments", *path)
            if value is not None:
                required.append((header, header_value(value)))
    return required


def override(base: Headers, changes: dict[str, str | None]) -> Headers:
    """Replace or add headers by name. None removes one."""
    changed = {name.lower() for name in changes}
    kept = [(name, value) for name, value in base if name.lower() not in changed]
    added = [(name, value) for name, value in changes.items() if value is not None]
    return kept + added


def envelope_for(revision: str, capabilities: Json) -> Json:
    return {
        envelope.VERSION: revision,
        envelope.CAPABILITIES: capabilities,
        envelope.CLIENT_INFO: CLIENT_INFO,
    }


def initialize_params(revision: str, capabilities: Json) -> Json:
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": CLIENT_INFO}


def with_arguments(request: Json, source: bytes) -> bytes:
    """Encode a request with arguments that keep their bytes, so that 1.50 does not become 1.5."""
    params = _encoded_members(request["params"]) | {"arguments": msgspec.Raw(source)}
    return msgspec.json.encode(_encoded_members(request) | {"params": params})


def _encoded_members(value: Json) -> Json:
    """`dumps` can write what is not valid Unicode, and msgspec cannot."""
    return {key: msgspec.Raw(dumps(member)) for key, member in value.items()}

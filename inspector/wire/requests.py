"""What a correct client adds to a message: the envelope, and the HTTP headers."""

import base64
import re
from collections.abc import Mapping
from typing import Any

from inspector.wire.lenient import dig, dumps, loads
from refserver.protocol import envelope, headers, revisions
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import as_sent
from refserver.version import __version__

CLIENT_INFO = {"name": "refinspect", "version": __version__}

_PLAIN_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


def header_value(value: Any) -> str:
    text = value if isinstance(value, str) else dumps(value).decode()
    if _PLAIN_VALUE.fullmatch(text) and not (text.startswith("=?base64?") and text.endswith("?=")):
        return text
    return f"=?base64?{base64.b64encode(as_sent(text)).decode()}?="


def protocol_headers(
    body: bytes,
    revision: str,
    session: str | None = None,
    mirrored: Mapping[str, headers.Mirrored] | None = None,
) -> Headers:
    """The MCP headers that are due for a body, as far as that can be read."""
    message = loads(body)
    method, params = dig(message, "method"), dig(message, "params")
    due = [("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream")]
    if revisions.ERAS[revision] == "legacy":
        if method != "initialize":
            due += [("Mcp-Session-Id", session)] if session else []
            due += (
                [("MCP-Protocol-Version", revision)]
                if revisions.has(revision, Feature.VERSION_HEADER)
                else []
            )
        return due
    stated = dig(params, "_meta", envelope.VERSION)
    due.append(
        ("MCP-Protocol-Version", header_value(stated) if isinstance(stated, str) else revision)
    )
    if isinstance(method, str):
        due.append(("Mcp-Method", header_value(method)))
        if method in headers.NAME_PARAM and isinstance(
            name := dig(params, headers.NAME_PARAM[method]), str
        ):
            due.append(("Mcp-Name", header_value(name)))
            for header, path in (
                (mirrored or {}).get(name, {}).items() if method == "tools/call" else ()
            ):
                if (value := dig(params, "arguments", *path)) is not None:
                    due.append((header, header_value(value)))
    return due


def override(base: Headers, changes: dict[str, str | None]) -> Headers:
    """Replace or add headers by name. None removes one."""
    changed = {name.lower() for name in changes}
    kept = [(name, value) for name, value in base if name.lower() not in changed]
    return kept + [(name, value) for name, value in changes.items() if value is not None]


def envelope_for(revision: str, capabilities: Json) -> Json:
    return {
        envelope.VERSION: revision,
        envelope.CAPABILITIES: capabilities,
        envelope.CLIENT_INFO: CLIENT_INFO,
    }


def initialize_params(revision: str, capabilities: Json) -> Json:
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": CLIENT_INFO}

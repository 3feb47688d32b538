"""A resource's contents against its listing, and against its type."""

import base64
from collections.abc import Iterator
from typing import Any

from inspector.checks.finding import Finding
from inspector.checks.state import Seen
from inspector.values.lenient import messages_in
from refserver.protocol import headers
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# A longer blob is not decoded.
_LONGEST_DECODED = 2**20


def note_listing(seen: Seen, resources: Any) -> None:
    for resource in messages_in(resources):
        uri, media_type = resource.get("uri"), _media_type_of(resource)
        if isinstance(uri, str) and media_type:
            seen.endpoint.listed_types[uri] = media_type


def check_contents(seen: Seen, contents: Any) -> Iterator[Finding]:
    """Of several parts, each may have a type of its own."""
    parts = messages_in(contents)
    if len(parts) != 1:
        return

    [part] = parts
    uri, media_type = str(part.get("uri")), _media_type_of(part)
    listed = seen.endpoint.listed_types.get(uri)
    if listed and media_type and media_type != listed:
        detail = f"{quote(uri)} is listed as {quote(listed)}, and was read as {quote(media_type)}"
        yield Finding("mime-type-differs", detail)

    # An app's page may be a blob, since no model reads it.
    is_text = media_type.startswith("text/") or media_type.endswith(("/json", "+json"))
    if is_text and not uri.startswith("ui://") and _is_utf8(part.get("blob")):
        yield Finding("text-as-blob", f"{quote(uri)} is {quote(media_type)}, but is a blob")


def _media_type_of(holder: Json) -> str:
    mime_type = holder.get("mimeType")
    return headers.media_type(mime_type) if isinstance(mime_type, str) else ""


def _is_utf8(blob: Any) -> bool:
    if not isinstance(blob, str) or len(blob) > _LONGEST_DECODED:
        return False
    try:
        return bool(base64.b64decode(blob, validate=True).decode())
    except ValueError:
        return False

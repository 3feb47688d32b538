"""The texts, images and other files that a frame carries."""

import base64
import binascii
import mimetypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from refserver.protocol.headers import media_type
from refserver.protocol.messages import Json


class Content(NamedTuple):
    media_type: str
    data: bytes
    # Empty unless it is a resource.
    uri: str

    @property
    def extension(self) -> str:
        unknown = ".txt" if self.media_type.startswith("text/") else ".bin"
        return (mimetypes.guess_extension(self.media_type) or unknown).removeprefix(".")


def contents_in(value: Any) -> Iterator[Content]:
    """At any depth, in the frame's order."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        content = _as_content(part) if isinstance(part, dict) else None

        if content:
            yield content
        elif isinstance(part, dict):
            waiting += reversed(part.values())
        elif isinstance(part, list):
            waiting += reversed(part)


def _as_content(block: Json) -> Content | None:
    stated_type = media_type(str(block.get("mimeType") or ""))
    uri = str(block.get("uri") or "")

    text = block.get("text")
    if isinstance(text, str) and (uri or block.get("type") == "text"):
        return Content(stated_type or "text/plain", text.encode(errors="backslashreplace"), uri)

    encoded = block.get("data") or block.get("blob")
    if not isinstance(encoded, str) or not (uri or stated_type):
        return None

    try:
        data = base64.b64decode(encoded.encode(errors="replace"))
    except binascii.Error:
        return None
    return Content(stated_type or "application/octet-stream", data, uri)

"""What tools and prompts return."""

import base64
from dataclasses import dataclass
from typing import Any

from refserver.protocol.messages import Json, present
from refserver.protocol.text import is_uri


class Content(dict[str, Any]):
    """A content block, as the dict that goes on the wire. Keywords such as `annotations` are added to it."""

    @classmethod
    def text(cls, text: str, **fields: Any) -> "Content":
        return cls(type="text", text=text, **fields)

    @classmethod
    def image(cls, data: bytes, mime_type: str, **fields: Any) -> "Content":
        return cls(type="image", data=base64.b64encode(data).decode(), mimeType=mime_type, **fields)

    @classmethod
    def audio(cls, data: bytes, mime_type: str, **fields: Any) -> "Content":
        return cls(type="audio", data=base64.b64encode(data).decode(), mimeType=mime_type, **fields)

    @classmethod
    def resource(cls, uri: str, data: str | bytes, mime_type: str | None = None, **fields: Any) -> "Content":
        return cls(type="resource", resource=resource_contents(uri, data, mime_type), **fields)

    @classmethod
    def link(cls, uri: str, name: str, **fields: Any) -> "Content":
        return cls(type="resource_link", uri=uri, name=name, **fields)


@dataclass(frozen=True)
class ToolResult:
    """For a tool that gives both content and structured output."""

    content: str | Content | list[str | Content]
    structured: Any = None


def blocks_of(value: object) -> list[Content] | None:
    """The value as content blocks, or None if it is data. A list of strings alone is data."""
    if isinstance(value, str):
        return [Content.text(value)]
    if isinstance(value, Content):
        return [value]
    if value is None:
        return []
    if isinstance(value, list) and any(isinstance(item, Content) for item in value):
        if not all(isinstance(item, str | Content) for item in value):
            raise TypeError("a list of content may hold only text and Content")
        return [Content.text(item) if isinstance(item, str) else item for item in value]
    return None


def resource_contents(uri: str, data: object, mime_type: str | None) -> Json:
    if not is_uri(uri):
        raise ValueError(f"{uri!r} is not a URI")
    if isinstance(data, bytes):
        return present(uri=uri, mimeType=mime_type, blob=base64.b64encode(data).decode())
    if isinstance(data, str):
        return present(uri=uri, mimeType=mime_type, text=data)
    raise TypeError(f"a resource is str or bytes, not {type(data).__name__}")

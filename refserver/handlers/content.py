"""What tools and prompts return."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from refserver.protocol import shapes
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
    def resource(
        cls, uri: str, data: str | bytes, mime_type: str | None = None, **fields: Any
    ) -> "Content":
        return cls(type="resource", resource=resource_contents(uri, data, mime_type), **fields)

    @classmethod
    def link(cls, uri: str, name: str, **fields: Any) -> "Content":
        return cls(type="resource_link", uri=uri, name=name, **fields)


@dataclass(frozen=True)
class ToolResult:
    """For a tool that gives both content and structured output, or that sets the result's `_meta`."""

    content: str | Content | Sequence[str | Content] = ()
    structured: Any = None
    meta: Json | None = None


def is_content(value: object) -> bool:
    """Otherwise it is data. A list of strings alone is data."""
    if isinstance(value, list):
        return any(isinstance(item, Content) for item in value)
    return isinstance(value, str | Content | None)


def blocks_of(value: object) -> list[Content]:
    if isinstance(value, str):
        return [Content.text(value)]
    items: list[Any] = (
        [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    )
    if not all(isinstance(item, str | Content) for item in items):
        raise TypeError("content is text, Content, or a list of those")
    blocks = [
        Content.text(item) if isinstance(item, str) else Content(present(**item)) for item in items
    ]
    shapes.check(shapes.Blocks, {"content": blocks}, "the content")
    return blocks


def resource_contents(uri: str, data: object, mime_type: str | None) -> Json:
    if not is_uri(uri):
        raise ValueError(f"{uri!r} is not a URI")
    if isinstance(data, bytes):
        return present(uri=uri, mimeType=mime_type, blob=base64.b64encode(data).decode())
    if isinstance(data, str):
        return present(uri=uri, mimeType=mime_type, text=data)
    raise TypeError(f"a resource is str or bytes, not {type(data).__name__}")

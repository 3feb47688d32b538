"""The content that tools, prompts and resources return."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from refserver.protocol import shapes
from refserver.protocol.messages import Json, present
from refserver.protocol.text import is_uri


class Content(dict[str, Any]):
    """A content block, as the dict that is sent to the client.

    Each constructor adds its extra keywords, such as `annotations`, to the block.
    """

    @classmethod
    def text(cls, text: str, **fields: Any) -> "Content":
        return cls(type="text", text=text, **fields)

    @classmethod
    def image(cls, data: bytes, mime_type: str, **fields: Any) -> "Content":
        return cls(type="image", data=_base64(data), mimeType=mime_type, **fields)

    @classmethod
    def audio(cls, data: bytes, mime_type: str, **fields: Any) -> "Content":
        return cls(type="audio", data=_base64(data), mimeType=mime_type, **fields)

    @classmethod
    def resource(
        cls, uri: str, data: str | bytes, mime_type: str | None = None, **fields: Any
    ) -> "Content":
        """A resource whose contents are embedded in the block."""
        return cls(type="resource", resource=resource_contents(uri, data, mime_type), **fields)

    @classmethod
    def link(cls, uri: str, name: str, **fields: Any) -> "Content":
        """A link to a resource that the client can read."""
        return cls(type="resource_link", uri=uri, name=name, **fields)


@dataclass(frozen=True)
class ToolResult:
    """The result of a tool that returns both content and structured output, or that sets `_meta`.

    Attributes:
        content: The result's `content`. A string becomes a text block.
        structured: The result's `structuredContent`.
        meta: The result's `_meta`.
    """

    content: str | Content | Sequence[str | Content] = ()
    structured: Any = None
    meta: Json | None = None


def is_content(value: object) -> bool:
    """Whether a tool's return value is content, and not structured data.

    A list is content only if it has at least one `Content`. A list of strings is data.
    """
    if isinstance(value, str):
        return True
    if isinstance(value, list):
        return any(isinstance(item, Content) for item in value)
    return value is None or isinstance(value, Content)


def blocks_of(value: object) -> list[Json]:
    """Convert a handler's return value to content blocks. Raises TypeError if it is malformed."""
    # Plain text is the most common case, and needs no check.
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    if value is None:
        return []

    items = value if isinstance(value, list | tuple) else [value]
    blocks: list[Json] = [_block_of(item) for item in items]
    shapes.check(shapes.Blocks, {"content": blocks}, "the content")
    return blocks


def _block_of(item: object) -> Content:
    if isinstance(item, str):
        return Content.text(item)
    if isinstance(item, Content):
        return Content(present(**item))  # A field that is None is omitted.
    raise TypeError("content is text, Content, or a list of those")


def resource_contents(uri: str, data: object, mime_type: str | None) -> Json:
    """The contents of a resource: `text` for a string, or `blob` for bytes."""
    if not is_uri(uri):
        raise ValueError(f"{uri!r} is not a URI")

    if isinstance(data, bytes):
        return present(uri=uri, mimeType=mime_type, blob=_base64(data))
    if isinstance(data, str):
        return present(uri=uri, mimeType=mime_type, text=data)
    raise TypeError(f"a resource is str or bytes, not {type(data).__name__}")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()

"""A result as readable text. The text is not yet safe for a terminal."""

from typing import Any

from inspector.values.lenient import dig, dumps, messages_in
from refserver.protocol.messages import Json


def as_text(result: Json) -> str:
    """The text of a result from a tool, a resource or a prompt."""
    content = messages_in(result.get("content"))
    contents = messages_in(result.get("contents"))
    parts = [_block_text(block) for block in content + contents]

    for message in messages_in(result.get("messages")):
        text = _block_text(message.get("content"))
        parts.append(f"{message.get('role')}: {text}")

    # A text block normally repeats the structured content.
    has_text = any(block.get("type") == "text" for block in content)
    if "structuredContent" in result and not has_text:
        parts.append(value_text(result["structuredContent"], indent=2))

    return "\n".join(parts)


def _block_text(block: Any) -> str:
    block = dig(block, "resource") or block

    text = dig(block, "text")
    if isinstance(text, str):
        return text

    encoded = dig(block, "data") or dig(block, "blob")
    if isinstance(encoded, str):
        media_type = dig(block, "mimeType") or "binary"
        size = len(encoded.rstrip("=")) * 3 // 4  # base64 has four characters for three bytes
        return f"[{media_type}, {size:,} bytes]"

    if dig(block, "type") == "resource_link":
        return f"[link to {block.get('uri')}]"
    return value_text(block)


def value_text(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    return dumps(value, indent=indent).decode(errors="surrogateescape")

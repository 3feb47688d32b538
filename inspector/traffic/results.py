"""A result or a notification as readable text. The text is not yet safe for a terminal."""

from typing import Any

from inspector.values.lenient import dig, dumps, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LONGEST_LINE = 1000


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
        parts.append(_value_text(result["structuredContent"], indent=2))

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
    return _value_text(block)


def _value_text(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    return dumps(value, indent=indent).decode(errors="surrogateescape")


def as_line(notification: Json) -> str | None:
    """One line for progress, a log message, or the state of a task. Otherwise None."""
    params = notification.get("params")

    match notification.get("method"):
        case "notifications/progress":
            done = dig(params, "progress")
            total = dig(params, "total")
            amount = f"{done}/{total}" if total else str(done)
            words = ["progress", amount, dig(params, "message")]
        case "notifications/message":
            words = [f"{dig(params, 'level')}:", _value_text(dig(params, "data"))]
        case "notifications/tasks" | "notifications/tasks/status":
            words = ["task", dig(params, "status"), dig(params, "statusMessage")]
        case _:
            return None

    line = " ".join(str(word) for word in words if word)
    return shorten(line, _LONGEST_LINE)

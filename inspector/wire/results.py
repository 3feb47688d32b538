"""A result or a notification as readable text. The text is not yet safe for a terminal."""

from typing import Any

from inspector.wire.lenient import dig, dumps, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten


def as_text(result: Json) -> str:
    """That of a tool, a resource or a prompt."""
    parts = [
        _block(each) for key in ("content", "contents") for each in messages_in(result.get(key))
    ]
    parts += [
        f"{each.get('role')}: {_block(each.get('content'))}"
        for each in messages_in(result.get("messages"))
    ]
    has_text = any(each.get("type") == "text" for each in messages_in(result.get("content")))
    if "structuredContent" in result and not has_text:
        parts.append(_json(result["structuredContent"], 2))
    return "\n".join(parts)


def _block(block: Any) -> str:
    block = dig(block, "resource") or block
    if isinstance(text := dig(block, "text"), str):
        return text
    if isinstance(data := dig(block, "data") or dig(block, "blob"), str):
        return f"[{dig(block, 'mimeType') or 'binary'}, {len(data.rstrip('=')) * 3 // 4:,} bytes]"
    return (
        f"[link to {block.get('uri')}]" if dig(block, "type") == "resource_link" else _json(block)
    )


def _json(value: Any, indent: int | None = None) -> str:
    return (
        value
        if isinstance(value, str)
        else dumps(value, indent=indent).decode(errors="surrogateescape")
    )


def as_line(notification: Json) -> str | None:
    """For progress, a log message, or the state of a task."""
    params = notification.get("params")
    match notification.get("method"):
        case "notifications/progress":
            total = dig(params, "total")
            words = [
                "progress",
                f"{dig(params, 'progress')}" + (f"/{total}" if total else ""),
                dig(params, "message"),
            ]
        case "notifications/message":
            words = [f"{dig(params, 'level')}:", _json(dig(params, "data"))]
        case "notifications/tasks":
            words = ["task", dig(params, "status"), dig(params, "statusMessage")]
        case _:
            return None
    return shorten(" ".join(str(word) for word in words if word), 1000)

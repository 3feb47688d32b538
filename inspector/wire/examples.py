"""Values that fit a schema or answer a question, as starting points to edit."""

from typing import Any

from inspector.wire.lenient import dig
from refserver.protocol.messages import Json

_BY_TYPE: dict[str, Any] = {
    "string": "text",
    "integer": 1,
    "number": 1,
    "boolean": True,
    "null": None,
}
_BY_FORMAT = {
    "uri": "https://example.com/",
    "email": "user@example.com",
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
}


def example(schema: Any, root: Any = None, depth: int = 0) -> Any:
    """A value that fits a schema, as far as the usual keywords go."""
    root = root or schema
    if not isinstance(schema, dict) or depth > 6:
        return {} if depth == 0 else None
    if isinstance(reference := schema.get("$ref"), str):
        return example(dig(root, *reference.split("/")[1:]), root, depth + 1)
    for key in ("const", "default"):
        if schema.get(key) is not None:
            return schema[key]
    for key in ("examples", "enum", "anyOf", "oneOf"):
        if isinstance(choices := schema.get(key), list) and choices and "properties" not in schema:
            return (
                choices[0] if key in ("examples", "enum") else example(choices[0], root, depth + 1)
            )
    kind = schema.get("type", "object" if "properties" in schema or depth == 0 else "string")
    kind = str(kind[0] if isinstance(kind, list) and kind else kind)
    if kind == "object":
        fields = schema.get("properties")
        fields = list(fields.items())[:50] if isinstance(fields, dict) else []
        required = schema["required"] if isinstance(schema.get("required"), list) else []
        return {
            name: example(field, root, depth + 1)
            for name, field in fields
            if depth < 2 or name in required
        }
    if kind == "array":
        return [example(schema.get("items"), root, depth + 1)] if "items" in schema else []
    if kind in ("integer", "number"):
        low, high = (
            schema[key] if isinstance(schema.get(key), int | float) else 1
            for key in ("minimum", "maximum")
        )
        return low if low > 1 else min(1, high)
    return _BY_FORMAT.get(str(schema.get("format")), _BY_TYPE.get(kind))


def answer_to(question: Any) -> Json:
    """A result for a request of the server's, to be edited."""
    if dig(question, "method") == "roots/list":
        return {"roots": [{"uri": "file:///project", "name": "project"}]}
    if dig(question, "method") == "sampling/createMessage":
        return {
            "role": "assistant",
            "model": "by-hand",
            "content": {"type": "text", "text": "text"},
        }
    if (form := dig(question, "params", "requestedSchema")) is not None:
        return {"action": "accept", "content": example(form)}
    return {"action": "accept"} if dig(question, "method") == "elicitation/create" else {}

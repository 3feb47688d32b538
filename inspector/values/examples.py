"""Values that fit a schema or answer a question, as starting points to edit."""

from typing import Any

from inspector.values.lenient import dig
from inspector.values.schemas import Schema
from refserver.protocol.messages import Json
from refserver.protocol.subschemas import BRANCHES

# A recursive schema has no end, so an example stops at these.
_DEEPEST = 6
_MOST_VALUES = 200
# Only above this depth are optional properties filled in.
_DEPTH_OF_OPTIONAL = 2

PLACEHOLDER = "text"
_BY_TYPE: dict[str, Any] = {"string": PLACEHOLDER, "boolean": True, "null": None}
_BY_FORMAT = {
    "uri": "https://example.com/",
    "email": "user@example.com",
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
}


def example(root: Any) -> Any:
    """An object that fits the schema, as far as the usual keywords go."""
    schema = Schema(root)
    return _Example(schema).of(schema.root, depth=0)


def example_of_part(schema: Schema, part: Any) -> Any:
    """The same for a part of a schema, with only what is required."""
    return _Example(schema).of(part, _DEPTH_OF_OPTIONAL)


class _Example:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._values_left = _MOST_VALUES
        # The references that lead to the part in hand.
        self._entered: list[str] = []

    def of(self, part: Any, depth: int) -> Any:
        self._values_left -= 1
        if not isinstance(part, dict) or depth > _DEEPEST:
            return None

        reference = part.get("$ref")
        if reference is not None and reference in self._entered:
            return {}

        self._entered.append(str(reference))
        value = self._of_resolved(self._schema.resolved(part), depth)
        self._entered.pop()
        return value

    def _of_resolved(self, part: Json, depth: int) -> Any:
        for key in ("const", "default"):
            if part.get(key) is not None:
                return part[key]

        has_fields = depth == 0 or "properties" in part
        for key in ("examples", "enum", *BRANCHES):
            choices = part.get(key)
            if isinstance(choices, list) and choices and not has_fields:
                return self.of(choices[0], depth + 1) if key in BRANCHES else choices[0]

        kind = part.get("type", "object" if has_fields else "string")
        if isinstance(kind, list) and kind:
            kind = kind[0]

        if kind == "object":
            return self._of_object(part, depth)
        if kind == "array":
            return [self.of(part["items"], depth + 1)] if "items" in part else []
        if kind in ("integer", "number"):
            return _number_in(part)
        return _BY_FORMAT.get(str(part.get("format")), _BY_TYPE.get(str(kind)))

    def _of_object(self, part: Json, depth: int) -> Json:
        if self._values_left <= 0:
            return {}

        required = self._schema.required_of(part)
        value = {}
        for name, field in self._schema.fields_of(part).items():
            if self._values_left > 0 and (depth < _DEPTH_OF_OPTIONAL or name in required):
                value[name] = self.of(field, depth + 1)
        return value


def _number_in(part: Json) -> float:
    lowest = part.get("minimum")
    highest = part.get("maximum")
    if isinstance(lowest, int | float) and lowest > 1:
        return lowest
    if isinstance(highest, int | float) and highest < 1:
        return highest
    return 1


def answer_to(question: Any) -> Json:
    """A result for a request of the server's, to be edited."""
    method = dig(question, "method")
    form = dig(question, "params", "requestedSchema")

    if method == "roots/list":
        return {"roots": [{"uri": "file:///project", "name": "project"}]}
    if method == "sampling/createMessage":
        content = {"type": "text", "text": "text"}
        return {"role": "assistant", "model": "by-hand", "content": content}
    if form is not None:
        return {"action": "accept", "content": _filled_in(Schema(form))}
    return {"action": "accept"} if method == "elicitation/create" else {}


def _filled_in(form: Schema) -> Json:
    """An optional field is left out, unless the server has given it a default."""
    required = form.required_of(form.root)

    content = {}
    for name, field in form.fields_of(form.root).items():
        if name in required or dig(field, "default") is not None:
            content[name] = example_of_part(form, field)
    return content

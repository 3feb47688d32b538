"""What the schema of a question's form says about showing a field."""

from typing import Any

from inspector.values.lenient import messages_in
from refserver.protocol.messages import Json


def label_of(name: str, field: Json) -> str:
    return str(field.get("title") or name)


def choices_of(field: Any) -> list[tuple[str, Any]]:
    """Each title and value. Empty if the field is free."""
    if not isinstance(field, dict):
        return []

    values = field.get("enum")
    if isinstance(values, list):
        titles = field.get("enumNames")
        if not isinstance(titles, list) or len(titles) != len(values):
            titles = values
        return [(str(title), value) for title, value in zip(titles, values, strict=True)]

    branches = messages_in(field.get("oneOf") or field.get("anyOf"))
    if not all("const" in branch for branch in branches):
        return []
    return [(str(branch.get("title") or branch["const"]), branch["const"]) for branch in branches]

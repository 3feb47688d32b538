"""All that differs by revision, as data. Handlers write the newest shapes, and `fit` takes out the rest.

Revisions are dates, so they compare as strings.
"""

from enum import Enum
from typing import Any, Literal

Era = Literal["legacy", "modern"]
ServedEras = Literal["dual", "modern", "legacy"]

# A row for each revision, newest first.
ERAS: dict[str, Era] = {
    "2026-07-28": "modern",
    "2025-11-25": "legacy",
    "2025-06-18": "legacy",
    "2025-03-26": "legacy",
    "2024-11-05": "legacy",
}
ALL = tuple(ERAS)
LEGACY, MODERN = (tuple(each for each in ALL if ERAS[each] == era) for era in ("legacy", "modern"))
SERVED: dict[ServedEras, tuple[str, ...]] = {"dual": ALL, "modern": MODERN, "legacy": LEGACY}
NEWEST: dict[Era, str] = {"modern": MODERN[0], "legacy": LEGACY[0]}


class Feature(Enum):
    """What not every revision has: its name in messages, the revision that adds it, and any that removes it."""

    BATCHES = "batches", "2024-11-05", "2025-06-18"
    AUDIO = "audio", "2025-03-26"
    VERSION_HEADER = "version header", "2025-06-18"
    RESOURCE_LINKS = "resource links", "2025-06-18"
    ELICITATION = "elicitation", "2025-06-18"
    ERROR_WITHOUT_ID = "errors without an id", "2025-11-25"
    ARGUMENT_ERRORS_AS_RESULTS = "tool errors for invalid arguments", "2025-11-25"
    SSE_POLLING = "SSE polling", "2025-11-25", "2026-07-28"
    URL_ELICITATION = "url elicitation", "2025-11-25"
    RICH_FORMS = "rich forms", "2025-11-25"
    SAMPLING_TOOLS = "sampling with tools", "2025-11-25"
    SAMPLING_LISTS = "several blocks in a sampling message", "2025-11-25"
    SESSION_TASKS = "tasks that the client asks for", "2025-11-25", "2026-07-28"
    ANY_STRUCTURED_OUTPUT = "structured output of any type", "2026-07-28"

    def __init__(self, label: str, added: str, removed: str = "9999") -> None:
        self.label, self.added, self.removed = label, added, removed


CONTENT_TYPES = {"audio": Feature.AUDIO, "resource_link": Feature.RESOURCE_LINKS}

# For each shape, the first revision that has each field.
_DISPLAY = {"title": "2025-06-18", "_meta": "2025-06-18", "icons": "2025-11-25"}
FIELDS_SINCE = {
    "implementation": {"title": "2025-06-18", "description": "2025-11-25"},
    "capabilities": {
        "completions": "2025-03-26",
        "tasks": "2025-11-25",
        "extensions": "2026-07-28",
    },
    "tool": {**_DISPLAY, "annotations": "2025-03-26", "outputSchema": "2025-06-18"},
    "prompt": _DISPLAY,
    "argument": {"title": "2025-06-18"},
    "resource": _DISPLAY,
    "content": _DISPLAY,
    "annotations": {"lastModified": "2025-06-18"},
    "tools/call": {"structuredContent": "2025-06-18"},
    "notifications/progress": {"message": "2025-03-26"},
    "message": {"_meta": "2025-11-25"},
}

# For each shape, the fields that hold other shapes. A method stands for the shape of its result, or of
# its params if the server is the one that sends it.
CHILDREN = {
    "initialize": {"serverInfo": "implementation", "capabilities": "capabilities"},
    "server/discover": {"capabilities": "capabilities"},
    "tools/list": {"tools": "tool"},
    "tools/call": {"content": "content"},
    "prompts/list": {"prompts": "prompt"},
    "prompts/get": {"messages": "message"},
    "resources/list": {"resources": "resource"},
    "resources/templates/list": {"resourceTemplates": "resource"},
    "resources/read": {"contents": "resource"},
    "sampling/createMessage": {"messages": "message"},
    "prompt": {"arguments": "argument"},
    "message": {"content": "content"},
    "content": {"annotations": "annotations", "resource": "resource"},
    "resource": {"annotations": "annotations"},
}


def has(revision: str, feature: Feature) -> bool:
    return feature.added <= revision < feature.removed


def negotiate(wanted: object) -> str:
    """The revision with which to answer `initialize`."""
    return str(wanted) if wanted in LEGACY else NEWEST["legacy"]


def fit(revision: str, shape: str, value: Any) -> Any:
    """`value` without what `revision` lacks. The original is not changed."""
    if revision == ALL[0] or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [fit(revision, shape, item) for item in value]
    if (
        shape == "content"
        and (needed := CONTENT_TYPES.get(value.get("type", "")))
        and not has(revision, needed)
    ):
        return _as_text(value, revision)
    if shape == "elicitation/create" and not has(revision, Feature.RICH_FORMS):
        return {
            "message": value["message"],
            "requestedSchema": _plain_form(value["requestedSchema"]),
        }
    if shape == "sampling/createMessage" and not has(revision, Feature.SAMPLING_LISTS):
        value = {
            **value,
            "messages": [
                part for message in value["messages"] for part in _one_block_each(message)
            ],
        }
    since, children = FIELDS_SINCE.get(shape, {}), CHILDREN.get(shape, {})
    fitted = {
        name: fit(revision, children[name], item) if name in children else item
        for name, item in value.items()
        if revision >= since.get(name, "")
    }
    if shape in ("tool", "tools/call") and not has(revision, Feature.ANY_STRUCTURED_OUTPUT):
        if fitted.get("outputSchema", {}).get("type") != "object":
            fitted.pop("outputSchema", None)
        if not isinstance(fitted.get("structuredContent"), dict):
            fitted.pop("structuredContent", None)
    return fitted


def _as_text(block: dict[str, Any], revision: str) -> dict[str, Any]:
    what = block.get("uri") or block.get("mimeType")
    return {
        "type": "text",
        "text": f"[{block['type']} {what}: revision {revision} has no such content]",
    }


def _one_block_each(message: dict[str, Any]) -> list[dict[str, Any]]:
    blocks = message["content"] if isinstance(message["content"], list) else [message["content"]]
    return [{**message, "content": block} for block in blocks]


def _plain_form(schema: dict[str, Any]) -> dict[str, Any]:
    """2025-06-18 has titled choices as `enumNames`, and a default on booleans alone."""
    fields = {}
    for name, rich in schema["properties"].items():
        field = fields[name] = dict(rich)
        if field.get("type") != "boolean":
            field.pop("default", None)
        if choices := field.pop("oneOf", None):
            field["enum"] = [choice["const"] for choice in choices]
            field["enumNames"] = [choice["title"] for choice in choices]
    return {**{key: item for key, item in schema.items() if key != "$schema"}, "properties": fields}

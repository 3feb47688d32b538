"""The revisions of the protocol, and all that differs between them, as data.

A revision is named by its date, so two revisions compare as strings.
"""

from dataclasses import dataclass
from typing import Literal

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
LEGACY = tuple(revision for revision in ALL if ERAS[revision] == "legacy")
MODERN = tuple(revision for revision in ALL if ERAS[revision] == "modern")
NEWEST: dict[Era, str] = {"modern": MODERN[0], "legacy": LEGACY[0]}

# The revisions that each value of `--era` serves.
SERVED: dict[ServedEras, tuple[str, ...]] = {"dual": ALL, "modern": MODERN, "legacy": LEGACY}


def negotiate(requested: object) -> str:
    """The revision for a session whose `initialize` asked for `requested`."""
    if requested in LEGACY:
        return str(requested)
    return NEWEST["legacy"]


@dataclass(frozen=True)
class Span:
    """The revisions that have a feature."""

    # What an error message calls the feature.
    label: str
    added: str
    removed: str = "9999"


class Feature:
    """What some revisions have, and others do not."""

    BATCHES = Span("batches", added="2024-11-05", removed="2025-06-18")
    AUDIO = Span("audio", added="2025-03-26")
    VERSION_HEADER = Span("version header", added="2025-06-18")
    RESOURCE_LINKS = Span("resource links", added="2025-06-18")
    ELICITATION = Span("elicitation", added="2025-06-18")
    ERROR_WITHOUT_ID = Span("errors without an id", added="2025-11-25")
    ARGUMENT_ERRORS_AS_RESULTS = Span("tool errors for invalid arguments", added="2025-11-25")
    SSE_POLLING = Span("SSE polling", added="2025-11-25", removed="2026-07-28")
    URL_ELICITATION = Span("url elicitation", added="2025-11-25")
    RICH_FORMS = Span("rich forms", added="2025-11-25")
    SAMPLING_TOOLS = Span("sampling with tools", added="2025-11-25")
    SAMPLING_LISTS = Span("several blocks in a sampling message", added="2025-11-25")
    SESSION_TASKS = Span("tasks that the client asks for", added="2025-11-25", removed="2026-07-28")
    ANY_STRUCTURED_OUTPUT = Span("structured output of any type", added="2026-07-28")


def has(revision: str, feature: Span) -> bool:
    return feature.added <= revision < feature.removed


# The types of content block that not every revision has.
CONTENT_TYPES = {"audio": Feature.AUDIO, "resource_link": Feature.RESOURCE_LINKS}

# For each kind of object, the fields that later revisions added, and the revision that added each.
_DISPLAY_FIELDS = {"title": "2025-06-18", "_meta": "2025-06-18", "icons": "2025-11-25"}
FIELDS_SINCE = {
    "implementation": {"title": "2025-06-18", "description": "2025-11-25"},
    "capabilities": {
        "completions": "2025-03-26",
        "tasks": "2025-11-25",
        "extensions": "2026-07-28",
    },
    "tool": {**_DISPLAY_FIELDS, "annotations": "2025-03-26", "outputSchema": "2025-06-18"},
    "prompt": _DISPLAY_FIELDS,
    "argument": {"title": "2025-06-18"},
    "resource": _DISPLAY_FIELDS,
    "content": _DISPLAY_FIELDS,
    "annotations": {"lastModified": "2025-06-18"},
    "tools/call": {"structuredContent": "2025-06-18"},
    "notifications/progress": {"message": "2025-03-26"},
    "message": {"_meta": "2025-11-25"},
}

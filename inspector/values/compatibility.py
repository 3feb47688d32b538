"""Whether a change of a JSON Schema breaks the callers that were written for the old one."""

from enum import Flag, auto
from typing import Any, Literal

from refserver.protocol.subschemas import Role, keywords_with

# An input schema says what a caller may send, and an output schema what it may get.
Side = Literal["input", "output"]

BREAKS = "breaks callers"
MAY_BREAK = "may break callers"

_ANNOTATIONS = {
    *("title", "description", "examples", "deprecated", "readOnly", "writeOnly"),
    *("$comment", "$schema", "$id", "enumNames"),
    *keywords_with(Role.DEFINITION),
}
_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
# Each of these only restricts, so to add it is to narrow.
_RESTRICTIONS = {"pattern", "format", "const", "multipleOf", "items", "propertyNames"}
_ALL_TYPES = {"null", "boolean", "object", "array", "number", "integer", "string"}


class Effect(Flag):
    NONE = 0
    # Some value that was valid is no longer, or the other way round.
    NARROWS = auto()
    WIDENS = auto()
    UNKNOWN = auto()


def consequence(effect: Effect, side: Side) -> str:
    harmful = Effect.NARROWS if side == "input" else Effect.WIDENS
    if effect & harmful:
        return BREAKS
    return MAY_BREAK if effect & Effect.UNKNOWN else ""


def effect_of(keyword: str, before: Any, after: Any) -> Effect:
    """`before` or `after` is None if that schema lacks the keyword."""
    if keyword in _ANNOTATIONS or (keyword.startswith("x-") and keyword != "x-mcp-header"):
        return Effect.NONE

    if keyword == "type":
        return _of_choices(_types_in(before), _types_in(after))
    if keyword in ("enum", "anyOf") and isinstance(before, list) and isinstance(after, list):
        return _of_choices(set(map(repr, before)), set(map(repr, after)))
    if keyword == "uniqueItems":
        return _of_strictness(int(before is True), int(after is True))
    if keyword in ("additionalProperties", "unevaluatedProperties"):
        return _of_strictness(_strictness_of(before), _strictness_of(after))

    is_bound = keyword in _LOWER_BOUNDS or keyword in _UPPER_BOUNDS
    if is_bound or keyword in _RESTRICTIONS or keyword == "enum":
        if before is None:
            return Effect.NARROWS
        if after is None:
            return Effect.WIDENS

    if is_bound and isinstance(before, int | float) and isinstance(after, int | float):
        if keyword in _LOWER_BOUNDS:
            return _of_strictness(before, after)
        return _of_strictness(after, before)

    if keyword == "const":
        return Effect.NARROWS | Effect.WIDENS
    return Effect.UNKNOWN


def _types_in(value: Any) -> set[str]:
    if value is None:
        return _ALL_TYPES

    types = set(map(str, value)) if isinstance(value, list) else {str(value)}
    if "number" in types:
        types.add("integer")
    return types


def _of_choices(before: set[str], after: set[str]) -> Effect:
    effect = Effect.NONE
    if before - after:
        effect |= Effect.NARROWS
    if after - before:
        effect |= Effect.WIDENS
    return effect


def _strictness_of(schema: Any) -> int:
    if schema is False:
        return 2
    return 0 if schema in (None, True, {}) else 1


def _of_strictness(before: float, after: float) -> Effect:
    if after == before:
        return Effect.NONE
    return Effect.NARROWS if after > before else Effect.WIDENS

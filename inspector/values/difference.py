"""Where two JSON values differ. `diff`, `replay`, the probe and the composer all go by this."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from inspector.values import text_difference
from inspector.values.compatibility import BREAKS, MAY_BREAK, Effect, Side, consequence, effect_of
from inspector.values.ignoring import Ignoring
from inspector.values.lenient import dumps
from inspector.values.paths import ABSENT, NAMING_KEYS, Place
from refserver.protocol.messages import Json
from refserver.protocol.subschemas import BRANCHES, DESCRIBING, KEYWORDS, Holds
from refserver.protocol.text import shorten, visible

_BRINGING_IN = ("$ref", *BRANCHES)
_LONGEST_VALUE = 160
_LONGEST_WORDS = 40

# The lists of what a server offers, whose order has no meaning, and what each one holds.
_OFFERS = {
    "tools": "tool",
    "resources": "resource",
    "resourceTemplates": "template",
    "prompts": "prompt",
}

_SCHEMAS: dict[str, Side] = {"inputSchema": "input", "outputSchema": "output"}


class Difference(NamedTuple):
    """All of its text is safe for a terminal."""

    path: str
    before: str
    after: str
    # What has changed, in a few words, if the values do not show that at a glance.
    summary: str = ""
    # BREAKS or MAY_BREAK, for a change of what a server offers.
    consequence: str = ""


def differences(
    before: Any, after: Any, ignoring: Ignoring | None = None, path: str = ""
) -> list[Difference]:
    # The common case. Unlike `==`, this tells true from 1.
    if repr(before) == repr(after):
        return []

    ignoring = ignoring or Ignoring()
    found = _Comparison(ignoring).of_values(
        ignoring.blanked(before), ignoring.blanked(after), Place.at(path)
    )
    return list(found)


def entry_differences(before: Json, after: Json) -> list[Difference]:
    """For two versions of one tool, prompt or resource. The paths start inside it."""
    found: list[Difference] = []
    comparison = _Comparison(Ignoring())
    for key in {**before, **after}:
        old = before.get(key, ABSENT)
        new = after.get(key, ABSENT)
        found += comparison.of_entry_member(key, old, new)
    return found


def brief(value: Any) -> str:
    if value is ABSENT:
        return "(absent)"
    return visible(shorten(dumps(value).decode(errors="surrogateescape"), _LONGEST_VALUE))


def _difference(
    path: Place, before: Any, after: Any, summary: str = "", harm: str = ""
) -> Difference:
    shown_path = visible(shorten(path.text, 200))
    return Difference(shown_path, brief(before), brief(after), visible(summary), harm)


class _Comparison:
    def __init__(self, ignoring: Ignoring) -> None:
        self._is_ignored = ignoring.covers

    def of_values(self, before: Any, after: Any, path: Place) -> Iterator[Difference]:
        if self._is_ignored(path):
            return

        if isinstance(before, dict) and isinstance(after, dict):
            for key in {**before, **after}:
                yield from self._of_member(before, after, key, path)
        elif isinstance(before, list) and isinstance(after, list):
            yield from self._of_lists(before, after, path)
        elif isinstance(before, str) and isinstance(after, str):
            yield from _of_texts(before, after, path)
        elif before != after or isinstance(before, bool) != isinstance(after, bool):
            yield _difference(path, before, after)

    def _of_member(self, before: Json, after: Json, key: str, path: Place) -> Iterator[Difference]:
        old = before.get(key, ABSENT)
        new = after.get(key, ABSENT)
        if isinstance(old, str) and old == new:
            return

        inner = path.at_key(key)
        if self._is_ignored(inner, key):
            return

        if key in _SCHEMAS and _is_inside_list("tools", path):
            yield from self._of_schemas(old, new, inner, _SCHEMAS[key])
        elif key == "arguments" and _is_inside_list("prompts", path):
            yield from self._of_prompt_arguments(old, new, inner)
        else:
            yield from self.of_values(old, new, inner)

    def of_entry_member(self, key: str, before: Any, after: Any) -> Iterator[Difference]:
        path = Place.at("").at_key(key)
        if key in _SCHEMAS:
            return self._of_schemas(before, after, path, _SCHEMAS[key])
        if key == "arguments":
            return self._of_prompt_arguments(before, after, path)
        return self.of_values(before, after, path)

    # Lists.

    def _of_lists(self, before: list[Any], after: list[Any], path: Place) -> Iterator[Difference]:
        identity = _identity_of(before, after)
        if identity is None:
            for index, old, new in _by_position(before, after):
                yield from self.of_values(old, new, path.at_item(index))
            return

        noun = _OFFERS.get(path.text.removeprefix("result."))
        for inner, old, new in self._by_name(before, after, identity, path):
            if noun and old is ABSENT:
                yield _difference(inner, old, new, f"a new {noun}")
            elif noun and new is ABSENT:
                yield _difference(inner, old, new, f"the {noun} is gone", BREAKS)
            else:
                yield from self.of_values(old, new, inner)

        if not noun:
            yield from _of_order(before, after, identity, path)

    def _by_name(
        self, before: list[Json], after: list[Json], identity: str, path: Place
    ) -> Iterator[tuple[Place, Any, Any]]:
        old_items = {item[identity]: item for item in before}
        new_items = {item[identity]: item for item in after}
        indexes = {
            name: index for items in (new_items, old_items) for index, name in enumerate(items)
        }

        for name, index in indexes.items():
            inner = path.at_item(index, name)
            if not self._is_ignored(inner):
                yield inner, old_items.get(name, ABSENT), new_items.get(name, ABSENT)

    def _of_prompt_arguments(self, before: Any, after: Any, path: Place) -> Iterator[Difference]:
        lists: list[Any] = [[] if each is ABSENT else each for each in (before, after)]
        if not all(isinstance(each, list) for each in lists) or _identity_of(*lists) != "name":
            yield from self.of_values(before, after, path)
            return

        for inner, old, new in self._by_name(lists[0], lists[1], "name", path):
            was_required = old is not ABSENT and old.get("required") is True
            is_required = new is not ABSENT and new.get("required") is True
            yield from _of_presence(old, new, was_required, is_required, inner, "input")

            if old is not ABSENT and new is not ABSENT:
                for key in {**old, **new}:
                    if key != "required":
                        yield from self._of_member(old, new, key, inner)

    # The schemas of a tool.

    def _of_schemas(self, before: Any, after: Any, path: Place, side: Side) -> Iterator[Difference]:
        if self._is_ignored(path):
            return

        if not isinstance(before, dict) or not isinstance(after, dict):
            effect = Effect.WIDENS if after is ABSENT else Effect.UNKNOWN
            harm = "" if before is ABSENT else consequence(effect, side)
            for found in self.of_values(before, after, path):
                yield found._replace(consequence=harm)
            return

        # Rules that have moved into a branch or behind a reference may still hold there.
        has_moved = any((key in before) != (key in after) for key in _BRINGING_IN)
        for found in self._of_keywords(before, after, path, side):
            is_unsure = has_moved and found.consequence == BREAKS
            yield found._replace(consequence=MAY_BREAK) if is_unsure else found

    def _of_keywords(
        self, before: Json, after: Json, path: Place, side: Side
    ) -> Iterator[Difference]:
        keywords = {**before, **after}
        if _has_plain_properties(before) and _has_plain_properties(after):
            yield from self._of_properties(before, after, path, side)
            keywords.pop("properties", None)
            keywords.pop("required", None)

        for keyword in keywords:
            inner = path.at_key(keyword)
            if not self._is_ignored(inner, keyword):
                old = before.get(keyword, ABSENT)
                new = after.get(keyword, ABSENT)
                yield from self._of_keyword(keyword, old, new, inner, side)

    def _of_properties(
        self, before: Json, after: Json, path: Place, side: Side
    ) -> Iterator[Difference]:
        """A property and its entry in `required` are one change."""
        properties_path = path.at_key("properties")
        if self._is_ignored(properties_path, "properties"):
            return

        old_required = set(before.get("required", ()))
        new_required = set(after.get("required", ()))
        # A name that is only in `required` may have any value.
        old_schemas = {name: {} for name in sorted(old_required)} | before.get("properties", {})
        new_schemas = {name: {} for name in sorted(new_required)} | after.get("properties", {})
        if self._is_ignored(path.at_key("required"), "required"):
            old_required = new_required

        for name in {**old_schemas, **new_schemas}:
            inner = properties_path.at_key(name)
            if self._is_ignored(inner, name):
                continue

            old = old_schemas.get(name, ABSENT)
            new = new_schemas.get(name, ABSENT)
            yield from _of_presence(
                old, new, name in old_required, name in new_required, inner, side
            )
            if old is not ABSENT and new is not ABSENT:
                yield from self._of_schemas(old, new, inner, side)

    def _of_keyword(
        self, keyword: str, before: Any, after: Any, path: Place, side: Side
    ) -> Iterator[Difference]:
        are_objects = isinstance(before, dict) and isinstance(after, dict)
        are_lists = isinstance(before, list) and isinstance(after, list)

        if keyword in ("enum", "type", *BRANCHES) and are_lists:
            if sorted(map(repr, before)) == sorted(map(repr, after)):
                return

        # Under a condition such as `not`, to narrow may be to widen, so that is compared as data.
        holds = KEYWORDS[keyword].holds if keyword in DESCRIBING else None
        if holds is Holds.ONE and are_objects:
            yield from self._of_schemas(before, after, path, side)
        elif holds is Holds.LIST and are_lists and len(before) == len(after):
            for index, (old, new) in enumerate(zip(before, after, strict=True)):
                yield from self._of_schemas(old, new, path.at_item(index), side)
        elif holds is Holds.BY_NAME and are_objects:
            for name in {**before, **after}:
                if name in before and name in after:
                    yield from self._of_schemas(before[name], after[name], path.at_key(name), side)
                else:
                    yield from self._of_member(before, after, name, path)
        else:
            old, new = (None if each is ABSENT else each for each in (before, after))
            harm = consequence(effect_of(keyword, old, new), side)
            for found in self.of_values(before, after, path):
                yield found._replace(consequence=harm)


def _is_inside_list(key: str, path: Place) -> bool:
    return len(path.keys) > 2 and path.keys[:2] == ("result", key)


def _has_plain_properties(schema: Json) -> bool:
    required = schema.get("required", [])
    has_names = isinstance(required, list) and all(isinstance(name, str) for name in required)
    return has_names and isinstance(schema.get("properties", {}), dict)


def _of_presence(
    before: Any, after: Any, was_required: bool, is_required: bool, path: Place, side: Side
) -> Iterator[Difference]:
    noun = "argument" if side == "input" else "field"
    now = "required" if is_required else "optional"
    effect = Effect.NARROWS if is_required else Effect.WIDENS

    if before is ABSENT:
        harm = consequence(effect, side) if is_required else ""
        yield _difference(path, before, after, f"a new {now} {noun}", harm)
    elif after is ABSENT:
        yield _difference(path, before, after, f"the {noun} is gone", BREAKS)
    elif was_required != is_required:
        was = "required" if was_required else "optional"
        found = _difference(path, was, now, f"the {noun} is now {now}", consequence(effect, side))
        yield found._replace(before=was, after=now)


def _identity_of(before: list[Any], after: list[Any]) -> str | None:
    """The items are paired by the first naming key that tells them all apart."""
    for key in NAMING_KEYS:
        if _is_told_apart_by(key, before) and _is_told_apart_by(key, after):
            return key
    return None


def _is_told_apart_by(key: str, items: list[Any]) -> bool:
    if not all(isinstance(item, dict) and isinstance(item.get(key), str) for item in items):
        return False
    return len({item[key] for item in items}) == len(items)


def _by_position(before: list[Any], after: list[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Items that both lists end with are left out, so that one insertion is one difference."""
    old_length = len(before)
    new_length = len(after)
    while old_length and new_length and repr(before[old_length - 1]) == repr(after[new_length - 1]):
        old_length -= 1
        new_length -= 1

    for index in range(max(old_length, new_length)):
        old = before[index] if index < old_length else ABSENT
        new = after[index] if index < new_length else ABSENT
        yield index, old, new


def _of_order(
    before: list[Json], after: list[Json], identity: str, path: Place
) -> Iterator[Difference]:
    old_names = [item[identity] for item in before]
    new_names = [item[identity] for item in after]
    shared = set(old_names) & set(new_names)

    old_order = [name for name in old_names if name in shared]
    new_order = [name for name in new_names if name in shared]
    for index, (old, new) in enumerate(zip(old_order, new_order, strict=True)):
        if old != new:
            yield _difference(path, old_order[index:], new_order[index:], "the order has changed")
            return


def _of_texts(before: str, after: str, path: Place) -> Iterator[Difference]:
    if before == after:
        return

    has_lines = "\n" in before or "\n" in after
    for number, old_line, new_line in text_difference.changed_lines(before, after):
        where = f"line {number}" if has_lines else ""
        if old_line is None:
            yield _difference(path, ABSENT, new_line, f"{where} is new")
        elif new_line is None:
            yield _difference(path, old_line, ABSENT, f"{where} is gone")
        else:
            parts = text_difference.excerpts(old_line, new_line)
            summary = ": ".join(filter(None, [where, _words_changed(parts)]))
            yield _difference(path, parts.before, parts.after, summary)


def _words_changed(parts: text_difference.Excerpts) -> str:
    """Empty where the excerpts show as much."""
    is_everything = parts.old_words == parts.before and parts.new_words == parts.after
    if is_everything or max(len(parts.old_words), len(parts.new_words)) > _LONGEST_WORDS:
        return ""
    return f"{brief(parts.old_words)} became {brief(parts.new_words)}"

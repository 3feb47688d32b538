"""The one language of paths into JSON, for case files and for `--ignore`.

result.content[0].text      an item of a list, by its index
result.content.0.text       the same
result.tools[echo].title    an item, by its name or its URI
result._meta.example.com/a  a key may have dots
result.taskId|result.task   either of two paths
result.content[*].text      in a `Pattern`: any key or item. `x-*` is any key that starts so.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

ABSENT = object()

# An item of a list may be named by its value for one of these keys.
NAMING_KEYS = ("uri", "uriTemplate", "name")

_WILDCARD = "*"


def _words_of(text: str) -> list[str]:
    """Keys are split like paths, so a key that has dots stands for several words."""
    return text.replace("]", "").replace("[", ".").split(".")


def _alternatives_in(path: str) -> list[list[str]]:
    return [_words_of(alternative) for alternative in path.split("|")]


def value_at(value: Any, path: str, default: Any = ABSENT) -> Any:
    for words in _alternatives_in(path):
        found = _follow(value, words)
        if found is not ABSENT:
            return found
    return default


def _follow(value: Any, words: list[str]) -> Any:
    if not words:
        return value

    ways = []
    for label, child in _children_of(value):
        label_words = _words_of(label)
        if words[: len(label_words)] == label_words:
            ways.append((words[len(label_words) :], child))

    # The key `a.b` comes before the key `b` inside `a`.
    for rest, child in sorted(ways, key=lambda way: len(way[0])):
        found = _follow(child, rest)
        if found is not ABSENT:
            return found
    return ABSENT


def _children_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Each member or item, once for each label that it has."""
    if isinstance(value, dict):
        yield from value.items()
    if not isinstance(value, list):
        return

    for index, item in enumerate(value):
        yield str(index), item

    for item in value:
        names = [item.get(key) for key in NAMING_KEYS] if isinstance(item, dict) else []
        for name in dict.fromkeys(name for name in names if isinstance(name, str)):
            if not name.isdecimal():  # a number is always an index
                yield name, item


class Place(NamedTuple):
    """Where a walk through a value has got to."""

    # As a report shows it.
    text: str = ""
    # For each step down, its labels: a key, or an item's index and perhaps its name.
    labels: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def at(cls, path: str) -> "Place":
        words = _words_of(path) if path else []
        return cls(path, tuple((word,) for word in words))

    @property
    def keys(self) -> tuple[str, ...]:
        """The key or index of each step."""
        return tuple(labels[0] for labels in self.labels)

    def at_key(self, key: str) -> "Place":
        text = f"{self.text}.{key}" if self.text else key
        return Place(text, (*self.labels, (key,)))

    def at_item(self, index: int, name: str | None = None) -> "Place":
        labels = (str(index),) if name is None else (str(index), name)
        return Place(f"{self.text}[{labels[-1]}]", (*self.labels, labels))


class Pattern:
    """A path that may have wildcards."""

    def __init__(self, path: str) -> None:
        self._alternatives = _alternatives_in(path)

    def matches(self, place: Place) -> bool:
        return any(_leads_to(words, place) for words in self._alternatives)


def _leads_to(words: list[str], place: Place) -> bool:
    # How many of the words the steps so far may have used.
    positions = {0}
    for labels in place.labels:
        positions = {after for at in positions for after in _positions_after(words, at, labels)}
    return len(words) in positions


def _positions_after(words: list[str], at: int, labels: tuple[str, ...]) -> Iterator[int]:
    if words[at : at + 1] == [_WILDCARD]:
        yield at + 1

    for label in labels:
        label_words = _words_of(label)
        end = at + len(label_words)
        if end <= len(words) and all(map(_fits, words[at:end], label_words)):
            yield end


def _fits(pattern: str, word: str) -> bool:
    if _WILDCARD not in pattern:
        return pattern == word

    start, *middle, end = pattern.split(_WILDCARD)
    if not word.startswith(start):
        return False

    rest = word.removeprefix(start)
    for part in middle:
        if part not in rest:
            return False
        rest = rest[rest.index(part) + len(part) :]
    return rest.endswith(end)

"""Where two texts differ: the line, and the words in it."""

import difflib
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from refserver.protocol.text import shorten

# Characters that are shown on each side of a change, and of the change itself.
_CONTEXT = 30
_LONGEST_CHANGE = 120
# A longer run of letters, such as base64, is not a word.
_LONGEST_WORD = 40
# Aligning lines can take quadratic time. More than this are paired by position.
_MOST_ALIGNED_LINES = 2000


class ChangedLine(NamedTuple):
    """A side is None if it lacks the line."""

    number: int
    before: str | None
    after: str | None


class Excerpts(NamedTuple):
    """The part of each line around the change, and the changed words alone."""

    before: str
    after: str
    old_words: str
    new_words: str


def changed_lines(before: str, after: str) -> Iterator[ChangedLine]:
    """Each has its number in the second text, or in the first if it was removed."""
    old_lines = before.split("\n")
    new_lines = after.split("\n")

    for old_range, new_range in _changed_ranges(old_lines, new_lines):
        for old_index, new_index in zip_longest(old_range, new_range):
            old_line = None if old_index is None else old_lines[old_index]
            new_line = None if new_index is None else new_lines[new_index]
            index = old_index if new_index is None else new_index
            if old_line != new_line:
                yield ChangedLine(index + 1, old_line, new_line)


def _changed_ranges(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    start = shared_length(old, new)
    shared_end = shared_length(old[start:][::-1], new[start:][::-1])
    old_range = range(start, len(old) - shared_end)
    new_range = range(start, len(new) - shared_end)

    if not 1 < max(len(old_range), len(new_range)) <= _MOST_ALIGNED_LINES:
        yield old_range, new_range
        return

    matcher = difflib.SequenceMatcher(
        None, old[start : old_range.stop], new[start : new_range.stop]
    )
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if tag != "equal":
            yield old_range[old_from:old_to], new_range[new_from:new_to]


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """The length of the start that both have."""
    for index, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return index
    return min(len(one), len(other))


def excerpts(before: str, after: str) -> Excerpts:
    """Each excerpt shows the first character that differs, however long the lines are."""
    shared_start = shared_length(before, after)
    shared_end = shared_length(before[shared_start:][::-1], after[shared_start:][::-1])

    # The change is widened to whole words.
    start = shared_start - _word_length(before[:shared_start][::-1])
    tail_length = shared_end - _word_length(before[len(before) - shared_end :])

    old_end = len(before) - tail_length
    new_end = len(after) - tail_length
    return Excerpts(
        _around(before, start, old_end),
        _around(after, start, new_end),
        before[start:old_end],
        after[start:new_end],
    )


def _word_length(text: str) -> int:
    """The length of the word at the start of the text, or zero if there is none."""
    for index, character in enumerate(text[: _LONGEST_WORD + 1]):
        if not character.isalnum():
            return index
    return len(text) if len(text) <= _LONGEST_WORD else 0


def _around(line: str, start: int, end: int) -> str:
    lead = line[:start] if start <= _CONTEXT else "…" + line[start - _CONTEXT : start]
    if end - start > _LONGEST_CHANGE:
        return lead + shorten(line[start:end], _LONGEST_CHANGE)
    return lead + line[start:end] + shorten(line[end:], _CONTEXT)

"""Finding known secrets in a text, however they are escaped or encoded, in one pass."""

import base64
import html
import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from inspector.masking.discovery import Secret
from inspector.values.text_difference import shared_length
from refserver.protocol.escaping import ESCAPE, meaning_of, unescaped
from refserver.protocol.text import as_sent

# A shorter secret counts only as a whole word, and shorter base64 would match by chance.
_SHORTEST_DISTINCTIVE = 8
_BASE64_GROUP = 3
# A longer secret is found by its start, so that the search stays small.
_LONGEST_PATTERN = 256

# Our own quotations end in an ellipsis, perhaps in the middle of a secret.
_ELLIPSIS = "…".encode()
_SHORTEST_CUT_ECHO = 4
_LONGEST_CUT_ECHO = 1000


class Hit(NamedTuple):
    start: int
    end: int
    secret: Secret


class _Spelling(NamedTuple):
    secret: Secret
    # How many of its bytes only show where the value is.
    lead_length: int
    is_short: bool
    # What follows the pattern.
    rest: bytes


class Search:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        spellings: defaultdict[bytes, list[_Spelling]] = defaultdict(list)
        self._by_start: defaultdict[bytes, list[tuple[bytes, Secret]]] = defaultdict(list)

        for secret in secrets:
            is_short = len(secret.value) < _SHORTEST_DISTINCTIVE
            for lead, value in set(_spellings_of(secret)):
                start, rest = value[:_LONGEST_PATTERN], value[_LONGEST_PATTERN:]
                spelling = _Spelling(secret, len(lead), is_short, rest)
                spellings[lead + start].append(spelling)

            if not secret.lead:
                value = unescaped(as_sent(secret.value))
                self._by_start[value[:_SHORTEST_CUT_ECHO]].append((value, secret))

        self._spellings = list(spellings.values())
        self._automaton = BytesAhoCorasick(spellings, implementation=Implementation.ContiguousNFA)

    def hits_in(self, data: bytes) -> list[Hit]:
        """In order, and with no overlap."""
        hits = list(self._hits_as_spelled(data))

        if b"\\" in data or b"%" in data:
            plain = unescaped(data)
            plain_hits = list(self._hits_as_spelled(plain))
            if plain_hits:
                positions = _Positions(data)
                hits += [positions.of(hit) for hit in plain_hits]
        return _merged(hits) if len(hits) > 1 else hits

    def _hits_as_spelled(self, data: bytes) -> Iterator[Hit]:
        hit_of_a_long_one = range(0)
        for index, start, end in self._automaton.find_matches_as_indexes(data, overlapping=True):
            for secret, lead_length, is_short, rest in self._spellings[index]:
                before = b"" if lead_length else data[start - 1 : start]
                is_in_a_word = before.isalnum() or data[end : end + 1].isalnum()
                if is_short and is_in_a_word:
                    continue

                # A long secret that repeats itself matches at many places of one echo.
                if rest and hit_of_a_long_one.start < start < hit_of_a_long_one.stop:
                    continue

                whole_end = end + shared_length(rest, data[end : end + len(rest)])
                yield Hit(start + lead_length, whole_end, secret)
                if rest:
                    hit_of_a_long_one = range(start, whole_end)

        if _ELLIPSIS in data:
            for ellipsis in re.finditer(_ELLIPSIS, data):
                yield from self._cut_echoes(data, ellipsis.start())

    def _cut_echoes(self, data: bytes, cut: int) -> Iterator[Hit]:
        earliest = data.rfind(_ELLIPSIS, 0, cut) + 1
        for start in range(max(earliest, cut - _LONGEST_CUT_ECHO), cut - _SHORTEST_CUT_ECHO + 1):
            for value, secret in self._by_start.get(data[start : start + _SHORTEST_CUT_ECHO], ()):
                if value.startswith(data[start:cut]):
                    yield Hit(start, cut, secret)
                    return


def _spellings_of(secret: Secret) -> Iterator[tuple[bytes, bytes]]:
    """The lead and the value, in each form that `unescaped` does not undo."""
    lead = as_sent(secret.lead)
    value = as_sent(secret.value)

    if unescaped(value):
        # In JSON a final backslash is doubled, and masking one of the two would break the string.
        yield lead, value.rstrip(b"\\")
        yield unescaped(lead), unescaped(value)
    if secret.lead:
        return

    yield b"", value.replace(b" ", b"+")
    yield b"", as_sent(html.escape(secret.value))
    yield b"", base64.b64encode(value)

    in_json = json.dumps(secret.value)[1:-1].encode()
    for encoded in {*_inside_base64(value), *_inside_base64(in_json)}:
        if len(encoded) >= _SHORTEST_DISTINCTIVE:
            yield b"", encoded


def _inside_base64(value: bytes) -> Iterator[bytes]:
    """How the value looks inside longer base64. That depends on where a group of three starts."""
    for skipped in range(_BASE64_GROUP):
        rest = value[skipped:]
        whole_groups = rest[: len(rest) - len(rest) % _BASE64_GROUP]
        yield base64.b64encode(whole_groups)
        yield base64.urlsafe_b64encode(whole_groups)


class _Positions:
    """Maps a position in the unescaped text back to the original."""

    def __init__(self, data: bytes) -> None:
        # For each escape: where its meaning ends, and how much longer the original is by then.
        self._ends: list[int] = []
        self._excess = [0]
        self._is_dropped: list[bool] = []

        for escape in ESCAPE.finditer(data):
            meaning = meaning_of(escape)
            self._excess.append(self._excess[-1] + len(escape[0]) - len(meaning))
            self._ends.append(escape.end() - self._excess[-1])
            self._is_dropped.append(not meaning)

    def of(self, hit: Hit) -> Hit:
        before_start = bisect_right(self._ends, hit.start)

        # Backslashes that follow the value may escape what comes next, so they stay.
        before_end = bisect_left(self._ends, hit.end)
        is_last_escaped = before_end < len(self._ends) and self._ends[before_end] == hit.end
        if is_last_escaped and not self._is_dropped[before_end]:
            before_end += 1

        start = hit.start + self._excess[before_start]
        return Hit(start, hit.end + self._excess[before_end], hit.secret)


def _merged(hits: list[Hit]) -> list[Hit]:
    merged: list[Hit] = []
    for hit in sorted(hits, key=lambda hit: (hit.start, -hit.end, len(hit.secret.lead))):
        if merged and hit.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, hit.end))
        else:
            merged.append(hit)
    return merged

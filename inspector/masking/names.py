"""Which names stand for a secret in a message or in free text."""

import re
from collections.abc import Iterable
from functools import cache

from ahocorasick_rs import BytesAhoCorasick

from refserver.protocol.credentials import FRAGMENTS, WORDS, is_credential, is_surely_secret

# `key` is an everyday word, as in `issue_key`. It names a secret only after one of these.
_KINDS_OF_SECRET_KEY = "api|access|secret|private|signing|auth|licen[cs]e|encryption|ssh|master"
_SECRET_KEY = re.compile(rf"(?:{_KINDS_OF_SECRET_KEY})[ _-]?key|[?&][\w-]*key", re.IGNORECASE)
# A parser's words, as in `Unexpected token: }`.
_SYNTAX_TOKEN = re.compile(r"expected token$", re.IGNORECASE)
_KEY = re.compile("key", re.IGNORECASE)

# A count, as in `input tokens: 512`.
_COUNT = re.compile(r"\d{1,9}(?![\w/+-])")
# A word that is too random for anything but a secret.
_RANDOM_WORD = re.compile(r"(?=[\w.+/=-]*\d)(?=[\w.+/=-]*[A-Za-z])[\w.+/=-]{16,}|sk-")
_LONGEST_TESTED_WORD = 100

# A longer text may have too many places to list.
_LONGEST_INDEXED = 2**20


class _Hints:
    """What a text must have, in lower case, if a secret has its name there."""

    def __init__(self, keys: frozenset[str]) -> None:
        words = [*FRAGMENTS.split("|"), *WORDS.split("|"), "code", *filter(None, keys)]
        any_word = "|".join(map(re.escape, words))

        # A name is of interest only before `:` or `=`, or as the value of a member `name`.
        name = rf"(?:{any_word})(?<!progresstoken)[\w.-]{{0,40}}+[\]'\\]*+"
        self._hint = re.compile(rf'{name}(?:"|[ \t]*+(?:[:=]|%3d))|bearer |://|\\u00[2-7]')

        # This finds where a hint may start, twenty times as fast as the pattern would.
        starts = [*words, "://", "\\u00"]
        self._starts = BytesAhoCorasick([_one_byte_each(start) for start in starts])

    def are_in(self, text: str) -> bool:
        if len(text) > _LONGEST_INDEXED:
            return self._hint.search(text) is not None

        found = self._starts.find_matches_as_indexes(_one_byte_each(text), overlapping=True)
        return any(self._hint.match(text, start) for _, start, _ in found)


_hints_for = cache(_Hints)


def _one_byte_each(text: str) -> bytes:
    """A position in the bytes is then the same position in the text."""
    return text.encode("ascii", errors="replace")


class SecretNames:
    """The names that look like a credential's, and those that the user has added.

    Args:
        keys: The names from `--redact`.
        only_keys: No other name counts.
    """

    def __init__(self, keys: Iterable[str] = (), *, only_keys: bool = False) -> None:
        self._keys = frozenset(key.lower() for key in keys)
        self.only_keys = only_keys
        self._hints = _hints_for(self._keys)

    def may_be_in(self, text: str) -> bool:
        """A quick test, which spares most frames the search."""
        return self._hints.are_in(text.lower())

    def is_chosen(self, name: str) -> bool:
        return name.lower() in self._keys

    def is_sure(self, name: str) -> bool:
        """Whether even a number or a plain word is a secret under this name."""
        return self.is_chosen(name) or (name in self and is_surely_secret(name))

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._keys or (not self.only_keys and is_credential(name))

    def holds_secret(self, name: str, value: str, lead: str = "") -> bool:
        """`lead` is the text before the name."""
        if self.is_chosen(name):
            return True
        if name not in self:
            return False

        is_count = "token" in name.lower() and name.lower() != "token" and _COUNT.match(value)
        if is_count:
            return False
        if _RANDOM_WORD.match(value[:_LONGEST_TESTED_WORD]):
            return True

        is_only_a_key = not is_credential(_KEY.sub("", name))
        if is_only_a_key:
            return _SECRET_KEY.search(lead + name) is not None
        return _SYNTAX_TOKEN.search(lead + name) is None

"""The names of the keys in `_meta`."""

import re
from functools import lru_cache
from typing import Any

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_PREFIX = rf"{_LABEL}(?:\.{_LABEL})*/"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_KEY = re.compile(f"(?:{_PREFIX})?(?:{_NAME})?", re.ASCII)

_RULE_SINCE = "2025-06-18"
# A longer key is not checked, since the pattern would be slow on it.
_LONGEST_CHECKED = 500


def bad_meta_key(holder: Any, revision: str | None) -> str | None:
    """The first key of `holder._meta` that breaks the rule for names."""
    if revision is None or revision < _RULE_SINCE or not isinstance(holder, dict):
        return None

    meta = holder.get("_meta")
    if not isinstance(meta, dict):
        return None

    for key in meta:
        if len(key) < _LONGEST_CHECKED and not _is_valid(key):
            return str(key)
    return None


@lru_cache  # each modern request has the same few keys
def _is_valid(key: str) -> bool:
    return _KEY.fullmatch(key) is not None

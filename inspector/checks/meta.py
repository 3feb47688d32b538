"""`_meta`: the names of its keys, and its trace context. An extension's id is such a key too."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from inspector.checks.finding import Finding
from inspector.checks.state import Seen
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.text import quote

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_PREFIX = rf"{_LABEL}(?:\.{_LABEL})*/"
_NAME = r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?"
_KEY = re.compile(f"(?:{_PREFIX})?(?:{_NAME})?", re.ASCII)

_RULE_SINCE = "2025-06-18"
# A longer key is not checked, since the pattern would be slow on it.
_LONGEST_CHECKED = 500

# A version, a trace's id, a parent's id and flags. A later version may add fields.
_TRACEPARENT = re.compile(r"([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?")
TRACE_KEYS = ("traceparent", "tracestate", "baggage")


def check_server_meta(
    seen: Seen, holder: Any, name: str, revision: str | None
) -> Iterator[Finding]:
    """`holder` is the message's `result` or `params`, and `name` says which."""
    key = _bad_key(holder, revision)
    if key is not None:
        yield Finding("bad-meta-key", f"{name}._meta has the key {quote(key)}")

    fault = _bad_trace_context(holder, revision)
    if fault and not seen.endpoint.has_had_bad_trace_context:
        yield Finding("bad-trace-context", f"{name}.{fault}")


def check_client_meta(seen: Seen, params: Any) -> Iterator[Finding]:
    revision = seen.exchange.revision

    key = _bad_key(params, revision)
    if key is not None:
        yield Finding("client-bad-meta-key", f"params._meta has the key {quote(key)}")

    fault = _bad_trace_context(params, revision)
    if fault:
        seen.endpoint.has_had_bad_trace_context = True
        yield Finding("client-bad-trace-context", f"params.{fault}")

    name = bad_extension_id(dig(params, "_meta", envelope.CAPABILITIES))
    if name is not None and revision in revisions.MODERN:
        detail = f"the capabilities have the extension {quote(name)}"
        yield Finding("client-bad-extension-id", detail)


def _bad_key(holder: Any, revision: str | None) -> str | None:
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


def bad_extension_id(capabilities: Any) -> str | None:
    """The first extension whose id is no valid key, or has no prefix."""
    extensions = dig(capabilities, "extensions")
    for name in extensions if isinstance(extensions, dict) else ():
        if len(name) < _LONGEST_CHECKED and ("/" not in name or not _is_valid(name)):
            return str(name)
    return None


def _bad_trace_context(holder: Any, revision: str | None) -> str | None:
    """What is wrong with the trace context in `holder._meta`. Only modern MCP reserves its keys."""
    meta = dig(holder, "_meta")
    if revision not in revisions.MODERN or not isinstance(meta, dict):
        return None

    for key in TRACE_KEYS:
        if key not in meta:
            continue
        value = meta[key]

        if not isinstance(value, str):
            return f"_meta.{key} is not a string"
        if key == "traceparent" and not _is_traceparent(value):
            return f"_meta.traceparent is {quote(value)}, which is not in the W3C's format"
        # These may hold anything about a user, so they are not quoted.
        if key != "traceparent" and not _is_list_of_pairs(value):
            return f"_meta.{key} is not a list of key=value, with commas between"
    return None


def _is_traceparent(text: str) -> bool:
    found = _TRACEPARENT.fullmatch(text.strip())
    if found is None:
        return False

    version, trace_id, parent_id, more = found.groups()
    if version == "ff" or (version == "00" and more):
        return False
    return int(trace_id, 16) != 0 and int(parent_id, 16) != 0


def _is_list_of_pairs(text: str) -> bool:
    return all("=" in member for member in text.split(",") if member.strip())

"""`--redact`: masks the values of chosen keys wherever they recur, and changes nothing else."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from urllib.parse import quote, unquote_plus

from inspector.wire.json_source import replace_members, replace_strings, strings_in, text_of
from refserver.events.types import Classification, Event, Frame
from refserver.protocol.credentials import MASK
from refserver.protocol.text import as_sent

# A shorter value is masked at its key alone: it would be found everywhere.
_SHORTEST_SECRET = 4
# How many leading characters of a secret the quick test looks at, at most.
_LONGEST_PREFIX = 16
# How much of a long value the detail of a classification quotes.
_QUOTED_LENGTH = 79

_MATCHES_NOTHING = "(?!)"
_FORM_FIELD = re.compile(r"(?:^|(?<=[?&]))([\w.-]++)=([^&]*)")
_BETWEEN_QUOTES = re.compile(r'(?:[^"\\]++|\\.)++', re.DOTALL)

# Is called with the values that were found at a key.
_OnFound = Callable[[list[str]], None]


class Redactor:
    def __init__(self, keys: Iterable[str], events: Iterable[Event]) -> None:
        """Goes over the `events` once, to find the values."""
        self._keys = frozenset(key.lower() for key in keys)

        values: set[str] = set()
        for event in events:
            if isinstance(event, Frame):
                self._mask_at_keys(event, values.update)

        secrets: set[str] = set()
        for value in values:
            if len(value) >= _SHORTEST_SECRET:
                secrets |= _spellings(value)
        self._secrets = _Secrets(secrets)

    def redact(self, event: Event) -> None:
        """Changes the event in place."""
        if isinstance(event, Frame):
            self._redact_frame(event)
        elif isinstance(event, Classification):
            event.detail = self.hide(event.detail)
        else:
            event.exception = self.hide(event.exception)
            event.traceback = self.hide(event.traceback)

    def _redact_frame(self, frame: Frame) -> None:
        self._mask_at_keys(frame, on_found=lambda values: None)

        text = _text(frame)
        hidden = self.hide(text)
        if hidden != text:
            frame.holding(as_sent(hidden))

        if frame.headers:
            frame.headers = [(name, self.hide(value)) for name, value in frame.headers]
        if frame.path:
            frame.path = self.hide(frame.path)
        if frame.session:
            frame.session = self.hide(frame.session)

    def hide(self, text: str) -> str:
        """Mask each secret in the text, however it is escaped."""
        text = self._secrets.masked_in(text)
        if "\\" not in text:
            return text
        return _BETWEEN_QUOTES.sub(self._hide_escaped, text)

    def _hide_escaped(self, found: re.Match[str]) -> str:
        """Encoders escape different characters, and JSON inside a string is escaped twice."""
        escaped = found[0]
        plain = text_of(f'"{escaped}"')
        if plain == escaped:
            return escaped

        hidden = self.hide(plain)
        if hidden == plain:
            return escaped
        return json.dumps(hidden, ensure_ascii=False)[1:-1]

    # Masking a value where it stands at its key.

    def _mask_at_keys(self, frame: Frame, on_found: _OnFound) -> None:
        text = _text(frame)
        if _FORM_FIELD.match(text):
            masked = self._mask_in_form(text, on_found)
        else:
            masked = self._mask_in_json(text, on_found)
        if masked != text:
            frame.holding(as_sent(masked))

        if frame.path:
            frame.path = self._mask_in_form(frame.path, on_found)
        if frame.headers:
            self._mask_in_headers(frame.headers, on_found)

    def _mask_in_form(self, text: str, on_found: _OnFound) -> str:
        """For the body of a form, or a path with a query."""

        def mask_field(field: re.Match[str]) -> str:
            name, value = field.groups()
            if name.lower() not in self._keys:
                return field[0]

            on_found([value, unquote_plus(value)])
            return f"{name}={MASK}"

        return _FORM_FIELD.sub(mask_field, text)

    def _mask_in_json(self, source: str, on_found: _OnFound) -> str:
        def mask_value(value_source: str) -> str:
            on_found(strings_in(value_source))
            return f'"{MASK}"'

        def mask_in_string(text: str) -> str:
            return self._mask_in_json(text, on_found) if '"' in text else text

        source = replace_members(source, self._keys, mask_value)

        # JSON may stand inside a string too, as in a text block.
        if '\\"' in source:
            source = replace_strings(source, mask_in_string)
        return source

    def _mask_in_headers(self, headers: list[tuple[str, str]], on_found: _OnFound) -> None:
        for index, (name, value) in enumerate(headers):
            key = name.lower().removeprefix("mcp-param-")
            if key not in self._keys:
                continue

            if MASK not in value:
                on_found([value])
            headers[index] = (name, MASK)


class _Secrets:
    """Finds any of many strings in one pass, in a time that does not grow with their number."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets - {MASK}
        self._may_start = _quick_test(self._secrets)

        # The lengths of the secrets, by their first characters.
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        for secret in self._secrets:
            self._lengths[secret[:_SHORTEST_SECRET]].add(len(secret))

    def masked_in(self, text: str) -> str:
        pieces = []
        copied_to = 0

        candidate = self._may_start.search(text)
        while candidate:
            start = candidate.start()
            length = self._longest_at(text, start)
            if length:
                pieces += [text[copied_to:start], MASK]
                copied_to = start + length
            candidate = self._may_start.search(text, max(copied_to, start + 1))

        pieces.append(text[copied_to:])
        return "".join(pieces)

    def _longest_at(self, text: str, start: int) -> int:
        """The length of the longest secret that starts here, or 0."""
        lengths = self._lengths.get(text[start : start + _SHORTEST_SECRET], ())
        matching = (length for length in lengths if text[start : start + length] in self._secrets)
        return max(matching, default=0)


def _quick_test(secrets: set[str]) -> re.Pattern[str]:
    """Matches where a secret may start: each character occurs at that position in some secret."""
    # Lengths are rounded down, so that there are only a few alternatives.
    prefixes_by_length: defaultdict[int, list[str]] = defaultdict(list)
    for secret in secrets:
        rounded = len(secret) - len(secret) % _SHORTEST_SECRET
        length = min(_LONGEST_PREFIX, rounded)
        prefixes_by_length[length].append(secret[:length])

    alternatives = []
    for prefixes in prefixes_by_length.values():
        pattern = ""
        for column in zip(*prefixes, strict=True):
            characters = "".join(set(column))
            pattern += f"[{re.escape(characters)}]"
        alternatives.append(pattern)

    return re.compile("|".join(alternatives) or _MATCHES_NOTHING)


def _text(frame: Frame) -> str:
    return frame.text or frame.data.decode(errors="surrogateescape")


def _spellings(secret: str) -> set[str]:
    """The forms in which a secret may recur."""
    raw = secret.encode(errors="backslashreplace")

    in_a_detail = secret[:_QUOTED_LENGTH]
    in_a_header = base64.b64encode(raw).decode()
    in_a_url = quote(raw, safe="")
    return {secret, in_a_detail, in_a_header, in_a_url}

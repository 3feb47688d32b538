"""`--redact`: masks the values of chosen keys wherever they recur, and changes nothing else."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from urllib.parse import quote, unquote_plus

from inspector.wire.lenient import replace_members, replace_strings, strings_in, text_of
from refserver.events.types import Classification, Event, Frame
from refserver.protocol.credentials import MASK
from refserver.protocol.text import as_sent

# A shorter value is masked at its key alone: it would be found everywhere.
_SHORTEST_SECRET = 4
_FORM_FIELD = re.compile(r"(?:^|(?<=[?&]))([\w.-]++)=([^&]*)")
_BETWEEN_QUOTES = re.compile(r'(?:[^"\\]++|\\.)++', re.DOTALL)


class Redactor:
    def __init__(self, keys: Iterable[str], events: Iterable[Event]) -> None:
        """Goes over the `events` once, to find the values."""
        self._keys = frozenset(key.lower() for key in keys)
        found: set[str] = set()
        for frame in (event for event in events if isinstance(event, Frame)):
            self._mask_at_keys(frame, found.update)
        self._secrets = _Secrets(
            {form for each in found if len(each) >= _SHORTEST_SECRET for form in _forms(each)}
        )

    def redact(self, event: Event) -> None:
        hide = self.hide
        if isinstance(event, Frame):
            self._mask_at_keys(event, lambda values: None)
            if (hidden := hide(text := _text(event))) != text:
                event.holding(as_sent(hidden))
            event.headers = event.headers and [(name, hide(value)) for name, value in event.headers]
            event.path, event.session = (
                event.path and hide(event.path),
                event.session and hide(event.session),
            )
        elif isinstance(event, Classification):
            event.detail = hide(event.detail)
        else:
            event.exception, event.traceback = hide(event.exception), hide(event.traceback)

    def hide(self, text: str) -> str:
        """Encoders escape different characters, and JSON inside a string is escaped twice."""

        def hide_unescaped(found: re.Match[str]) -> str:
            plain = text_of(f'"{found[0]}"')
            if plain == found[0] or (hidden := self.hide(plain)) == plain:
                return found[0]
            return json.dumps(hidden, ensure_ascii=False)[1:-1]

        text = self._secrets.masked_in(text)
        return _BETWEEN_QUOTES.sub(hide_unescaped, text) if "\\" in text else text

    def _mask_at_keys(self, frame: Frame, note: Callable[[list[str]], None]) -> None:
        def in_form(field: re.Match[str]) -> str:
            if field[1].lower() not in self._keys:
                return field[0]
            note([field[2], unquote_plus(field[2])])
            return f"{field[1]}={MASK}"

        def value(source: str) -> str:
            note(strings_in(source))
            return f'"{MASK}"'

        def in_json(source: str) -> str:
            source = replace_members(source, self._keys, value)
            # JSON may stand inside a string too, as in a text block.
            return (
                replace_strings(source, lambda text: in_json(text) if '"' in text else text)
                if '\\"' in source
                else source
            )

        text = _text(frame)
        if (
            masked := _FORM_FIELD.sub(in_form, text) if _FORM_FIELD.match(text) else in_json(text)
        ) != text:
            frame.holding(as_sent(masked))
        frame.path = frame.path and _FORM_FIELD.sub(in_form, frame.path)
        for index, (name, sent) in enumerate(frame.headers or ()):
            if frame.headers and name.lower().removeprefix("mcp-param-") in self._keys:
                note([sent] * (MASK not in sent))
                frame.headers[index] = name, MASK


class _Secrets:
    """Finds any of many strings in one pass, in a time that does not grow with their number."""

    def __init__(self, secrets: set[str]) -> None:
        self._secrets = secrets - {MASK}
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        by_length: defaultdict[int, list[str]] = defaultdict(list)
        for secret in self._secrets:
            self._lengths[secret[:_SHORTEST_SECRET]].add(len(secret))
            by_length[min(16, len(secret) // 4 * 4)].append(secret)
        # A quick test: each leading character must occur at that position in some secret.
        starts = [
            "".join(
                f"[{re.escape(''.join(set(column)))}]"
                for column in zip(*(each[:length] for each in group), strict=True)
            )
            for length, group in by_length.items()
        ]
        self._may_start = re.compile("|".join(starts) or "(?!)")

    def masked_in(self, text: str) -> str:
        kept, end, position = [], 0, 0
        while found := self._may_start.search(text, position):
            start = found.start()
            lengths = self._lengths.get(text[start : start + _SHORTEST_SECRET], ())
            if length := max(
                (each for each in lengths if text[start : start + each] in self._secrets), default=0
            ):
                kept += [text[end:start], MASK]
                end = start + length
            position = max(end, start + 1)
        return "".join([*kept, text[end:]])


def _text(frame: Frame) -> str:
    return frame.text or frame.data.decode(errors="surrogateescape")


def _forms(secret: str) -> set[str]:
    """As it is, as a detail shortens it, in a header's base64 form, and in a URL."""
    raw = secret.encode(errors="backslashreplace")
    return {secret, secret[:79], base64.b64encode(raw).decode(), quote(raw, safe="")}

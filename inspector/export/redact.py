"""Masking what must not leave with an export. Frames are edited as bytes, so all else stays exact."""

import base64
import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from inspector.wire.lenient import replace_members, replace_strings, strings_in
from refserver.events.capture import MASK, mask_credentials
from refserver.events.types import Classification, Event, Frame
from refserver.protocol.text import as_sent

# The events of one exchange.
Group = list[Event]

# A shorter value is masked at its key alone: it would be found everywhere.
_SHORTEST_SECRET = 4
_LONGEST_SPELLED = 4000
_FORM_FIELD = re.compile(rb"(?:^|(?<=&))([\w.-]+)=([^&]*)")


def redact(groups: list[Group], keys: Iterable[str]) -> list[Group]:
    """Mask credentials, the values of these JSON keys and headers, and those values wherever they recur."""
    wanted = {key.lower() for key in keys}
    secrets: set[str] = set()
    events = [event for group in groups for event in group]
    for frame in (event for event in events if isinstance(event, Frame)):
        mask_credentials(frame)
        if wanted:
            frame.holding(_mask_keys(frame.data, wanted, secrets))
            named = [
                (name.lower().removeprefix("mcp-param-") in wanted, name, text) for name, text in frame.headers or ()
            ]
            secrets.update(text for is_wanted, _, text in named if is_wanted)
            frame.headers = frame.headers and [(name, MASK if is_wanted else text) for is_wanted, name, text in named]
    long_enough = {form for secret in secrets if len(secret) >= _SHORTEST_SECRET for form in _forms(secret)}
    if long_enough:
        pattern = re.compile("|".join(map(_however_escaped, sorted(long_enough, key=len, reverse=True))))
        for event in events:
            _mask_everywhere(event, pattern)
    return groups


def _forms(secret: str) -> set[str]:
    """As it is, as a detail shortens it, in a header's base64 form, and in a URL."""
    raw = secret.encode(errors="backslashreplace")
    return {secret, secret[:79], base64.b64encode(raw).decode(), quote(raw, safe="")}


def _however_escaped(secret: str) -> str:
    """Encoders escape different characters, and JSON inside a string is escaped twice."""

    def spellings(character: str) -> str:
        units = character.encode("utf-16-be", errors="surrogatepass").hex()
        long = "".join(rf"\\{{1,4}}u(?i:{units[at : at + 4]})" for at in range(0, len(units), 4))
        short = json.dumps(character)[2:-1] if character < " " else character
        return rf"(?:{long}|\\{{1,4}}{re.escape(short)}|{re.escape(character)})"

    return "".join(map(spellings, secret[:_LONGEST_SPELLED])) + re.escape(secret[_LONGEST_SPELLED:])


def _mask_everywhere(event: Event, pattern: re.Pattern[str]) -> None:
    if isinstance(event, Frame):
        event.holding(pattern.sub(MASK, event.data.decode(errors="surrogateescape")).encode(errors="surrogateescape"))
        event.headers = event.headers and [(name, pattern.sub(MASK, text)) for name, text in event.headers]
        event.path = event.path and pattern.sub(MASK, event.path)
        event.session = event.session and pattern.sub(MASK, event.session)
    elif isinstance(event, Classification):
        event.detail = pattern.sub(MASK, event.detail)
    else:
        event.exception, event.traceback = pattern.sub(MASK, event.exception), pattern.sub(MASK, event.traceback)


def _mask_keys(data: bytes, wanted: set[str], secrets: set[str]) -> bytes:
    if _FORM_FIELD.match(data):  # an OAuth exchange that passed through the tap
        return _FORM_FIELD.sub(lambda m: m[1] + b"=" + MASK.encode() if m[1].decode().lower() in wanted else m[0], data)

    def mask(value: str) -> str:
        secrets.update(strings_in(value))
        return json.dumps(MASK)

    def in_json(source: str) -> str:
        masked = replace_members(source, lambda key, depth: key.lower() in wanted, mask)
        # JSON may stand inside a string too, as in a text block.
        return replace_strings(masked, lambda text: in_json(text) if '"' in text else text)

    return as_sent(in_json(data.decode(errors="surrogateescape")))

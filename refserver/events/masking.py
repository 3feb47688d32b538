"""Keeping credentials out of a capture, and its messages exact.

Those in an HTTP head or a traceback are masked. A message that repeats a known credential keeps its
bytes, and is marked, so that whatever is made from the capture for others can mask it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from refserver.events.types import Classification, Event, Frame, Report
from refserver.protocol.credentials import (
    MASK,
    echoes_of,
    find_credentials,
    is_credential,
    is_surely_secret,
    mask_of,
)
from refserver.protocol.escaping import unescaped
from refserver.protocol.text import as_sent

# Of the credentials that requests have brought. Those of the process are never forgotten.
_MOST_REMEMBERED = 64
_HTTP2_PREFACE_LENGTH = 24

# An HTTP header: the name, the separator, and the value with its continuation lines.
_HEADER_LINE = re.compile(r"^([ \t]*+[\w-]++)([: \t]++)(.*+(?:\n[ \t].*+)*+)", re.MULTILINE)
_FORM_START = re.compile(r"\w+=")
# What no encoder escapes.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9]*")


def credentials_in(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The name and value of each credential in an environment, also inside a URL."""
    for name, value in variables.items():
        # A variable such as SSH_AUTH_SOCK holds the path of a file, which is not a secret.
        is_path = os.path.isabs(value) and os.path.exists(value)
        if is_credential(name) and not is_path:
            yield name, value
        for found in find_credentials(value):
            yield found.name, value[found.start : found.end]


class Credentials:
    """The credentials that one process knows."""

    def __init__(self) -> None:
        # Each value, with its longest part that looks the same however the value is escaped.
        self._lasting: dict[str, str] = {}
        self._recent: dict[str, str] = {}

        for name, value in credentials_in(os.environ):
            for echo in echoes_of(value, is_sure=is_surely_secret(name)):
                self.keep(echo)

    def keep(self, value: str) -> None:
        """Know this value for as long as the process runs."""
        self._lasting[value] = _longest_plain_run(value)

    def remember(self, name: str, value: str) -> str:
        """Know this value until newer ones replace it, and return its mask."""
        if value not in self._recent:
            for echo in echoes_of(value, is_sure=is_surely_secret(name)):
                self._recent[echo] = _longest_plain_run(echo)
            while len(self._recent) > _MOST_REMEMBERED:
                del self._recent[next(iter(self._recent))]
        return mask_of(value)

    def protect(self, event: Event) -> None:
        """Mask and mark the event, in place."""
        if isinstance(event, Classification):
            event.detail = self.without_credentials(event.detail)
        elif isinstance(event, Report):
            known = self._lasting | self._recent
            event.exception = _without(event.exception, known)
            event.traceback = _without(event.traceback, known)
        elif event.transport != "stdio":
            self.mask_head(event)

        if self._lasting or self._recent:
            event.secrets = self.echoed_in(_text_of(event)) or event.secrets

    def echoed_in(self, text: str) -> list[str]:
        """The known values that the text holds, perhaps escaped."""
        echoed = []
        plain_text = None

        for known in (self._lasting, self._recent):
            for value, plain_run in known.items():
                if plain_run not in text:
                    continue
                if value not in text:
                    plain_text = plain_text or unescaped(as_sent(text))
                    if unescaped(as_sent(value)) not in plain_text:
                        continue
                echoed.append(value)
        return echoed

    def without_credentials(self, text: str) -> str:
        """For a URL, a form, or a sentence of ours that may quote one."""
        pieces = []
        copied_until = 0
        for name, start, end in sorted(find_credentials(text), key=lambda found: found.start):
            if start >= copied_until:
                pieces += [text[copied_until:start], self.remember(name, text[start:end])]
                copied_until = end
        return _without("".join(pieces) + text[copied_until:], self._recent)

    def mask_head(self, frame: Frame) -> None:
        if frame.headers:
            frame.headers = [(name, self._mask_header(name, text)) for name, text in frame.headers]
        if frame.path:
            frame.path = self.without_credentials(frame.path)

        if frame.transport == "http" and frame.direction == "to-server" and not frame.method:
            # The request could not be parsed, so its head is in the body. Latin-1 maps each byte
            # to one character, so the bytes that are not masked stay the same.
            request = self._mask_unparsed_request(frame.data.decode("latin-1"))
            frame.holding(request.encode("latin-1"))
        elif frame.method == "POST" and frame.text and _FORM_START.match(frame.text):
            frame.text = self.without_credentials(frame.text)

    def _mask_header(self, name: str, value: str) -> str:
        # These headers repeat parts of the message, which stays exact.
        if name[:4].lower() == "mcp-":
            return MASK if is_credential(name) else value

        if is_credential(name):
            return self.remember(name, value)
        return self.without_credentials(value)

    def _mask_unparsed_request(self, text: str) -> str:
        if text.startswith("PRI * HTTP/2"):
            # HTTP/2 headers are compressed and cannot be searched, so keep only the preface.
            return text[:_HTTP2_PREFACE_LENGTH]

        def mask_line(line: re.Match[str]) -> str:
            name, separator, value = line.groups()
            if not is_credential(name):
                return line[0]
            return name + separator + self.remember(name, value.strip())

        return self.without_credentials(_HEADER_LINE.sub(mask_line, text))


def _without(text: str, values: Iterable[str]) -> str:
    for value in values:
        if value in text:
            text = text.replace(value, mask_of(value))
    return text


def _longest_plain_run(value: str) -> str:
    runs: list[str] = _PLAIN_RUN.findall(value)
    return max(runs, key=len)


def _text_of(event: Event) -> str:
    if isinstance(event, Report):
        return f"{event.exception}\n{event.traceback}"
    if isinstance(event, Classification):
        return event.detail
    return event.text or event.data.decode(errors="surrogateescape")

"""The masker. It first learns the secrets, and then masks them wherever they recur.

It masks values, and never structure. So a secret that is an ordinary word, such as the password
`string`, stays where it is a key, a type or a method.
"""

import os
import re
from collections.abc import Iterable
from typing import Any

from inspector.masking import discovery
from inspector.masking.discovery import Secret, is_like_json
from inspector.masking.masks import NUMBER_TAG, MaskFor, VariableMasks, plain_mask
from inspector.masking.names import SecretNames
from inspector.masking.places import Value, values_in
from inspector.masking.search import Hit, Search
from inspector.traffic.events import Classification, Event, Frame, Report
from inspector.values.lenient import dumps, loads
from refserver.events.masking import Credentials
from refserver.protocol.credentials import MASK
from refserver.protocol.text import as_sent

# What could also be a word, a date or a number of the protocol's own.
_ORDINARY = re.compile(r"[A-Za-z_/.$-]{1,40}|[\d.-]{1,10}")

_STRUCTURAL_HEADERS = (
    "accept",
    "content-length",
    "content-type",
    "host",
    "mcp-method",
    "mcp-protocol-version",
)
_PARAM_HEADER = "mcp-param-"
_MASKED_FIELD = re.compile(rf"(?<=[?&])([\w.-]++)=({re.escape(MASK)}(?:~\w{{6}})?)(?=&|$)")


class Masker:
    """Knows secrets, and masks them.

    Args:
        keys: More names of secrets, from `--redact`.
        is_exact: Mask nothing but those keys.
        mask_for: Gives the text that replaces a secret.
    """

    def __init__(
        self, keys: Iterable[str] = (), *, is_exact: bool = False, mask_for: MaskFor = plain_mask
    ) -> None:
        self._names = SecretNames(keys, only_keys=is_exact)
        self._is_exact = is_exact
        self._mask_for = mask_for

        # By lead and value.
        self._secrets: dict[tuple[str, str], Secret] = {}
        self._search: Search | None = None
        self._has_secret_in_a_message = False
        # For the HTTP heads of a capture that is older than the rule which masks them.
        self._credentials = Credentials()

    # Learning.

    @property
    def secrets(self) -> list[Secret]:
        return list(self._secrets.values())

    def learn(self, secrets: Iterable[Secret]) -> "Masker":
        """Take the secrets of a configuration, which messages may repeat."""
        if not self._is_exact:
            self._add(secrets)
        return self

    def learn_environment(self) -> "Masker":
        return self.learn(discovery.in_variables(os.environ))

    def learn_command(self, words: Iterable[str]) -> "Masker":
        return self.learn(discovery.in_command(words, self._names))

    def learn_text(self, text: str) -> "Masker":
        """The text may be JSON, a log, or a sentence."""
        self._add(discovery.in_message(text, self._names))
        return self

    def learn_sign_in_body(self, text: str) -> "Masker":
        self._add(discovery.in_sign_in_body(text, self._names))
        return self

    def learn_events(self, events: Iterable[Event]) -> "Masker":
        for event in events:
            self.learn_event(event)
        return self

    def learn_event(self, event: Event) -> None:
        self.learn(Secret("echo", value) for value in event.secrets or ())

        if isinstance(event, Report):
            self.learn_text(f"{event.exception}\n{event.traceback}")
        elif isinstance(event, Frame) and event.transport == "http-other":
            self.learn_sign_in_body(_text_of(event))
        elif isinstance(event, Frame):
            self._learn_head(event)
            count = len(self._secrets)
            self.learn_text(_text_of(event))
            self._has_secret_in_a_message |= len(self._secrets) > count

    def _learn_head(self, frame: Frame) -> None:
        if frame.path:
            self.learn(discovery.in_path(frame.path))
            self.learn_text(frame.path)
        if frame.command:
            self.learn(discovery.in_url_paths(frame.command))

        for name, value in frame.headers or ():
            if _key_of_header(name) in self._names:
                self._add(discovery.named(name, value, "", is_sure=self._names.is_sure(name)))

    def _add(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            key = secret.lead, secret.value
            known = self._secrets.get(key)
            if known is None:
                self._search = None
            if known is None or known.name == "echo":
                self._secrets[key] = secret

    # Masking. Each method returns its input unchanged if that has no secret.

    def text(self, text: str) -> str:
        return self._replaced(text, self._hits_in(text))

    def command(self, words: Iterable[str]) -> list[str]:
        """It learns the secrets of the command first."""
        words = list(words)
        self.learn_command(words)

        masked = []
        for previous, word in zip(["", *words], words, strict=False):
            if discovery.is_credential_flag(previous) and not word.startswith("--"):
                masked.append(self._mask_for(Secret(previous, word)))
            else:
                masked.append(self._argument(word))
        return masked

    def _argument(self, word: str) -> str:
        """With the password `postgres`, the program `postgres` keeps its name."""
        is_one_word = not set(word) & set("=:@ ")
        return self._without_distinctive(word) if is_one_word else self.text(word)

    def value(self, value: Any) -> Any:
        """For a message that has been parsed."""
        source = dumps(value).decode(errors="surrogateescape")
        masked = self.message(source)
        return value if masked == source else loads(masked)

    def message(self, source: str) -> str:
        """All that is not masked keeps its spelling."""
        if not is_like_json(source):
            return self.text(source)

        has_state = self._has_secret_in_a_message and "requestState" in source
        if not has_state and not self._names.may_be_in(source) and not self._hits_in(source):
            return source

        pieces = []
        copied_until = 0
        for value in values_in(source, self._names):
            pieces += [source[copied_until : value.start], self._masked_value(value)]
            copied_until = value.start + len(value.token)
        masked = "".join(pieces) + source[copied_until:]

        # In broken JSON, a secret may span several tokens.
        return self._without_distinctive(masked)

    def _masked_value(self, value: Value) -> str:
        # The state of a round may carry the user's answers, in any encoding.
        is_state = value.key == "requestState" and self._has_secret_in_a_message
        if value.secret_name or (is_state and value.is_string):
            mask = self._mask_for(Secret(value.secret_name or value.key, value.text))
            return self._as_json(mask, value)

        if value.is_structure:
            return value.token
        if value.is_string:
            return self.text(value.token)

        secret = self._secrets.get(("", value.token))
        return self._as_json(self._mask_for(secret), value) if secret else value.token

    def _as_json(self, mask: str, value: Value) -> str:
        is_tagged = not value.is_string and isinstance(self._mask_for, VariableMasks)
        return dumps(mask + NUMBER_TAG if is_tagged else mask).decode(errors="surrogateescape")

    def event(self, event: Event) -> None:
        """Mask it in place."""
        if isinstance(event, Frame):
            self._mask_frame(event)
        elif isinstance(event, Classification):
            event.detail = self.text(self._credentials.without_credentials(event.detail))
        else:
            event.exception = self.text(event.exception)
            event.traceback = self.text(event.traceback)

        if not self._is_exact:
            event.secrets = None
        elif event.secrets:
            event.secrets = [value for value in event.secrets if self.text(value) == value]

    def _mask_frame(self, frame: Frame) -> None:
        self._credentials.mask_head(frame)
        before = (frame.text, frame.base64, frame.headers)

        text = _text_of(frame)
        masked = self.message(text)
        if masked != text:
            frame.holding(as_sent(masked))

        if frame.headers:
            frame.headers = [(name, self._header(name, value)) for name, value in frame.headers]
        frame.masked |= before != (frame.text, frame.base64, frame.headers)

        frame.path = frame.path and _MASKED_FIELD.sub(self._field, self.text(frame.path))
        frame.command = frame.command and self.text(frame.command)
        frame.session = frame.session and self._without_distinctive(frame.session)
        frame.event_id = frame.event_id and self._without_distinctive(frame.event_id)

    def _field(self, field: re.Match[str]) -> str:
        """The capture has masked it. A script still needs its name."""
        name, mask = field.groups()
        return f"{name}={self._mask_for(Secret(name, mask))}"

    def _header(self, name: str, value: str) -> str:
        if _key_of_header(name) in self._names or value.startswith(MASK):
            return self._mask_for(Secret(name, value))

        is_plain_name = name.lower() == "mcp-name" and ":" not in value
        if is_plain_name or name.lower() in _STRUCTURAL_HEADERS:
            return self._without_distinctive(value)
        return self.text(value)

    def _without_distinctive(self, text: str) -> str:
        """Mask only the secrets that cannot be a part of the structure."""
        return self._replaced(text, list(filter(_is_distinctive, self._hits_in(text))))

    def _hits_in(self, text: str) -> list[Hit]:
        if not self._secrets:
            return []
        self._search = self._search or Search(self._secrets.values())
        return self._search.hits_in(as_sent(text))

    def _replaced(self, text: str, hits: list[Hit]) -> str:
        if not hits:
            return text

        data = as_sent(text)
        pieces = []
        copied_until = 0
        for start, end, secret in hits:
            pieces += [data[copied_until:start], self._mask_for(secret).encode()]
            copied_until = end
        pieces.append(data[copied_until:])
        return b"".join(pieces).decode(errors="surrogateescape")


def masked_command(words: Iterable[str]) -> list[str]:
    return Masker().command(words)


def _is_distinctive(hit: Hit) -> bool:
    return not hit.secret.lead and not _ORDINARY.fullmatch(hit.secret.value)


def _key_of_header(name: str) -> str:
    """A header such as Mcp-Param-Password repeats the argument `password`."""
    return name[len(_PARAM_HEADER) :] if name.lower().startswith(_PARAM_HEADER) else name


def _text_of(frame: Frame) -> str:
    return frame.text or frame.data.decode(errors="surrogateescape")

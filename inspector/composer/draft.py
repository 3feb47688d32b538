"""A request as the composer shows it: a head and a body, both as text that maps to exact bytes."""

from dataclasses import dataclass

from inspector.client.sent import Outgoing
from inspector.wire import placeholders
from inspector.wire.escapes import to_bytes, to_text
from inspector.wire.layout import compact, indented
from inspector.wire.lenient import dumps
from refserver.events.types import Frame
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

_FILLED_IN = ("host", "content-length", "mcp-session-id", "transfer-encoding")


@dataclass(frozen=True)
class Draft:
    # A line of method and path, then a line for each header.
    head: str
    body: str
    newline: bool = True
    end_input: bool = False
    is_compact: bool = True

    @property
    def data(self) -> bytes:
        return placeholders.fill_repeats(compact(self.body) if self.is_compact else self.body)

    def outgoing(self, is_http: bool) -> Outgoing:
        """Raises ValueError, naming the line, if the head is none."""
        body = self.data
        if not is_http:
            return Outgoing(body, newline=self.newline, end_input=self.end_input)
        first, *lines = [line for line in self.head.split("\n") if line.strip()] or [""]
        method, _, path = first.strip().partition(" ")
        if not path or method.endswith(":"):
            raise ValueError(
                "the first line of the headers must be a method and a path, such as POST /mcp"
            )
        pairs = []
        for line in lines:
            name, colon, value = line.partition(":")
            if not colon:
                raise ValueError(f"this header has no colon: {line}")
            pairs.append((_raw(name), _raw(value.removeprefix(" "))))
        return Outgoing(body, pairs, _raw(method), _raw(path), end_input=self.end_input)


def _raw(text: str) -> str:
    return to_bytes(text).decode("latin-1")


def body_text(data: bytes) -> str:
    return to_text(data).replace("${repeat:", "$\\x7brepeat:")


def message_text(message: Json) -> str:
    """Indent, but keep rarely edited parts on one line, so that the arguments stay in view."""
    [(key, inner)] = [pair for pair in message.items() if pair[0] in ("params", "result")] or [
        ("", None)
    ]
    opening = indented({name: value for name, value in message.items() if name != key}, None)
    if not isinstance(inner, dict):
        return body_text(opening.encode())
    members = [
        f"{indented(name)}: {indented(value, None if name == '_meta' else 2)}"
        for name, value in inner.items()
    ]
    lines = ",\n".join(members).replace("\n", "\n  ")
    return body_text(f'{opening[:-1]}, "{key}": {{\n  {lines}\n}}}}'.encode())


def draft_with_arguments(message: Json, arguments: str) -> Draft:
    """The message has null for its arguments. They are put in exactly as the browser sends them."""
    typed = as_sent(compact(arguments.strip()))
    exact = dumps(message).replace(b'"arguments":null', b'"arguments":' + typed, 1)

    lines = body_text(as_sent(arguments.strip())).replace("\n", "\n  ")
    readable = Draft(
        "", message_text(message).replace('"arguments": null', f'"arguments": {lines}', 1)
    )
    return readable if readable.data == exact else Draft("", body_text(exact), is_compact=False)


def changes_to_resend(frame: Frame, defaults: Headers) -> dict[str, str | None]:
    """What turns the default headers into those that the frame had."""
    if frame.transport != "http" or not frame.headers:
        return {}
    removed = {
        name: None for name, _ in defaults if name.lower() not in (*_FILLED_IN, "authorization")
    }
    return {
        **removed,
        **{
            name: value
            for name, value in frame.headers
            if name.lower() not in _FILLED_IN and MASK not in value
        },
    }


def header_line(name: str, value: str) -> str:
    return to_text(f"{name}: {value}".encode("latin-1", errors="backslashreplace"), multiline=False)


def refill(head: str, before: Headers, now: Headers) -> str:
    """Bring the filled-in headers up to date. One that the user has changed or removed stays so."""
    old, new = (
        {name.lower(): header_line(name, value) for name, value in each} for each in (before, now)
    )
    lines = []
    for line in head.split("\n"):
        name = line.partition(":")[0].lower()
        if old.get(name) != line:
            lines.append(line)
        elif name in new:
            lines.append(new[name])
    named = {line.partition(":")[0].lower() for line in lines}
    return "\n".join(
        lines + [line for name, line in new.items() if name not in old and name not in named]
    )

"""A request as the composer shows it: a head and a body, both as text that maps to exact bytes."""

from dataclasses import dataclass

from inspector.client.sent import Outgoing
from inspector.traffic.events import Frame
from inspector.traffic.requests import with_arguments
from inspector.values import placeholders
from inspector.values.escapes import to_bytes, to_text
from inspector.values.layout import compact, indented
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

# Headers that belong to one connection, and so are never copied from a captured frame.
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
        text = compact(self.body) if self.is_compact else self.body
        return placeholders.fill_repeats(text)

    def outgoing(self, is_http: bool) -> Outgoing:
        """Raises ValueError, naming the line, if the head is malformed."""
        body = self.data
        if not is_http:
            return Outgoing(body, newline=self.newline, end_input=self.end_input)

        lines = [line for line in self.head.split("\n") if line.strip()]
        method, path = _parse_request_line(lines[0] if lines else "")
        headers = [_parse_header(line) for line in lines[1:]]
        return Outgoing(body, headers, _raw(method), _raw(path), end_input=self.end_input)


def _parse_request_line(line: str) -> tuple[str, str]:
    method, _, path = line.strip().partition(" ")
    if not path or method.endswith(":"):
        raise ValueError(
            "the first line of the headers must be a method and a path, such as POST /mcp"
        )
    return method, path


def _parse_header(line: str) -> tuple[str, str]:
    name, colon, value = line.partition(":")
    if not colon:
        raise ValueError(f"this header has no colon: {line}")
    return _raw(name), _raw(value.removeprefix(" "))


def _raw(text: str) -> str:
    """The bytes that the text stands for, as one character for each byte."""
    return to_bytes(text).decode("latin-1")


# The body.


def body_text(data: bytes) -> str:
    """A `${repeat:` in the bytes is escaped, so that it is sent again as it is."""
    return to_text(data).replace("${repeat:", "$\\x7brepeat:")


def message_text(message: Json, arguments: str | None = None) -> str:
    """Indent, but keep rarely edited parts on one line, so that the arguments stay in view.

    `arguments` is the text to show for that member of the params.
    """
    main_key = next((key for key in message if key in ("params", "result")), "")
    others = {key: value for key, value in message.items() if key != main_key}
    first_line = indented(others, None)

    if not main_key or not isinstance(message[main_key], dict):
        return body_text(first_line.encode())

    members = []
    for name, value in message[main_key].items():
        indent = None if name == "_meta" else 2
        is_typed = name == "arguments" and arguments is not None
        members.append(f"{indented(name)}: {arguments if is_typed else indented(value, indent)}")
    lines = ",\n".join(members).replace("\n", "\n  ")

    opening = first_line.removesuffix("}")
    text = f'{opening}, "{main_key}": {{\n  {lines}\n}}}}'
    return body_text(as_sent(text))


def draft_with_arguments(message: Json, arguments: str) -> Draft:
    """The arguments are put in exactly as the browser sends them."""
    arguments = arguments.strip()

    typed = as_sent(compact(arguments))
    exact = with_arguments(message, typed)

    readable = Draft("", message_text(message, arguments))
    if readable.data == exact:
        return readable
    return Draft("", body_text(exact), is_compact=False)


# The head.


def changes_to_resend(frame: Frame, defaults: Headers) -> dict[str, str | None]:
    """What turns the default headers into those that the frame had. None removes a header."""
    if frame.transport != "http" or not frame.headers:
        return {}

    # A mask is never sent. The default takes its place, if there is one.
    masked = [name.lower() for name, value in frame.headers if MASK in value]

    changes: dict[str, str | None] = {}
    for name, _ in defaults:
        if name.lower() not in (*_FILLED_IN, *masked, "authorization"):
            changes[name] = None

    for name, value in frame.headers:
        if name.lower() not in _FILLED_IN and MASK not in value:
            changes[name] = value
    return changes


def header_line(name: str, value: str) -> str:
    line = f"{name}: {value}".encode("latin-1", errors="backslashreplace")
    return to_text(line, multiline=False)


def refill(head: str, before: Headers, now: Headers) -> str:
    """Bring the filled-in headers up to date. One that the user has changed or removed stays so."""
    old = _lines_by_name(before)
    new = _lines_by_name(now)

    lines = []
    for line in head.split("\n"):
        name = _name_in(line)
        is_the_users = old.get(name) != line
        if is_the_users:
            lines.append(line)
        elif name in new:
            lines.append(new[name])

    present = {_name_in(line) for line in lines}
    added = [line for name, line in new.items() if name not in old and name not in present]
    return "\n".join(lines + added)


def _lines_by_name(headers: Headers) -> dict[str, str]:
    return {name.lower(): header_line(name, value) for name, value in headers}


def _name_in(line: str) -> str:
    return line.partition(":")[0].lower()

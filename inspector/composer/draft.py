"""A request as the composer shows it: a head and a body, both as text that maps to exact bytes."""

from dataclasses import dataclass

from inspector.client.links import Outgoing
from inspector.probe import catalogue
from inspector.wire.escapes import to_bytes, to_text
from refserver.protocol.headers import Headers


@dataclass(frozen=True)
class Draft:
    # A line of method and path, then a line for each header.
    head: str
    body: str
    newline: bool = True
    end_input: bool = False

    def outgoing(self, is_http: bool) -> Outgoing:
        """Raises ValueError, naming the line, if the head is none."""
        body = catalogue.fill_repeats(self.body)
        if not is_http:
            return Outgoing(body, newline=self.newline, end_input=self.end_input)
        first, *lines = [line for line in self.head.split("\n") if line.strip()] or [""]
        method, _, path = first.strip().partition(" ")
        if not path or method.endswith(":"):
            raise ValueError("the first line of the headers must be a method and a path, such as POST /mcp")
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


def header_line(name: str, value: str) -> str:
    return to_text(f"{name}: {value}".encode("latin-1", errors="backslashreplace"), multiline=False)


def refill(head: str, before: Headers, now: Headers) -> str:
    """Bring the filled-in headers up to date. One that the user has changed or removed stays so."""
    old, new = ({name.lower(): header_line(name, value) for name, value in each} for each in (before, now))
    lines = []
    for line in head.split("\n"):
        name = line.partition(":")[0].lower()
        if old.get(name) != line:
            lines.append(line)
        elif name in new:
            lines.append(new[name])
    named = {line.partition(":")[0].lower() for line in lines}
    return "\n".join(lines + [line for name, line in new.items() if name not in old and name not in named])

"""A POSIX shell script that sends the same bytes. All captured text is quoted."""

import re
import shlex
from collections.abc import Iterator

from inspector.checks.checker import OTHER_HTTP
from inspector.export.selection import Group, Selection
from inspector.wire.lenient import dig, loads
from inspector.wire.requests import protocol_headers
from refserver.events.types import Classification, Frame
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK

_DEFAULT_SERVER = "http://127.0.0.1:8000"
_AUTHORITY = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_CURLS_OWN = ("accept", "content-type", "user-agent")
_LEFT_TO_CURL = ("content-length", "transfer-encoding", "connection", "accept-encoding", "expect")


def as_script(selection: Selection) -> Iterator[str]:
    def requests() -> Iterator[tuple[Frame, Group]]:
        for group in selection.groups():
            if isinstance(group[0], Frame) and group[0].direction == "to-server":
                yield group[0], group

    allowed = (frame for frame, group in requests() if not _has(group, "host-forbidden"))
    hosts = (
        (frame.scheme == "https", headers.combine(frame.headers or []).get("host", ""))
        for frame in allowed
    )
    server = next(
        (f"http{'s' * is_tls}://{host}" for is_tls, host in hosts if _AUTHORITY.fullmatch(host)),
        _DEFAULT_SERVER,
    )
    lines = [
        "#!/bin/sh",
        "# Sends the captured requests again, byte for byte. "
        "Set MCP_SERVER to send them elsewhere.",
        f"server=${{MCP_SERVER:-{shlex.quote(server)}}}",
        "server=${server%/mcp}",
    ]
    yield "\n".join(lines) + "\n"
    sessions: dict[str, str] = {}
    for frame, group in requests():
        yield "".join(f"\n{line}" for line in _command(frame, group, sessions)) + "\n"
    yield "wait\n"


def _has(group: Group, class_name: str) -> bool:
    return any(isinstance(event, Classification) and event.name == class_name for event in group)


def _printf(data: bytes) -> str:
    """Octal escapes are the one way that every shell has to write any byte."""
    spelled = re.sub(rb"[^ -~]|[\\%']|^-", lambda match: b"\\%03o" % match[0][0], data).decode()
    return f"printf '{spelled}'"


def _word(text: str) -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)
    return f'"$({_printf(text.encode("latin-1", errors="backslashreplace"))})"'


def _command(frame: Frame, group: Group, sessions: dict[str, str]) -> list[str]:
    if (
        frame.size
        or _has(group, "frame-too-large")
        or (frame.transport == "http" and not frame.method)
    ):
        return ["# Left out: the capture holds only a part of this request, or it was not HTTP."]
    frames = [event for event in group if isinstance(event, Frame)]
    session = (
        next((each.session for each in frames if each.session), None) or frame.connection or ""
    )
    is_http = frame.transport in ("http", OTHER_HTTP)
    notes = (
        []
        if is_http
        else ["# This was not captured on Streamable HTTP, so the usual headers are added."]
    )
    sent = (frame.headers or []) if is_http else _default_headers(frame, session)
    path = frame.path if is_http and frame.path and frame.path.startswith("/") else "/mcp"
    is_stream = frame.method == "GET" or dig(loads(frame.data), "method") == "subscriptions/listen"
    words = [
        "curl -sS -i -g -N --path-as-is" + " --max-time 5" * (is_stream or _has(group, "cancelled"))
    ]
    words[0] += f' -X {_word(frame.method or "POST")} "$server"{_word(path)}'
    for name, value in sent:
        if name.lower() == headers.SESSION and value in sessions:
            words.append(f'-H "Mcp-Session-Id: ${sessions[value]}"')
        elif value.startswith(MASK):
            notes.append("# A masked header is left out: add your own credentials.")
        elif name.lower() not in _LEFT_TO_CURL and (
            name.lower() != "host" or _has(group, "host-forbidden")
        ):
            # A leading @ would make curl read the headers from a file.
            words.append(
                f"-H {_word(f'{name}: {value}'.lstrip('@') if value else f'{name};'.lstrip('@'))}"
            )
    words += [f"-H '{name}:'" for name in _CURLS_OWN if name not in headers.combine(sent)]
    if frame.data or frame.method in ("POST", None):
        words[0] = f"{_printf(frame.data)} |\n  {words[0]}"
        words.append("--data-binary @-")
    command = " \\\n    ".join(words)
    if dig(loads(frame.data), "method") == "initialize":
        variable = sessions[session] = f"session{len(sessions) + 1}"
        find_id = "tr -d '\\r' | sed -n 's/^[Mm][Cc][Pp]-[Ss]ession-[Ii][Dd]: *//p'"
        return [
            *notes,
            f"response=$({command})",
            "printf '%s\\n' \"$response\"",
            f"{variable}=$(printf '%s\\n' \"$response\" | {find_id})",
        ]
    asks = any(
        dig(loads(each.data), "method") and dig(loads(each.data), "id") is not None
        for each in frames[1:]
    )
    # A later command responds to or cancels this one, so it must not wait.
    return [
        *notes,
        command + (" &\nsleep 1" if asks or is_stream or _has(group, "cancelled") else "\necho"),
    ]


def _default_headers(frame: Frame, session: str) -> list[tuple[str, str]]:
    default = (revisions.MODERN if frame.era == "modern" else revisions.LEGACY)[0]
    return protocol_headers(
        frame.data, frame.revision if frame.revision in revisions.ALL else default, session
    )

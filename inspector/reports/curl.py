"""A POSIX shell script that sends the same bytes. All captured text is quoted."""

import re
import shlex
from collections.abc import Iterator

from inspector.masking.masks import ANY_MASK, NUMBER_TAG, variable_in
from inspector.reports.selection import Group, Selection
from inspector.traffic.events import OTHER_HTTP, Classification, Frame
from inspector.traffic.requests import protocol_headers
from inspector.values.lenient import dig, loads
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers

_DEFAULT_SERVER = "http://127.0.0.1:8000"
_AUTHORITY = re.compile(r"[\w.:\[\]-]+", re.ASCII)
_NEEDS_AN_ESCAPE = re.compile(rb"[^ -~]|[\\%']|^-")

# curl adds these headers unless it is told not to.
_CURL_DEFAULTS = ("accept", "content-type", "user-agent")
_LEFT_TO_CURL = ("content-length", "transfer-encoding", "connection", "accept-encoding", "expect")

_FIND_SESSION_ID = "tr -d '\\r' | sed -n 's/^[Mm][Cc][Pp]-[Ss]ession-[Ii][Dd]: *//p'"

# A shell function that escapes its argument for the inside of a JSON string.
_AS_JSON = r"""as_json() {
  printf '%s\n' "$1" | sed -e 's/[\\"]/\\&/g' -e '$!s/$/\\n/' | tr -d '\n'
}
"""

# The name of the shell variable that holds each captured session's new id.
_SessionVariables = dict[str, str]


def as_script(selection: Selection) -> Iterator[str]:
    server = shlex.quote(_server_of(selection))
    yield (
        "#!/bin/sh\n"
        "# Sends the captured requests again, byte for byte. "
        "Set MCP_SERVER to send them elsewhere.\n"
        f"server=${{MCP_SERVER:-{server}}}\n"
        "server=${server%/mcp}\n"
    )

    yield _secrets_needed(selection)

    variables: _SessionVariables = {}
    for frame, group in _requests(selection):
        lines = _lines_for(frame, group, variables)
        yield "\n" + "\n".join(lines) + "\n"

    yield "wait\n"


def _secrets_needed(selection: Selection) -> str:
    """Stop the script before it sends anything, if the value of a mask has not been given."""
    needed: dict[str, None] = {}
    for frame, group in _requests(selection):
        if not _why_left_out(frame, group):
            masks = ANY_MASK.finditer(f"{frame.path} {frame.data.decode('latin-1')}")
            needed.update(dict.fromkeys(map(variable_in, masks)))

    lines = [f': "${{{name}:?set it to the value that was masked}}"\n' for name in needed]
    return "".join([*lines, _AS_JSON]) if needed else ""


def _requests(selection: Selection) -> Iterator[tuple[Frame, Group]]:
    for group in selection.groups():
        first = group[0]
        if isinstance(first, Frame) and first.direction == "to-server":
            yield first, group


def _server_of(selection: Selection) -> str:
    """The origin of the first request with a Host that the server accepted."""
    for frame, group in _requests(selection):
        if _has_class(group, "host-forbidden"):
            continue

        host = headers.combine(frame.headers or []).get("host", "")
        if _AUTHORITY.fullmatch(host):
            scheme = "https" if frame.scheme == "https" else "http"
            return f"{scheme}://{host}"
    return _DEFAULT_SERVER


def _has_class(group: Group, class_name: str) -> bool:
    return any(isinstance(event, Classification) and event.name == class_name for event in group)


# One request.


def _why_left_out(frame: Frame, group: Group) -> str | None:
    is_partial = frame.size or _has_class(group, "frame-too-large")
    is_malformed_http = frame.transport == "http" and not frame.method
    if is_partial or is_malformed_http:
        return "the capture holds only a part of this request, or it was not HTTP"
    if frame.transport == OTHER_HTTP and MASK in f"{frame.path} {frame.text}":
        return "this step of a sign-in has a code or a token, which works only once"
    return None


def _lines_for(frame: Frame, group: Group, variables: _SessionVariables) -> list[str]:
    why_left_out = _why_left_out(frame, group)
    if why_left_out:
        return [f"# Left out: {why_left_out}."]

    frames = [event for event in group if isinstance(event, Frame)]
    session = _session_of(frames)

    comments = []
    if _is_http(frame):
        sent_headers = frame.headers or []
    else:
        sent_headers = _default_headers(frame, session)
        comments.append(
            "# This was not captured on Streamable HTTP, so the usual headers are added."
        )

    keeps_host = _has_class(group, "host-forbidden")
    options, header_comments = _header_options(sent_headers, variables, keeps_host=keeps_host)
    comments += header_comments

    method = dig(loads(frame.data), "method")
    is_stream = frame.method == "GET" or method == "subscriptions/listen"
    may_never_end = is_stream or _has_class(group, "cancelled")
    command = _curl_command(frame, options, has_time_limit=may_never_end)

    if method == "initialize":
        variable = f"session{len(variables) + 1}"
        variables[session] = variable
        return [
            *comments,
            f"response=$({command})",
            "printf '%s\\n' \"$response\"",
            f"{variable}=$(printf '%s\\n' \"$response\" | {_FIND_SESSION_ID})",
        ]

    # A later command responds to or cancels this one, so it runs in the background.
    if may_never_end or any(_holds_request(later) for later in frames[1:]):
        return [*comments, f"{command} &", "sleep 1"]
    return [*comments, command, "echo"]


def _is_http(frame: Frame) -> bool:
    return frame.transport in ("http", OTHER_HTTP)


def _session_of(frames: list[Frame]) -> str:
    for frame in frames:
        if frame.session:
            return frame.session
    return frames[0].connection or ""


def _holds_request(frame: Frame) -> bool:
    message = loads(frame.data)
    return bool(dig(message, "method")) and dig(message, "id") is not None


def _default_headers(frame: Frame, session: str) -> Headers:
    if frame.revision in revisions.ALL:
        revision = frame.revision
    elif frame.era == "modern":
        revision = revisions.MODERN[0]
    else:
        revision = revisions.LEGACY[0]
    return protocol_headers(frame.data, revision, session)


def _header_options(
    sent_headers: Headers, variables: _SessionVariables, *, keeps_host: bool
) -> tuple[list[str], list[str]]:
    """Returns curl's options, and a comment for each masked header."""
    left_out = _LEFT_TO_CURL if keeps_host else (*_LEFT_TO_CURL, "host")
    options = []
    comments = []

    for name, value in sent_headers:
        if name.lower() == headers.SESSION and value in variables:
            options.append(f'-H "Mcp-Session-Id: ${variables[value]}"')
        elif name.lower() in left_out:
            continue
        elif mask := ANY_MASK.search(value):
            variable = variable_in(mask)
            comments.append(f"# A masked header is sent only if {variable} is set.")
            options.append(f"${{{variable}:+{_header_option(name, value)}}}")
        else:
            options.append(_header_option(name, value))

    present = headers.combine(sent_headers)
    options += [f"-H '{name}:'" for name in _CURL_DEFAULTS if name not in present]
    return options, comments


def _header_option(name: str, value: str) -> str:
    # To curl, `Name;` is an empty header, and `Name:` is no header at all.
    header = f"{name}: {value}" if value else f"{name};"
    # A leading @ would make curl read the headers from a file.
    header = header.lstrip("@")
    return f"-H {_quoted(header)}"


def _curl_command(frame: Frame, options: list[str], *, has_time_limit: bool) -> str:
    path = "/mcp"
    if _is_http(frame) and frame.path and frame.path.startswith("/"):
        path = frame.path

    start = "curl -sS -i -g -N --path-as-is"
    if has_time_limit:
        start += " --max-time 5"
    start += f' -X {_quoted(frame.method or "POST")} "$server"{_quoted(path)}'

    has_body = frame.data or frame.method in ("POST", None)
    if has_body:
        start = f"{_printf(frame.data)} |\n  {start}"
        options = [*options, "--data-binary @-"]

    return " \\\n    ".join([start, *options])


# Quoting for the shell.


def _printf(data: bytes) -> str:
    """A command that prints the bytes. Octal escapes are the only kind that every shell has."""
    escaped = _NEEDS_AN_ESCAPE.sub(lambda found: b"\\%03o" % ord(found[0]), data).decode()

    arguments = [f'"$(as_json "${variable_in(mask)}")"' for mask in ANY_MASK.finditer(escaped)]
    without_masks = ANY_MASK.sub("%s", escaped).replace(f'"%s{NUMBER_TAG}"', "%s")
    return " ".join([f"printf '{without_masks}'", *arguments])


def _quoted(text: str) -> str:
    """One word for the shell, with a variable in the place of each mask."""
    pieces = []
    copied_until = 0
    for mask in ANY_MASK.finditer(text):
        pieces += [_literal(text[copied_until : mask.start()]), f'"${variable_in(mask)}"']
        copied_until = mask.end()
    return "".join([*pieces, _literal(text[copied_until:])])


def _literal(text: str) -> str:
    if text.isascii() and text.isprintable():
        return shlex.quote(text)

    data = text.encode("latin-1", errors="backslashreplace")
    return f'"$({_printf(data)})"'

"""Wire cases as data. The built-in ones are in cases/, and docs/probe.md describes the format."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector.client.client import Client
from inspector.client.sent import Outgoing
from inspector.probe.expectation import Expectation
from inspector.wire.escapes import to_bytes
from inspector.wire.lenient import dig, dumps, read_json_with_comments
from inspector.wire.requests import CLIENT_INFO, envelope_for, override
from refserver.protocol import revisions
from refserver.protocol.errors import CLASSES
from refserver.protocol.revisions import Era

FORMAT_VERSION = 1

# The tools that a case may call, and what they are on refserver: a name, and the argument that matters.
Tools = Mapping[str, tuple[str, str]]
OWN_TOOLS: Tools = {
    "echo": ("echo", "text"),
    "slow": ("sleep", "seconds"),
    "ask": ("ask", ""),
    "crash": ("crash", ""),
    "fail": ("fail", ""),
    "unencodable": ("unencodable", "kind"),
}

# One or two of each kind of fault, for `--quick`.
QUICK = [
    "a-key-in-params",
    "a-key-in-tool-call",
    "json-cut-short",
    "shape-empty-object",
    "shape-no-params",
    "method-unknown",
    "method-unknown-legacy",
    "id-zero",
    "id-digits-as-string",
    "notification-unknown",
    "c-meta-string",
    "c-meta-string-in-tool-call",
    "b-echo-surrogate",
    "tool-echo",
    "tool-unknown",
    "framing-two-lines",
    "envelope-no-capabilities",
    "envelope-future-version",
    "header-method-differs",
    "origin-foreign",
    "session-version-invalid",
    "end-of-input",
]

_PLACEHOLDER = re.compile(r"\$\{([\w.]+|\$)(?::(\d{1,9}):([^}]*))?\}")
_LARGEST = 128 * 2**20


class CaseFileError(Exception):
    pass


class Case(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[\w./-]+\Z")]
    about: str = ""
    eras: list[Era] | None = None
    revisions: list[str] | None = None
    transports: tuple[Literal["stdio", "http"], ...] = ("stdio", "http")
    handshake: Literal["full", "initialize", "none"] = "full"
    capabilities: dict[str, Any] = {}
    first: str | None = None
    first_until: Literal["sent", "question", "answer"] = "sent"
    send: str
    headers: dict[str, str | Literal[False]] = {}
    method: str = "POST"
    path: str | None = None
    newline: bool = True
    end_input: bool = False
    patience: Annotated[float, msgspec.Meta(ge=0, le=600)] = 0
    expect: str
    also: list[str] = []
    status_since: str = ""
    classes: list[str] = []
    level: Literal["MUST", "SHOULD", "MAY"] | None = None
    clause: str | None = None

    @property
    def needs(self) -> list[str]:
        named = {found[1].partition(".")[0] for found in _PLACEHOLDER.finditer(self.send + (self.first or ""))}
        return [kind for kind in OWN_TOOLS if kind in named]

    def revision_for(self, era: Era, default: str) -> str | None:
        """The revision in which to run in this era, or None if the case does not apply."""
        if self.eras and era not in self.eras:
            return None
        if not self.revisions or default in self.revisions:
            return default
        return next((each for each in self.revisions if (each in revisions.MODERN) == (era == "modern")), None)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    case: list[dict[str, Any]]


@cache
def built_in() -> list[Case]:
    return load(sorted(Path(__file__).with_name("cases").glob("*.toml")))


def load(paths: Iterable[Path], known: Iterable[Case] = ()) -> list[Case]:
    cases = {case.name: case for case in known}
    for path in paths:
        for case in _read(path):
            if cases.setdefault(case.name, case) is not case:
                raise CaseFileError(f"{path}: the name {case.name!r} is already taken")
    return list(cases.values())


def _read(path: Path) -> list[Case]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        is_json = path.suffix.lower() in (".json", ".jsonc") or text.lstrip().startswith(("{", "//", "/*"))
        content = read_json_with_comments(text) if is_json else tomllib.loads(text)
        if type(version := dig(content, "version")) is int and version > FORMAT_VERSION:
            raise ValueError(f"format version {version} is newer than this refinspect, which reads {FORMAT_VERSION}")
        rows = msgspec.convert(content, _File).case
    except OSError as error:
        raise CaseFileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise CaseFileError(f"{path}: byte {error.start} is not UTF-8; write such a byte as \\xNN") from None
    except (ValueError, RecursionError) as error:
        raise CaseFileError(f"{path}: {error}") from None
    cases = []
    for number, row in enumerate(rows, 1):
        try:
            cases.append(_checked(msgspec.convert(row, Case)))
        except ValueError as error:
            raise CaseFileError(f"{path}: case {row.get('name', number)!r}: {error}") from None
    return cases


def _checked(case: Case) -> Case:
    for text in (case.expect, *case.also):
        Expectation.parse(text, "legacy")
    values = placeholders(revisions.MODERN[0], {}, OWN_TOOLS)
    for template in (case.send, case.first, case.path, *case.headers.values()):
        for found in _PLACEHOLDER.finditer(template or ""):
            if not (_is_repeat(found) if found[2] else found[1] in values):
                raise ValueError(f"{found[0]} is no placeholder, or makes more than {_LARGEST} bytes")
    if unknown := set(case.revisions or ()) - set(revisions.ALL):
        raise ValueError(f"there is no revision {min(unknown)!r}")
    if unknown := set(case.classes) - set(CLASSES):
        raise ValueError(f"there is no error class {min(unknown)!r}")
    if case.level in ("MUST", "SHOULD") and not case.clause:
        raise ValueError(f"a {case.level} needs its clause")
    if case.path and not case.path.startswith(("/", "${path}")):
        raise ValueError("path must start with / or ${path}")
    return case


def placeholders(revision: str, capabilities: dict[str, Any], tools: Tools) -> dict[str, str]:
    is_modern = revision in revisions.MODERN
    members = envelope_for(revision, capabilities) if is_modern else {"example.com/probe": True}
    inside = dumps(members).decode()[1:-1]
    values = {
        "$": "$",
        "revision": revision,
        "method": "server/discover" if is_modern else "ping",
        "envelope": inside,
        "meta": f'"_meta":{{{inside}}}',
        "client": f'"capabilities":{dumps(capabilities).decode()},"clientInfo":{dumps(CLIENT_INFO).decode()}',
        "question": '"server-1"',
        "path": "/mcp",
        "session": "${session}",
    }
    for kind, (name, argument) in tools.items():
        values |= {kind: dumps(name).decode()[1:-1], f"{kind}.argument": dumps(argument).decode()[1:-1]}
    return values


def fill(text: str, values: Mapping[str, str]) -> bytes:
    return to_bytes(_PLACEHOLDER.sub(lambda m: m[3] * int(m[2]) if m[2] else values[m[1]], text))


def parts(text: str, values: Mapping[str, str]) -> list[tuple[bytes, int]]:
    """What `fill` makes, as pieces and how often each is repeated."""
    pieces, start = [], 0
    for found in filter(_is_repeat, _PLACEHOLDER.finditer(text)):
        pieces += [(fill(text[start : found.start()], values), 1), (to_bytes(found[3]), int(found[2]))]
        start = found.end()
    return [*pieces, (fill(text[start:], values), 1)]


def fill_but_repeats(text: str, values: Mapping[str, str]) -> str:
    """For an editor, which could not hold what `${repeat:…}` makes."""
    return _PLACEHOLDER.sub(lambda m: m[0] if m[2] else values[m[1]], text)


def fill_repeats(text: str) -> bytes:
    return to_bytes(_PLACEHOLDER.sub(lambda m: m[3] * int(m[2]) if _is_repeat(m) else m[0], text))


def _is_repeat(found: re.Match[str]) -> bool:
    return found[1] == "repeat" and bool(found[2]) and int(found[2]) * len(found[3]) <= _LARGEST


def outgoing(case: Case, client: Client, values: Mapping[str, str]) -> Outgoing:
    """The case's frame, with the headers that a correct client would send for it, but for the case's own."""
    body, values = fill(case.send, values), {**values, "session": client.session or ""}
    changes = {
        name: None if text is False else fill(text, values).decode("latin-1") for name, text in case.headers.items()
    }
    path = None
    if case.path and client.link.target.url:
        own = client.link.target.url.target.partition("?")[0]
        path = fill(case.path, {**values, "path": own.rstrip("/")}).decode("latin-1")
    headers = override(client.headers_for(body), changes) if client.link.target.url else []
    return Outgoing(body, headers, case.method, path, case.newline, case.end_input)

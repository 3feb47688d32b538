"""Wire cases as data. The built-in ones are in cases/, and docs/probe.md describes the format."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector.client.client import Client
from inspector.client.sent import Outgoing
from inspector.probe import case_files
from inspector.probe.expectation import Expectation
from inspector.wire.lenient import dumps
from inspector.wire.placeholders import check, fill, names_in
from inspector.wire.requests import CLIENT_INFO, envelope_for, override
from refserver.protocol import revisions
from refserver.protocol.errors import Level
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.revisions import Era

# The kinds of tool that a case may call, each with refserver's tool name and main argument.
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


class Case(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: case_files.Name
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
    level: Level | None = None
    clause: str | None = None

    @property
    def needs(self) -> list[str]:
        named = {name.partition(".")[0] for name in names_in(self.send + (self.first or ""))}
        return [kind for kind in OWN_TOOLS if kind in named]

    def revision_for(self, era: Era, default: str) -> str | None:
        """The revision in which to run in this era, or None if the case does not apply."""
        if self.eras and era not in self.eras:
            return None
        if not self.revisions or default in self.revisions:
            return default
        return next(
            (each for each in self.revisions if (each in revisions.MODERN) == (era == "modern")),
            None,
        )


@cache
def built_in() -> list[Case]:
    return load(sorted(Path(__file__).with_name("cases").glob("*.toml")))


def load(paths: Iterable[Path], known: Iterable[Case] = ()) -> list[Case]:
    return case_files.load(paths, known, Case, _check)


def _check(case: Case) -> None:
    for text in (case.expect, *case.also):
        Expectation.parse(text, "legacy")
    values = placeholders(revisions.MODERN[0], {}, OWN_TOOLS)
    for template in (case.send, case.first, case.path, *case.headers.values()):
        check(template or "", values)
    if unknown := set(case.classes) - set(ALL_CLASSES):
        raise ValueError(f"there is no error class {min(unknown)!r}")
    if case.path and not case.path.startswith(("/", "${path}")):
        raise ValueError("path must start with / or ${path}")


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
        "client": (
            f'"capabilities":{dumps(capabilities).decode()},'
            f'"clientInfo":{dumps(CLIENT_INFO).decode()}'
        ),
        "question": '"server-1"',
        "path": "/mcp",
        "session": "${session}",
    }
    for kind, (name, argument) in tools.items():
        values |= {
            kind: dumps(name).decode()[1:-1],
            f"{kind}.argument": dumps(argument).decode()[1:-1],
        }
    return values


def outgoing(case: Case, client: Client, values: Mapping[str, str]) -> Outgoing:
    """The case's frame, with a correct client's headers unless the case overrides them."""
    body, values = fill(case.send, values), {**values, "session": client.session or ""}
    changes = {
        name: None if text is False else fill(text, values).decode("latin-1")
        for name, text in case.headers.items()
    }
    path = None
    if case.path and client.link.target.url:
        own = client.link.target.url.target.partition("?")[0]
        path = fill(case.path, {**values, "path": own.rstrip("/")}).decode("latin-1")
    headers = override(client.headers_for(body), changes) if client.link.target.url else []
    return Outgoing(body, headers, case.method, path, case.newline, case.end_input)

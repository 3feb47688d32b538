"""The cases for a server. The built-in ones are in cases/ and scenarios/: see docs/cases.md."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector.probe import case_files
from inspector.probe.expectation import Expectation
from inspector.probe.named_tools import OWN_TOOLS
from inspector.probe.sequences import Scenario, ServerCase, check_path
from inspector.scenario.as_client import Tools
from inspector.scenario.steps import Send
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.requests import CLIENT_INFO, envelope_for
from inspector.values.lenient import dumps
from inspector.values.placeholders import check, names_in, of_secrets
from refserver.protocol import revisions
from refserver.protocol.errors import Level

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
    "concurrency/ping-during-call",
    "concurrency/quick-call-overtakes",
    "concurrency/large-responses",
    "concurrency/two-clients",
    "cancellation/running-call",
    "progress/two-calls",
    "questions/two-at-once",
    "subscriptions/delivers",
    "tasks/completes",
    "resumption/two-streams",
]


class Case(ServerCase, kw_only=True):
    """A case of one frame, as format 1 has it."""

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

    @property
    def is_large(self) -> bool:
        return "${repeat:" in self.send and self.patience > 0

    def as_step(self) -> Send:
        return Send(
            self.send,
            name="frame",
            headers=self.headers,
            newline=self.newline,
            method=self.method,
            path=self.path,
            end_input=self.end_input,
        )


AnyCase = Case | Scenario


@cache
def built_in() -> list[AnyCase]:
    return [*single_frames(), *scenarios()]


@cache
def single_frames() -> list[Case]:
    return case_files.load(_files_in("cases"), [], _read_single_frame)


@cache
def scenarios() -> list[Scenario]:
    """No clause forbids a server to fail a valid request. So their plain misses are advice."""
    return case_files.load(
        _files_in("scenarios"), [], lambda row: _read_scenario({"level": "advice", **row})
    )


def _files_in(folder: str) -> list[Path]:
    return sorted(Path(__file__).with_name(folder).glob("*.toml"))


def load(paths: Iterable[Path], known: Iterable[AnyCase] = ()) -> list[AnyCase]:
    def read_case(row: case_files.Row) -> AnyCase:
        return _read_scenario(row) if "steps" in row else _read_single_frame(row)

    return case_files.load(paths, known, read_case)


def _read_scenario(row: case_files.Row) -> Scenario:
    scenario = msgspec.convert(row, Scenario)
    scenario.check(_all_placeholders())
    return scenario


def _read_single_frame(row: case_files.Row) -> Case:
    case = msgspec.convert(row, Case)

    for text in (case.expect, *case.also):
        Expectation.parse(text, "legacy")
    known = _all_placeholders()
    for template in (case.send, case.first, case.path, *case.headers.values()):
        check(template or "", known)
    check_path(case.path)

    unknown = set(case.classes) - set(ALL_CLASSES)
    if unknown:
        raise ValueError(f"there is no error class {min(unknown)!r}")
    return case


def _all_placeholders() -> dict[str, str]:
    return placeholders(revisions.MODERN[0], {}, OWN_TOOLS)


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
        **of_secrets(os.environ),
    }
    for kind, (name, argument) in tools.items():
        values |= {
            kind: dumps(name).decode()[1:-1],
            f"{kind}.argument": dumps(argument).decode()[1:-1],
        }
    return values

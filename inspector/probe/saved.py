"""Reads a probe's JSON report, from any release. What older ones lack has a default."""

import json
from typing import Any

import msgspec

from inspector.probe.result import Verdict
from inspector.traffic.labels import era_in


class Row(msgspec.Struct):
    name: str
    case: str
    verdict: Verdict
    revision: str = ""
    transport: str = ""
    level: str | None = None
    symptom: str | None = None
    classes: list[str] = []
    # Rows with one cause share this number.
    cause: int | None = None
    seconds: float | None = None

    about: str = ""
    first: str = ""
    sent: str = ""
    headers: str = ""
    expected: str = ""
    came: str = ""
    frames: str = ""
    stderr: str = ""
    why: str = ""
    proof: list[str] = []
    suspects: list[str] = []
    remedy: str = ""
    clause: str = ""
    skipped: str = ""
    again: str = ""

    @property
    def era(self) -> str:
        return era_in(self.name)


class Peer(msgspec.Struct):
    name: str = ""
    version: str = ""


class Saved(msgspec.Struct):
    target: str
    eras: dict[str, str]
    findings: list[Row]
    peer: Peer = msgspec.field(default_factory=Peer)
    date: str = ""
    refinspect: str = ""
    command: str = ""
    seconds: float | None = None
    interrupted: bool = False
    # The probe's exit status, and the sentences that say why it is not 0.
    status: int | None = None
    reasons: list[str] = []
    # The lines of the baseline that are no longer needed.
    stale: list[str] = []

    @property
    def name(self) -> str:
        return self.peer.name or self.target

    @property
    def transport(self) -> str:
        return self.findings[0].transport if self.findings else ""


def read(text: str) -> Saved:
    """Raises ValueError."""
    try:
        content: Any = json.loads(text)
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None

    try:
        return msgspec.convert(content, Saved)
    except ValueError as error:
        raise ValueError(f"it is not the JSON report of a probe: {error}") from None

"""Client cases as data. The built-in ones are in cases/. docs/probe.md describes the format."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector.probe import case_files
from inspector.wire import placeholders, spoiling
from refserver.protocol.errors import Level
from refserver.protocol.revisions import Era

# In addition to the parts of the response.
PLACEHOLDERS = (*spoiling.PARTS, "complete", "cached", "block", "tool", "token")


class ClientCase(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: case_files.Name
    about: str = ""
    family: Literal["unusual", "broken"] = "unusual"
    eras: list[Era] | None = None
    revisions: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1)] | None = None
    transports: tuple[Literal["stdio", "http"], ...] = ("stdio", "http")
    needs: list[Literal["discover", "paging", "progress", "elicitation", "sampling", "roots"]] = []
    on: str = "tools/call"
    send: str | list[str] = "${answer}"
    status: Annotated[int, msgspec.Meta(ge=200, le=599)] | None = None
    headers: dict[str, str | Literal[False]] = {}
    stream: str | None = None
    resumed: str | None = None
    pieces: Annotated[int, msgspec.Meta(ge=0)] = 0
    then: Literal["goes on", "cut", "exit"] = "goes on"
    patience: Annotated[float, msgspec.Meta(ge=0, le=600)] = 0
    expect: Literal["result", "failure", "either", "wait"] = "result"
    follows: dict[str, Any] = {}
    level: Level | None = None
    clause: str | None = None

    @property
    def frames(self) -> list[str]:
        return [self.send] if isinstance(self.send, str) else self.send


PLAIN = ClientCase(name="plain", about="An ordinary session.", on="")


@cache
def built_in() -> list[ClientCase]:
    return load(sorted(Path(__file__).with_name("cases").glob("*.toml")), [PLAIN])


def load(paths: Iterable[Path], known: Iterable[ClientCase]) -> list[ClientCase]:
    return case_files.load(paths, known, ClientCase, _check)


def _check(case: ClientCase) -> None:
    for template in (*case.frames, case.stream, case.resumed):
        placeholders.check(template or "", PLACEHOLDERS)
    if not "".join([*case.headers, *(value or "" for value in case.headers.values())]).isascii():
        raise ValueError("headers must be ASCII")
    if (case.stream is not None or case.resumed) and "stdio" in case.transports:
        raise ValueError('stream and resumed need transports = ["http"]')

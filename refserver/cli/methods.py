"""The descriptions of the protocol's methods, loaded from methods.toml for `refserver explain`."""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from refserver.protocol import revisions


@dataclass(frozen=True, kw_only=True)
class MethodEntry:
    """One entry of the table. The top of methods.toml describes each field."""

    name: str
    summary: str
    kind: Literal["request", "notification"]
    sender: Literal["client", "server", "either"]
    since: str = min(revisions.ALL)
    until: str = max(revisions.ALL)
    extension: str = ""
    params: dict[str, str] = field(default_factory=dict)
    result: dict[str, str] = field(default_factory=dict)
    legacy: str = ""
    modern: str = ""
    clause: str
    classes: list[str] = field(default_factory=list)

    def in_revisions(self) -> list[str]:
        """The revisions that have the method, oldest first."""
        return [each for each in sorted(revisions.ALL) if self.since <= each <= self.until]


@cache
def load_entries() -> list[MethodEntry]:
    path = Path(__file__).with_name("methods.toml")
    table = tomllib.loads(path.read_text(encoding="utf-8"))
    return [MethodEntry(**entry) for entry in table["methods"]]

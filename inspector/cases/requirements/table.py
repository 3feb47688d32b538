"""The table of requirements. Each file in areas/ has the rows of one part of the specification."""

from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

from refserver.protocol.errors import load_table

_FOLDER = Path(__file__).with_name("areas")

Transport = Literal["stdio", "http", "http+sse"]


class Requirement(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """It is covered by `classes`, `cases` or both. Otherwise it is `unseen`."""

    name: str
    # The name of its file.
    area: str
    # One sentence in our own words. The clause decides.
    text: str
    party: Literal["server", "client", "both", "issuer"]
    level: Literal["MUST", "SHOULD"]
    # Its place in one of the revisions in which it binds, usually the newest.
    clause: str

    # It binds from the revision `since`, and before the revision `until`.
    since: str | None = None
    until: str | None = None
    transports: tuple[Transport, ...] = ("stdio", "http", "http+sse")
    # It binds only a peer that declares this extension.
    extension: str | None = None

    # The error classes that a peer gets for breaking it.
    classes: tuple[str, ...] = ()
    # A check has had something to judge once the traffic has shown any of these sights.
    seen_in: tuple[str, ...] = ()
    # The names or globs of built-in cases. Any one of them tests it.
    cases: tuple[str, ...] = ()
    # The cases test it only if the traffic has shown this sight too.
    only_with: str | None = None

    # Why the wire cannot show it.
    unseen: str | None = None

    @property
    def binds_a_server(self) -> bool:
        return self.party in ("server", "both")

    @property
    def binds_a_client(self) -> bool:
        return self.party in ("client", "both")

    def binds_in(self, revision: str) -> bool:
        has_begun = self.since is None or self.since <= revision
        has_ended = self.until is not None and self.until <= revision
        return has_begun and not has_ended


@cache
def requirements() -> tuple[Requirement, ...]:
    rows = []
    for path in sorted(_FOLDER.glob("*.toml")):
        for name, row in load_table(path).items():
            rows.append(msgspec.convert({"name": name, "area": path.stem, **row}, Requirement))
    return tuple(rows)

"""The clause that applies in a revision.

The tables cite only one clause, but pages and levels differ by revision.
"""

from typing import NamedTuple

from refserver.events.types import Classification
from refserver.protocol import revisions
from refserver.protocol.errors import clause_url
from refserver.protocol.observed import ALL_CLASSES

# A modern clause, and its legacy equivalent. The first match is used.
_MOVED = [
    ("basic/transports/stdio#shutdown", "basic/lifecycle#stdio"),
    ("basic/transports/stdio", "basic/transports#stdio"),
    ("basic/transports/streamable-http#security--endpoint", "basic/transports#security-warning"),
    (
        "basic/transports/streamable-http#sending-messages",
        "basic/transports#sending-messages-to-the-server",
    ),
    ("basic/transports/index#messages", "basic/transports"),
    ("basic/patterns/", "basic/utilities/"),
    *(
        (f"basic/authorization/{page}", "basic/authorization")
        for page in ("index", "authorization-server-discovery", "security-considerations")
    ),
    ("basic/index#error-codes", "basic/index#responses"),
]
# What the older revisions lack, before which revision, and what stands there in its place.
_OLDER = [
    ("basic/index#meta", "2025-06-18", "schema"),
    ("schema", "2025-06-18", "basic/index#schema"),
    ("basic/index#schema-validation", "2025-11-25", "server/tools#tool"),
    ("server/tools#tool-names", "2025-11-25", "server/tools#tool"),
    (
        "client/elicitation#form-mode-security",
        "2025-11-25",
        "client/elicitation#security-considerations",
    ),
    ("basic/index#messages", "2025-03-26", "basic/messages"),
    *(
        (f"basic/index#{kind}", "2025-03-26", f"basic/messages#{kind}")
        for kind in ("requests", "responses", "notifications")
    ),
    ("basic/lifecycle#timeouts", "2025-03-26", "basic/lifecycle#error-handling"),
]


class Rule(NamedTuple):
    level: str | None
    clause: str | None

    def __str__(self) -> str:
        if self.level == "advice":
            return "advice: our own policy, which no clause requires"
        return f"{self.level}, {clause_url(self.clause)}" if self.clause else "spec silent"


def clause_in(clause: str | None, revision: str | None) -> str | None:
    cited, _, page = (clause or "").partition("/")
    is_about_both_eras = "changelog" in page or page.endswith("#backward-compatibility")
    if revision not in revisions.LEGACY or cited not in revisions.ALL or is_about_both_eras:
        return clause
    for modern, legacy in _MOVED if cited in revisions.MODERN else ():
        if page.startswith(modern):
            page = legacy + page.removeprefix(modern)
            break
    for newer, since, older in _OLDER:
        page = older if page == newer and revision < since else page
    if page.startswith("basic/authorization"):
        revision = revisions.NEWEST["legacy"]  # a sign-in comes before the revision is settled
    if (
        revision < "2025-03-26"
        and page.startswith("basic/transports#")
        and not page.endswith(("stdio", "warning"))
    ):
        revision = "2025-03-26"  # Streamable HTTP begins there, whichever revision travels on it
    return f"{revision}/{page}"


def rule_in(class_name: str, revision: str | None) -> Rule:
    row = ALL_CLASSES[class_name]
    is_before = row.before is not None and revision is not None and revision < row.before[0]
    level = row.before[1] if row.before and is_before else row.level
    clause = row.modern_clause if row.modern_clause and revision in revisions.MODERN else row.clause
    return Rule(level, None if level == "advice" else clause_in(clause, revision))


def rule_of(event: Classification, revision: str | None = None) -> Rule:
    """The event's own, if it has one. `revision` is that of its exchange."""
    if event.level:
        return Rule(event.level if event.level != "none" else None, event.clause)
    return (
        rule_in(event.name, event.revision or revision)
        if event.name in ALL_CLASSES
        else Rule(None, None)
    )

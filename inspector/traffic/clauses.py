"""The clause that applies in a revision.

The tables cite only one clause, but pages and levels differ by revision.
"""

from typing import NamedTuple

from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.events import Classification
from refserver.protocol import revisions
from refserver.protocol.errors import clause_url

_HTTP_PAGE = "basic/transports/streamable-http"

# The start of a modern clause, and where the legacy revisions have it. The first match is used.
_LEGACY_PLACES = {
    "basic/transports/stdio#shutdown": "basic/lifecycle#stdio",
    "basic/transports/stdio": "basic/transports#stdio",
    f"{_HTTP_PAGE}#security--endpoint": "basic/transports#security-warning",
    f"{_HTTP_PAGE}#sending-messages": "basic/transports#sending-messages-to-the-server",
    "basic/transports/index#messages": "basic/transports",
    "basic/patterns/": "basic/utilities/",
    "basic/authorization/index": "basic/authorization",
    "basic/authorization/authorization-server-discovery": "basic/authorization",
    "basic/authorization/security-considerations": "basic/authorization",
    "basic/index#error-codes": "basic/index#responses",
}

# A page, the revision that added it, and what stands in its place before that. Applied in order.
_OLDER_PLACES = [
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
    ("basic/index#requests", "2025-03-26", "basic/messages#requests"),
    ("basic/index#responses", "2025-03-26", "basic/messages#responses"),
    ("basic/index#notifications", "2025-03-26", "basic/messages#notifications"),
    ("basic/lifecycle#timeouts", "2025-03-26", "basic/lifecycle#error-handling"),
]

_STREAMABLE_HTTP_SINCE = "2025-03-26"


class Rule(NamedTuple):
    level: str | None
    clause: str | None

    def __str__(self) -> str:
        if self.level == "advice":
            return "advice: our own policy, which no clause requires"
        if self.clause is None:
            return "spec silent"
        return f"{self.level}, {clause_url(self.clause)}"


def clause_in(clause: str | None, revision: str | None) -> str | None:
    """The same clause, at the place that it has in this revision."""
    if clause is None or revision is None or revision not in revisions.LEGACY:
        return clause

    cited_revision, _, page = clause.partition("/")
    is_about_both_eras = "changelog" in page or "#backward-compatibility" in page
    if cited_revision not in revisions.ALL or is_about_both_eras:
        return clause

    if cited_revision in revisions.MODERN:
        page = _legacy_place_of(page)
    for newer_page, added_in, older_page in _OLDER_PLACES:
        if page == newer_page and revision < added_in:
            page = older_page
    return f"{_revision_with(page, revision)}/{page}"


def _legacy_place_of(page: str) -> str:
    for modern, legacy in _LEGACY_PLACES.items():
        if page.startswith(modern):
            return legacy + page.removeprefix(modern)
    return page


def _revision_with(page: str, revision: str) -> str:
    """The revision whose text governs. It is not always the one that the session agreed to."""
    if page.startswith("basic/authorization"):
        return revisions.NEWEST["legacy"]  # a sign-in comes before the revision is settled

    is_about_http = page.startswith("basic/transports#") and not page.endswith(("stdio", "warning"))
    if is_about_http:
        return max(revision, _STREAMABLE_HTTP_SINCE)
    return revision


def rule_in(class_name: str, revision: str | None) -> Rule:
    error_class = ALL_CLASSES[class_name]

    level: str | None = error_class.level
    if error_class.before and revision:
        changed_in, earlier_level = error_class.before
        if revision < changed_in:
            level = earlier_level
    if level == "advice":
        return Rule(level, None)

    clause = error_class.clause
    if error_class.modern_clause and revision in revisions.MODERN:
        clause = error_class.modern_clause
    return Rule(level, clause_in(clause, revision))


def rule_of(event: Classification, revision: str | None = None) -> Rule:
    """The event's own rule, or else that of its class. `revision` is that of its exchange."""
    if event.level == "none":
        return Rule(None, event.clause)
    if event.level:
        return Rule(event.level, event.clause)
    if event.name in ALL_CLASSES:
        return rule_in(event.name, event.revision or revision)
    return Rule(None, None)

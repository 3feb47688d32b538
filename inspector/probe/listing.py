"""Runs the checks on the handshake and on every page of every list. It calls no tool."""

from collections import defaultdict

from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import LISTS, Client
from inspector.probe.catalogue import Case
from inspector.probe.verdict import Finding, Verdict
from inspector.wire.clauses import rule_of
from inspector.wire.lenient import dig
from refserver.events.types import Classification, Frame
from refserver.protocol.observed import ALL_CLASSES

NAME = "lists"
CASE = Case(
    name=NAME, about="The handshake, and all that the server lists.", send="", expect="result"
)
_SHOWN = 5


class Listing:
    """Create it before the handshake, so that the handshake is checked too."""

    def __init__(self, recorder: TrafficRecorder) -> None:
        self._found: defaultdict[str | None, list[Classification]] = defaultdict(list)
        recorder.on_finding = self._note

    def _note(self, frame: Frame, finding: Classification) -> None:
        if finding.party == "server" and (frame.case or "").startswith(f"{NAME}@"):
            self._found[frame.case].append(finding)

    async def read(self, client: Client, timeout: float) -> tuple[list[Finding], bool]:
        """One finding for each class, or else one pass; and whether the list of tools is whole."""
        stops = {
            method: (await client.list_all(method, timeout))[1]
            for method in LISTS
            if client.offers(method)
        }
        by_class: defaultdict[str, list[Classification]] = defaultdict(list)
        for event in self._found.pop(client.link.case, []):
            by_class[event.name].append(event)
        findings = [
            finding_of(NAME, events, client.revision, client.link.target.transport)
            for events in by_class.values()
        ]
        # Resource templates are optional. Any other list that fails gives at least a warning.
        failed = [
            why for method, why in stops.items() if why and method != "resources/templates/list"
        ]
        if failed and not any(finding.verdict == "fails" for finding in findings):
            case = Case(name=f"{NAME}/incomplete", about=CASE.about, send="", expect="result")
            findings.append(
                Finding(
                    case,
                    client.revision,
                    client.link.target.transport,
                    "warns",
                    "an advertised list cannot be read",
                    got=failed[0],
                )
            )
        return findings or [
            Finding(CASE, client.revision, client.link.target.transport, "passes")
        ], not stops.get("tools/list", "none")


def finding_of(prefix: str, events: list[Classification], revision: str, transport: str) -> Finding:
    """What the checks have found of one class."""
    row, rule = ALL_CLASSES[events[0].name], rule_of(events[0])
    verdict: Verdict = (
        "fails"
        if rule.level == "MUST" or row.fails
        else "warns"
        if rule.level == "SHOULD"
        else "differs"
    )
    details = list(dict.fromkeys(event.detail for event in events))
    got = "; ".join(details[:_SHOWN]) + f"; and {len(details) - _SHOWN} more" * (
        len(details) > _SHOWN
    )
    case = Case(name=f"{prefix}/{row.name}", about=row.summary, send="", expect="result")
    return Finding(case, revision, transport, verdict, row.remedy, *rule, got=got)


def needs_a_task(client: Client, name: str) -> bool:
    return bool(
        dig(client.conversation.server.tools.get(name), "execution", "taskSupport") == "required"
    )

"""Reading every page of every list, so that the checks see them. It calls no tool."""

from inspector.checks.finding import Finding
from inspector.client.client import LISTS, Client
from inspector.probe.ledger import Ledger
from inspector.probe.result import CaseResult
from inspector.traffic.labels import label_of
from refserver.protocol.messages import Json

NAME = "lists"
_ABOUT = "The handshake, and all that the server lists."


async def read_lists(client: Client, ledger: Ledger, timeout: float) -> dict[str, list[Json]]:
    """Return the items of each list that has been read whole, by its method."""
    label = label_of(NAME, client.era)
    whole_lists = {}

    for method in LISTS:
        if not client.offers(method):
            continue

        items, why_it_stopped = await client.list_all(method, timeout)
        if why_it_stopped is None:
            whole_lists[method] = items

        # Resource templates are optional. A list that stops needs only one finding.
        is_explained = any(each.severity == "fails" for each in ledger.findings_of(label))
        if why_it_stopped and method != "resources/templates/list" and not is_explained:
            ledger.add(Finding("list-unreadable", why_it_stopped), label, client.revision)
    return whole_lists


def results_of(ledger: Ledger, revision: str, transport: str) -> list[CaseResult]:
    """One result for each class of finding, or else one pass."""
    results = ledger.by_class(NAME, NAME, revision, transport)
    return results or [CaseResult(NAME, _ABOUT, revision, transport)]

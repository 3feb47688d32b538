"""Reading every page of every list, so that the checks see them. It calls no tool."""

from inspector.checks.finding import Finding
from inspector.client.client import LISTS, Client
from inspector.probe.ledger import Ledger
from inspector.probe.result import CaseResult
from inspector.wire.lenient import dig

NAME = "lists"
_ABOUT = "The handshake, and all that the server lists."

# The class of the result `lists/incomplete`.
_INCOMPLETE = "list-unreadable"


async def read_lists(client: Client, ledger: Ledger, timeout: float) -> bool:
    """Return whether the list of tools has been read whole."""
    label = f"{NAME}@{client.era}"
    has_all_tools = False

    for method in LISTS:
        if not client.offers(method):
            continue

        _, why_it_stopped = await client.list_all(method, timeout)
        if method == "tools/list":
            has_all_tools = why_it_stopped is None

        # Resource templates are optional. A list that stops needs only one finding.
        is_explained = any(each.severity == "fails" for each in ledger.findings_of(label))
        if why_it_stopped and method != "resources/templates/list" and not is_explained:
            ledger.add(Finding(_INCOMPLETE, why_it_stopped), label, client.revision)
    return has_all_tools


def results_of(ledger: Ledger, era: str, revision: str, transport: str) -> list[CaseResult]:
    """One result for each class of finding, or else one pass."""
    results = ledger.by_class(f"{NAME}@{era}", NAME, revision, transport)
    for result in results:
        result.case_name = result.case_name.replace(_INCOMPLETE, "incomplete")
    return results or [CaseResult(NAME, _ABOUT, revision, transport)]


def needs_a_task(client: Client, name: str) -> bool:
    tool = client.conversation.server.tools.get(name)
    return bool(dig(tool, "execution", "taskSupport") == "required")

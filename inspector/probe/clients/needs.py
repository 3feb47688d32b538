"""Whether a client does and declares what a case needs, by the messages that it has sent."""

from inspector.cases.case import Case, Need
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.traffic.conversation import Conversation
from inspector.values.lenient import dig
from refserver.protocol import envelope

_HABITS: dict[Need, str] = {
    "discover": "open with server/discover",
    "paging": "follow nextCursor",
    "progress": "ask for progress",
}
_CAPABILITIES: dict[Need, tuple[str, ...]] = {
    "elicitation": ("elicitation", "form"),
    "url-elicitation": ("elicitation", "url"),
    "sampling": ("sampling",),
    "sampling-tools": ("sampling", "tools"),
    "roots": ("roots",),
    "tasks": ("extensions", envelope.TASKS),
}


def missing(case: Case, server: ScriptedServer) -> str | None:
    for need in case.needs:
        if not _has(server, need):
            return f"the client does not {_HABITS.get(need, f'declare {need}')}"
    return None


def unwanted(case: Case, server: ScriptedServer) -> str | None:
    for need in case.lacks:
        if _has(server, need):
            return f"it is for a client that does not {_HABITS.get(need, f'declare {need}')}"
    return None


def _has(server: ScriptedServer, need: Need) -> bool:
    received = server.received
    if need == "both-eras":
        return True  # no single session shows that
    if need == "discover":
        return any(message.get("method") == "server/discover" for message in received)
    if need == "paging":
        return any(dig(message, "params", "cursor") for message in received)
    if need == "progress":
        return "progressToken" in envelope.meta_of(server.called("first") or {})

    conversation = Conversation()
    for message in received:
        conversation.introduce(message)
    declared = conversation.client_capabilities
    return isinstance(declared, dict) and envelope.declares(declared, _CAPABILITIES[need])

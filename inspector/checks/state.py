"""What the checks remember beside the conversation itself."""

from dataclasses import dataclass, field

from inspector.wire.conversation import Conversation, Request
from inspector.wire.recent import Recent

# The capability that each of a client's methods needs of the server, and the other way round.
SERVER_CAPABILITY = {
    "tools/list": ("tools",),
    "tools/call": ("tools",),
    "prompts/list": ("prompts",),
    "prompts/get": ("prompts",),
    "resources/list": ("resources",),
    "resources/read": ("resources",),
    "resources/subscribe": ("resources", "subscribe"),
    "completion/complete": ("completions",),
    "logging/setLevel": ("logging",),
}
CLIENT_CAPABILITY = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}


@dataclass
class CheckedConversation(Conversation):
    """With what keeps the checks from blaming the server for its answer to a client's fault."""

    event_ids: Recent[str, None] = field(default_factory=Recent)
    repeated_ids: Recent[str, None] = field(default_factory=Recent)
    # Frames that may rightly draw an error without an id.
    unreadable_frames: int = 0
    has_had_notification: bool = False


@dataclass
class Observed:
    """One exchange."""

    number: int
    conversation: CheckedConversation
    # Those of a Streamable HTTP request.
    headers: dict[str, str] | None
    http_method: str | None
    requests: list[Request] = field(default_factory=list)
    is_one_way: bool = False
    status: int | None = None
    is_resumable: bool = False
    is_spoiled: bool = False

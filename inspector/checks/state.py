"""What the checks remember beside the conversation itself."""

import re
from dataclasses import dataclass, field
from typing import Any

from inspector.wire.conversation import Conversation, Request, ServerFacts
from inspector.wire.recent import Recent
from refserver.protocol import headers, revisions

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
CLIENT_CAPABILITY = {
    "sampling/createMessage": "sampling",
    "elicitation/create": "elicitation",
    "roots/list": "roots",
}


_META_KEY = re.compile(
    r"(?:{0}(?:\.{0})*/)?(?:[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)?".format(
        "[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
    ),
    re.ASCII,
)


def bad_meta_key(holder: Any, revision: str | None) -> str | None:
    meta = (
        holder.get("_meta")
        if isinstance(holder, dict) and (revision or "") >= "2025-06-18"
        else None
    )
    return (
        next((key for key in meta if len(key) < 500 and not _META_KEY.fullmatch(key)), None)
        if isinstance(meta, dict)
        else None
    )


@dataclass
class CheckedServer(ServerFacts):
    """What outlasts one conversation."""

    # The status and the tool of each task, and the cache scope of the page that gave each cursor.
    tasks: Recent[str, tuple[Any, Any]] = field(default_factory=Recent)
    cursors: Recent[tuple[str, str], Any] = field(default_factory=Recent)
    # The hashes of the requestState values issued, for each method and name.
    states: Recent[tuple[str, str], Recent[int | None, None]] = field(default_factory=Recent)
    # The paths at which MCP has been served, and whether with sessions.
    endpoints: set[str] = field(default_factory=set)
    gives_sessions: bool | None = None


@dataclass
class CheckedConversation(Conversation):
    """Adds the state needed to avoid blaming one party for reacting to the other's fault."""

    server: CheckedServer = field(default_factory=CheckedServer)
    question_ids: Recent[str, None] = field(default_factory=Recent)
    subscriptions: Recent[str, Request] = field(default_factory=Recent)
    # The requests that asked for logs.
    logging: Recent[str, Request] = field(default_factory=Recent)
    is_initialized: bool = False
    has_ended: bool = False
    # A GET got 404, which is right only if the session had ended.
    was_refused_a_stream: bool = False
    event_ids: Recent[str, int] = field(default_factory=Recent)
    repeated_ids: Recent[str, None] = field(default_factory=Recent)
    # Frames that may correctly get an error without an id.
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
    path: str = ""
    has_client_fault: bool = False
    requests: list[Request] = field(default_factory=list)
    is_one_way: bool = False
    status: int | None = None
    is_resumable: bool = False
    is_spoiled: bool = False

    @property
    def revision(self) -> str | None:
        stated = (self.headers or {}).get(headers.VERSION)
        known = [each.revision for each in self.requests] + [self.conversation.revision, stated]
        return next(
            (
                each
                for each in (
                    *known,
                    self.conversation.latest_revision,
                    self.conversation.offered_revision,
                )
                if each in revisions.ALL
            ),
            None,
        )

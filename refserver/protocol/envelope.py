"""The keys of `_meta` in which a modern request says what a legacy session says once, in `initialize`."""

from typing import Any, Literal

import msgspec

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"
TASKS = "io.modelcontextprotocol/tasks"

LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

# The results that carry cache hints, and who may share them.
CACHE_SCOPES = {
    "server/discover": "public",
    "tools/list": "public",
    "prompts/list": "public",
    "resources/list": "public",
    "resources/templates/list": "public",
    "resources/read": "private",
}


class Implementation(msgspec.Struct):
    name: str
    version: str


class Capabilities(msgspec.Struct):
    """The client capabilities that this server reads. Any others pass."""

    elicitation: dict[str, Any] | None = None
    sampling: dict[str, Any] | None = None
    roots: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


class Envelope(msgspec.Struct):
    capabilities: Capabilities = msgspec.field(name=CAPABILITIES)
    client_info: Implementation | None = msgspec.field(name=CLIENT_INFO, default=None)
    log_level: LogLevel | None = msgspec.field(name=LOG_LEVEL, default=None)


def meta_of(message: dict[str, Any]) -> dict[str, Any]:
    params = message.get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    return meta if isinstance(meta, dict) else {}


def is_in(message: dict[str, Any]) -> bool:
    return VERSION in (meta := meta_of(message)) or CAPABILITIES in meta


def declares(capabilities: dict[str, Any], path: tuple[str, ...]) -> bool:
    node: Any = capabilities
    for key in path:
        if node == {} and path == ("elicitation", "form") and key == "form":
            return True  # an empty `elicitation` means forms alone
        node = node.get(key) if isinstance(node, dict) else None
    return isinstance(node, dict) or node is True

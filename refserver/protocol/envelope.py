"""The envelope: the keys of `_meta` in which a modern request describes its client.

A legacy client states its revision and capabilities once, in `initialize`. A modern client has no
session, so it states them in every request.
"""

from typing import Any, Literal

import msgspec

from refserver.protocol.messages import Json

# In a request. The first two are required.
VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"

# In what the server sends.
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"

# The name of the tasks extension, under `extensions` in either side's capabilities.
TASKS = "io.modelcontextprotocol/tasks"

LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class Implementation(msgspec.Struct):
    name: str
    version: str


class Capabilities(msgspec.Struct):
    """The client capabilities that this server reads. Others are allowed, and ignored."""

    elicitation: dict[str, Any] | None = None
    sampling: dict[str, Any] | None = None
    roots: dict[str, Any] | None = None
    extensions: dict[str, Any] | None = None


class Envelope(msgspec.Struct):
    """The shape of the envelope. The version is checked first, and has errors of its own."""

    capabilities: Capabilities = msgspec.field(name=CAPABILITIES)
    client_info: Implementation | None = msgspec.field(name=CLIENT_INFO, default=None)
    log_level: LogLevel | None = msgspec.field(name=LOG_LEVEL, default=None)


def meta_of(message: Json) -> Json:
    """`params._meta` of a message that has not been checked. Empty unless it is an object."""
    params = message.get("params")
    if not isinstance(params, dict):
        return {}

    meta = params.get("_meta")
    if not isinstance(meta, dict):
        return {}
    return meta


def is_in(message: Json) -> bool:
    """Whether the message has an envelope, even an incomplete one."""
    meta = meta_of(message)
    return VERSION in meta or CAPABILITIES in meta


def declares(capabilities: Json, path: tuple[str, ...]) -> bool:
    """Whether the capabilities include one such as `("sampling",)` or `("elicitation", "url")`."""
    # An empty `elicitation` object declares forms alone.
    if path == ("elicitation", "form") and capabilities.get("elicitation") == {}:
        return True

    declared: Any = capabilities
    for key in path:
        if not isinstance(declared, dict):
            return False
        declared = declared.get(key)
    return isinstance(declared, dict) or declared is True

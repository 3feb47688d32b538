"""The methods and states that several parts of the inspector treat alike."""

from inspector.values.lenient import is_request
from refserver.protocol.messages import Json

HANDSHAKE = ("initialize", "notifications/initialized")
# What a client sends first, in either era.
OPENING = (*HANDSHAKE, "server/discover")
# What a client sends for itself, and not for its user. The last two are HTTP's.
SETUP = (
    *OPENING,
    "ping",
    "logging/setLevel",
    "subscriptions/listen",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "skills/list",
    "GET",
    "DELETE",
)
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
# The states of a task that has not ended.
RUNNING = ("working", "input_required")

# The requests that a server may send at any time, or never, each with its emptiest result.
UNPROMPTED: dict[str, Json] = {"roots/list": {"roots": []}, "ping": {}}


def is_unprompted(message: Json) -> bool:
    return is_request(message) and str(message["method"]) in UNPROMPTED

"""When a client may fall back to `initialize`. Our client and the checks both go by this."""

from typing import Any

from inspector.values.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.errors import CLASSES, RESERVED_CODES

UNSUPPORTED_VERSION = CLASSES["unsupported-version"].code_in("modern")


def supported_in(error: Any) -> list[object]:
    """The revisions that an error names as the server's."""
    supported = dig(error, "data", "supported")
    return supported if isinstance(supported, list) else []


def rules_out_initialize(error: Any) -> bool:
    """For the error of a modern request. Only a modern server has the reserved codes."""
    code = dig(error, "code")
    if code == UNSUPPORTED_VERSION:
        return not any(revision in revisions.LEGACY for revision in supported_in(error))
    return code in RESERVED_CODES

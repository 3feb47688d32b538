"""What a row of the traffic list takes from a frame's transport, and not from its message."""

import sys
from functools import lru_cache

from inspector.traffic.events import Frame
from inspector.traffic.summary import label
from inspector.values.lenient import dig
from refserver.protocol import envelope
from refserver.protocol.messages import Json

# Starts a client's name until the response to its `initialize` brings a session id.
OPENING = "opening "

_LONGEST_KEYWORD = 20


@lru_cache(maxsize=64)  # quicker than the call itself, which every exchange makes twice
def keyword(text: str) -> str:
    """A word such as a transport or an era. All exchanges share one copy of it."""
    return sys.intern(text[:_LONGEST_KEYWORD])


def is_plain_http(frame: Frame) -> bool:
    """Whether it is an HTTP request that is not meant to carry a JSON-RPC message."""
    if not frame.method:
        return False

    has_body = bool(frame.text or frame.base64)
    return frame.method != "POST" or frame.transport == "http-other" or not has_body


def client_name(frame: Frame, message: Json, *, is_initialize: bool) -> str:
    """The name under which the requests of one client are grouped."""
    name = None if frame.transport == "stdio" else frame.session

    if name is None and frame.transport == "http":
        if is_initialize:
            name = f"{OPENING}{frame.exchange}"
        else:
            info = envelope.meta_of(message).get(envelope.CLIENT_INFO)
            own_name = dig(info, "name") or ""
            name = f"stateless {own_name}".strip()

    return label(name or frame.connection or frame.transport)

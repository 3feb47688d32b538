"""The short texts that stand for a frame in a row of the traffic list."""

import sys
from typing import Any

from inspector.traffic.events import Frame
from inspector.values.lenient import dig, dumps
from refserver.protocol import envelope
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

# Starts a client's name until the response to its `initialize` brings a session id.
OPENING = "opening "

_LONGEST_LABEL = 120
_LONGEST_KEYWORD = 20


def label(value: Any) -> str:
    """Any JSON value as a short text."""
    if isinstance(value, str):
        if len(value) <= _LONGEST_LABEL:  # the usual case, which saves a call for each frame
            return value
        text = value
    elif type(value) is int:
        text = str(value)
    else:
        text = dumps(value).decode(errors="replace")
    return shorten(text, _LONGEST_LABEL)


def keyword(text: str) -> str:
    """A word such as a transport or an era. All exchanges share one copy of it."""
    return sys.intern(text[:_LONGEST_KEYWORD])


def is_plain_http(frame: Frame) -> bool:
    """Whether it is an HTTP request that is not meant to carry a JSON-RPC message."""
    if not frame.method:
        return False

    has_body = bool(frame.text or frame.base64)
    return frame.method != "POST" or frame.transport == "http-other" or not has_body


def outcome_of_error(error: Any) -> str:
    # An OAuth error is a string, and a JSON-RPC error is an object with a code.
    code = error if isinstance(error, str) else dig(error, "code")
    return label("error" if code in (None, "") else code)


def outcome_of_result(result: Json) -> str:
    if result.get("isError") is True:
        return "tool error"

    result_type = result.get("resultType")
    if result_type == "input_required":
        return "asks"
    if result_type == "task" or dig(result, "task", "taskId"):
        return "task"

    if "taskId" in result:
        status = result.get("status")
        if status == "input_required":
            return "asks"
        if isinstance(status, str):
            return label(status)
    return "ok"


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

"""The client's frames as a case file. Each case expects the response that was recorded."""

import json
import re
from collections.abc import Iterator

from inspector.export.selection import Group, Selection
from inspector.wire.escapes import to_text
from inspector.wire.lenient import dig, loads, messages_in, replace_members
from refserver.events.types import Frame
from refserver.protocol import revisions
from refserver.protocol.messages import Json, is_id, is_response
from refserver.protocol.text import as_sent

_HANDSHAKE = ("initialize", "notifications/initialized")


def as_cases(selection: Selection) -> Iterator[str]:
    # The probe makes its own handshake, so that is kept only where it is all that was chosen.
    keeps_handshake = all(exchange.method in _HANDSHAKE for exchange in selection.exchanges)
    yield '{"version": 1, "case": ['
    cases = (
        case for number, group in enumerate(selection.groups(), 1) if (case := _case(number, group))
    )
    for index, case in enumerate(
        case for case in cases if keeps_handshake or "handshake" not in case
    ):
        yield ("," if index else "") + "\n" + json.dumps(case, indent=2)
    yield "\n]}\n"


def _case(number: int, group: Group) -> Json | None:
    if not isinstance(sent := group[0], Frame):
        return None
    later = [event for event in group[1:] if isinstance(event, Frame)]
    if (
        sent.direction != "to-server"
        or not sent.data
        or sent.size
        or sent.transport == "http-other"
    ):
        return None
    message = loads(sent.data)
    if isinstance(message, dict) and is_response(message):
        return None
    body, is_renumbered = sent.data.decode(errors="surrogateescape"), is_id(dig(message, "id"))
    body = (
        replace_members(body, frozenset({"id"}), lambda _: "1", top_level=True)
        if is_renumbered
        else body
    )
    values = [loads(frame.data) for frame in later if frame.data]
    responses = [
        _expectation(each, is_renumbered)
        for value in values
        for each in messages_in(value)
        if is_response(each)
    ]
    expected = (
        f"[{', '.join(responses)}]"
        if any(isinstance(each, list) for each in values)
        else ", ".join(responses)
    )
    status = next((frame.status for frame in later if frame.status), None)
    title = re.sub(
        r"[^\w.-]+",
        "-",
        f"{dig(message, 'method') or 'frame'} {dig(message, 'params', 'name') or ''}".strip(),
    )
    case: Json = {
        "name": f"mine/{number}-{title[:60]}",
        "eras": ["modern" if sent.era == "modern" else "legacy"],
        "send": to_text(as_sent(body)).replace("${", "${$}{"),
        "expect": (expected or "nothing") + (f" @{status}" if status else ""),
    }
    case |= {"revisions": [sent.revision]} if sent.revision in revisions.ALL else {}
    if (method := dig(message, "method")) in _HANDSHAKE:
        case["handshake"] = "none" if method == "initialize" else "initialize"
    return case


def _expectation(response: Json, is_renumbered: bool) -> str:
    code, result = dig(response, "error", "code"), response.get("result")
    if "error" in response:
        kind = f"error {code}" if type(code) is int else "error"
    else:
        kind = "tool-error" if dig(result, "isError") is True else "result"
        kind = "input-required" if dig(result, "resultType") == "input_required" else kind
    return kind + (" id=none" if response.get("id") is None else "" if is_renumbered else " id=any")

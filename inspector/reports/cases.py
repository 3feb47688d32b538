"""A capture as a case file: a case for each of the client's frames, and then the scenarios."""

import json
import re
from collections.abc import Iterable, Iterator

from inspector.masking.masks import ANY_MASK, NUMBER_TAG, variable_in
from inspector.reports.scenarios import scenarios_of
from inspector.reports.selection import Group, Selection
from inspector.traffic.events import OTHER_HTTP, Frame
from inspector.traffic.methods import HANDSHAKE
from inspector.values.escapes import to_text
from inspector.values.json_source import replace_members
from inspector.values.lenient import dig, loads, messages_in
from refserver.protocol import revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import Json, is_id, is_response
from refserver.protocol.text import as_sent

_LONGEST_NAME = 60

_NUMBER_IN_PARAMS = re.compile(ANY_MASK.pattern + re.escape(NUMBER_TAG))
_NUMBER_IN_A_FRAME = re.compile(rf'\\"{_NUMBER_IN_PARAMS.pattern}\\"')


def as_cases(selection: Selection) -> Iterator[str]:
    return as_case_file(_cases_of(selection))


def as_case_file(cases: Iterable[Json]) -> Iterator[str]:
    yield '{"version": 2, "case": ['
    for index, case in enumerate(cases):
        separator = "," if index else ""
        yield f"{separator}\n{_with_variables(json.dumps(case, indent=2))}"
    yield "\n]}\n"


def _with_variables(case: str) -> str:
    """Put the placeholder of an environment variable in the place of each mask."""
    case = _NUMBER_IN_A_FRAME.sub(lambda mask: f"${{env.{variable_in(mask)}}}", case)
    case = _NUMBER_IN_PARAMS.sub(lambda mask: f"${{number.{variable_in(mask)}}}", case)
    return ANY_MASK.sub(lambda mask: f"${{env.{variable_in(mask)}}}", case)


def _cases_of(selection: Selection) -> Iterator[Json]:
    # The probe makes its own handshake, so that is kept only where it is all that was chosen.
    keeps_handshake = all(exchange.method in HANDSHAKE for exchange in selection.exchanges)

    for number, group in enumerate(selection.groups(), 1):
        case = single_frame(number, group)
        if case and (keeps_handshake or "handshake" not in case):
            yield case
    yield from scenarios_of(selection)


def single_frame(number: int, group: Group) -> Json | None:
    sent = group[0]
    if not isinstance(sent, Frame) or sent.direction != "to-server":
        return None

    message = loads(sent.data)
    if not sent.data or sent.size or sent.transport == OTHER_HTTP or is_response(message):
        return None
    if MASK in str(dig(message, "params", "requestState")):
        return None  # only the scenario can get a new one

    body = sent.data.decode(errors="surrogateescape")
    is_renumbered = is_id(dig(message, "id"))
    if is_renumbered:
        body = replace_members(body, frozenset({"id"}), lambda _: "1", top_level=True)

    method = dig(message, "method")
    title = f"{method or 'frame'} {dig(message, 'params', 'name') or ''}".strip()
    later_frames = [event for event in group[1:] if isinstance(event, Frame)]

    case: Json = {
        "name": f"mine/{number}-{as_name(title)}",
        "eras": ["modern" if sent.era == "modern" else "legacy"],
        "send": to_text(as_sent(body)).replace("${", "${$}{"),
        "expect": _expectation(later_frames, is_renumbered),
    }
    if sent.revision in revisions.ALL:
        case["revisions"] = [sent.revision]
    if method in HANDSHAKE:
        case["handshake"] = "none" if method == "initialize" else "initialize"
    return case


def as_name(title: str) -> str:
    return re.sub(r"[^\w.-]+", "-", title)[:_LONGEST_NAME]


def _expectation(frames: list[Frame], is_renumbered: bool) -> str:
    values = [loads(frame.data) for frame in frames if frame.data]
    responses = [each for value in values for each in messages_in(value) if is_response(each)]

    text = ", ".join(_expected_response(each, is_renumbered) for each in responses)
    if any(isinstance(value, list) for value in values):
        text = f"[{text}]"
    text = text or "nothing"

    status = next((frame.status for frame in frames if frame.status), None)
    return f"{text} @{status}" if status else text


def _expected_response(response: Json, is_renumbered: bool) -> str:
    code = dig(response, "error", "code")
    if "error" in response:
        kind = f"error {code}" if type(code) is int else "error"
    elif dig(response, "result", "resultType") == "input_required":
        kind = "input-required"
    else:
        kind = "tool-error" if dig(response, "result", "isError") is True else "result"

    if response.get("id") is None:
        return f"{kind} id=none"
    return kind if is_renumbered else f"{kind} id=any"

"""A sweep: many wrong frames in one case. Each is sent once the server has read the one before."""

import json
import re
from typing import Any, NamedTuple

from inspector.cases.derived import writing
from inspector.cases.derived.examples import LEFT_OUT
from inspector.scenario.script import Row
from inspector.traffic.methods import ACKNOWLEDGED
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_IN_WORDS = {"[]": "an empty array", "{}": "an empty object", '""': "empty"}


class WrongFrame(NamedTuple):
    text: str
    # The subject of a finding's sentence, such as "a ping in which params is null".
    what: str
    # Whether an internal error for it counts.
    is_judged: bool = True
    # It breaks the schema, so an error for it should have a code that the protocol defines.
    is_invalid: bool = False
    # It lacks what its method needs, so it should get no result.
    is_unusable: bool = False
    opens_a_subscription: bool = False


def plain_id(label: str) -> str:
    """Some servers take only letters, digits and hyphens in an id. Other cases look for that."""
    for value, words in _IN_WORDS.items():
        label = label.replace(value, words)
    return "-".join(re.findall("[A-Za-z0-9]+", label))


def frame_of(method: str, params: Any, label: str | None) -> str:
    """The label becomes the id. With none, the frame is a notification."""
    request_id = plain_id(label) if label else None
    message: Json = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    if request_id is None:
        del message["id"]
    if params is LEFT_OUT:
        del message["params"]
    return compact(message)


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def sweep(
    name: str, about: str, era: Era, frames: list[WrongFrame], control: str | None = None
) -> Row:
    """Nothing counts if the plain frame, `control`, gets an internal error too."""
    sending: list[Row] = []
    judging: list[Row] = []
    if control:
        sending += [{"send": control, "as": "plain"}, {"settle": "plain"}]
        says = "the server fails on the plain message too"
        judging.append(writing.never("internal-error", "plain", "skip", says))

    # A case stops at its first miss, so the worst kind is looked for first.
    lesser: list[Row] = []
    for number, frame in enumerate(frames, 1):
        label = f"frame {number}"
        sending += [{"send": frame.text, "as": label}, {"settle": label}]
        if frame.opens_a_subscription:
            sending.append({"cancel": label})

        if frame.is_judged:
            judging.append(writing.is_not_blamed_on_the_server(label, frame.what))
        lesser += _is_refused_well(label, frame)

    steps = sending + judging + lesser
    return {"name": f"shapes/{name}", "about": about, "eras": [era], "steps": steps}


def _is_refused_well(label: str, frame: WrongFrame) -> list[Row]:
    steps = []
    if frame.is_unusable:
        says = f"{frame.what} was served"
        kind = ACKNOWLEDGED if frame.opens_a_subscription else "result"
        steps.append({**writing.never(kind, label, "invalid-params-served", says), "ever": True})
    if frame.is_invalid:
        says = f"{frame.what} got a code that the protocol does not define"
        steps.append(writing.never("own-error", label, "refused-with-own-code", says))
    return steps

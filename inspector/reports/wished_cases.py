"""Calls as cases that expect what should happen, so that they fail until the bug is fixed."""

import math
from collections.abc import Iterator

from inspector.capture.model import CapturedExchange
from inspector.reports.cases import as_case_file, as_name, single_frame
from inspector.reports.scenarios import Script, escaped, scripts_of
from inspector.reports.selection import Group, Selection
from inspector.reports.wish import Wanted, Wish
from inspector.traffic import results
from inspector.traffic.events import Frame
from inspector.traffic.methods import OPENING
from inspector.traffic.summary import FAILURES, Kind, Outcome, summarize
from inspector.values.lenient import dig, loads
from refserver.protocol.messages import Json

# A client expects no response to these.
_UNANSWERED = (None, Kind.NOTIFICATION, Kind.RESPONSE)

_TIMES_AS_LONG = 3
# A step waits this long by default.
_USUAL_WAIT_SECONDS = 4
_LONGEST_WAIT_SECONDS = 300

_SENTENCES = {
    Wanted.RESULT: "succeed",
    Wanted.TOOL_ERROR: "return a tool error",
    Wanted.ERROR: "be refused with an error",
    Wanted.AS_RECORDED: "get the response that was recorded",
}


def as_wished_cases(selection: Selection, wish: Wish) -> Iterator[str]:
    """A case for each call. Raises ValueError before it yields anything."""
    if wish.wanted is Wanted.AS_RECORDED and (wish.text or wish.contains):
        raise ValueError("the recorded response is expected as it is, so it takes no text")

    scripts = scripts_of(selection, by_call=True)
    calls = set(_calls_among(selection.exchanges))

    cases = []
    for group in selection.groups():
        call = selection.exchanges[group[0].exchange - 1]
        case = _case_of(scripts.get(call), group, wish) if call in calls else None
        if case:
            _allow_time(case, call)
            cases.append(case)
    if not cases:
        raise ValueError("there is no request to make a case of")

    if len(cases) > 1:
        for number, case in enumerate(cases, 1):
            case["name"] += f"-{number}"
    return as_case_file(cases)


def _calls_among(exchanges: list[CapturedExchange]) -> list[CapturedExchange]:
    """The probe opens its own session, so an opening counts only if nothing else is chosen."""
    calls = [each for each in exchanges if each.root is None and each.kind not in _UNANSWERED]
    return [call for call in calls if call.method not in OPENING] or calls


def _case_of(script: Script | None, group: Group, wish: Wish) -> Json | None:
    # This is read from the masked frame, since a URI may hold a secret.
    first = group[0]
    summary = summarize(loads(first.data) if isinstance(first, Frame) else None)

    recorded = script.as_case() if script else {"steps": []}
    if any("request" in step for step in recorded["steps"]):
        case = {**recorded, "steps": _steps_as_wished(recorded["steps"], wish, summary.name)}
    else:
        case = _exact_frame(group, wish, summary.name)
    if not case:
        return None

    name = wish.name or as_name(summary.target or summary.name).strip("-") or "frame"
    subject = f"{summary.name} {summary.target}".strip()
    about = f"{subject} should {_SENTENCES[wish.wanted]}."

    heading = {"name": f"mine/{name}", "about": about}
    return heading | {key: value for key, value in case.items() if key not in heading}


def _allow_time(case: Json, call: CapturedExchange) -> None:
    """A slow call must not fail for that alone. One that never ended says nothing of its time."""
    if "steps" not in case or call.outcome not in (Outcome.OK, *FAILURES):
        return

    seconds = _TIMES_AS_LONG * ((call.ended or call.time) - call.time)
    if seconds > _USUAL_WAIT_SECONDS:
        case["steps"][-1]["within"] = min(math.ceil(seconds), _LONGEST_WAIT_SECONDS)


def _steps_as_wished(steps: list[Json], wish: Wish, method: str) -> list[Json]:
    """The rounds and the answers of the call stay. Only its last response is expected anew."""
    last_request = [step for step in steps if "request" in step][-1]
    name = last_request["as"]
    recorded = next((step for step in steps if step.get("for") == name), None)

    if wish.wanted is Wanted.AS_RECORDED:
        if recorded is None:
            raise ValueError("no response was recorded; say what should happen")
        return steps

    if last_request["request"] == "tasks/get":
        wished = escaped(wish.as_poll()) | _not_the_recorded_tool_error(recorded, wish)
    else:
        wished = escaped(wish.as_step(method))

    earlier = [step for step in steps if name not in (step.get("for"), step.get("cancel"))]
    return [*map(_without_content, earlier), {**wished, "for": name}]


def _not_the_recorded_tool_error(recorded: Json | None, wish: Wish) -> Json:
    """A task with a tool error has completed too, and a success may or may not have `isError`."""
    result = dig(recorded, "has", "result.result")
    if wish.wanted is not Wanted.RESULT or dig(result, "isError") is not True:
        return {}
    return {"lacks": results.as_text(result).partition("\n")[0]}


def _without_content(step: Json) -> Json:
    """The fix may change an earlier response too. A poll still has to know what it waits for."""
    if step.get("poll"):
        return step
    return {key: value for key, value in step.items() if key != "has"}


def _exact_frame(group: Group, wish: Wish, method: str) -> Json:
    """For a frame that is no valid request, or that opens the session. Empty if it cannot be."""
    case = single_frame(0, group)
    if case is None:
        return {}
    if wish.wanted is Wanted.AS_RECORDED:
        # With no level, another response would only differ.
        return {**case, "level": "advice"}

    del case["expect"]
    sending = {"send": case.pop("send"), "as": "frame"}
    return {**case, "steps": [sending, {**escaped(wish.as_step(method)), "for": "frame"}]}

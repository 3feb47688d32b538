"""The judge of cases. It adds only what the checks cannot know: what a case calls for.

Whether a peer died, hung, sent something invalid, or owed a response at all, is for the checks.
A case may call for three things: that its steps are met, that its frame gets certain responses,
and that a client's driver makes the right thing of the scripted response.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from inspector.cases import refusals
from inspector.cases.case import Case, Responses
from inspector.cases.expectation import Expectation
from inspector.cases.observation import Driven, Gathered, Observation, Outcome, Stop
from inspector.checks.finding import Doubt, Finding
from inspector.checks.http import GATEWAY_STATUSES
from inspector.scenario import steps
from inspector.scenario.runner import Miss
from inspector.scenario.symptom import FATAL, Symptom
from inspector.system.url import Url
from inspector.traffic.classes import INTERNAL_ERROR
from inspector.traffic.clauses import Rule
from inspector.values.lenient import dig, dumps, id_key
from inspector.values.paths import value_at
from refserver.protocol import revisions
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json
from refserver.protocol.oauth import is_loopback

# With these a server refuses its caller, and says nothing about the frame.
_CALLER_REFUSED = (401, 429)
# A firewall may give this for the frame itself.
_FORBIDDEN = 403
_TOO_LARGE = 413
_UNAVAILABLE = 503
# This clause defines the codes, and lets a server use its own.
_CODES_CLAUSE = "jsonrpc#error_object"

_FAILS_BESIDE_OTHERS = "valid-request-failed"


class Judgement(NamedTuple):
    """With nothing set, the case adds nothing to the checks."""

    finding: Finding | None = None
    # Why the peer may differ from the reference as it does. It may be empty.
    difference: str | None = None
    skipped: str | None = None

    # It is skipped although it applies to this peer, so the run has not done its job.
    is_untested: bool = False
    # Another run, with more time, may show more.
    is_inconclusive: bool = False
    # The finding holds only if this call succeeds with nothing beside it.
    control: steps.Call | None = None


def judge(case: Case, seen: Observation, checked: list[Finding]) -> Judgement:
    """`checked` is what the checks have found in this run, but not in every session."""
    if case.gives_commands and seen.symptom in (Symptom.DIES, Symptom.FLOOD):
        return _of_endless_or_dead_driver(case, seen)

    judgement = Judgement()
    if seen.gathered and case.responses:
        judgement = _of_responses(case, case.responses, seen, seen.gathered)
    if seen.driven and seen.driven.has_left_the_round:
        return Judgement(difference="it did not retry after input_required, which is allowed")
    if seen.driven:
        judgement = _of_driver(case, seen, seen.driven)

    # Any run of a driver may have ended early, whether or not a step was missed.
    may_have_stopped = case.is_scenario and (seen.stop or seen.driven)
    if may_have_stopped and any(each.error_class.explains_a_miss for each in checked):
        return Judgement(difference=judgement.difference)

    if seen.stop and not _has_client_moved_on(seen.stop.miss, seen.driven):
        return _of_stop(case, seen, seen.stop)
    if judgement.finding and _is_explained(case, seen, judgement.finding, checked):
        return Judgement(difference="" if seen.gathered else None)
    if judgement.finding:
        judgement.finding.doubt = _doubt_about(case, seen)
        return judgement

    if any(each.severity != "differs" for each in checked):
        return judgement
    if seen.lack:
        return Judgement(skipped=seen.lack.reason, is_inconclusive=seen.lack.may_be_chance)
    if seen.gathered and seen.has_timed_out:
        return judgement._replace(is_inconclusive=True)  # a late response may be a wrong one
    return judgement


def _doubt_about(case: Case, seen: Observation) -> Doubt | None:
    """For a finding about the responses to a frame, or about a driver."""
    if seen.driven:
        is_printed = seen.symptom is Symptom.MISREADS and not seen.driven.was_early
        has_died = seen.symptom is Symptom.DIES or seen.driven.floods_or_was_killed
        return None if is_printed or has_died else Doubt.ABSENCE

    status = seen.gathered.status if seen.gathered else None
    if seen.symptom or seen.has_timed_out or status in GATEWAY_STATUSES:
        return Doubt.ABSENCE
    return Doubt.TIMING if len(case.frames) > 1 else None


def _refused(status: int) -> Judgement:
    """The other cases of the run may have brought the server to its limit."""
    reason = f"the server refused the request with HTTP {status}"
    return Judgement(skipped=reason, is_untested=True, is_inconclusive=True)


def as_it_binds(case: Case, url: Url | None) -> Case:
    """The case, with its responses as mere advice where its clause does not bind this server."""
    if url is None:
        binds = "/streamable-http" not in (case.clause or "")
    else:
        # A foreign Origin is invalid for a local server. A public one decides that by itself.
        has_origin = any("Origin" in frame.headers for frame in case.frames)
        binds = not has_origin or is_loopback(url.host)

    if url and not is_loopback(url.host) and any("Host" in each.headers for each in case.frames):
        return replace(case, level=None) if case.responses else case

    if case.responses and case.level and not binds:
        return replace(case, level="advice", clause=None)
    return case


def _is_explained(case: Case, seen: Observation, finding: Finding, checked: list[Finding]) -> bool:
    if seen.gathered is None:
        return bool(case.conduct.follows) and any(each.severity == "fails" for each in checked)

    # A server that has died or is blocked cannot send the expected response.
    if seen.symptom in FATAL and checked:
        return True
    on_its_frames = [each for each in checked if each.exchange in seen.gathered.exchanges]
    return any(each.severity in ("fails", finding.severity) for each in on_its_frames)


def _by_level(case: Case, detail: str) -> Judgement:
    """The peer has not done what the case calls for. The case's level says how bad that is."""
    rule = Rule(case.level, case.clause)
    if case.level in (None, "MAY"):
        return Judgement(difference=detail)
    if case.peer == "client":
        return Judgement(Finding("client-mishandles-response", detail, rule))
    if case.level == "advice":
        return Judgement(Finding("unadvisable-response", detail))
    return Judgement(Finding("unexpected-response", detail, rule))


def _by_class(class_name: str, detail: str, seen: Observation) -> Judgement:
    # No clause asks a legacy server to exit: its client sends TERM.
    if class_name == "server-does-not-exit" and seen.revision in revisions.LEGACY:
        return Judgement(difference=detail)
    return Judgement(Finding(class_name, detail))


# A step that was missed.


def _has_client_moved_on(miss: Miss, driven: Driven | None) -> bool:
    """A client that has ended, or has left the call behind, misses any step.

    Unless the step says what that means, the driver's behaviour is the better description.
    """
    step = miss.step
    if driven is None or not isinstance(step, steps.Expect) or step.otherwise == steps.SKIP:
        return False

    is_described = bool(step.says) and not (driven.was_early and step.tests_content)
    return (driven.was_early or miss.has_peer_gone) and not is_described


def _of_stop(case: Case, seen: Observation, stop: Stop) -> Judgement:
    miss = stop.miss
    step = miss.step
    may_be_chance = miss.may_be_chance or seen.has_timed_out
    if not isinstance(step, steps.Waiting):
        return Judgement(skipped=miss.not_applicable, is_inconclusive=may_be_chance)

    status = miss.arrival.status if miss.arrival else None
    is_about_status = isinstance(step, steps.Expect) and step.expect == "status"
    is_refused = status in (*_CALLER_REFUSED, _FORBIDDEN, _UNAVAILABLE)
    if status and is_refused and not (is_about_status and status == _FORBIDDEN):
        return _refused(status)
    if status == _TOO_LARGE:
        return Judgement(skipped="the server takes no request of this size")
    if step.otherwise == steps.SKIP:
        reason = step.says or _plain_sentence(step, miss)
        return Judgement(skipped=reason, is_inconclusive=may_be_chance)
    if stop.is_left_to_checks:
        return Judgement(skipped=_plain_sentence(step, miss), is_inconclusive=True)

    if seen.was_late and miss.may_be_chance and isinstance(step, steps.Quiet):
        reason = "the probe was held up until the slow call had nearly ended"
        return Judgement(skipped=reason, is_inconclusive=True)

    judgement = _of_missed_wait(case, seen, stop, step)
    if judgement.finding:
        judgement.finding.exchange = stop.exchange
        judgement.finding.time = stop.time
        judgement.finding.doubt = _doubt_about_miss(miss)
    return judgement


def _doubt_about_miss(miss: Miss) -> Doubt | None:
    if miss.arrival is None or "end" in miss.arrival.kinds:
        return Doubt.ABSENCE

    is_wrong_error = not miss.arrival.kinds.isdisjoint(("internal-error", "own-error"))
    if is_wrong_error and isinstance(miss.step, steps.Quiet):
        return None

    has_wrong_content = miss.has_right_kind and not miss.may_be_chance
    return None if has_wrong_content and isinstance(miss.step, steps.Expect) else Doubt.TIMING


def _of_missed_wait(case: Case, seen: Observation, stop: Stop, step: steps.Waiting) -> Judgement:
    miss = stop.miss

    # With conditions on the content, a class is about those alone.
    has_conditions = isinstance(step, steps.Expect) and step.tests_content
    if step.otherwise and (miss.has_right_kind or not has_conditions):
        class_name = step.otherwise
        detail = _sentence(step, miss)
    else:
        class_name = _class_of_plain_miss(case, miss)
        detail = _plain_sentence(step, miss) if step.otherwise else _sentence(step, miss)

    if not class_name:
        return _by_level(case, detail)
    if class_name == _FAILS_BESIDE_OTHERS and isinstance(stop.sent_by, steps.Call):
        return Judgement(Finding(class_name, detail), control=stop.sent_by)
    return _by_class(class_name, detail, seen)


def _class_of_plain_miss(case: Case, miss: Miss) -> str:
    """Empty if the case's level decides."""
    if case.level is None:
        return f"{case.peer}-misses-step"

    has_failed = miss.arrival and miss.arrival.is_failure and not miss.has_right_kind
    if has_failed and case.peer == "server" and case.level == "advice":
        return _FAILS_BESIDE_OTHERS
    return ""


def _sentence(step: steps.Waiting, miss: Miss) -> str:
    if step.says:
        return f"{step.says} (got {miss.got})"
    return _plain_sentence(step, miss)


def _plain_sentence(step: steps.Waiting, miss: Miss) -> str:
    wanted = step.expect if isinstance(step, steps.Expect) else f"no {getattr(step, 'quiet', '')}"
    subject = f" for {step.about!r}" if step.about else ""
    return f"expected {wanted}{subject}; got {miss.got}"


# A server's responses to a frame.


def _of_responses(case: Case, due: Responses, seen: Observation, got: Gathered) -> Judgement:
    era = revisions.ERAS[seen.revision]

    def fits(text: str) -> bool:
        if seen.transport == "http" and got.status is None:
            return False
        return Expectation.parse(text, era).fits(got.responses, got.is_batch, got.status)

    reference = Expectation.parse(due.expect, era)
    is_listed = any(fits(text) for text in due.also)
    allowance = "" if is_listed else _allowance(case, got, seen.revision, reference)

    if seen.symptom is Symptom.NO_EXIT:
        detail = "the server did not exit at the end of input"
        judgement = _by_class("server-does-not-exit", detail, seen)
    elif fits(due.expect):
        return Judgement()
    elif got.status and _refuses_the_caller(got.status, seen):
        return _refused(got.status)
    elif allowance is None:
        expected = reference.describe(seen.transport)
        judgement = _by_level(case, f"expected {expected}; got {seen.describe()}")
    else:
        flaw = refusals.flaw_in(seen, got, reference, calls_a_crash="crash" in case.tools)
        judgement = Judgement(flaw) if flaw else Judgement(difference=allowance)

    if judgement.finding and got.exchanges:
        judgement.finding.exchange = got.exchanges[-1]
    return judgement


def _refuses_the_caller(status: int, seen: Observation) -> bool:
    refuses_everything = status == seen.control_status
    return status in _CALLER_REFUSED or (status == _FORBIDDEN and refuses_everything)


def _allowance(case: Case, got: Gathered, revision: str, reference: Expectation) -> str | None:
    """Why this response is allowed although the case does not list it, or None if it is not."""
    status = got.status or 0
    if status == _FORBIDDEN:
        return "access was denied, which a server may do to any request"
    if case.responses and revision < case.responses.status_since and 400 <= status < 500:
        return f"{revision} specifies no HTTP status for this"

    codes = [dig(response, "error", "code") for response in got.responses]
    is_refusal = bool(codes) and all(type(code) is int for code in codes) and status < 500
    is_due_a_result = [each.kind for each in reference.answers or ()] == ["result"]
    is_valid_request = is_due_a_result and case.conduct.family == "unusual"
    if (
        is_refusal
        and case.level == "advice"
        and INTERNAL_ERROR not in codes
        and not is_valid_request
    ):
        return "any error is allowed that does not blame the server"
    if is_refusal and case.clause == _CODES_CLAUSE and MESSAGES.keys().isdisjoint(codes):
        return "JSON-RPC defines a code for this, but allows a server-defined one"

    if case.level in (None, "MAY"):
        return ""
    return None


# What a client's driver made of the scripted response.


def _of_endless_or_dead_driver(case: Case, seen: Observation) -> Judgement:
    if seen.symptom is Symptom.FLOOD and case.conduct.expect == "limit":
        return _by_level(case, seen.why)
    return Judgement(Finding("client-died", seen.why))


def _of_driver(case: Case, seen: Observation, driven: Driven) -> Judgement:
    symptom = seen.symptom
    conduct = case.conduct
    is_valid = conduct.family == "unusual"
    has_clause = case.level in ("MUST", "SHOULD")

    # The server never stops, so the client may end in any way, as long as it does end.
    if conduct.expect == "limit":
        has_gone_on = driven.floods_or_was_killed or symptom is Symptom.STALLS
        return _by_level(case, seen.why) if has_gone_on else Judgement()

    # No clause says that a client must survive a broken response, so that is only our policy.
    if driven.floods_or_was_killed or (symptom is Symptom.DIES and is_valid):
        return Judgement(Finding("client-died", seen.why))

    missing = _missing_message(conduct.follows, driven.later_messages)
    if symptom is Symptom.RECOVERS:
        return _by_level(case, missing) if missing else _of_recovery(case, driven, seen.why)
    if driven.is_about_script and is_valid and has_clause:
        return _by_level(case, seen.why)

    # The second call may have failed because the client left out what the clause requires.
    if missing and has_clause and driven.has_made_second_call:
        return _by_level(case, missing)

    if symptom is Symptom.STALLS and conduct.expect == "wait" and not is_valid:
        return Judgement(difference=seen.why)  # nothing tells it which call has failed

    may_refuse_the_server = not is_valid or conduct.expect != "result"
    if symptom is Symptom.GIVES_UP and case.trigger != "tools/call" and may_refuse_the_server:
        return Judgement(difference=seen.why if conduct.expect == "result" else None)

    is_quick_refusal = driven.first is Outcome.FAILURE and driven.second is Outcome.RIGHT
    if symptom is Symptom.MISREADS and is_quick_refusal and case.level != "advice":
        return Judgement(difference=seen.why)
    return Judgement(Finding("client-mishandles-response", f"it {symptom}: {seen.why}"))


def _of_recovery(case: Case, driven: Driven, why: str) -> Judgement:
    if _is_as_expected(case, driven):
        return Judgement()

    # A clause on a broken response can only ask that it be refused.
    if case.conduct.expect == "failure" and not case.conduct.follows:
        return _by_level(case, why or "it went on")
    return Judgement(difference=why)


def _is_as_expected(case: Case, driven: Driven) -> bool:
    expected = case.conduct.expect
    if case.trigger != "tools/call":
        # The calls were plain, so going on means that it accepted the scripted response.
        return expected != "failure"
    if driven.first is None or expected in ("either", "wait"):
        return True

    is_right = driven.first is Outcome.RIGHT
    if is_right and driven.has_retried:
        return True  # a retry gets the plain response
    return is_right == (expected == "result")


def _missing_message(due: dict[str, Any], messages: list[Json]) -> str | None:
    """Describes the message that the client should have sent, if it did not."""
    if not due or any(_has_values(message, due) for message in messages):
        return None
    fields = [f"{path}={dumps(value).decode()}" for path, value in due.items()]
    return f"it sent no message with {', '.join(fields)}"


def _has_values(message: Json, due: dict[str, Any]) -> bool:
    for path, value in due.items():
        found = value_at(message, path, default=None)
        if isinstance(found, dict):
            found = {key: item for key, item in found.items() if key != "_meta"}
        if id_key(found) != id_key(value):
            return False
    return True

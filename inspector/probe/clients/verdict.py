"""Turns a client's behaviour into a symptom and a verdict."""

from typing import Any

from inspector.client.processes import describe_exit
from inspector.probe.catalogue import Case
from inspector.probe.clients.catalogue import ClientCase
from inspector.probe.clients.driver import Printed, Run
from inspector.probe.verdict import BY_LEVEL, Finding, Verdict
from inspector.wire.clauses import clause_in
from inspector.wire.escapes import to_text
from inspector.wire.lenient import dig, dumps, id_key
from refserver.protocol.text import shorten

STALLS, DIES, MISREADS, GIVES_UP, RECOVERS = (
    "stalls",
    "dies",
    "misreads",
    "gives up the session",
    "recovers",
)


def finding_of(
    case: ClientCase, revision: str, transport: str, verdict: Verdict, reason: str = ""
) -> Finding:
    return Finding(
        Case(name=case.name, about=case.about, send="", expect="result"),
        revision,
        transport,
        verdict,
        reason,
    )


def judge(run: Run, plain: Run, revision: str, transport: str) -> Finding:
    case = run.stage.case
    symptom, why = _symptom(run, plain, transport)
    verdict, is_ruled = _verdict(run, plain, symptom)
    if symptom == RECOVERS and (missing := _missing(run)):
        verdict, is_ruled, why = BY_LEVEL.get(case.level, "differs"), True, missing
    elif verdict == "passes":
        why = ""
    finding = finding_of(case, revision, transport, verdict, why)
    if is_ruled:
        finding.level, finding.clause = case.level, clause_in(case.clause, revision)
    finding.got = finding.symptom = symptom
    status = f"HTTP {case.status} " if case.status and transport == "http" else ""
    finding.facts = {
        "sent": status + shorten(to_text(run.stage.sent, multiline=False), 600),
        "printed": " ".join(each.start for each in run.printed[:2]),
        "stderr": run.stderr if symptom != RECOVERS else "",
    }
    return finding


def _symptom(run: Run, plain: Run, transport: str) -> tuple[str, str]:
    stage, case = run.stage, run.stage.case
    first, second = (_outcome(run, plain, index) for index in (0, 1))
    if run.floods:
        return STALLS, "the client floods"
    if run.status is not None and run.status < 0:
        return DIES, describe_exit(run.status)
    if stage.was_early and case.family == "unusual":
        return MISREADS, "it made the second call before the first had its response"
    if not stage.called("second"):
        if run.status is None:
            return STALLS, "it neither continued nor exited"
        if (
            case.then != "goes on" and transport == "stdio"
        ):  # its server is gone, so it cannot go on
            return (
                (MISREADS, "it printed a result that the server never sent")
                if first in ("right", "wrong")
                else (RECOVERS, "")
            )
        # A driver need not catch a failure to connect or to list, nor that of its second call.
        if run.status and case.on == "tools/call" and first is None:
            return DIES, describe_exit(run.status)
        return GIVES_UP, "it never made the second call"
    if run.status is None:
        return STALLS, "it did not exit after its second call"
    if first == "wrong" or second == "wrong":
        return (
            MISREADS,
            f"the {'first' if first == 'wrong' else 'second'} call returned something "
            "that the server did not send",
        )
    if second == "failure":
        return GIVES_UP, "the second call failed, although its response was ordinary"
    if run.status:
        return (
            (RECOVERS, "")
            if second
            else (GIVES_UP, f"after its second call {describe_exit(run.status)}")
        )
    if first == "failure" and case.family == "unusual" and case.expect == "result":
        return MISREADS, "it treated a valid response as a failure"
    return RECOVERS, {"right": "it accepted the response", "failure": "it failed the call"}.get(
        str(first), ""
    )


def _outcome(run: Run, plain: Run, index: int) -> str | None:
    """What the driver printed for a call, if it prints a line for each in a plain session."""
    usual: list[Printed] = plain.printed
    if len(usual) != 2 or not usual[index].counts[index] or not index < len(run.printed) <= 2:
        return None
    if (line := run.printed[index]).is_failure:
        return "failure"
    is_garbled = line.is_garbled and run.stage.case.family == "unusual"
    return (
        "right" if line.counts[index] >= usual[index].counts[index] and not is_garbled else "wrong"
    )


def _verdict(run: Run, plain: Run, symptom: str) -> tuple[Verdict, bool]:
    """And whether it rests on the case's clause."""
    case, first = run.stage.case, _outcome(run, plain, 0)
    if symptom == DIES or run.floods:
        return "fails", False
    if symptom == RECOVERS:
        is_as_expected = (
            first is None
            or case.expect in ("either", "wait")
            or (first == "right") == (case.expect == "result")
        )
        is_as_expected |= (
            first == "right" and run.stage.times_called("first") > 1
        )  # a retry gets the plain response
        if (
            case.on != "tools/call"
        ):  # the calls were plain, so going on means that it accepted the scripted response
            is_as_expected = case.expect != "failure"
        # A clause on a broken response can only ask that it be refused.
        is_ruled = not is_as_expected and case.expect == "failure" and not case.follows
        return "passes" if is_as_expected else BY_LEVEL.get(
            case.level, "differs"
        ) if is_ruled else "differs", is_ruled
    is_about_closing = symptom == STALLS and run.stage.called("second")
    if case.level in BY_LEVEL and case.family == "unusual" and not is_about_closing:
        return BY_LEVEL[case.level], True
    if symptom == STALLS and case.expect == "wait":  # nothing tells it which call has failed
        return "differs", False
    if (
        symptom == GIVES_UP and case.on != "tools/call"
    ):  # to refuse such a server is a quick failure
        return "passes" if case.expect != "result" else "differs", False
    is_quick_refusal = (
        symptom == MISREADS and first == "failure" and _outcome(run, plain, 1) == "right"
    )
    return "differs" if is_quick_refusal else "warns", False


def _missing(run: Run) -> str:
    """Describes the message that the client should have sent, if it is missing."""
    due, later = run.stage.case.follows, run.stage.received[run.stage.scripted_at or 0 :]

    def has(message: Any, path: str, value: Any) -> bool:
        found = dig(message, *path.split("."))
        found = (
            {key: each for key, each in found.items() if key != "_meta"}
            if isinstance(found, dict)
            else found
        )
        return id_key(found) == id_key(value)

    if not due or any(
        all(has(message, path, value) for path, value in due.items()) for message in later
    ):
        return ""
    fields = [f"{path}={dumps(value).decode()}" for path, value in due.items()]
    return f"it sent no message with {', '.join(fields)}"

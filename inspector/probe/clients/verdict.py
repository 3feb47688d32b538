"""What a client case adds to the checks: what the driver did with the scripted response.

That shows in the driver's output and exit status, which are not on the wire.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

from inspector.checks.finding import Finding
from inspector.probe.clients.catalogue import ClientCase
from inspector.probe.clients.driver import Run
from inspector.probe.verdict import Judgement
from inspector.system.processes import describe_exit
from inspector.traffic.clauses import Rule
from inspector.values.escapes import to_text
from inspector.values.lenient import dumps, id_key
from inspector.values.paths import value_at
from refserver.protocol.text import shorten

STALLS = "stalls"
DIES = "dies"
MISREADS = "misreads"
GIVES_UP = "gives up the session"
RECOVERS = "recovers"

# Node exits with this when nothing is left to run, and the top-level `await` has not settled.
_NODE_STALLED = 13
_SHOWN_CHARACTERS = 600


class Outcome(Enum):
    """What the driver printed for one call."""

    RIGHT = auto()
    WRONG = auto()
    FAILURE = auto()


class Behaviour(NamedTuple):
    symptom: str
    why: str
    # Whether it was the scripted response itself that the client lost or misread.
    is_about_script: bool = False


class Trial:
    """One run of the driver, beside the plain run that shows what it usually prints."""

    def __init__(self, run: Run, plain: Run, transport: str) -> None:
        self._run = run
        self._plain = plain
        self._transport = transport
        self._case = run.server.case

        self._first = self._outcome_of_call(0)
        self._second = self._outcome_of_call(1)
        self.behaviour = self._behaviour()

    def facts(self) -> dict[str, str]:
        run = self._run
        output = {
            "printed": " ".join(line.start for line in run.printed[:2]),
            "stderr": run.stderr if self.behaviour.symptom != RECOVERS else "",
        }
        if not isinstance(self._case, ClientCase):
            return output  # a scenario shows its frames as proof

        sent = shorten(to_text(run.server.sent, multiline=False), _SHOWN_CHARACTERS)
        if self._case.status and self._transport == "http":
            sent = f"HTTP {self._case.status} {sent}"
        return {"sent": sent, **output, "came": self.behaviour.symptom}

    # What the client did.

    def _outcome_of_call(self, index: int) -> Outcome | None:
        """None unless the driver prints one line for each call in a plain session."""
        usual = self._plain.printed
        printed = self._run.printed
        if len(usual) != 2 or not usual[index].counts[index] or not index < len(printed) <= 2:
            return None

        line = printed[index]
        if line.is_failure:
            return Outcome.FAILURE

        has_text = line.counts[index] >= usual[index].counts[index]
        is_garbled = line.is_garbled and self._case.family == "unusual"
        return Outcome.RIGHT if has_text and not is_garbled else Outcome.WRONG

    @property
    def _has_stalled(self) -> bool:
        return self._run.status is None or self._run.status == _NODE_STALLED

    def _behaviour(self) -> Behaviour:
        run = self._run
        if run.floods:
            return Behaviour(STALLS, "the client floods")
        if run.status is not None and run.status < 0:
            return Behaviour(DIES, describe_exit(run.status))
        if run.server.was_early and self._case.family == "unusual":
            why = "it made the second call before the first had its response"
            return Behaviour(MISREADS, why, is_about_script=True)

        if run.server.called("second"):
            return self._behaviour_after_second_call()
        return self._behaviour_without_second_call()

    def _behaviour_without_second_call(self) -> Behaviour:
        status = self._run.status
        case = self._case
        if self._has_stalled:
            why = "it neither continued nor exited"
            if status is not None:
                why = "it waited for something that could never come (exit status 13)"
            return Behaviour(STALLS, why, is_about_script=self._first is None)

        # Its server is gone, so it cannot go on.
        if case.ends_the_connection and self._transport == "stdio":
            if self._first in (Outcome.RIGHT, Outcome.WRONG):
                return Behaviour(MISREADS, "it printed a result that the server never sent")
            return Behaviour(RECOVERS, "")

        # A driver need not catch a failure to connect or to list, nor that of its second call.
        if status and case.on == "tools/call" and self._first is None:
            return Behaviour(DIES, describe_exit(status), is_about_script=True)

        took_first = self._first is Outcome.RIGHT
        return Behaviour(GIVES_UP, "it never made the second call", is_about_script=not took_first)

    def _behaviour_after_second_call(self) -> Behaviour:
        status = self._run.status
        if self._has_stalled:
            return Behaviour(STALLS, "it did not exit after its second call")

        if self._first is Outcome.WRONG:
            why = "the first call returned something that the server did not send"
            return Behaviour(MISREADS, why, is_about_script=True)
        if self._second is Outcome.WRONG:
            why = "the second call returned something that the server did not send"
            return Behaviour(MISREADS, why)
        if self._second is Outcome.FAILURE:
            return Behaviour(GIVES_UP, "the second call failed, although its response was ordinary")
        if status and self._second is None:
            return Behaviour(GIVES_UP, f"after its second call {describe_exit(status)}")

        wants_result = self._case.family == "unusual" and self._case.expect == "result"
        if self._first is Outcome.FAILURE and wants_result and not status:
            why = "it treated a valid response as a failure"
            return Behaviour(MISREADS, why, is_about_script=True)

        if self._first is Outcome.RIGHT:
            return Behaviour(RECOVERS, "it accepted the response")
        if self._first is Outcome.FAILURE:
            return Behaviour(RECOVERS, "it failed the call")
        return Behaviour(RECOVERS, "")

    # Whether that was right.

    def judge(self) -> Judgement:
        symptom, why, is_about_script = self.behaviour
        case = self._case

        # No clause says that a client must survive a broken response, so that is only our policy.
        was_killed = self._run.status is not None and self._run.status < 0
        if self._run.floods or was_killed or (symptom == DIES and case.family == "unusual"):
            return Judgement(Finding("client-died", why))

        if symptom == RECOVERS:
            return self._judge_recovery()
        if is_about_script and case.family == "unusual" and case.level in ("MUST", "SHOULD"):
            return self._by_the_case(why)

        # The second call may have failed because the client left out what the clause requires.
        missing = self._missing_message()
        if missing and case.level in ("MUST", "SHOULD") and self._run.server.called("second"):
            return self._by_the_case(missing)

        if symptom == STALLS and case.expect == "wait":  # nothing tells it which call has failed
            return Judgement(difference=why)
        if symptom == GIVES_UP and case.on != "tools/call":  # it may refuse such a server
            return Judgement(difference=why if case.expect == "result" else None)

        is_quick_refusal = self._first is Outcome.FAILURE and self._second is Outcome.RIGHT
        if symptom == MISREADS and is_quick_refusal and case.level != "advice":
            return Judgement(difference=why)
        return Judgement(Finding("client-mishandles-response", f"it {symptom}: {why}"))

    def _judge_recovery(self) -> Judgement:
        case = self._case
        missing = self._missing_message()
        if missing:
            return self._by_the_case(missing)
        if self._is_as_expected():
            return Judgement()

        # A clause on a broken response can only ask that it be refused.
        if case.expect == "failure" and not case.follows:
            return self._by_the_case(self.behaviour.why or "it went on")
        return Judgement(difference=self.behaviour.why)

    def _is_as_expected(self) -> bool:
        case = self._case
        if case.on != "tools/call":
            # The calls were plain, so going on means that it accepted the scripted response.
            return case.expect != "failure"
        if self._first is None or case.expect in ("either", "wait"):
            return True

        is_right = self._first is Outcome.RIGHT
        has_retried = self._run.server.times_called("first") > 1  # a retry gets the plain response
        if is_right and has_retried:
            return True
        return is_right == (case.expect == "result")

    def _by_the_case(self, why: str) -> Judgement:
        case = self._case
        if case.level in (None, "MAY"):
            return Judgement(difference=why)
        return Judgement(Finding("client-mishandles-response", why, Rule(case.level, case.clause)))

    def _missing_message(self) -> str | None:
        """Describes the message that the client should have sent, if it did not."""
        due = self._case.follows
        server = self._run.server
        later_messages = list(server.received)[server.scripted_at or 0 :]

        if not due or any(_has_values(message, due) for message in later_messages):
            return None
        fields = [f"{path}={dumps(value).decode()}" for path, value in due.items()]
        return f"it sent no message with {', '.join(fields)}"


def _has_values(message: Any, due: dict[str, Any]) -> bool:
    for path, value in due.items():
        found = value_at(message, path, default=None)
        if isinstance(found, dict):
            found = {key: item for key, item in found.items() if key != "_meta"}
        if id_key(found) != id_key(value):
            return False
    return True

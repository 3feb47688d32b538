"""What a driver did with the scripted response.

That shows in the driver's output and exit status, which are not on the wire.
"""

from typing import NamedTuple

from inspector.cases.observation import Driven, Observation, Outcome
from inspector.probe.clients.driver import Run
from inspector.probe.clients.scripted_server import MOST_MESSAGES
from inspector.scenario.steps import Finish, Send
from inspector.scenario.symptom import Symptom
from inspector.system.processes import describe_exit
from inspector.values.escapes import to_text
from refserver.protocol.text import shorten

# Node exits with this when nothing is left to run, and the top-level `await` has not settled.
_NODE_STALLED = 13
_SHOWN_CHARACTERS = 600


class Behaviour(NamedTuple):
    symptom: Symptom
    why: str
    # Whether it was the scripted response itself that the client lost or misread.
    is_about_script: bool = False


_FLOODS = f"the client sent more than {MOST_MESSAGES:,} messages, or wrote without end"


def observe(
    run: Run, plain: Run, revision: str, transport: str
) -> tuple[Observation, dict[str, str]]:
    """What a run has shown, and the lines of the report about it."""
    if not run.server.case.gives_commands:
        reading = _Reading(run, plain, transport)
        return reading.observation(revision), reading.facts()

    seen = Observation(revision, transport, stop=run.server.stop)
    if run.floods:
        seen.symptom = Symptom.FLOOD
        seen.why = _FLOODS
    elif run.has_died:
        seen.symptom = Symptom.DIES
        seen.why = describe_exit(run.status or 0)

    facts = {"stderr": run.stderr, "crash": run.crash}
    if seen.stop:
        refusals = [f"the issuer refused: {each.detail}" for each in run.server.faults_of_sign_in]
        facts |= {"printed": run.raised, "came": "; ".join(refusals[:1])}
    return seen, facts


class _Reading:
    """One run of the driver, beside the plain run that shows what it usually prints."""

    def __init__(self, run: Run, plain: Run, transport: str) -> None:
        self._run = run
        self._plain = plain
        self._transport = transport
        self._case = run.server.case

        self._first = self._outcome_of_call(0)
        self._second = self._outcome_of_call(1)
        self._behaviour = self._find_behaviour()

    def observation(self, revision: str) -> Observation:
        run = self._run
        server = run.server
        symptom, why, is_about_script = self._behaviour
        was_killed = run.status is not None and run.status < 0

        driven = Driven(
            first=self._first,
            second=self._second,
            is_about_script=is_about_script,
            floods_or_was_killed=run.floods or was_killed,
            has_retried=server.times_called("first") > 1,
            has_made_second_call=server.called("second") is not None,
            was_early=server.was_early,
            has_left_the_round=self._has_left_the_round,
            later_messages=list(server.received)[server.scripted_at or 0 :],
        )
        return Observation(revision, self._transport, symptom, why, server.stop, driven=driven)

    def facts(self) -> dict[str, str]:
        run = self._run
        output = {
            "printed": " ".join(line.start for line in run.printed[:2]),
            "stderr": run.stderr if self._behaviour.symptom != Symptom.RECOVERS else "",
            "crash": run.crash if self._behaviour.symptom is Symptom.DIES else "",
        }
        if self._case.is_scenario:
            return output  # a scenario shows its frames as proof

        sent = shorten(to_text(run.server.sent, multiline=False), _SHOWN_CHARACTERS)
        [status, *_] = [step.status for step in self._case.steps if isinstance(step, Send | Finish)]
        if status and self._transport == "http":
            sent = f"HTTP {status} {sent}"
        return {"sent": sent, **output, "came": self._behaviour.symptom}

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
        is_garbled = line.is_garbled and self._case.conduct.family == "unusual"
        return Outcome.RIGHT if has_text and not is_garbled else Outcome.WRONG

    @property
    def _has_stalled(self) -> bool:
        return self._run.status is None or self._run.status == _NODE_STALLED

    @property
    def _why_stalled(self) -> str:
        run = self._run
        if not run.stalled_in:
            return ""
        return f"the command {run.stalled_in} had no outcome for {run.waited:g} s"

    @property
    def _has_left_the_round(self) -> bool:
        """A client need not retry after `input_required`, whatever it prints for that call."""
        server = self._run.server
        has_gone_on = server.called("second") is not None and not self._has_stalled
        is_second_served = self._second in (Outcome.RIGHT, None) and not self._run.status

        has_never_retried = server.has_asked_for_input and server.times_called("first") == 1
        is_valid = self._case.conduct.family == "unusual"
        return is_valid and has_never_retried and has_gone_on and is_second_served

    def _find_behaviour(self) -> Behaviour:
        run = self._run
        if run.floods:
            return Behaviour(Symptom.STALLS, _FLOODS)
        if run.status is not None and (run.status < 0 or run.has_died):
            return Behaviour(Symptom.DIES, describe_exit(run.status))
        if self._has_left_the_round:
            return Behaviour(Symptom.RECOVERS, "")
        if run.server.was_early and self._case.conduct.family == "unusual":
            why = "it made the second call before the first had its response"
            return Behaviour(Symptom.MISREADS, why, is_about_script=True)

        if run.server.called("second"):
            return self._behaviour_after_second_call()
        return self._behaviour_without_second_call()

    def _behaviour_without_second_call(self) -> Behaviour:
        status = self._run.status
        case = self._case
        if self._has_stalled:
            why = self._why_stalled or "it neither continued nor exited"
            if status is not None:
                why = "it waited for something that could never come (exit status 13)"
            return Behaviour(Symptom.STALLS, why, is_about_script=self._first is None)

        # Its server is gone, so it cannot go on.
        if case.ends_the_connection and self._transport == "stdio":
            if self._first in (Outcome.RIGHT, Outcome.WRONG):
                return Behaviour(Symptom.MISREADS, "it printed a result that the server never sent")
            return Behaviour(Symptom.RECOVERS, "")

        # A driver need not catch a failure to connect or to list, nor that of its second call.
        is_in_first_call = case.trigger == "tools/call" and self._run.server.called("first")
        if status and is_in_first_call and self._first is None:
            return Behaviour(Symptom.DIES, describe_exit(status), is_about_script=True)

        took_first = self._first is Outcome.RIGHT
        return Behaviour(
            Symptom.GIVES_UP, "it never made the second call", is_about_script=not took_first
        )

    def _behaviour_after_second_call(self) -> Behaviour:
        status = self._run.status
        if self._has_stalled:
            why = self._why_stalled or "it did not exit after its second call"
            return Behaviour(Symptom.STALLS, why)

        if self._first is Outcome.WRONG:
            why = "the first call returned, but not with the text that it was due"
            return Behaviour(Symptom.MISREADS, why, is_about_script=True)
        if self._second is Outcome.WRONG:
            why = "the second call returned, but not with the text that it was due"
            return Behaviour(Symptom.MISREADS, why)
        if self._second is Outcome.FAILURE:
            return Behaviour(
                Symptom.GIVES_UP, "the second call failed, although its response was ordinary"
            )
        if status and self._second is None:
            return Behaviour(Symptom.GIVES_UP, f"after its second call {describe_exit(status)}")

        wants_result = (
            self._case.conduct.family == "unusual" and self._case.conduct.expect == "result"
        )
        if self._first is Outcome.FAILURE and wants_result and not status:
            why = "it treated a valid response as a failure"
            return Behaviour(Symptom.MISREADS, why, is_about_script=True)

        if self._first is Outcome.RIGHT:
            return Behaviour(Symptom.RECOVERS, "it accepted the response")
        if self._first is Outcome.FAILURE:
            return Behaviour(Symptom.RECOVERS, "it failed the call")
        return Behaviour(Symptom.RECOVERS, "")

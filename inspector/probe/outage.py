"""A death that several cases may have caused."""

from collections import deque
from dataclasses import dataclass, field

import trio

from inspector.checks.finding import Finding
from inspector.probe.evidence import Trial
from inspector.probe.result import CaseResult
from inspector.scenario.symptom import Symptom

NAME = "outage"
# The classes of its finding.
DIED = "server-died"
HUNG = "request-hung"

# A server may die a little after the case that has killed it. So the cases that ended within this
# time before the last one did are suspects too.
LINGER_SECONDS = 1
_MOST_EARLIER = 60
_MOST_NAMED = 3


class JustEnded:
    """The cases that have ended last on one process."""

    def __init__(self) -> None:
        self._ends: deque[tuple[str, float]] = deque(maxlen=_MOST_EARLIER)

    def add(self, label: str) -> None:
        self._ends.appendleft((label, trio.current_time()))

    def labels(self) -> list[str]:
        """The latest first."""
        latest = self._ends[0][1] if self._ends else 0
        return [label for label, ended in self._ends if latest - ended <= LINGER_SECONDS]


@dataclass
class Outage:
    revision: str
    # The labels of the cases that had ended just before it, the latest first.
    earlier: list[str]
    # The trials that it has interrupted, by their labels.
    in_flight: dict[str, Trial] = field(default_factory=dict)

    # The class of the finding. It is None until the server is known to have stopped serving.
    class_name: str | None = None
    is_final: bool = False
    stderr: str = ""
    # The label of the case that has brought it about alone.
    culprit: str | None = None

    @property
    def suspects(self) -> list[str]:
        """The likeliest first: a case that has just sent its frame notices the death at once."""
        return list(dict.fromkeys([*self.in_flight, *self.earlier[:_MOST_NAMED]]))

    @property
    def is_unsolved(self) -> bool:
        return self.class_name is not None and self.culprit is None

    def finding(self) -> Finding:
        assert self.class_name
        parts = ["the server stopped serving"]
        if self.in_flight:
            parts.append(f"in flight: {', '.join(self.in_flight)}")
        if self.earlier:
            parts.append(f"just before: {', '.join(self.earlier[:_MOST_NAMED])}")

        if self.is_final:
            parts.append("to find the case, let the probe restart it: --url URL -- COMMAND")
        else:
            parts.append("none of them does that alone")
        return Finding(self.class_name, "; ".join(parts))

    def result(self, number: int, transport: str) -> CaseResult:
        """With no finding yet."""
        about = "The server stopped serving, and no single case has been shown to be the cause."
        result = CaseResult(f"{NAME}/{number}", about, self.revision, transport)
        result.suspects = self.suspects
        result.facts = {"stderr": self.stderr}
        result.symptom = Symptom.EXIT if self.class_name == DIED else Symptom.HANG
        return result

"""A finding: what the inspector concludes. `check` and both probes report this one type."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from inspector.traffic.classes import ALL_CLASSES, ErrorClass
from inspector.traffic.clauses import Rule, clause_in, rule_in
from inspector.traffic.events import Classification
from inspector.traffic.pairing import Request
from refserver.protocol.errors import Problem

Severity = Literal["fails", "warns", "differs"]
SEVERITIES: tuple[Severity, ...] = ("fails", "warns", "differs")

# For an occurrence that breaks no clause, although others of its class do.
NO_CLAUSE = Rule("none", None)
ADVICE = Rule("advice", None)


def must(clause: str) -> Rule:
    return Rule("MUST", clause)


def should(clause: str) -> Rule:
    return Rule("SHOULD", clause)


class Doubt(Enum):
    """Why a probe has to see a finding again before it reports it. Wrong bytes need no repeat."""

    # Something did not come, or broke off. The peer may only be slow, or another case the cause.
    ABSENCE = auto()
    # It rests on when a frame came, which a pause or a slow network can change.
    TIMING = auto()
    # An earlier case has used the same process.
    LEFTOVER_STATE = auto()


@dataclass
class Finding:
    # The name of its error class.
    name: str
    detail: str
    # The level and clause of this occurrence, where those of its class do not fit.
    own_rule: Rule | None = None
    # The request that it is about, if that was sent in an earlier exchange.
    about: Request | None = None
    # The byte of the frame at which the fault is.
    offset: int | None = None
    doubt: Doubt | None = None
    # The tool or skill that it is about, so that a baseline can tell it from another one.
    subject: str = ""

    # The checker fills in the rest.
    exchange: int = 0
    time: float = 0
    revision: str | None = None
    case: str | None = None
    # True if it is about what a probe sent on purpose. Such a finding blames nobody.
    is_stimulus: bool = False

    @classmethod
    def from_problem(cls, problem: Problem) -> "Finding":
        own_rule = Rule(*problem.rule) if problem.rule else None
        return cls(problem.error_class.name, problem.detail, own_rule, offset=problem.offset)

    @classmethod
    def from_event(cls, event: Classification) -> "Finding":
        own_rule = Rule(event.level, event.clause) if event.level else None
        finding = cls(event.name, event.detail, own_rule, offset=event.offset)
        finding.exchange = event.exchange
        finding.time = event.time
        finding.revision = event.revision
        return finding

    def as_event(self, *, inferred: bool = True) -> Classification:
        """Its line in a capture. `inferred` means that the checks can find it again."""
        event = Classification(
            time=self.time,
            exchange=self.exchange,
            name=self.name,
            detail=self.detail,
            party=self.party,
            effect="observed",
            offset=self.offset,
            inferred=inferred,
            revision=self.revision,
        )
        if self.own_rule:
            event.level = self.own_rule.level
            event.clause = self.rule.clause
        return event

    @property
    def error_class(self) -> ErrorClass:
        return ALL_CLASSES[self.name]

    @property
    def party(self) -> str:
        return self.error_class.party

    @property
    def rule(self) -> Rule:
        """The level and the clause of what was broken, in this finding's revision."""
        if self.own_rule is None:
            return rule_in(self.name, self.revision)
        if self.own_rule == NO_CLAUSE:
            return Rule(None, None)
        return Rule(self.own_rule.level, clause_in(self.own_rule.clause, self.revision))

    @property
    def severity(self) -> Severity:
        level = self.rule.level
        if level == "MUST" or self.error_class.fails:
            return "fails"
        if level == "SHOULD" or self.error_class.warns:
            return "warns"
        return "differs"

    @property
    def blames_the_server(self) -> bool:
        return self.party == "server" and self.severity != "differs"

    def in_a_line(self) -> str:
        return f"{self.severity} {self.name}: {self.detail}"


def worst_first(findings: list[Finding]) -> list[Finding]:
    """Of equally severe findings, those that break a clause come first."""

    def rank(finding: Finding) -> tuple[int, bool]:
        breaks_a_clause = finding.rule.level in ("MUST", "SHOULD")
        return SEVERITIES.index(finding.severity), not breaks_a_clause

    return sorted(findings, key=rank)

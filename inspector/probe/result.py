"""The result of one case. Its verdict follows from its findings, and from nothing else."""

from dataclasses import dataclass, field, replace
from typing import Literal

from inspector.cases.mistakes import LikelyMistake
from inspector.checks.finding import Finding, worst_first
from inspector.masking.masker import Masker
from inspector.scenario.symptom import FATAL, Symptom
from inspector.traffic.labels import label_of
from refserver.protocol import revisions

Verdict = Literal["fails", "warns", "differs", "unconfirmed", "passes", "skipped", "known"]
VERDICTS: tuple[Verdict, ...] = (
    "fails",
    "known",
    "warns",
    "differs",
    "unconfirmed",
    "passes",
    "skipped",
)


@dataclass
class CaseResult:
    case_name: str
    about: str
    revision: str
    transport: str

    # What the checks have found in the case's traffic, and what the case itself has found.
    findings: list[Finding] = field(default_factory=list)
    # Why the case did not run, or None if it did.
    skipped: str | None = None
    # It was skipped although it applies to this peer, so the run has not done its job.
    is_untested: bool = False
    # What one trial saw, and a repeat did not.
    unconfirmed: str | None = None
    # How the peer differs from the reference without breaking a rule, or None if it does not.
    difference: str | None = None
    # It would turn the gate red, but the baseline lists it, or the pinned cases are older than it.
    is_known: bool = False
    # How long it ran, or None if it did not run by itself.
    seconds: float | None = None

    # For a result that stands for a class of finding: the case whose traffic has it.
    found_in: str | None = None
    # For a death that no single case has been shown to cause: the names of those that may have.
    suspects: list[str] = field(default_factory=list)

    symptom: Symptom | None = None
    # The lines of the report that show what was sent and what came back, by their keys.
    facts: dict[str, str] = field(default_factory=dict)
    # Whether all that the probe sent was valid, so that any real peer could have sent it.
    has_valid_input: bool = True
    is_batch: bool = False
    # What is probably wrong in a peer that fails the case.
    mistake: LikelyMistake | None = None

    is_scenario: bool = False
    # Whether any progress came, and whether it was skipped because none did.
    has_had_progress: bool = False
    lacks_progress: bool = False
    # For a scenario: its frames, or those that prove its worst finding, a line each.
    proof: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return label_of(self.case_name, self.era)

    @property
    def era(self) -> revisions.Era:
        return revisions.ERAS[self.revision]

    @property
    def cause(self) -> Finding | None:
        """The worst finding. Of equally bad ones, the first."""
        return next(iter(worst_first(self.findings)), None)

    @property
    def verdict(self) -> Verdict:
        if self.cause is not None:
            return "known" if self.is_known else self.cause.severity
        if self.skipped is not None:
            return "skipped"
        if self.unconfirmed is not None:
            return "unconfirmed"
        return "passes" if self.difference is None else "differs"

    @property
    def is_fatal(self) -> bool:
        """Whether its cause has made the peer stop serving."""
        cause = self.cause
        return cause is not None and (cause.error_class.is_fatal or self.symptom in FATAL)

    def masked(self, masker: Masker) -> "CaseResult":
        """A copy, with the secrets masked in all that may quote the traffic."""
        return replace(
            self,
            findings=[replace(each, detail=masker.text(each.detail)) for each in self.findings],
            skipped=self.skipped and masker.text(self.skipped),
            unconfirmed=self.unconfirmed and masker.text(self.unconfirmed),
            difference=self.difference and masker.text(self.difference),
            facts={key: masker.text(text) for key, text in self.facts.items()},
            proof=[masker.text(line) for line in self.proof],
        )

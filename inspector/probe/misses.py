"""What a scenario adds to the checks: the meaning of a step that was missed."""

from typing import NamedTuple

from inspector.checks.finding import Finding
from inspector.scenario import steps
from inspector.scenario.runner import Miss
from inspector.traffic.clauses import Rule
from refserver.protocol.errors import Level

FAILS_BESIDE_OTHERS = "valid-request-failed"

# A server may give these to any request: it denies access, or it is at a limit.
_REFUSALS = (401, 403, 413, 429, 503)


class Meaning(NamedTuple):
    """At most one of these is set. With none, the checks have said all that there is to say."""

    finding: Finding | None = None
    skipped: str | None = None
    difference: str | None = None


def is_explained_by(checked: list[Finding]) -> bool:
    return any(finding.error_class.explains_a_miss for finding in checked)


def meaning_of(miss: Miss, level: Level | None, clause: str | None, peer: str) -> Meaning:
    """`level` and `clause` are the case's. `peer` is "server" or "client"."""
    step = miss.step
    if not isinstance(step, steps.Waiting):
        return Meaning(skipped=miss.not_applicable)

    status = miss.arrival.status if miss.arrival else None
    if status in _REFUSALS:
        return Meaning(skipped=f"the server refused a request with HTTP {status}")

    # With conditions on the content, a class is about those alone.
    has_conditions = isinstance(step, steps.Expect) and step.tests_content
    is_named = step.otherwise and (miss.has_right_kind or not has_conditions)

    if step.otherwise == steps.SKIP:
        return Meaning(skipped=step.says or _plain_sentence(step, miss))
    if is_named:
        return Meaning(Finding(step.otherwise, _sentence(step, miss)))

    detail = _plain_sentence(step, miss) if step.otherwise else _sentence(step, miss)
    return _by_level(detail, miss, Rule(level, clause), peer)


def _by_level(detail: str, miss: Miss, rule: Rule, peer: str) -> Meaning:
    if rule.level == "MAY":
        return Meaning(difference=detail)
    if rule.level is None:
        return Meaning(Finding(f"{peer}-misses-step", detail))
    if peer == "client":
        return Meaning(Finding("client-mishandles-response", detail, rule))
    if rule.level != "advice":
        return Meaning(Finding("unexpected-response", detail, rule))

    if miss.arrival and miss.arrival.is_failure and not miss.has_right_kind:
        return Meaning(Finding(FAILS_BESIDE_OTHERS, detail))
    return Meaning(Finding("unadvisable-response", detail))


def _sentence(step: steps.Waiting, miss: Miss) -> str:
    if step.says:
        return f"{step.says} (got {miss.got})"
    return _plain_sentence(step, miss)


def _plain_sentence(step: steps.Waiting, miss: Miss) -> str:
    wanted = step.expect if isinstance(step, steps.Expect) else f"no {getattr(step, 'quiet', '')}"
    subject = f" for {step.about!r}" if step.about else ""
    return f"expected {wanted}{subject}; got {miss.got}"

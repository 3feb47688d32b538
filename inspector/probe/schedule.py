"""Which cases of a probe run, and which of them may run at the same time."""

from inspector.cases.case import Case
from refserver.protocol.revisions import Era

# Each case, with the revision to run it in.
Plan = list[tuple[Case, str]]

_MOST_AT_ONCE = {"stdio": 8, "http": 48}
# On stdio, each needs a process.
_MOST_SCENARIOS_AT_ONCE = {"stdio": 10, "http": 24}


def plan(
    cases: list[Case], eras: dict[Era, str], transport: str, *, saves_time: bool = True
) -> Plan:
    """With `saves_time`, a case that needs only one era runs in the newest."""
    planned: Plan = []
    for case in cases:
        if transport not in case.transports:
            continue

        candidates = [case.revision_for(era, newest) for era, newest in eras.items()]
        applying = [revision for revision in candidates if revision]

        if saves_time and case.needs_only_one_era(transport):
            applying = applying[:1]
        planned += [(case, revision) for revision in applying]
    return planned


def most_at_once(cases: list[Case], transport: str) -> int:
    if not any(case.is_scenario for case in cases):
        return _MOST_AT_ONCE[transport]
    return _MOST_SCENARIOS_AT_ONCE[transport]


def phases(planned: Plan, transport: str) -> list[list[int]]:
    """Groups of positions in the plan. One group ends before the next begins."""
    frames = {at: case for at, (case, _) in enumerate(planned) if not case.is_scenario}
    scenarios = {at: case for at, (case, _) in enumerate(planned) if case.is_scenario}
    most_patient_first = sorted(frames, key=lambda at: -frames[at].patience)

    if transport == "stdio":
        # Those that wait, or whose repeats would, go first. The quick ones then fill the time.
        patient = [at for at in most_patient_first if frames[at].patience]
        sweeps = [at for at in scenarios if scenarios[at].sends_odd_frames]
        waiting = [at for at in scenarios if {"slow", "task"} & set(scenarios[at].tools)]
        opening = [at for at in frames if frames[at].opening.handshake == "none"]
        in_order = [*patient, *sweeps, *opening, *waiting, *frames, *scenarios]
        return [list(dict.fromkeys(in_order))]

    # All cases share one HTTP server. If a slow call blocks it, only the last cases suffer.
    slow = [at for at in most_patient_first if "slow" in frames[at].tools]
    others = [at for at in most_patient_first if at not in slow]

    # A large frame keeps the server busy, and another case would take that for silence.
    large = [at for at in others if frames[at].is_large]
    large_scenarios = [at for at in scenarios if scenarios[at].is_large]
    # A change to the list of tools must not fall between two of its pages.
    changing = [at for at in scenarios if "change" in scenarios[at].tools]

    # If the server runs one call at a time, the other scenarios must not run together.
    first = [at for at in scenarios if scenarios[at].looks_for_blocking][:1]
    apart = {*first, *large_scenarios, *changing}

    return [
        [at for at in others if at not in large],
        *([at] for at in large),
        first,
        slow,
        [at for at in scenarios if at not in apart],
        [at for at in changing if at not in large_scenarios],
        *([at] for at in large_scenarios),
    ]

"""Cases with steps, for a server. The built-in ones are in scenarios/."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec

from inspector.client.client import Client
from inspector.client.diagnosis import stderr_of
from inspector.probe import case_files
from inspector.probe.named_tools import OWN_TOOLS
from inspector.scenario import runner, script, steps
from inspector.scenario.as_client import ClientEndpoint, Tools, open_endpoint
from inspector.scenario.mailbox import kind_of
from inspector.scenario.runner import Miss
from inspector.scenario.steps import Step
from inspector.scenario.values import Values
from inspector.values import placeholders
from refserver.protocol import revisions
from refserver.protocol.errors import Level
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_RESPONSES = ("response", "result", "tool-error", "input-required", "task", "error", "question")
# A call that is to run alone keeps this many seconds from the handshake too.
_PAUSE_BEFORE_ALONE = 0.2
_LENGTH_OF_ONE_SORT = 1000


class ServerCase(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What both kinds of case for a server have."""

    name: case_files.Name
    about: str = ""
    eras: list[Era] | None = None
    revisions: list[str] | None = None
    transports: tuple[Literal["stdio", "http"], ...] = ("stdio", "http")
    handshake: Literal["full", "initialize", "none"] = "full"
    capabilities: dict[str, Any] = {}

    def revision_for(self, era: Era, default: str) -> str | None:
        """The revision in which to run in this era, or None if the case does not apply."""
        if self.eras and era not in self.eras:
            return None
        if not self.revisions or default in self.revisions:
            return default

        in_era = [revision for revision in self.revisions if revisions.ERAS[revision] == era]
        return in_era[0] if in_era else None


class Scenario(ServerCase, kw_only=True, dict=True):
    level: Level | None = None
    clause: str | None = None
    # It applies only to a server that declares this extension.
    extension: str | None = None
    # As the file has them.
    steps: list[script.Row]

    @cached_property
    def compiled(self) -> list[Step]:
        return script.read(self.steps, "client")

    @cached_property
    def needs(self) -> list[str]:
        """The kinds of tool that it calls."""
        named = set()
        for step in script.flattened(self.compiled):
            if isinstance(step, steps.Call):
                named.add(step.call)
            if isinstance(step, steps.Subscribe):
                named.add("change")
            for text in script.texts_in(step):
                named.update(name.partition(".")[0] for name in placeholders.names_in(text))
        return [kind for kind in OWN_TOOLS if kind in named]

    @cached_property
    def is_large(self) -> bool:
        return any("${repeat:" in text for text in script.texts_in(self.steps))

    def check(self, known_placeholders: dict[str, str]) -> None:
        """Raises ValueError."""
        if not self.compiled:
            raise ValueError("steps is empty")
        script.check(self.compiled, "client", known_placeholders)

        for step in script.flattened(self.compiled):
            if isinstance(step, steps.Call) and step.call not in OWN_TOOLS:
                kinds = ", ".join(OWN_TOOLS)
                raise ValueError(f"call takes a kind of tool ({kinds}), not {step.call!r}")
            if isinstance(step, steps.Connect) and step.revision not in (None, *revisions.ALL):
                raise ValueError(f"there is no revision {step.revision!r}")
            if isinstance(step, steps.Send):
                check_path(step.path)

    def capabilities_in(self, era: Era) -> Json:
        if era == "modern":
            return self.capabilities
        # Extensions begin with the modern revisions.
        return {key: value for key, value in self.capabilities.items() if key != "extensions"}


def check_path(path: str | None) -> None:
    if path and not path.startswith(("/", "${path}")):
        raise ValueError("path must start with / or ${path}")


@dataclass
class Outcome:
    """What happened when a scenario was played."""

    miss: Miss | None = None
    missed_at: float | None = None
    # The exchange of the request that the miss is about, and the step that sent it.
    exchange: int = 0
    sent_by: Step | None = None
    # The miss was silence where the checks say whether a response was owed.
    is_left_to_checks: bool = False

    # The calls that have had a result.
    successes: list[steps.Call] = field(default_factory=list)

    # "exit", "hang" or "flood" if the server stopped serving, and its last lines then.
    symptom: str | None = None
    stderr: str = ""


async def play(
    scenario: Scenario, client: Client, tools: Tools, values: Values, timeout: float
) -> Outcome:
    outcome = Outcome()

    async with open_endpoint(client, tools, timeout) as endpoint:
        outcome.miss = await runner.run(scenario.compiled, endpoint, values, timeout)
        if outcome.miss:
            outcome.missed_at = time.time()

        last_step = steps.StillServes(has_handshake=scenario.handshake != "none")
        await runner.run([last_step], endpoint, values, timeout)
        if outcome.miss:
            _place_miss(outcome.miss, outcome, endpoint, client)

    for flight in endpoint.flights.all:
        response = flight.sent.response_to(flight.request.id) if flight.request else None
        if isinstance(flight.step, steps.Call) and response and kind_of(response) == "result":
            outcome.successes.append(flight.step)

    outcome.symptom = "flood" if client.link.is_flooded else endpoint.health.symptom
    if outcome.symptom in ("exit", "hang"):
        outcome.stderr = stderr_of(client.link)
    return outcome


def _place_miss(miss: Miss, outcome: Outcome, endpoint: ClientEndpoint, client: Client) -> None:
    step = miss.step
    flight = endpoint.flights.named.get(step.about) if isinstance(step, steps.Waiting) else None
    if flight is None:
        return
    outcome.exchange = flight.sent.exchange or 0
    outcome.sent_by = flight.step

    is_silence = isinstance(step, steps.Expect) and step.expect in _RESPONSES and not miss.arrival
    if not is_silence or flight.sent.outgoing.method != "POST":
        return

    assert isinstance(step, steps.Expect)
    outcome.is_left_to_checks = step.tests_content or step.otherwise in ("", steps.SKIP)
    # By now a slow server has had the time of the last request too.
    if outcome.is_left_to_checks and flight.sent.is_owed_a_response:
        client.link.time_out(flight.sent)


def sort_of(call: steps.Call) -> tuple[object, ...]:
    """A tool that has served one call should serve another of the same sort."""
    text = str(call.argument)
    return call.call, type(call.argument), text.isascii(), len(text) // _LENGTH_OF_ONE_SORT


def alone(scenario: Scenario, call: steps.Call) -> Scenario:
    """A scenario with only this call. It shows whether the tool works with nothing beside it."""
    rows: list[script.Row] = [
        {"delay": _PAUSE_BEFORE_ALONE},
        {"call": call.call, "with": call.argument, "as": "alone"},
    ]
    if call.call == "ask":
        rows += [{"expect": "question", "for": "alone"}, {"answer": "alone"}]
    rows.append({"expect": "result", "for": "alone"})
    return Scenario(name=scenario.name, capabilities=scenario.capabilities, steps=rows)

"""The cases for a client. The built-in ones are in cases/ and scenarios/: see docs/cases.md."""

from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from inspector.probe import case_files
from inspector.scenario import script, steps
from inspector.scenario.steps import GO_ON, Step
from inspector.traffic import spoiling
from inspector.values import placeholders
from refserver.protocol.errors import Level
from refserver.protocol.revisions import Era

# The parts of the plain response, and some pieces to build another from.
PLACEHOLDERS = (*spoiling.PARTS, "complete", "cached", "block", "tool", "token")

# This pause shows a client that takes an earlier frame for its response.
_SECONDS_BEFORE_THE_LAST = 0.3
# How long a request of ours may wait for its response before the next frame goes out.
_SECONDS_FOR_A_RESPONSE = 1.5
_SECONDS_FOR_A_RESUMPTION = 600

Need = Literal["discover", "paging", "progress", "elicitation", "sampling", "roots"]


class _Common(
    msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, dict=True
):
    name: case_files.Name
    about: str = ""
    family: Literal["unusual", "broken"] = "unusual"
    eras: list[Era] | None = None
    revisions: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1)] | None = None
    transports: tuple[Literal["stdio", "http"], ...] = ("stdio", "http")
    needs: list[Need] = []
    patience: steps.Seconds = 0
    expect: Literal["result", "failure", "either", "wait"] = "result"
    follows: dict[str, Any] = {}
    level: Level | None = None
    clause: str | None = None


class ClientCase(_Common, kw_only=True):
    """A case with one scripted response, as format 1 has it."""

    on: str = "tools/call"
    send: str | list[str] = "${answer}"
    status: steps.Status | None = None
    headers: steps.HeaderChanges = {}
    stream: str | None = None
    resumed: str | None = None
    pieces: Annotated[int, msgspec.Meta(ge=0)] = 0
    then: Literal["goes on", "cut", "exit"] = "goes on"

    @property
    def frames(self) -> list[str]:
        return [self.send] if isinstance(self.send, str) else self.send

    @property
    def ends_the_connection(self) -> bool:
        return self.then != "goes on"

    @cached_property
    def compiled(self) -> list[Step]:
        frames = self.frames if self.stream is None else [self.stream]
        compiled: list[Step] = [steps.Expect(self.on, name="request")]

        # The checks skip a broken response, and judge an unusual one like any other.
        if self.family == "broken":
            compiled.append(steps.Spoil(self.name, frames, self.status))
        for number, frame in enumerate(frames, 1):
            compiled += self._steps_of_frame(frame, number, is_last=number == len(frames))

        if not frames:
            is_cut = self.ends_the_connection
            compiled.append(steps.Finish("request", self.status, self.headers, is_cut))

        if self.resumed:
            compiled.append(steps.Expect("resumption", within=_SECONDS_FOR_A_RESUMPTION))
            compiled.append(steps.Send(self.resumed, stream=True, last=True))
        return compiled

    def _steps_of_frame(self, frame: str, number: int, is_last: bool) -> list[Step]:
        name = f"frame {number}"
        send = steps.Send(frame, name=name, status=self.status, headers=self.headers)
        send.pieces = self.pieces
        send.stream = self.stream is not None

        if not is_last:
            within = _SECONDS_FOR_A_RESPONSE
            return [send, steps.Expect("response", about=name, within=within, otherwise=GO_ON)]

        send.last = True
        send.cut = self.ends_the_connection
        send.newline = self.then != "cut"
        return [steps.Delay(_SECONDS_BEFORE_THE_LAST), send] if number > 1 else [send]


class ClientScenario(_Common, kw_only=True):
    # As the file has them.
    steps: list[script.Row]

    @cached_property
    def compiled(self) -> list[Step]:
        return script.read(self.steps, "server")

    @property
    def on(self) -> str:
        """The request with which the script starts."""
        return str(self.steps[0].get("expect"))

    @property
    def ends_the_connection(self) -> bool:
        return any(_cuts(step) for step in script.flattened(self.compiled))


def _cuts(step: Step) -> bool:
    return isinstance(step, steps.Disconnect) or (
        isinstance(step, steps.Send | steps.Finish) and step.cut
    )


AnyClientCase = ClientCase | ClientScenario

PLAIN = ClientCase(name="plain", about="An ordinary session.", on="")


@cache
def built_in() -> list[AnyClientCase]:
    def read_scenario(row: case_files.Row) -> AnyClientCase:
        return _read_case({"level": "advice", **row})

    single_responses = load(_files_in("cases"), [PLAIN])
    return case_files.load(_files_in("scenarios"), single_responses, read_scenario)


def _files_in(folder: str) -> list[Path]:
    return sorted(Path(__file__).with_name(folder).glob("*.toml"))


def load(paths: Iterable[Path], known: Iterable[AnyClientCase]) -> list[AnyClientCase]:
    return case_files.load(paths, known, _read_case)


def _read_case(row: case_files.Row) -> AnyClientCase:
    case: AnyClientCase
    if "steps" in row:
        case = msgspec.convert(row, ClientScenario)
        _check_scenario(case)
    else:
        case = msgspec.convert(row, ClientCase)
        for template in (*case.frames, case.stream, case.resumed):
            placeholders.check(template or "", PLACEHOLDERS)
        if (case.stream is not None or case.resumed) and "stdio" in case.transports:
            raise ValueError('stream and resumed need transports = ["http"]')

    for step in script.flattened(case.compiled):
        changes = step.headers if isinstance(step, steps.Send | steps.Finish) else {}
        if not all(f"{name}{value}".isascii() for name, value in changes.items()):
            raise ValueError("headers must be ASCII")
    return case


def _check_scenario(scenario: ClientScenario) -> None:
    compiled = scenario.compiled
    if not compiled or "expect" not in scenario.steps[0]:
        raise ValueError('the first step must wait for a request, like { expect = "tools/call" }')

    script.check(compiled, "server", ["$"], in_exact_bytes=PLACEHOLDERS)
    for step in script.flattened(compiled):
        if isinstance(step, steps.Send) and step.stream and "stdio" in scenario.transports:
            raise ValueError('stream needs transports = ["http"]')

"""The two ways to write a case for a client, and their translation. See docs/cases.md."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any, Literal

import msgspec

from inspector.cases import mistakes
from inspector.cases.case import CallOutcome, Case, Conduct, Family, Name, Need, Process, Transports
from inspector.mock.echo_server import CONTROL_TEXT
from inspector.scenario import script, steps
from inspector.scenario.steps import GO_ON, Step
from inspector.traffic import spoiling
from inspector.values import placeholders
from refserver.protocol.errors import Level
from refserver.protocol.revisions import Era

# The parts of the plain response, and some pieces to build another from.
_PLACEHOLDERS = (*spoiling.PARTS, "complete", "cached", "block", "tool", "token")

# This pause shows a client that takes an earlier frame for its response.
_SECONDS_BEFORE_THE_LAST = 0.3
# How long a request of ours may wait for its response before the next frame goes out.
_SECONDS_FOR_A_RESPONSE = 1.5
_SECONDS_FOR_A_RESUMPTION = 600

_CONNECTION = "connection"


class _Written(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Name
    about: str = ""
    remedy: str = ""
    family: Family = "unusual"
    eras: list[Era] | None = None
    revisions: Annotated[list[str], msgspec.Meta(min_length=1, max_length=1)] | None = None
    transports: Transports = ("stdio", "http")
    needs: list[Need] = []
    lacks: list[Need] = []
    since: str = ""
    process: Process = Process()
    patience: steps.Seconds = 0
    expect: CallOutcome = "result"
    follows: dict[str, Any] = {}
    level: Level | None = None
    clause: str | None = None


class WrittenResponse(_Written, kw_only=True):
    """Format 1: one scripted response."""

    on: str = "tools/call"
    send: str | list[str] = "${answer}"
    status: steps.Status | None = None
    headers: steps.HeaderChanges = {}
    stream: str | None = None
    resumed: str | None = None
    pieces: Annotated[int, msgspec.Meta(ge=0)] = 0
    then: Literal["goes on", "cut", "exit"] = "goes on"


class _WrittenScenario(_Written, kw_only=True):
    answers: dict[str, Any] = {}
    steps: list[script.Row]


def read(row: script.Row) -> Case:
    """Raises ValueError."""
    written: _Written
    setup: list[steps.Serve | steps.Protect] = []
    answers = {}

    if "steps" in row:
        written = msgspec.convert(row, _WrittenScenario)
        setup, whole_script = _steps_of_scenario(written)
        answers = written.answers
    else:
        written = msgspec.convert(row, WrittenResponse)
        whole_script = _steps_of_response(written)

    for step in script.flattened(whole_script):
        changes = step.headers if isinstance(step, steps.Send | steps.Finish) else {}
        if not all(f"{name}{value}".isascii() for name, value in changes.items()):
            raise ValueError("headers must be ASCII")
        if isinstance(step, steps.Send) and step.stream and "stdio" in written.transports:
            raise ValueError('stream and resumed need transports = ["http"]')

    return Case(
        name=written.name,
        about=written.about,
        peer="client",
        steps=whole_script,
        written=written,
        is_scenario="steps" in row,
        eras=written.eras,
        revisions=written.revisions,
        transports=written.transports,
        needs=written.needs,
        lacks=written.lacks,
        since=written.since,
        patience=written.patience,
        is_large=any(map(_is_endless, [*setup, *whole_script])),
        setup=setup,
        answers=answers,
        process=written.process,
        conduct=Conduct(written.family, written.expect, written.follows),
        level=written.level,
        clause=written.clause,
        mistake=mistakes.of_case("client", written.name, written.remedy),
    )


def _steps_of_scenario(
    written: _WrittenScenario,
) -> tuple[list[steps.Serve | steps.Protect], list[Step]]:
    """The steps that arrange the server before the client connects, and the others."""
    all_steps = script.read(written.steps, "server")

    arranging = takewhile(lambda step: isinstance(step, steps.Serve | steps.Protect), all_steps)
    setup = [step for step in arranging if isinstance(step, steps.Serve | steps.Protect)]
    whole_script = all_steps[len(setup) :]

    commands = [step.do for step in whole_script if isinstance(step, steps.Do)]
    first_kind = steps.Do if commands else steps.Expect
    if not whole_script or not isinstance(whole_script[0], first_kind):
        raise ValueError(
            'the first step must wait for a request, like { expect = "tools/call" }, '
            'or in a script with commands give one, like { do = "call" }'
        )

    if any(isinstance(step, steps.Protect) for step in all_steps):
        _check_protected(written, setup, commands)
    if written.answers and not commands:
        raise ValueError("`answers` are for a script with commands")

    if commands and "connect" not in commands:
        whole_script = _in_a_session(setup, whole_script)

    script.check([*setup, *whole_script], "server", ["$"], in_exact_bytes=_PLACEHOLDERS)
    return setup, whole_script


def _is_endless(step: Step) -> bool:
    if isinstance(step, steps.Protect):
        return bool(step.protect.endless)
    return isinstance(step, steps.Endless)


def _check_protected(
    written: _WrittenScenario, setup: list[steps.Serve | steps.Protect], commands: list[Any]
) -> None:
    if not any(isinstance(step, steps.Protect) for step in setup) or not commands:
        raise ValueError("a sign-in needs a `protect` before the first command")
    if "stdio" in written.transports:
        raise ValueError('protect needs transports = ["http"]')


def _in_a_session(setup: Sequence[Step], whole_script: list[Step]) -> list[Step]:
    """Connect first. At the end, see that the session still works, unless it has been ended."""
    opening = [
        steps.Do("connect", name=_CONNECTION),
        steps.Expect("outcome", about=_CONNECTION, says="the client did not finish connecting"),
    ]
    if any(_ends_the_session(step) for step in (*setup, *whole_script)):
        return [*opening, *whole_script]

    control = [
        steps.Do("call", name=CONTROL_TEXT),
        steps.Expect(
            "returned",
            about=CONTROL_TEXT,
            contains=CONTROL_TEXT,
            says="after that, a plain call no longer worked",
        ),
    ]
    return [*opening, *whole_script, *control]


def _ends_the_session(step: Step) -> bool:
    if isinstance(step, steps.Protect):
        protection = step.protect
        is_hopeless = protection.withholds_scope or protection.refuses == "all tokens"
        return is_hopeless or bool(protection.fails)
    if isinstance(step, steps.Endless):
        return True  # a client may well end it
    return isinstance(step, steps.Do) and step.do == "close"


def _steps_of_response(written: WrittenResponse) -> list[Step]:
    frames = [written.send] if isinstance(written.send, str) else written.send
    for template in (*frames, written.stream, written.resumed):
        placeholders.check(template or "", _PLACEHOLDERS)
    if written.stream is not None:
        frames = [written.stream]

    whole_script: list[Step] = [steps.Expect(written.on, name="request")]

    # The checks skip a broken response, and judge an unusual one like any other.
    if written.family == "broken":
        whole_script.append(steps.Spoil(written.name, frames, written.status))
    for number, frame in enumerate(frames, 1):
        whole_script += _steps_of_frame(written, frame, number, is_last=number == len(frames))

    if not frames:
        is_cut = written.then != "goes on"
        whole_script.append(steps.Finish("request", written.status, written.headers, is_cut))

    if written.resumed:
        whole_script.append(steps.Expect("resumption", within=_SECONDS_FOR_A_RESUMPTION))
        whole_script.append(steps.Send(written.resumed, stream=True, last=True))
    return whole_script


def _steps_of_frame(written: WrittenResponse, frame: str, number: int, is_last: bool) -> list[Step]:
    name = f"frame {number}"
    send = steps.Send(frame, name=name, status=written.status, headers=written.headers)
    send.pieces = written.pieces
    send.stream = written.stream is not None

    if not is_last:
        within = _SECONDS_FOR_A_RESPONSE
        return [send, steps.Expect("response", about=name, within=within, otherwise=GO_ON)]

    send.last = True
    send.cut = written.then != "goes on"
    send.newline = written.then != "cut"
    return [steps.Delay(_SECONDS_BEFORE_THE_LAST), send] if number > 1 else [send]

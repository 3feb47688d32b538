"""A case: a script of steps, where it applies, and what it calls for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from inspector.cases.mistakes import LikelyMistake
from inspector.cases.named_tools import ANY, KINDS
from inspector.scenario import script
from inspector.scenario.steps import (
    Answer,
    Call,
    Disconnect,
    Do,
    Expect,
    Finish,
    Protect,
    Send,
    Serve,
    Step,
    Subscribe,
    Use,
    Waiting,
)
from inspector.traffic.classes import class_named
from inspector.values import placeholders
from refserver.protocol.errors import Level
from refserver.protocol.messages import Json
from refserver.protocol.revisions import ERAS, Era

Name = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]+\Z")]
Peer = Literal["server", "client"]
Transports = tuple[Literal["stdio", "http"], ...]
Handshake = Literal["full", "initialize", "none"]
Need = Literal[
    "discover",
    "both-eras",
    "paging",
    "progress",
    "elicitation",
    "url-elicitation",
    "sampling",
    "sampling-tools",
    "roots",
    "tasks",
]
Family = Literal["unusual", "broken"]
CallOutcome = Literal["result", "failure", "either", "wait", "limit"]


class Responses(NamedTuple):
    """What a server should send for a case's last frame, in the notation of `Expectation`."""

    expect: str
    # These only differ.
    also: list[str]
    # The first revision that names the expected HTTP status.
    status_since: str


@dataclass(frozen=True)
class Conduct:
    """What a client should make of the scripted response."""

    # Whether what the probe sends is valid. A case for a server has this too.
    family: Family = "unusual"
    expect: CallOutcome = "result"
    # Values by path, which some later message of the client's must have.
    follows: dict[str, Any] = field(default_factory=dict)


class Process(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """How the process behaves that a client starts as its server."""

    # It writes this many lines to stderr before it reads anything.
    stderr_lines: Annotated[int, msgspec.Meta(ge=0, le=10**5)] = 0
    # It takes this many seconds to exit, once its input has ended.
    exit_seconds: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0


@dataclass(frozen=True)
class Opening:
    """How the probe opens its session with a server."""

    handshake: Handshake = "full"
    capabilities: dict[Era, Json] = field(default_factory=dict)
    # On stdio: the eras in which a process that has served another case will do.
    shares_process_in: tuple[Era, ...] = ()
    # A later case could notice that this one has run, so it is the last on its process.
    leaves_state: bool = False


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    about: str
    # Who is under test. The steps play the other side.
    peer: Peer
    steps: list[Step]
    # As its file has it, for writing it out again.
    written: msgspec.Struct
    # Its file gives steps. Otherwise it gives one frame, which was translated to steps.
    is_scenario: bool

    # Where it applies.
    eras: list[Era] | None
    revisions: list[str] | None
    transports: Transports
    # What a server must declare, and what a client must do or declare.
    extension: str | None = None
    needs: list[Need] = field(default_factory=list)
    # What a client must not declare, and the first revision whose clients it binds.
    lacks: list[Need] = field(default_factory=list)
    since: str = ""

    # How it runs.
    opening: Opening = Opening()
    patience: float = 0
    # It keeps a server so busy that another case would take that for silence.
    is_large: bool = False
    is_batch: bool = False
    # For a client: the steps that arrange the server before it connects, and the answers that
    # its driver is to give, by method.
    setup: list[Serve | Protect] = field(default_factory=list)
    answers: Json = field(default_factory=dict)
    process: Process = field(default_factory=Process)

    # What it calls for besides its steps, and the rule that anything else breaks.
    responses: Responses | None = None
    conduct: Conduct = Conduct()
    level: Level | None
    clause: str | None
    # What is probably wrong in a peer that fails it, if that is known.
    mistake: LikelyMistake | None = None

    def revision_for(self, era: Era, default: str) -> str | None:
        """The revision in which to run in this era, or None if the case does not apply."""
        if self.eras and era not in self.eras:
            return None
        if not self.revisions or default in self.revisions:
            return default

        in_era = [revision for revision in self.revisions if ERAS[revision] == era]
        return in_era[0] if in_era else None

    def needs_only_one_era(self, transport: str) -> bool:
        """To save time, if it names no era: a sign-in, a large case, and on stdio one frame."""
        if self.is_protected or (self.is_large and self.peer == "client"):
            return not (self.eras or self.revisions)
        return transport == "stdio" and not (self.is_scenario or self.eras or self.revisions)

    @property
    def is_protected(self) -> bool:
        return any(isinstance(step, Protect) for step in self.setup)

    @cached_property
    def gives_commands(self) -> bool:
        """Otherwise the driver follows its fixed script."""
        return any(isinstance(step, Do) for step in self.steps)

    @cached_property
    def tools(self) -> list[str]:
        """The kinds of tool that it calls."""
        named = set()
        for step in script.flattened(self.steps):
            if isinstance(step, Call):
                named.add(step.call)
            if isinstance(step, Subscribe):
                named.add("change")
            for text in script.texts_in(step):
                named.update(name.partition(".")[0] for name in placeholders.names_in(text))
        return [kind for kind in KINDS if kind in named]

    @property
    def takes_any_call(self) -> bool:
        """Whether it uses the echo tool or a `--call`, if there is one."""
        flattened = list(script.flattened(self.steps))
        names = [
            name for text in script.texts_in(flattened) for name in placeholders.names_in(text)
        ]
        return self.uses_offers or ANY in self.tools or "harmless.tool" in names

    @property
    def has_a_long_call(self) -> bool:
        """Whether it calls a tool that is meant to take long, or to wait for an answer."""
        return any(kind in ("slow", "ask", "task") for kind in self.tools)

    @property
    def looks_for_blocking(self) -> bool:
        waits = [step for step in script.flattened(self.steps) if isinstance(step, Waiting)]
        return any(class_named(step.otherwise).shows_blocking for step in waits)

    @property
    def sends_odd_frames(self) -> bool:
        """Whether it sends exact bytes, or a given answer. A server may be silent on those."""
        answers = [step for step in script.flattened(self.steps) if isinstance(step, Answer)]
        return bool(self.frames) or any(step.result is not msgspec.UNSET for step in answers)

    @property
    def uses_offers(self) -> bool:
        return any(isinstance(step, Use) for step in script.flattened(self.steps))

    @property
    def frames(self) -> list[Send]:
        """The steps that send exact bytes."""
        return [step for step in script.flattened(self.steps) if isinstance(step, Send)]

    @property
    def trigger(self) -> str:
        """The request of a client's with which the script starts. Empty if it starts at once."""
        first = self.steps[0]
        return first.expect if isinstance(first, Expect) else ""

    @cached_property
    def ends_the_connection(self) -> bool:
        return any(_cuts(step) for step in script.flattened(self.steps))


def _cuts(step: Step) -> bool:
    return isinstance(step, Disconnect) or (isinstance(step, Send | Finish) and step.cut)

"""The servers that the screens can talk to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from inspector.capture.output import OutputRecorder
from inspector.capture.recorder import TrafficRecorder
from inspector.client.child import ChildServer
from inspector.client.oauth.options import Options
from inspector.client.target import Target, own_server, parse_target
from inspector.ui.trio_thread import TrioThread
from inspector.wire.limits import Limits
from refserver.events.capture import Capture


class Servers:
    """`unusable` is why each entry of a config that is no target is none."""

    def __init__(
        self,
        child: ChildServer | None,
        others: Iterable[Target],
        unusable: Iterable[str],
        sign_in: Options,
        limits: Limits,
    ) -> None:
        self._limits = limits
        self.child, self.unusable, self._sign_in = child, list(unusable), sign_in
        self.others = [self._prepared(target) for target in others]
        self.own = (
            [self._prepared(child.http), self._prepared(child.stdio)]
            if child
            else [Target(command=own_server("stdio"))]
        )
        self.trio_thread = TrioThread()
        self._output = OutputRecorder()

    @property
    def all(self) -> list[Target]:
        return [*self.others, *self.own]

    def add(self, text: str) -> Target:
        target = self._prepared(parse_target(text))
        self.others.append(target)
        return target

    def _prepared(self, target: Target) -> Target:
        return replace(target, limits=self._limits).signing_in(self._sign_in)

    def allow_another_sign_in(self) -> None:
        for target in self.all:
            if target.sign_in:
                target.sign_in.failures.clear()

    def is_showcase(self, target: Target) -> bool:
        return target in self.own and not any(
            word.startswith("--app") for word in self.own[-1].command
        )

    def label(self, target: Target) -> str:
        return f"{target.transport} {'refserver' if target in self.own else target}"

    def recorder_for(self, target: Target) -> TrafficRecorder:
        """refserver captures its own traffic. Any other server's traffic is recorded here."""
        return self._output if target in self.own else self._recorder

    @cached_property
    def _recorder(self) -> TrafficRecorder:
        return TrafficRecorder(Capture("refinspect"))

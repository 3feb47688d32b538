"""The servers that the screens can talk to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from inspector.capture.output import OutputRecorder
from inspector.capture.recorder import TrafficRecorder
from inspector.client.target import Target, own_server, parse_target
from inspector.oauth.options import Options
from inspector.traffic.limits import Limits
from inspector.ui.origin import Origin
from inspector.ui.own_server.child import ChildServer
from inspector.ui.trio_thread import TrioThread
from refserver.events.capture import Capture

# The `serverInfo.name` of refserver with its built-in tools.
_SHOWCASE_NAME = "mcp-refserver"


class Servers:
    """`own` are the inspector's own refserver, and `others` are the servers that the user named.

    `unusable` has the reason for each entry of a config file that cannot be used as a target.
    """

    def __init__(
        self,
        child: ChildServer | None,
        others: Iterable[Target],
        unusable: Iterable[str],
        sign_in: Options,
        limits: Limits,
    ) -> None:
        self._limits = limits
        self._sign_in = sign_in
        self.child = child
        self.unusable = list(unusable)

        self.others = [self._prepared(target) for target in others]
        if child:
            self.own = [self._prepared(child.http), self._prepared(child.stdio)]
        else:
            self.own = [Target(command=own_server("stdio"))]

        # By the address in a capture, or else by the capture's run.
        self._agreed: dict[str, Target] = {}
        # Their captures are on the screen already, so ours would show each row twice.
        self._taps: set[Target] = set()

        self.trio_thread = TrioThread()
        self._output = OutputRecorder()

    @property
    def all(self) -> list[Target]:
        return [*self.others, *self.own]

    @property
    def working_url(self) -> str | None:
        """The URL of the server that the inspector started, if that server is working."""
        if self.child and not self.child.trouble:
            return str(self.child.http)
        return None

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
        """Whether it is refserver with its built-in tools, and not with the user's app."""
        if target not in self.own:
            return False

        stdio_command = self.own[-1].command
        return not any(word.startswith("--app") for word in stdio_command)

    def known_as(self, origin: Origin) -> Target | None:
        """The server of a row, if the user has named it or agreed to it. A capture adds none."""
        agreed = self._agreed.get(origin.address or origin.run)
        if agreed:
            return agreed

        # refserver captures its traffic with no command, whichever app it serves.
        if origin.transport == "stdio" and not origin.address:
            own = self.own[-1]
            is_another_app = self.is_showcase(own) and origin.name not in ("", _SHOWCASE_NAME)
            return None if is_another_app else own

        named = origin.target
        return next((each for each in self.all if named and _is_same(each, named)), None)

    def agree(self, origin: Origin, target: Target) -> None:
        self._agreed[origin.address or origin.run] = target

        named = origin.target
        if origin.is_a_live_tap and named and _is_same(target, named):
            self._taps.add(target)

    def label(self, target: Target) -> str:
        name = "refserver" if target in self.own else str(target).removeprefix("http://")
        return f"{target.transport} {name}"

    def recorder_for(self, target: Target) -> TrafficRecorder:
        """refserver and a tap capture their own traffic. Any other server's is recorded here."""
        if target in self._taps:
            return TrafficRecorder(None)
        return self._output if target in self.own else self._recorder

    def separate_recorder_for(self, target: Target) -> TrafficRecorder:
        """One whose findings are about no other server."""
        if target in self._taps:
            return TrafficRecorder(None)
        return self._output if target in self.own else self._recorder.for_one_server()

    @cached_property
    def _recorder(self) -> TrafficRecorder:
        return TrafficRecorder(Capture("refinspect"))


def _is_same(known: Target, named: Target) -> bool:
    """A capture has masks where the known one has credentials."""
    if known.url and named.url:
        paths = {url.target.partition("?")[0] for url in (known.url, named.url)}
        return known.url.origin == named.url.origin and len(paths) == 1
    if known.command and named.command:
        return str(Target(command=known.command)) == str(named)
    return False

"""The composer's top row, where the user chooses where and how to send."""

from typing import NamedTuple

from rich.text import Text
from textual.containers import Horizontal
from textual.widgets import Checkbox, Select

from inspector.cases.case import Case
from inspector.client.target import Target
from inspector.traffic.events import Frame
from inspector.ui.servers import Servers
from inspector.ui.widgets.look import safe
from inspector.ui.widgets.switch import Switch
from refserver.protocol import revisions
from refserver.protocol.text import shorten

# The value of the last option in the list of targets. The other values are indexes.
_ANOTHER_SERVER = -1
_LONGEST_LABEL = 60


class Choice(NamedTuple):
    """What selects a session. The fields are the arguments of `SessionPool.session`."""

    target: Target
    revision: str
    handshake: bool


class ChoiceBar(Horizontal):
    """The `choose_` methods post no `Changed` message, because their caller connects itself."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._targets = servers.all

        self._target = Select(
            self._target_options(), value=0, allow_blank=False, compact=True, id="target"
        )
        self._revision = Select(
            [(f"{revisions.ERAS[revision]} {revision}", revision) for revision in revisions.ALL],
            value=revisions.MODERN[0],
            allow_blank=False,
            compact=True,
            id="revision",
        )
        self._handshake = Switch("handshake: on", True, compact=True)
        self.compact_box = Switch("compact: on", True, compact=True, id="compact")

        super().__init__(
            self._target, self._revision, self._handshake, self.compact_box, id="choices"
        )

    @property
    def target(self) -> Target:
        index = self._target.selection or 0
        return self._targets[max(0, index)]

    @property
    def revision(self) -> str:
        return self._revision.selection or revisions.MODERN[0]

    @property
    def choice(self) -> Choice:
        return Choice(self.target, self.revision, self._handshake.value)

    @property
    def wants_another_server(self) -> bool:
        return self._target.selection == _ANOTHER_SERVER

    def on_checkbox_changed(self) -> None:
        self.compact_box.label = "compact: on" if self.compact_box.value else "compact: off"

    def update_handshake_label(self) -> None:
        self._handshake.label = "handshake: on" if self._handshake.value else "handshake: off"

    def add_server(self, text: str) -> None:
        """Add the URL or command that the user typed, and select it."""
        self._targets.append(self._servers.add(text))
        self._target.set_options(self._target_options())
        self._target.value = len(self._targets) - 1

    def go_back_to(self, earlier: Choice | None) -> None:
        """Leave "another server…" without adding one."""
        self._target.set_options(self._target_options())
        self._target.value = self._targets.index(earlier.target) if earlier else 0

    def choose_target(self, target: Target, revision: str) -> None:
        with self.prevent(Select.Changed):
            if target not in self._targets:
                self._targets.append(target)
                self._target.set_options(self._target_options())

            self._target.value = self._targets.index(target)
        self.choose_revision(revision)

    def choose_revision(self, revision: str) -> None:
        with self.prevent(Select.Changed):
            self._revision.value = revision

    def choose_for_case(self, case: Case) -> None:
        """Move to a transport and revision that the case applies to."""
        # The current revision comes first, so that it is kept if it fits.
        candidates = (self.revision, *revisions.ALL)
        fitting = (case.revision_for(revisions.ERAS[each], each) for each in candidates)

        with self.prevent(Select.Changed, Checkbox.Changed):
            self._move_to_one_of(*case.transports)
            self._revision.value = next(revision for revision in fitting if revision)
            self._handshake.value = case.opening.handshake == "full"

    def choose_for_frame(self, frame: Frame, receiver: Target) -> None:
        """Move to the server, and to the revision that the frame had."""
        is_modern = frame.era == "modern"
        newest = revisions.MODERN[0] if is_modern else revisions.LEGACY[0]
        is_the_handshake = not is_modern and b'"initialize"' in frame.data

        self.choose_target(receiver, self.revision)

        with self.prevent(Select.Changed, Checkbox.Changed):
            self._revision.value = frame.revision if frame.revision in revisions.ALL else newest
            self._handshake.value = not is_the_handshake

    def _move_to_one_of(self, *transports: str) -> None:
        if self.target.transport in transports:
            return

        for index, target in enumerate(self._targets):
            if target.transport in transports:
                self._target.value = index
                return

    def _target_options(self) -> list[tuple[Text, int]]:
        options = []
        for index, target in enumerate(self._targets):
            label = shorten(self._servers.label(target), _LONGEST_LABEL)
            options.append((safe(label), index))

        options.append((safe("another server…"), _ANOTHER_SERVER))
        return options

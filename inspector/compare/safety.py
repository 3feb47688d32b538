"""What a replay must not send: a call of a destructive tool, and a mask in place of a value."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from inspector.client.contact import Contact
from inspector.client.session import open_session
from inspector.compare.rebinding import has_mask
from inspector.compare.script import Replayed
from inspector.system.failures import CallFailed, Unreachable
from inspector.traffic.conversation import ServerFacts
from inspector.traffic.events import Frame
from inspector.values.lenient import dig, loads, messages_in
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

MASKED = "the capture has a mask in the place of one of its values"


@dataclass
class ToolMarks:
    """What the server says of its tools, now and in the capture."""

    listed: set[str] = field(default_factory=set)
    destructive: set[str] = field(default_factory=set)
    # Its list has broken off, so a tool that is not in it may have any mark.
    is_incomplete: bool = False

    def add(self, tools: list[Json]) -> None:
        for tool in tools:
            self.listed.add(str(tool.get("name")))
            if dig(tool, "annotations", "destructiveHint") is True:
                self.destructive.add(str(tool.get("name")))

    def add_recorded(self, planned: list[Replayed]) -> None:
        for replayed in planned:
            events = replayed.exchange.events() if replayed.exchange.method == "tools/list" else ()
            for event in events:
                if isinstance(event, Frame):
                    self.add(messages_in(dig(loads(event.data), "result", "tools")))

    async def ask(self, contact: Contact, timeout: float, server: ServerFacts) -> None:
        """List the tools in a session of its own. `server` learns the headers that each needs."""
        try:
            async with open_session(contact, timeout) as session:
                try:
                    self.add(await session.listed("tools/list"))
                except CallFailed as failure:
                    self.add(failure.items)
                    self.is_incomplete = True
                server.mirrored.update(session.client.conversation.server.mirrored)
        except* Unreachable:
            pass  # it lists nothing, and the replay shows why

    def why_not_call(self, name: str) -> str | None:
        if name in self.destructive:
            why = f"the server marks {quote(name)} as destructive"
        elif self.is_incomplete and name not in self.listed:
            why = f"the server's list of tools has failed, so {quote(name)} may be destructive"
        else:
            return None
        return f"{why}; --allow names a tool to call all the same"


def tools_called_in(replayed: Replayed) -> Iterator[str]:
    for message in messages_in(loads(replayed.request().data)):
        if message.get("method") == "tools/call":
            yield str(dig(message, "params", "name"))


def skip_unsafe(planned: list[Replayed], marks: ToolMarks, allowed: Collection[str]) -> None:
    """A call is skipped whole, with its rounds, its answers and its polls."""
    by_exchange = {replayed.exchange: replayed for replayed in planned}

    for replayed in planned:
        why = _why_unsafe(replayed, marks, allowed) if replayed.is_sent else None
        if why is None:
            continue

        root = replayed.exchange.root or replayed.exchange
        steps = [replayed.exchange] if root.method == "GET" else root.whole_call()
        for exchange in steps:
            if exchange in by_exchange:
                by_exchange[exchange].skip(why)


def _why_unsafe(replayed: Replayed, marks: ToolMarks, allowed: Collection[str]) -> str | None:
    if has_mask(replayed.request().data):
        return MASKED

    for name in tools_called_in(replayed):
        why = None if name in allowed else marks.why_not_call(name)
        if why:
            return why
    return None

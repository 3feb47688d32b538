"""A link to a `Server` in this process. It carries frames as stdio does, with no pipes."""

from contextlib import suppress

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.client.delivery import SharedStream
from inspector.client.link import Link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from refserver.protocol.framing import RawFrame
from refserver.transports.in_process import Connection


class InProcessLink(Link):
    def __init__(
        self,
        target: Target,
        nursery: trio.Nursery,
        recorder: TrafficRecorder | None,
        connection: Connection,
    ) -> None:
        super().__init__(target, nursery, recorder)
        self._connection = connection
        self._watch = StdioWatch(self._recorder, "in-process", "in-process")
        self._stream = SharedStream()
        nursery.start_soon(self._read)

    async def send(self, outgoing: Outgoing) -> Sent:
        sent = Sent(outgoing, self._stream.inbox)
        entry = self._watch.client_frame(RawFrame.of(outgoing.body), outgoing.is_own)
        self._stream.note_sent(sent, [entry])
        self._connection.send(outgoing.body)
        return sent

    async def _read(self) -> None:
        with suppress(trio.EndOfChannel):
            while True:
                entry = self._watch.from_server(RawFrame.of(await self._connection.receive()))
                self._stream.deliver(entry)
                self.on_entry(entry)

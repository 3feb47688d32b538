"""The tap inside the inspector's own server. That server checks each request, so this does not."""

from typing import Any

from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.tap.gate import Gate
from inspector.tap.passage import Passage, Surroundings
from inspector.tap.streams import OpenStreams
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.events import Frame
from inspector.values.recent import Recent
from refserver.core.settings import Settings
from refserver.events.capture import Capture
from refserver.protocol.errors import Problem
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

# Of an exchange that may yet be changed: its request, its head, and its latest frame.
_KEPT_FRAMES = 3


class _ChangesRecorder(TrafficRecorder):
    """Writes an exchange only once the tap has done something to it."""

    def __init__(self) -> None:
        super().__init__(None)
        self.is_checking = False
        # By the number of their exchange. None for one that is being written.
        self._waiting: Recent[int, list[Frame] | None] = Recent()

    def _write_frame(self, frame: Frame) -> None:
        waiting = self._waiting.setdefault(frame.exchange, [])
        if waiting is None:
            super()._write_frame(frame)
        elif frame.injected:
            self.capture = self.capture or Capture("refinspect tap")
            self._waiting[frame.exchange] = None
            for each in (*waiting, frame):
                super()._write_frame(each)
        else:
            waiting[_KEPT_FRAMES - 1 :] = [frame]

        if frame.final:
            del self._waiting[frame.exchange]


class InnerTap:
    def __init__(self, url: str, gate: Gate, streams: OpenStreams) -> None:
        self._upstream = Target(Url.parse(url))
        self._around = Surroundings(gate, streams, _ChangesRecorder(), keeps_host=True)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        refusal = None
        try:
            await request.read_body(self._upstream.limits.frame_bytes, Settings().body_timeout)
        except Problem as problem:
            refusal = problem
        if request.body.is_oversized:
            refusal = ObservedProblem("frame-too-large", "the frame is too large to be held")

        watch = HttpWatch(
            self._around.recorder,
            connection.name,
            request.method,
            request.target,
            request.raw_headers,
            request.body.data,
        )
        passage = Passage(request, watch, self._upstream, self._around)
        await (passage.refuse(refusal) if refusal else passage.run())

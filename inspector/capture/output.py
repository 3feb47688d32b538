"""Records what refserver's handlers print or log. The server captures their traffic itself."""

import re

from inspector.capture.recorder import TrafficRecorder
from inspector.traffic.events import Frame
from refserver.events.capture import Capture
from refserver.protocol.errors import Problem

OUTPUT_SOURCE = "refinspect output"

_REPORTED = re.compile(r"refserver: [\w-]+ in ")


class OutputRecorder(TrafficRecorder):
    def __init__(self) -> None:
        super().__init__(None)
        self.is_checking = False

    def _write_frame(self, frame: Frame) -> None:
        pass

    def classify(self, exchange: int, problem: Problem) -> None:
        self.capture = self.capture or Capture(OUTPUT_SOURCE)
        super().classify(exchange, problem)

    def report(
        self,
        connection: str,
        class_name: str,
        summary: str,
        text: str = "",
        exit_status: int | None = None,
    ) -> None:
        if class_name == "server-stderr" and not _REPORTED.match(text):
            self.capture = self.capture or Capture(OUTPUT_SOURCE)
            super().report(connection, class_name, summary, text)

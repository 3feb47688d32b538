"""Records what refserver's handlers print or log. The server captures their traffic itself."""

import re

from inspector.capture.recorder import TrafficRecorder
from inspector.traffic.events import Frame, Report
from inspector.traffic.stderr import STDERR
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

    def report(self, report: Report) -> None:
        if report.name != STDERR or _REPORTED.match(report.traceback):
            return

        # The call that it may belong to is in the server's capture, and not in this one.
        report.exchange = next(self.numbers)
        report.guessed = False

        self.capture = self.capture or Capture(OUTPUT_SOURCE)
        super().report(report)

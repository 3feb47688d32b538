"""The last line of a probe's capture, which has its verdicts and where the traffic of each is."""

import os
import time

import msgspec

from inspector.probe import report
from inspector.probe.report import About, Commands
from inspector.probe.result import CaseResult
from inspector.traffic.events import Verdicts, Whereabouts


def as_line(about: About, results: list[CaseResult], commands: Commands) -> Verdicts:
    one_line = report.as_json(about, results, commands, indent=None)
    traffic = {result.name: _whereabouts(result) for result in results if result.skipped is None}
    return Verdicts(
        time=time.time(), report=msgspec.Raw(one_line), traffic=traffic, directory=os.getcwd()
    )


def _whereabouts(result: CaseResult) -> Whereabouts:
    cause = result.cause
    if cause and cause.case:
        return Whereabouts(cause.case, cause.exchange)
    return Whereabouts(result.name)

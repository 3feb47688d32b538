"""The lines of a capture as the inspector has them: the server's, with what only it can know."""

import msgspec

from inspector.traffic.ending import Ending
from refserver.events import types

# The `transport` of HTTP that is not MCP, such as a step of a sign-in.
OTHER_HTTP = "http-other"
# The `source` in the header of a tap's capture.
TAP_SOURCE = "refinspect tap"


class Frame(types.Frame, kw_only=True):
    # The `retry` field of an SSE event.
    retry_ms: int | None = None
    ending: Ending | None = None
    # The injected fault that produced this frame.
    injected: str | None = None
    # "https" if the request used TLS.
    scheme: str | None = None
    # The probe's case that the frame belongs to.
    case: str | None = None
    # How often the probe had run that case before.
    trial: int = 0
    # The inspector has sent this request for itself: to open a session, or to see that it lives.
    own: bool = False
    # On the first frame to a process: the command that started it, with credentials masked.
    command: str | None = None
    # An export has masked a part of it, so the checks cannot judge it again.
    masked: bool = False


class Classification(types.Classification, kw_only=True):
    # The checks have concluded this from the traffic, and can do so again.
    inferred: bool = False
    # The revision that they checked against.
    revision: str | None = None


class Report(types.Report, kw_only=True):
    # For a process's stderr or exit: the `connection` of its frames.
    connection: str | None = None
    # For an exit: the status, or minus the number of the signal that killed the process.
    exit_status: int | None = None
    # For stderr in the exchange of a call: another call, or none, may have printed it.
    guessed: bool = False


Event = Frame | Classification | Report


class Whereabouts(msgspec.Struct, omit_defaults=True):
    """Where the traffic of a probe's result is."""

    # The `case` of its frames.
    case: str
    # The exchange of its worst finding.
    exchange: int = 0


class Verdicts(msgspec.Struct, tag_field="kind", tag="verdicts", kw_only=True):
    """The last line of a probe's capture. It belongs to no exchange."""

    time: float
    # The probe's JSON report.
    report: msgspec.Raw
    # By the name of each result.
    traffic: dict[str, Whereabouts] = {}
    # The probe's working directory. The paths in the report's commands start there.
    directory: str = ""

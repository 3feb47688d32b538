"""What the user has chosen for a run of the probe."""

from dataclasses import dataclass

from inspector.client.diagnosis import START_SECONDS
from inspector.client.target import Target
from inspector.scenario.as_client import Tools
from refserver.protocol.messages import Json


@dataclass(frozen=True)
class Setup:
    target: Target
    tools: Tools
    timeout: float = 2.0
    is_serial: bool = False
    start_timeout: float = START_SECONDS
    # Whether it may call the fixtures of the official conformance suite too.
    uses_fixtures: bool = False
    # Each `--call`: a tool's name, and arguments with which it is safe to call.
    calls: tuple[tuple[str, Json], ...] = ()

"""What a report shows of one server case: the frames that were sent, and those that came back."""

from inspector.probe import catalogue
from inspector.probe.catalogue import Case
from inspector.probe.expectation import Expectation
from inspector.probe.observation import Observation
from inspector.scenario.as_client import Tools
from inspector.values import placeholders
from inspector.values.escapes import to_text
from refserver.protocol import revisions
from refserver.protocol.framing import RawFrame

_SHOWN_BYTES = 600


def facts_of(
    case: Case, revision: str, transport: str, tools: Tools, seen: Observation
) -> dict[str, str]:
    values = catalogue.placeholders(revision, case.capabilities, tools)
    expectation = Expectation.parse(case.expect, revisions.ERAS[revision])

    changed_headers = []
    for name, value in case.headers.items():
        if value is False:
            changed_headers.append(f"{name}: (left out)")
        else:
            filled = placeholders.fill(value, {**values, "session": "(the session's id)"})
            changed_headers.append(f"{name}: {_shown(RawFrame.of(filled))}")

    first = placeholders.fill(case.first or "", values)
    return {
        "first": _shown(RawFrame.of(first)),
        "sent": _shown(RawFrame.of(seen.sent.body)) if case.method == "POST" else case.method,
        "headers": "; ".join(changed_headers),
        "expected": expectation.describe(transport),
        "came": seen.describe(),
        "frames": " ".join(_shown(frame) for frame in seen.frames),
        "stderr": seen.stderr,
    }


def _shown(frame: RawFrame) -> str:
    text = to_text(frame.data[:_SHOWN_BYTES], multiline=False)
    if frame.size > _SHOWN_BYTES:
        text += f"… ({frame.size:,} bytes)"
    return text

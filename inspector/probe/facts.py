"""What a report shows of one server case: the frames that were sent, and those that came back."""

from inspector.cases.case import Case
from inspector.cases.expectation import Expectation
from inspector.cases.for_servers import placeholder_texts
from inspector.cases.observation import Observation
from inspector.scenario.as_client import Tools
from inspector.values import placeholders
from inspector.values.escapes import to_text
from refserver.protocol import revisions
from refserver.protocol.framing import RawFrame

_SHOWN_BYTES = 600


def facts_of(case: Case, tools: Tools, seen: Observation) -> dict[str, str]:
    if case.responses is None or seen.gathered is None:
        return {"stderr": seen.stderr}  # a scenario shows its frames as proof

    era = revisions.ERAS[seen.revision]
    values = placeholder_texts(seen.revision, case.opening.capabilities[era], tools)
    *earlier, frame = case.frames

    changed_headers = []
    for name, value in frame.headers.items():
        if value is False:
            changed_headers.append(f"{name}: (left out)")
        else:
            filled = placeholders.fill(value, {**values, "session": "(the session's id)"})
            changed_headers.append(f"{name}: {_shown(RawFrame.of(filled))}")

    first = placeholders.fill(earlier[0].send, values) if earlier else b""
    return {
        "first": _shown(RawFrame.of(first)),
        "sent": _shown(RawFrame.of(seen.gathered.sent)) if frame.method == "POST" else frame.method,
        "headers": "; ".join(changed_headers),
        "expected": Expectation.parse(case.responses.expect, era).describe(seen.transport),
        "came": seen.describe(),
        "frames": " ".join(_shown(each) for each in seen.gathered.frames),
        "stderr": seen.stderr,
    }


def _shown(frame: RawFrame) -> str:
    text = to_text(frame.data[:_SHOWN_BYTES], multiline=False)
    if frame.size > _SHOWN_BYTES:
        text += f"… ({frame.size:,} bytes)"
    return text

"""The limits on one frame. Each error names the flag that raises its limit."""

from typing import Any

from refserver.core.settings import Settings
from refserver.protocol import json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame


def check_frame(frame: RawFrame, settings: Settings) -> None:
    """Refuse a frame that would cost too much to parse."""
    if frame.is_oversized:
        detail = (
            f"the frame has at least {frame.size} bytes; "
            f"the limit is {settings.max_frame_bytes} (--max-frame-bytes)"
        )
        raise Problem("frame-too-large", detail)

    if json_limits.has_more_values_than(settings.max_values, frame.data):
        detail = (
            f"the frame has more than {settings.max_values} keys and values, "
            "or numbers that are as costly to parse (--max-values)"
        )
        raise Problem("too-many-values", detail)


def check_batch(items: list[Any], settings: Settings) -> None:
    if len(items) > settings.max_batch:
        detail = (
            f"the batch has {len(items)} items; the limit is {settings.max_batch} (--max-batch)"
        )
        raise Problem("batch-too-long", detail)

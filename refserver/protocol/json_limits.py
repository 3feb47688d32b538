"""Measuring JSON, so that a frame that would cost too much can be refused."""

from typing import Any

# The largest value of `--max-depth`. Past it, the schema validator and Python's stack overflow.
DEEPEST = 250

# A long number costs far more to parse than a short one. This many digits count as one value.
_DIGITS_FOR_A_VALUE = 6


def has_more_values_than(limit: int, frame: bytes) -> bool:
    """Count keys and values without parsing, since parsing is what takes the time and memory."""
    if len(frame) < limit:
        return False

    # Once the escaped quotes are blanked, each quote that is left opens or closes a string.
    if b'\\"' in frame:
        frame = frame.replace(b"\\\\", b"__").replace(b'\\"', b"__")

    most_quotes = 2 * limit
    pieces = frame.split(b'"', most_quotes + 1)
    if len(pieces) > most_quotes + 1:
        return True

    # Each key or value but the first follows one of these signs.
    outside_strings = b"".join(pieces[::2])
    values = 1 + sum(outside_strings.count(sign) for sign in (b",", b":", b"[", b"{"))
    if values > limit:
        return True

    without_digits = outside_strings.translate(None, b"0123456789")
    digits = len(outside_strings) - len(without_digits)
    return digits > _DIGITS_FOR_A_VALUE * limit


def deeper_than(max_depth: int, value: Any) -> bool:
    """Whether arrays and objects nest more than `max_depth` deep. It does not recurse."""
    containers = _containers_among([value])
    for _ in range(max_depth):
        children: list[Any] = []
        for container in containers:
            if isinstance(container, dict):
                children.extend(container.values())
            else:
                children.extend(container)

        containers = _containers_among(children)
        if not containers:
            return False
    return True


def _containers_among(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, (dict, list))]

"""Comparing with a masked export, in which a mask stands for a value that is not known."""

from typing import Any

from inspector.masking.masks import ANY_MASK
from refserver.protocol.credentials import MASK


def with_masks_of(masked: Any, value: Any) -> Any:
    """The value, with a mask wherever the other has one that could stand for what is there."""
    if isinstance(masked, dict) and isinstance(value, dict):
        return {key: with_masks_of(masked.get(key), item) for key, item in value.items()}
    if isinstance(masked, list) and isinstance(value, list):
        return [*map(with_masks_of, masked, value), *value[len(masked) :]]

    is_masked = isinstance(masked, str) and MASK in masked
    is_clear = type(value) in (str, int, float) and MASK not in str(value)
    return masked if is_masked and is_clear and _could_be(masked, str(value)) else value


def _could_be(masked: str, text: str) -> bool:
    first, *middle, last = ANY_MASK.sub(MASK, masked).split(MASK)
    if not text.startswith(first):
        return False

    position = len(first)
    for piece in middle:
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return text[position:].endswith(last)

"""A message is what one frame holds. It is parsed once, and everything else reads that."""

from typing import Any, NamedTuple

import msgspec

from inspector.values import lenient
from refserver.protocol import codec, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json


class Faults(NamedTuple):
    """What the server's own decoder finds wrong with a frame."""

    # Why it refuses the frame, if it does.
    refusal: Problem | None = None
    tolerated: tuple[Problem, ...] = ()


_NO_FAULTS = Faults()


class Message(msgspec.Struct, frozen=True, gc=False):
    """Its value is the peer's, and is shared. Keep notes beside it, and never change it."""

    data: bytes
    # What can be read of it, however broken it is. None if there are no bytes.
    value: Any
    # The strict, fast parser has read it.
    is_plain: bool
    # The items of a batch, or else the value alone. They need not be objects.
    items: list[Any]
    # Those that are.
    objects: list[Json]

    @classmethod
    def of(cls, data: bytes) -> "Message":
        if not data:
            return NO_MESSAGE

        value, is_plain = lenient.read(data)
        is_batch = isinstance(value, list) and value
        items = value if is_batch else [value]
        return cls(data, value, is_plain, items, lenient.messages_in(value))

    @property
    def is_json(self) -> bool:
        return self.is_plain or lenient.is_json(self.data)

    def faults(self) -> Faults:
        """Only a frame that may have a fault is decoded again, to say what and where that is."""
        if self.is_plain and not self._may_repeat_a_key():
            return _NO_FAULTS

        try:
            _, tolerated = codec.decode(self.data, json_limits.DEEPEST)
        except Problem as refusal:
            return Faults(refusal)
        return Faults(None, tuple(tolerated))

    def _may_repeat_a_key(self) -> bool:
        """A repeated key is dropped from the value, and so is its colon."""
        if b"\\u003" in self.data:  # an escaped colon would make up for it
            return True
        return self.data.count(b":") != msgspec.json.encode(self.value).count(b":")


NO_MESSAGE = Message(b"", None, is_plain=False, items=[], objects=[])

"""A dict that forgets its oldest keys, so that watching for ever takes bounded memory."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(OrderedDict[K, V]):
    limit = 20_000
    # Once this is true, a key that is absent may have been there before.
    has_forgotten = False

    def __setitem__(self, key: K, value: V) -> None:
        OrderedDict.__setitem__(self, key, value)
        self.move_to_end(key)

        if len(self) > self.limit:
            self.popitem(last=False)
            self.has_forgotten = True


class Pending(OrderedDict[K, V]):
    """For what is removed when it ends. The limit is far above any burst, and only stops a leak.

    Call `trim` after adding. Unlike `Recent`, setting a key runs no Python code.
    """

    limit = 500_000
    has_forgotten = False

    def trim(self) -> None:
        if len(self) > self.limit:
            self.popitem(last=False)
            self.has_forgotten = True

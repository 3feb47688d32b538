"""Requests that a server may send at any time, or never. Replay responds, and compares nothing."""

from collections import defaultdict

from inspector.compare.script import Replayed
from inspector.traffic.events import Frame
from inspector.traffic.methods import UNPROMPTED
from inspector.traffic.summary import Kind
from inspector.values.lenient import dig, loads
from refserver.protocol.messages import Json


class RecordedResults:
    """The client's results for such requests, kept until the server sends those."""

    def __init__(self) -> None:
        # By session and method, in the recorded order.
        self._results: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)

    def collect(self, planned: list[Replayed]) -> None:
        """Each exchange that holds such a result is left with no steps of its own."""
        for replayed in planned:
            if replayed.exchange.kind is not Kind.RESPONSE:
                continue

            frame = replayed.exchange.places[0].load()
            result = dig(loads(frame.data), "result") if isinstance(frame, Frame) else None
            for method, default in UNPROMPTED.items():
                if isinstance(result, dict) and result.keys() - {"_meta"} == default.keys():
                    self._results[replayed.scope, method].append(result)
                    replayed.scope = ""

    def next_result(self, scope: str, method: str) -> Json:
        """The last one stands for any further ones."""
        results = self._results[scope, method]
        if not results:
            return UNPROMPTED[method]
        return results.pop(0) if len(results) > 1 else results[0]

"""Requests that a server may send at any time, or never. Replay responds, and compares nothing."""

from collections import defaultdict

from inspector.compare.script import Replayed
from inspector.traffic.events import Frame
from inspector.traffic.summary import Kind
from inspector.values.lenient import dig, is_request, loads
from refserver.protocol.messages import Json

# Each method, and its result if the capture has none.
_DEFAULT_RESULTS: dict[str, Json] = {"roots/list": {"roots": []}, "ping": {}}


def is_unprompted(message: Json) -> bool:
    return is_request(message) and str(message["method"]) in _DEFAULT_RESULTS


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
            for method, default in _DEFAULT_RESULTS.items():
                if isinstance(result, dict) and result.keys() - {"_meta"} == default.keys():
                    self._results[replayed.scope, method].append(result)
                    replayed.scope = ""

    def next_result(self, scope: str, method: str) -> Json:
        """The last one stands for any further ones."""
        results = self._results[scope, method]
        if not results:
            return _DEFAULT_RESULTS[method]
        return results.pop(0) if len(results) > 1 else results[0]

"""Running work, as its owner sees it: it has an id, and it can be stopped."""

import trio

from refserver.events.recorder import Recorder
from refserver.protocol.errors import Problem
from refserver.protocol.messages import RequestId


class Job:
    """The base of `Call`. It holds what a peer and the runtime need, to own and stop a call."""

    def __init__(self, request_id: RequestId | None, method: str, recorder: Recorder) -> None:
        # None for the job of a notification.
        self.id = request_id
        self.method = method
        self.recorder = recorder

        # The job runs inside this scope. Cancelling the scope interrupts it at its next `await`.
        self.scope = trio.CancelScope()
        self.stopped_by: Problem | None = None

    def stop(self, reason: Problem) -> None:
        """A cancellation, a disconnect, the end of a session and shutdown all call this.

        The class of `reason` decides whether the client still gets an error response.
        """
        if self.stopped_by is None:
            self.stopped_by = reason
            self.scope.cancel()

    def classify(self, problem: Problem) -> None:
        self.recorder.classify(problem, self.method, self.id)

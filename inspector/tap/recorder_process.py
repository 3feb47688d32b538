"""Recording and checking, in a process of their own, so that they never hold the traffic up.

A thread would not do: parsing one large frame keeps Python's interpreter lock for seconds.
"""

import copyreg
import itertools
import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar, cast

from inspector import system
from inspector.capture.recorder import TrafficRecorder
from inspector.checks import shapes
from refserver.events.capture import Capture
from refserver.protocol.errors import Problem
from refserver.protocol.observed import ObservedProblem

W = TypeVar("W")
# The time, the number of the watch, the method to call or class to create, and the arguments.
_Step = tuple[float, int, Any, tuple[Any, ...]]

_GATHER_SECONDS = 0.02
# Past the first two limits, checks are postponed. Past the last, traffic waits for the recorder.
_MOST_LAG_SECONDS, _MOST_UNCHECKED_BYTES, _MOST_BYTES = 10, 64 * 2**20, 256 * 2**20


def _pickle_problem(problem: Problem) -> tuple[Any, tuple[str, str]]:
    return type(problem), (problem.error_class.name, problem.detail)


copyreg.pickle(Problem, _pickle_problem)
copyreg.pickle(ObservedProblem, _pickle_problem)


class _Backlog:
    """Steps on their way from one thread to another. None is the last."""

    def __init__(self) -> None:
        self._steps: list[_Step | None] = []
        self._changed = threading.Condition()
        self.size = 0

    def put(self, step: _Step | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.size < _MOST_BYTES)
            self._steps.append(step)
            self.size += 200 + sum(
                len(each) for each in (step[3] if step else ()) if isinstance(each, bytes)
            )
            if len(self._steps) == 1:
                self._changed.notify_all()

    def batches(self) -> Iterator[list[_Step]]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._steps)
            if self._steps[-1] is not None and self.size < 2**20:
                time.sleep(
                    _GATHER_SECONDS
                )  # waking for each frame would slow the traffic's own threads
            with self._changed:
                steps, self._steps, self.size = self._steps, [], 0
                self._changed.notify_all()
            yield [step for step in steps if step]
            if None in steps:
                return


class _StandIn:
    """Stands in for a watch: each method call becomes a step."""

    def __init__(self, put: Callable[[_Step], None], number: int) -> None:
        self._put, self._number = put, number

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *arguments: self._put((time.time(), self._number, method, arguments))


class RecorderProcess:
    """Make it before any thread, socket or child process: it forks."""

    def __init__(self, capture: Capture | None) -> None:
        self._backlog, self._numbers = _Backlog(), itertools.count(1)
        self._put: Callable[[_Step], None] = self._backlog.put if capture else lambda step: None
        self.recorder = cast(TrafficRecorder, _StandIn(self._put, 0))
        self._thread = threading.Thread(
            target=self._start(capture) if capture else None, daemon=True
        )
        self._thread.start()

    def watch(self, kind: type[W], *arguments: Any) -> W:
        """A proxy for `kind(recorder, *arguments)`. Methods take no keywords and return None."""
        self._put((time.time(), number := next(self._numbers), kind, arguments))
        return cast(W, _StandIn(self._put, number))

    def finish(self, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Wait until the capture is whole. If hurried, the other process completes it by itself."""
        self._backlog.put(None)
        self._thread.join(1)
        while self._thread.is_alive() and not is_hurried():
            self._thread.join(0.1)

    def _start(self, capture: Capture) -> Callable[[], None]:
        reading, writing = os.pipe()
        if (child := system.fork()) is None:  # a thread has to do
            return lambda: _record(self._backlog, capture)
        if child:
            os.close(reading)
            capture.close()
            return lambda: self._hand_over(writing, child)
        try:
            os.close(writing)  # the end of the pipe ends this process
            with open(os.devnull, "r+b") as nothing:
                for number in (0, 1):
                    os.dup2(nothing.fileno(), number)
            threading.Thread(target=self._take_over, args=[reading], daemon=True).start()
            _record(self._backlog, capture)
        finally:
            os._exit(0)

    def _hand_over(self, pipe: int, child: int) -> None:
        batches = self._backlog.batches()
        with suppress(OSError), open(pipe, "wb") as file:
            for steps in batches:
                pickle.dump(steps, file)
                file.flush()
        for _ in batches:  # the other process is gone, and the traffic goes on
            pass
        os.waitpid(child, 0)

    def _take_over(self, pipe: int) -> None:
        try:
            with suppress(EOFError, pickle.UnpicklingError), open(pipe, "rb") as file:
                while True:
                    for step in pickle.load(file):
                        self._backlog.put(step)
        finally:
            self._backlog.put(None)  # or the tap would wait for this process for ever


def _record(backlog: _Backlog, capture: Capture) -> None:
    recorder = TrafficRecorder(capture)
    watches: dict[int, Any] = {0: recorder}
    shapes.load_table()
    for steps in backlog.batches():
        for recorder.moment, number, action, arguments in steps:
            if (
                time.time() > recorder.moment + _MOST_LAG_SECONDS
                or backlog.size > _MOST_UNCHECKED_BYTES
            ):
                recorder.put_off_checks()
            if not isinstance(action, str):
                watches[number] = action(recorder, *arguments)
            elif number in watches:
                getattr(watches.pop(number) if action == "end" else watches[number], action)(
                    *arguments
                )
    capture.close()

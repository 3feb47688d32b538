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
from typing import Any, NoReturn, TypeVar, cast

from inspector.capture.recorder import TrafficRecorder
from inspector.checks import shapes
from inspector.system import platform
from inspector.traffic.classes import ObservedProblem
from refserver.events.capture import Capture
from refserver.protocol.errors import Problem

W = TypeVar("W")

# The time, the number of the watch, the method to call or class to create, and the arguments.
_Step = tuple[float, int, Any, tuple[Any, ...]]
# The recorder itself is addressed like a watch, by this number.
_RECORDER_NUMBER = 0

# A batch gathers steps for this long, unless it is already this large.
_GATHER_SECONDS = 0.02
_FULL_BATCH_BYTES = 2**20
# Roughly the memory that a step takes, apart from its data.
_STEP_OVERHEAD_BYTES = 200

# Past either of these limits, checks are postponed.
_MOST_LAG_SECONDS = 10
_MOST_UNCHECKED_BYTES = 64 * 2**20
# Past this limit, traffic waits for the recorder.
_MOST_BYTES = 256 * 2**20

# How long even a hurried tap waits for the capture to be complete.
_LEAST_WAIT_SECONDS = 1
_POLL_SECONDS = 0.1


def _pickle_problem(problem: Problem) -> tuple[Any, tuple[str, str]]:
    return type(problem), (problem.error_class.name, problem.detail)


copyreg.pickle(Problem, _pickle_problem)
copyreg.pickle(ObservedProblem, _pickle_problem)


def _size_of(step: _Step | None) -> int:
    if step is None:
        return _STEP_OVERHEAD_BYTES

    _, _, _, arguments = step
    data_bytes = sum(len(argument) for argument in arguments if isinstance(argument, bytes))
    return _STEP_OVERHEAD_BYTES + data_bytes


class _Backlog:
    """Steps on their way from one thread to another. None is the last."""

    def __init__(self) -> None:
        self.size = 0
        self._steps: list[_Step | None] = []
        self._changed = threading.Condition()

    def put(self, step: _Step | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.size < _MOST_BYTES)
            self._steps.append(step)
            self.size += _size_of(step)

            # The reader waits only while the backlog is empty.
            if len(self._steps) == 1:
                self._changed.notify_all()

    def batches(self) -> Iterator[list[_Step]]:
        while True:
            self._wait_for_batch()
            steps = self._take_all()

            yield [step for step in steps if step is not None]
            if None in steps:
                return

    def _wait_for_batch(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._steps)

        # Waking for each frame would slow the traffic's own threads.
        has_ended = self._steps[-1] is None
        if not has_ended and self.size < _FULL_BATCH_BYTES:
            time.sleep(_GATHER_SECONDS)

    def _take_all(self) -> list[_Step | None]:
        with self._changed:
            steps = self._steps
            self._steps = []
            self.size = 0
            self._changed.notify_all()
        return steps


class _StandIn:
    """Stands in for a watch: each method call becomes a step."""

    def __init__(self, put: Callable[[_Step], None], number: int) -> None:
        self._put = put
        self._number = number

    def __getattr__(self, method: str) -> Callable[..., None]:
        def put_step(*arguments: Any) -> None:
            self._put((time.time(), self._number, method, arguments))

        return put_step


def _discard(step: _Step) -> None:
    """With no capture, nothing is recorded."""


class RecorderProcess:
    """Make it before any thread, socket or child process: it forks."""

    def __init__(self, capture: Capture | None) -> None:
        self.is_recording = capture is not None
        self._backlog = _Backlog()
        self._numbers = itertools.count(_RECORDER_NUMBER + 1)
        self._put: Callable[[_Step], None] = self._backlog.put if capture else _discard
        self.recorder = cast(TrafficRecorder, _StandIn(self._put, _RECORDER_NUMBER))

        empty_the_backlog = self._fork(capture) if capture else None
        self._thread = threading.Thread(target=empty_the_backlog, daemon=True)
        self._thread.start()

    def watch(self, kind: type[W], *arguments: Any) -> W:
        """A proxy for `kind(recorder, *arguments)`. Methods take no keywords and return None."""
        number = next(self._numbers)
        self._put((time.time(), number, kind, arguments))
        return cast(W, _StandIn(self._put, number))

    def finish(self, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Wait until the capture is whole. If hurried, the other process completes it by itself."""
        self._backlog.put(None)

        self._thread.join(_LEAST_WAIT_SECONDS)
        while self._thread.is_alive() and not is_hurried():
            self._thread.join(_POLL_SECONDS)

    def _fork(self, capture: Capture) -> Callable[[], None]:
        """Start the other process. Returns the job for this process's thread."""
        reading, writing = os.pipe()
        child = platform.fork()
        if child is None:
            # This system cannot fork, so the thread does the recording.
            return lambda: _record(self._backlog, capture)

        if child == 0:
            self._run_as_child(capture, reading, writing)

        os.close(reading)
        capture.close()
        return lambda: self._send_steps(writing, child)

    def _run_as_child(self, capture: Capture, reading: int, writing: int) -> NoReturn:
        try:
            # This process ends when the pipe does, so it must not hold the pipe open itself.
            os.close(writing)
            _release_stdin_and_stdout()

            threading.Thread(target=self._receive_steps, args=[reading], daemon=True).start()
            _record(self._backlog, capture)
        finally:
            os._exit(0)

    def _send_steps(self, pipe: int, child: int) -> None:
        batches = self._backlog.batches()
        with suppress(OSError), open(pipe, "wb") as file:
            for steps in batches:
                pickle.dump(steps, file)
                file.flush()

        # If the other process is gone, the rest is discarded, so that the traffic goes on.
        for _ in batches:
            pass
        os.waitpid(child, 0)

    def _receive_steps(self, pipe: int) -> None:
        try:
            with suppress(EOFError, pickle.UnpicklingError), open(pipe, "rb") as file:
                while True:
                    for step in pickle.load(file):
                        self._backlog.put(step)
        finally:
            # Without this last step, the tap would wait for this process for ever.
            self._backlog.put(None)


def _release_stdin_and_stdout() -> None:
    """They are the client's pipes, which must close when the tap closes them."""
    with open(os.devnull, "r+b") as nothing:
        for descriptor in (0, 1):
            os.dup2(nothing.fileno(), descriptor)


def _record(backlog: _Backlog, capture: Capture) -> None:
    """Carry out each step on the real recorder and watches."""
    recorder = TrafficRecorder(capture)
    watches: dict[int, Any] = {_RECORDER_NUMBER: recorder}
    shapes.load_table()

    for steps in backlog.batches():
        for moment, number, action, arguments in steps:
            recorder.moment = moment
            is_late = time.time() > moment + _MOST_LAG_SECONDS
            if is_late or backlog.size > _MOST_UNCHECKED_BYTES:
                recorder.put_off_checks()

            if recorder.is_broken:
                continue
            try:
                _carry_out(watches, number, action, arguments)
            except Exception as error:
                recorder.give_up(error)

    capture.close()


def _carry_out(watches: dict[int, Any], number: int, action: Any, arguments: Any) -> None:
    """The action is the name of a watch's method, or the class of a new watch."""
    if not isinstance(action, str):
        watches[number] = action(watches[_RECORDER_NUMBER], *arguments)
    elif number in watches:
        getattr(watches[number], action)(*arguments)
        if action == "end":
            del watches[number]

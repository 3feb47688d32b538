"""A watch turns the bytes of one process, or of one HTTP request, into frames for a recorder."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from inspector.capture.recorder import TrafficRecorder
from inspector.traffic.classes import ObservedProblem
from refserver.events.capture import warn
from refserver.protocol.routing import Route
from refserver.protocol.text import describe

P = ParamSpec("P")
W = TypeVar("W", bound="Watch")


class Watch:
    recorder: TrafficRecorder | None
    # The probe's case that the frames belong to.
    case: str | None = None

    def _note_fault(self, exchange: int, fault: str) -> None:
        # Only `probe-client` injects a fault during a case. The tap has no cases.
        if self.case:
            detail = f"probe-client broke this response on purpose, for the case {fault}"
        else:
            detail = f"the tap injected the fault {fault}"

        assert self.recorder
        self.recorder.classify(exchange, ObservedProblem("fault-injected", detail))


def harmless(method: Callable[Concatenate[W, P], None]) -> Callable[Concatenate[W, P], None]:
    """Watching never breaks the traffic: if it fails, it says so once and stops."""

    @functools.wraps(method)
    def guarded(self: W, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if self.recorder is None or self.recorder.is_broken:
            return

        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self.recorder.is_broken = True
            warn(f"refinspect: capturing has stopped, but traffic goes on: {describe(error)}")

    return guarded


def era_fields(route: Route | None) -> dict[str, Any]:
    if route is None or not route.reason:
        return {}
    return {
        "era": route.era,
        "era_reason": f"inferred: {route.reason}",
        "era_guessed": route.is_guess,
    }

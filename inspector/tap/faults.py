"""Faults on demand, to see how a client copes with a bad server."""

import re
from dataclasses import dataclass

from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.spoiling import Spoiled, spoil
from inspector.values.lenient import dumps
from refserver.protocol import envelope
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json, error_response

FAULTS = {
    "delay": "hold each response for 2 s; delay=SECONDS sets the time",
    "drop": "drop the response",
    "duplicate": "send the response twice",
    "cut": "send half of the response, then end the stream",
    "bad-key": "put a key that is not UTF-8 into the response",
    "retype-id": 'respond to the id 1 with "1", and the other way round',
    "banner": "print a line of text on stdout before the first response (stdio)",
    "expire-session": "respond to a request of each session with 404, as if it had expired (HTTP)",
    "probe-32601": "respond to modern requests with -32601, as a legacy server may",
    "probe-32602": "respond to modern requests with -32602",
    "probe-null-id": "respond to modern requests with an error whose id is null",
    "probe-silence": "do not respond to modern requests",
}

# NAME[=SECONDS][:METHOD]
_SYNTAX = re.compile(r"([a-z0-9-]+)(?:=(\d{1,5}(?:\.\d+)?))?(?::(.+))?")
# The faults that work on one transport only.
_ONLY_ON = {"banner": "stdio", "expire-session": "http"}

# The class of the error with which each of these faults responds.
_PROBE_CLASSES = {
    "probe-32601": "method-not-found",
    "probe-32602": "invalid-params",
    "probe-null-id": "invalid-message",
}

# The frames that go in the place of each frame.
_FRAMES = {
    "delay": ["${answer}"],
    "drop": [],
    "duplicate": ["${answer}", "${answer}"],
    "cut": ["${half}"],
    "bad-key": [r'{"\xff":0,${members}}'],
    "retype-id": ["${retyped}"],
    "banner": ["${answer}"],
}
_BANNER = b"Server started. This line is not JSON."


@dataclass(frozen=True)
class Fault:
    name: str
    method: str | None = None
    seconds: float = 2.0

    @classmethod
    def parse(cls, text: str, transport: str) -> "Fault":
        unknown = f"there is no fault {text!r}; the faults are {', '.join(FAULTS)}"
        found = _SYNTAX.fullmatch(text)
        if not found:
            raise ValueError(unknown)

        name, seconds, method = found.groups()
        if name not in FAULTS or (seconds and name != "delay"):
            raise ValueError(unknown)

        needed_transport = _ONLY_ON.get(name, transport)
        if needed_transport != transport:
            raise ValueError(f"the fault {name} needs {needed_transport}")

        return cls(name, method, float(seconds or cls.seconds))


class Faults:
    """The faults of one tap. It is false if there are none."""

    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults
        self._has_shown_banner = False
        self._expired_sessions: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._faults)

    def intercept(self, request: Json, session: str | None = None) -> Spoiled | None:
        """The response to send without asking the server, if a fault requires one."""
        method = request.get("method")
        has_id = "id" in request

        for fault in self._matching(method):
            if fault.name.startswith("probe-") and has_id and _is_modern(request):
                return _reject_modern_request(fault.name, request["id"])
            if fault.name == "expire-session" and session and method and has_id:
                self._expired_sessions.add(session)

        if session in self._expired_sessions:
            return _reject_expired_session(request.get("id"))
        return None

    def may_spoil(self, method: object) -> bool:
        return bool(self._matching(method))

    def spoil(self, method: object, response: bytes) -> Spoiled | None:
        """Apply the matching faults, in the order given, to a response for this method."""
        faults = [fault for fault in self._matching(method) if self._changes_responses(fault)]
        if not faults:
            return None

        names = [fault.name for fault in faults]
        frames = [response]
        for name in names:
            frames = _replace_each(frames, _FRAMES[name])

        is_cut = "cut" in names
        if is_cut:
            frames = frames[:1]
        if "banner" in names:
            frames = [_BANNER, *frames]
            self._has_shown_banner = True

        delay = sum(fault.seconds for fault in faults if fault.name == "delay")
        return Spoiled("+".join(names), frames, delay, is_cut=is_cut)

    def _matching(self, method: object) -> list[Fault]:
        return [fault for fault in self._faults if fault.method in (None, method)]

    def _changes_responses(self, fault: Fault) -> bool:
        if fault.name == "banner":
            return not self._has_shown_banner
        return fault.name in _FRAMES


def _replace_each(frames: list[bytes], templates: list[str]) -> list[bytes]:
    replacements = []
    for frame in frames:
        replacements += spoil(templates, frame)
    return replacements


def _is_modern(request: Json) -> bool:
    return envelope.is_in(request) or request.get("method") == "server/discover"


def _reject_modern_request(fault_name: str, request_id: object) -> Spoiled:
    if fault_name == "probe-silence":
        return Spoiled(fault_name, [])

    response_id = None if fault_name == "probe-null-id" else request_id
    frame = _error_frame(_PROBE_CLASSES[fault_name], response_id)
    return Spoiled(fault_name, [frame], status=400)


def _reject_expired_session(request_id: object) -> Spoiled:
    status = ALL_CLASSES["session-unknown"].status_in("legacy")
    frame = _error_frame("session-unknown", request_id)
    return Spoiled("expire-session", [frame], status=status)


def _error_frame(class_name: str, request_id: object) -> bytes:
    error_class = ALL_CLASSES[class_name]
    code = error_class.code_in("legacy") or 0
    error = {"code": code, "message": error_class.message or MESSAGES[code]}

    # The id is set afterwards, since it may be any JSON value, and not only a valid id.
    response = error_response(None, error, None)
    response["id"] = request_id
    return dumps(response)

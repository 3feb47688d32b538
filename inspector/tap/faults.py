"""Faults on demand, to see how a client copes with a bad server."""

import re
from dataclasses import dataclass

from inspector.wire.lenient import dumps
from inspector.wire.spoiling import Spoiled, spoil
from refserver.protocol import envelope
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json, error_response
from refserver.protocol.observed import ALL_CLASSES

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
_ONLY_ON = {"banner": "stdio", "expire-session": "http"}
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
        found = re.fullmatch(r"([a-z0-9-]+)(?:=(\d{1,5}(?:\.\d+)?))?(?::(.+))?", text)
        if not found or found[1] not in FAULTS or (found[2] and found[1] != "delay"):
            raise ValueError(f"there is no fault {text!r}; the faults are {', '.join(FAULTS)}")
        if _ONLY_ON.get(found[1], transport) != transport:
            raise ValueError(f"the fault {found[1]} needs {_ONLY_ON[found[1]]}")
        return cls(found[1], found[3], float(found[2] or cls.seconds))


class Faults:
    def __init__(self, faults: list[Fault]) -> None:
        self._faults = faults
        self._has_shown_banner = False
        self._expired: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._faults)

    def intercept(self, request: Json, session: str | None = None) -> Spoiled | None:
        """The response to send without asking the server, if a fault requires one."""
        method = request.get("method")
        for fault in self._matching(method):
            if (
                fault.name.startswith("probe-")
                and "id" in request
                and (envelope.is_in(request) or method == "server/discover")
            ):
                if fault.name == "probe-silence":
                    return Spoiled(fault.name, [])
                response_id = None if fault.name == "probe-null-id" else request["id"]
                return Spoiled(
                    fault.name, [_error(_PROBE_CLASSES[fault.name], response_id)], status=400
                )
            if fault.name == "expire-session" and session and method and "id" in request:
                self._expired.add(session)
        if session in self._expired:
            status = ALL_CLASSES["session-unknown"].status_in("legacy")
            return Spoiled(
                "expire-session", [_error("session-unknown", request.get("id"))], status=status
            )
        return None

    def may_spoil(self, method: object) -> bool:
        return bool(self._matching(method))

    def spoil(self, method: object, response: bytes) -> Spoiled | None:
        """Apply the matching faults, in the order given, to a response for this method."""
        faults = [fault for fault in self._matching(method) if fault.name in _FRAMES]
        faults = [fault for fault in faults if fault.name != "banner" or not self._has_shown_banner]
        names, frames = [fault.name for fault in faults], [response]
        for name in names:
            frames = [spoiled for frame in frames for spoiled in spoil(_FRAMES[name], frame)]
        frames = frames[:1] if "cut" in names else frames
        if "banner" in names:
            frames, self._has_shown_banner = [_BANNER, *frames], True
        delay = sum(fault.seconds for fault in faults if fault.name == "delay")
        return Spoiled("+".join(names), frames, delay, is_cut="cut" in names) if names else None

    def _matching(self, method: object) -> list[Fault]:
        return [fault for fault in self._faults if fault.method in (None, method)]


def _error(class_name: str, request_id: object) -> bytes:
    row = ALL_CLASSES[class_name]
    code = row.code_in("legacy") or 0
    return dumps(
        {
            **error_response(None, {"code": code, "message": row.message or MESSAGES[code]}, None),
            "id": request_id,
        }
    )

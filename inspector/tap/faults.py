"""The faults that a rule can inject, to see how a client copes with a bad server."""

from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.spoiling import Spoiled, spoil
from inspector.values.lenient import dumps
from refserver.protocol import envelope
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json, error_response

FAULTS = {
    "delay": "hold each response for 2 s; delay=SECONDS sets the time",
    "drop": "drop the response",
    "fail": "send the error -32603 in the place of the response",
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

# The faults that work on one transport only.
ONLY_ON = {"banner": "stdio", "expire-session": "http"}
# With these the server never sees the request.
BEFORE_THE_SERVER = [name for name in FAULTS if name.startswith("probe-")] + ["expire-session"]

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
    "fail": ['{"jsonrpc":"2.0","id":${id},"error":{"code":-32603,"message":"Internal error"}}'],
    "duplicate": ["${answer}", "${answer}"],
    "cut": ["${half}"],
    "bad-key": [r'{"\xff":0,${members}}'],
    "retype-id": ["${retyped}"],
    "banner": ["${answer}"],
}
_BANNER = b"Server started. This line is not JSON."


def spoil_response(names: list[str], seconds: float, response: bytes) -> Spoiled:
    """Apply these faults, in the order given."""
    frames = [response]
    for name in names:
        frames = _replace_each(frames, _FRAMES[name])

    is_cut = "cut" in names
    if is_cut:
        frames = frames[:1]
    if "banner" in names:
        frames = [_BANNER, *frames]
    return Spoiled("+".join(names), frames, seconds, is_cut=is_cut)


def spoil_request(name: str, seconds: float, data: bytes, request: Json) -> Spoiled | None:
    """None if this fault is not for such a request."""
    if name in ("drop", "fail"):
        return spoil_response([name], 0, data)
    if name == "delay":
        return Spoiled(name, [data], seconds, is_for_the_server=True)
    if name.startswith("probe-") and _is_modern(request):
        return _reject_modern_request(name, request["id"])
    return None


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


def reject_expired_session(request_id: object) -> Spoiled:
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

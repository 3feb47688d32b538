"""Cases about JSON-RPC's own parts: arrays, the members of a message, and the kinds of message."""

from collections.abc import Iterator
from typing import Any

from inspector.cases.derived import writing
from inspector.cases.derived.messages import messages_of, with_real_values
from inspector.cases.derived.sweeps import WrongFrame, compact, frame_of, plain_id, sweep
from inspector.scenario.script import Row
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

_OF_EACH_TYPE: tuple[Any, ...] = (None, 5, "a", True, [], {})
_NO_IDS: tuple[Any, ...] = (None, 1.5, True, [], {})
_WITH_BATCHES = "2025-03-26"
_NOBODYS_ID = "no-such-request"

# No server has these, but a table or an object of the language's own may seem to.
_ODD_METHODS = (
    "",
    " ",
    "rpc.a",
    "tools",
    "tools/",
    "Tools/List",
    "constructor",
    "__proto__",
    "日本",
)

# Each is a request with a readable id, and one member that is wrong.
_WRONG_MEMBERS = {
    "jsonrpc is left out": '"method":"${method}","params":{${meta}}',
    "jsonrpc is 1.0": '"jsonrpc":"1.0","method":"${method}","params":{${meta}}',
    "method is a number": '"jsonrpc":"2.0","method":7,"params":{${meta}}',
    "params is a string": '"jsonrpc":"2.0","method":"${method}","params":"a"',
    "params is an array": '"jsonrpc":"2.0","method":"${method}","params":[]',
}
# For the response to a frame, once the server has responded to a later one.
_OVERTAKEN_SECONDS = 1


def rows() -> Iterator[Row]:
    for era in revisions.NEWEST:
        suffix = "-legacy" if era == "legacy" else ""
        yield _arrays(f"array{suffix}", era)
        yield _responses(f"response{suffix}", era)
        yield _without_ids(f"without-id{suffix}", era)
        yield _with_ids(f"with-id{suffix}", era)
        yield _unknown_methods(f"method{suffix}", era)

    yield {**_arrays("batch", "legacy"), "revisions": [_WITH_BATCHES]}
    yield _before_the_handshake()
    yield _wrong_members()


def _arrays(name: str, era: Era) -> Row:
    arrays = [compact([item]) for item in _OF_EACH_TYPE]
    arrays += [f"[{writing.HARMLESS},null]", f"[5,{writing.HARMLESS.replace('near', 'last')}]"]

    frames = [WrongFrame(text, "an array with an item that is no message") for text in arrays]
    return sweep(name, "An array has an item of each type that is no message.", era, frames)


def _responses(name: str, era: Era) -> Row:
    error = {"code": 1, "message": "a"}
    members: list[dict[str, Any]] = [{"result": {}}, {"error": error}]
    for value in _OF_EACH_TYPE:
        members += [
            {"id": _NOBODYS_ID, "result": value},
            {"id": _NOBODYS_ID, "error": value},
            {"id": _NOBODYS_ID, "error": {"code": value, "message": value}},
        ]
    members += [{"id": value, "error": error} for value in _NO_IDS]

    texts = [compact({"jsonrpc": "2.0", **each}) for each in members]
    frames = [WrongFrame(text, f"the response {text}") for text in texts]
    about = "A response that nothing waits for has each member of each type."
    return sweep(name, about, era, frames)


def _requests_without_ids(era: Era) -> dict[str, WrongFrame]:
    frames = {}
    for message in messages_of(era):
        if not message.is_notification:
            params = with_real_values(message.method, era, message.least.value)
            text = frame_of(message.method, params, None)
            frames[message.method] = WrongFrame(text, f"{message.method} with no id")
    return frames


def _without_ids(name: str, era: Era) -> Row:
    frames = list(_requests_without_ids(era).values())
    return sweep(name, "Each request is sent with no id, as a notification.", era, frames)


def _with_ids(name: str, era: Era) -> Row:
    frames = []
    for message in messages_of(era):
        if message.is_notification:
            params = with_real_values(message.method, era, message.least.value, is_request=True)
            text = frame_of(message.method, params, f"a {message.method}")
            frames.append(WrongFrame(text, f"{message.method} with an id"))
    return sweep(name, "Each notification is sent with an id, as a request.", era, frames)


def _unknown_methods(name: str, era: Era) -> Row:
    frames = []
    for number, method in enumerate(_ODD_METHODS, 1):
        text = frame_of(method, with_real_values(method, era, {}), f"{number}: {method!a}")
        frames.append(WrongFrame(text, f"the unknown method {method!r}", is_unusable=True))
    return sweep(name, "A request has each odd name for its method.", era, frames)


def _before_the_handshake() -> Row:
    """Only over HTTP does a server show what it makes of these."""
    frames = [_requests_without_ids("legacy")["initialize"]]
    for message in messages_of("legacy"):
        if message.method != "initialize":
            params = with_real_values(message.method, "legacy", message.least.value)
            request_id = None if message.is_notification else f"early {message.method}"
            text = frame_of(message.method, params, request_id)
            frames.append(WrongFrame(text, f"{message.method} before initialize"))

    row = sweep("too-early", "Each message is sent before initialize.", "legacy", frames)
    return {**row, "handshake": "none", "transports": ["http"]}


def _wrong_members() -> Row:
    """Over HTTP, a status tells the client. On stdio, only a response can."""
    steps: list[Row] = []
    for what, members in _WRONG_MEMBERS.items():
        says = f"a request in which {what} got no response"
        steps += [
            {"send": f'{{"id":"{plain_id(what)}",{members}}}', "as": what},
            {"settle": what},
            writing.expect("response", what, "request-dropped", says, within=_OVERTAKEN_SECONDS),
        ]

    return {
        "name": "shapes/members",
        "about": "A request has an id, and one other member that is wrong.",
        "transports": ["stdio"],
        "steps": steps,
    }

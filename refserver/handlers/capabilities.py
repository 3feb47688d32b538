"""Refusing a request whose handler needs a capability that the client has not declared."""

from typing import TypeGuard

from refserver.core.call import Call
from refserver.protocol import envelope
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json

_REQUIRED = "requiredCapabilities"


def require(call: Call, *path: str) -> None:
    if not envelope.declares(call.client.capabilities, path):
        raise missing(path, f"the client did not declare {'.'.join(path)}")


def missing(path: tuple[str, ...], detail: str) -> Problem:
    """The path `("elicitation", "url")` is sent as `{"elicitation": {"url": {}}}`."""
    required: Json = {}
    for key in reversed(path):
        required = {key: required}
    return Problem("capability-missing", detail, data={_REQUIRED: required})


def is_missing(exception: BaseException) -> TypeGuard[Problem]:
    return isinstance(exception, Problem) and _REQUIRED in exception.data


def all_missing(problems: list[Problem]) -> Problem:
    """One error that names every capability that these problems name."""
    required: Json = {}
    for problem in problems:
        for name, parts in problem.data[_REQUIRED].items():
            required.setdefault(name, {}).update(parts)

    details = sorted({problem.detail for problem in problems})
    return Problem("capability-missing", "; ".join(details), data={_REQUIRED: required})

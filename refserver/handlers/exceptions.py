"""The exceptions that handlers raise and catch, and the error class that each of them becomes."""

from typing import Any

import trio

from refserver.protocol.errors import RESERVED_CODES, RETIRED_CODES, Problem
from refserver.protocol.messages import present
from refserver.protocol.text import describe, quote, visible


class ToolError(Exception):
    """A failure that the client should read. From a tool it becomes a result with `isError`."""


class Declined(ToolError):
    """The user did not fill in the form. `action` is "decline" or "cancel"."""

    def __init__(self, action: str) -> None:
        super().__init__(f"The user chose to {action}.")
        self.action = action


class ClientError(Exception):
    """The client did not answer a question: it sent an error or a bad response, or none in time."""


class ResourceNotFound(Exception):
    """Raised by a template's handler if the URI matches, but there is no such resource."""


class InvalidParams(Exception):
    """Refuses a request whose params have the right types, but a wrong value. It says why."""


class RpcError(Exception):
    """Responds with exactly this JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        if type(code) is not int or not isinstance(message, str):
            raise TypeError("RpcError takes an integer code and a string message")
        if code in RESERVED_CODES or code in RETIRED_CODES:
            raise ValueError(f"the protocol reserves the code {code}")

        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


# A handler may raise these on purpose. Any other exception is a bug, and is reported.
_EXPECTED = (Problem, InvalidParams, RpcError, ToolError, ClientError)


def leaves(exception: BaseException) -> list[BaseException]:
    """The exceptions inside a group, such as a nursery raises. Otherwise just the exception."""
    if not isinstance(exception, BaseExceptionGroup):
        return [exception]

    found = []
    for member in exception.exceptions:
        found.extend(leaves(member))
    return found


def consists_of(exception: BaseException, kinds: type | tuple[type, ...]) -> bool:
    """Whether the exception is of these kinds, or is a group that holds nothing else."""
    return all(isinstance(leaf, kinds) for leaf in leaves(exception))


def as_problem(exception: BaseException) -> Problem:
    """Classify what a handler raised, even `SystemExit`.

    Ctrl-C and trio's cancellation are not the handler's failures, so they are raised again.
    """
    raised = leaves(exception)
    for leaf in raised:
        if isinstance(leaf, trio.Cancelled | KeyboardInterrupt):
            raise leaf

    if not consists_of(exception, _EXPECTED):
        detail = f"the handler raised {describe(exception)}"
        return Problem("handler-exception", detail, cause=exception)

    error = raised[0]
    if isinstance(error, Problem):
        return error
    if isinstance(error, InvalidParams):
        detail = visible(str(error))
        return Problem("invalid-params", detail, message=f"Invalid params: {detail}")
    if isinstance(error, RpcError):
        detail = f"the handler raised {error.code} {quote(error.message)}"
        exact = present(code=error.code, message=error.message, data=error.data)
        return Problem("handler-refused", detail, exact=exact)
    if isinstance(error, ToolError):  # from a handler that is not a tool
        return Problem("handler-refused", describe(error), message=str(error))
    return Problem("question-failed", describe(error).removeprefix("ClientError: "))

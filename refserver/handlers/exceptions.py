"""The exceptions that handlers raise and catch, and what the pipeline makes of any exception."""

from typing import Any

import trio

from refserver.protocol.errors import RESERVED_CODES, RETIRED_CODES, Problem
from refserver.protocol.messages import present
from refserver.protocol.text import describe, quote


class ToolError(Exception):
    """A failure that the client should read. From a tool it becomes a result with `isError`."""


class Declined(ToolError):
    """The user did not fill in the form. `action` is "decline" or "cancel"."""

    def __init__(self, action: str) -> None:
        super().__init__(f"The user chose to {action}.")
        self.action = action


class ClientError(Exception):
    """The client did not answer a question: it sent an error or a bad reply, took too long, or left."""


class ResourceNotFound(Exception):
    """From a template's handler: the URI fits, but there is no such resource."""


class RpcError(Exception):
    """Answers with exactly this JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        if type(code) is not int or not isinstance(message, str):
            raise TypeError("RpcError takes an integer code and a string message")
        if code in RESERVED_CODES or code in RETIRED_CODES:
            raise ValueError(f"the protocol reserves the code {code}")
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


def leaves(exception: BaseException) -> list[BaseException]:
    """The exceptions in a group, such as a handler's own nursery raises."""
    if isinstance(exception, BaseExceptionGroup):
        return [leaf for member in exception.exceptions for leaf in leaves(member)]
    return [exception]


def as_problem(exception: BaseException) -> Problem:
    """Classify what a handler raised. Cancellation from above and Ctrl-C are raised on; `SystemExit` is not."""
    raised = leaves(exception)
    for leaf in raised:
        if isinstance(leaf, trio.Cancelled | KeyboardInterrupt):
            raise leaf
    if all(isinstance(leaf, Problem | RpcError | ToolError | ClientError) for leaf in raised):
        match raised[0]:
            case Problem() as problem:
                return problem
            case RpcError() as error:
                exact = present(code=error.code, message=error.message, data=error.data)
                return Problem(
                    "handler-refused",
                    f"the handler raised {error.code} {quote(error.message)}",
                    exact=exact,
                )
            case ToolError() as error:
                return Problem("handler-refused", describe(error), message=str(error))
            case error:
                return Problem("question-failed", describe(error).removeprefix("ClientError: "))
    return Problem(
        "handler-exception", f"the handler raised {describe(exception)}", cause=exception
    )

"""The messages with which a client answers a server's questions. A policy gives the answers.

A legacy server sends a question as a request of its own, and the client responds to that.
A modern server ends the call with `input_required`, and the client sends the call again.
"""

from collections.abc import Callable
from typing import Any

from refserver.protocol import messages
from refserver.protocol.errors import CLASSES, MESSAGES
from refserver.protocol.messages import Json

# Gives the result for one question.
Policy = Callable[[Any], Json]

_PARAMS_OF_A_ROUND = ("inputResponses", "requestState")


# The modern era.


def questions_in(result: Json) -> Json:
    """By their keys. The result is `input_required`, or a task that waits for input."""
    questions = result.get("inputRequests")
    return questions if isinstance(questions, dict) else {}


def answers_to(result: Json, policy: Policy) -> Json:
    return {key: policy(question) for key, question in questions_in(result).items()}


def next_round(params: Json, result: Json, answers: Json) -> Json:
    """The params of the call again. Nothing of an earlier round may stay in them."""
    of_the_call = {key: value for key, value in params.items() if key not in _PARAMS_OF_A_ROUND}
    state = result.get("requestState")
    return {**of_the_call, **messages.present(inputResponses=answers or None, requestState=state)}


# The legacy era.


def result_response(request: Json, result: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def error_response(request: Json, error: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request["id"], "error": error}


def error_of_class(class_name: str) -> Json:
    code = CLASSES[class_name].code_in("legacy") or 0
    return {"code": code, "message": MESSAGES[code]}


def response_without_asking(request: Json) -> Json:
    """For a request that is no question, or one that this client cannot answer."""
    if request["method"] == "ping":
        return result_response(request, {})
    return error_response(request, error_of_class("method-not-found"))

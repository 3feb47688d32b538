"""What a script's client gives to a server's question."""

from typing import Any

from inspector.scenario.steps import Answer
from inspector.values.examples import answer_to
from inspector.values.lenient import dig
from refserver.protocol.errors import CLASSES, MESSAGES
from refserver.protocol.messages import Json

_INTERNAL_ERROR = CLASSES["handler-exception"].code_in("legacy") or 0
_METHOD_NOT_FOUND = CLASSES["method-not-found"].code_in("legacy") or 0

# A field with one of these takes only certain strings.
_CONSTRAINTS = {"enum", "oneOf", "const", "format", "pattern", "minLength", "maxLength"}


def response_to(question: Json, step: Answer) -> Json:
    """The response to a legacy server's request."""
    if step.action == "error":
        return _error(question, _INTERNAL_ERROR)
    return {"jsonrpc": "2.0", "id": question["id"], "result": _result_for(question, step)}


def retry_params(call: Json, input_required: Json, step: Answer) -> Json:
    """The params of the modern request that answers a round."""
    result = input_required["result"]
    asked = result["inputRequests"]
    if not isinstance(asked, dict):
        asked = {}

    params = dict(call["params"])
    params["inputResponses"] = {key: _result_for(each, step) for key, each in asked.items()}
    params.pop("requestState", None)
    if "requestState" in result:
        params["requestState"] = result["requestState"]
    return params


def unscripted_response_to(request: Json) -> Json:
    """For a request that is no question, such as a ping."""
    if request["method"] == "ping":
        return {"jsonrpc": "2.0", "id": request["id"], "result": {}}
    return _error(request, _METHOD_NOT_FOUND)


def _error(request: Json, code: int) -> Json:
    error = {"code": code, "message": MESSAGES[code]}
    return {"jsonrpc": "2.0", "id": request["id"], "error": error}


def _result_for(question: Any, step: Answer) -> Json:
    if step.action != "accept" and dig(question, "method") == "elicitation/create":
        return {"action": "decline" if step.action == "decline" else "cancel"}

    result = answer_to(question)
    form = dig(question, "params", "requestedSchema", "properties")
    content = result.get("content")
    if not isinstance(form, dict) or not isinstance(content, dict):
        return result

    # The script's text goes into each free field, so that it can be found in a result.
    for name, field in form.items():
        if dig(field, "type") == "string" and _CONSTRAINTS.isdisjoint(field):
            content[name] = step.text
    return result

"""A script's policy for answers."""

from functools import partial
from typing import Any

from msgspec import UNSET

from inspector.client import answering
from inspector.scenario.steps import Answer
from inspector.values.examples import answer_to
from inspector.values.lenient import dig
from refserver.protocol.messages import Json

# A field with one of these takes only certain strings.
_CONSTRAINTS = {"enum", "oneOf", "const", "format", "pattern", "minLength", "maxLength"}


def response_to(question: Json, step: Answer) -> Json:
    """The response to a legacy server's request."""
    if step.action == "error":
        return answering.error_response(question, answering.error_of_class("handler-exception"))
    return answering.result_response(question, _result_for(question, step))


def retry_params(call: Json, input_required: Json, step: Answer) -> Json:
    """The params of the modern request that answers a round."""
    result = input_required["result"]
    answers = answering.answers_to(result, partial(_result_for, step=step))

    params = call["params"]
    if step.reorders and isinstance(params.get("arguments"), dict):
        params = {**params, "arguments": dict(reversed(params["arguments"].items()))}
    return answering.next_round(params, result, answers)


def _result_for(question: Any, step: Answer) -> Any:
    if step.result is not UNSET:
        return step.result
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

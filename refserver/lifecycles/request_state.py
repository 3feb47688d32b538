"""`requestState`: the answers so far, which a modern client carries from one round to the next.

The client could alter it. So it is signed, it expires, and it is bound to the method, to the name
or URI and the arguments, and to the caller. It is not encrypted: it holds only what the client
itself sent, and a digest of each question that the client was shown.
"""

import base64
import hmac
import json
import time

from refserver.core.call import Call
from refserver.core.question import Answer, Question
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as


class _RetryParams(Params):
    """`Params` spells its fields in camel case on the wire."""

    input_responses: dict[str, Json] | None = None
    request_state: str | None = None


def answers_so_far(call: Call) -> dict[str, Answer]:
    """The answers that this request brings, and those that its `requestState` holds."""
    if "inputResponses" not in call.params and "requestState" not in call.params:
        return {}

    params = read_as(_RetryParams, call.params, "invalid-input-response")
    results = params.input_responses or {}
    if params.request_state is None:
        return {key: Answer(result, digest=None) for key, result in results.items()}

    state = _unseal(call, params.request_state)
    answers = {}
    for key, digest in state.get("asked", {}).items():
        if key in results:
            answers[key] = Answer(results[key], digest)

    # These come last: an answer that an earlier round acted on cannot be changed.
    for key, (result, digest) in state.get("used", {}).items():
        answers[key] = Answer(result, digest)
    return answers


def seal(call: Call, questions: list[Question], used_answers: dict[str, Answer]) -> str:
    state = {
        "expires": time.time() + call.exchange.settings.ask_timeout,
        "used": used_answers,
        "asked": {question.key: question.digest for question in questions},
    }
    payload = base64.urlsafe_b64encode(json.dumps(state).encode()).decode()
    return f"{payload}.{_signature(call, payload)}"


def _unseal(call: Call, sealed: str) -> Json:
    payload, _, signature = sealed.partition(".")
    if not sealed.isascii() or not hmac.compare_digest(signature, _signature(call, payload)):
        detail = (
            "requestState was altered, or made for other params, "
            "or by another key, or for another caller"
        )
        raise Problem("invalid-request-state", detail)

    state: Json = json.loads(base64.urlsafe_b64decode(payload))
    seconds_late = time.time() - state["expires"]
    if seconds_late > 0:
        detail = f"requestState expired {seconds_late:.0f} s ago (--ask-timeout)"
        raise Problem("invalid-request-state", detail)
    return state


def _signature(call: Call, payload: str) -> str:
    runtime = call.exchange.runtime
    caller = call.exchange.caller

    bound_to = [call.params.get("name"), call.params.get("uri"), call.params.get("arguments") or {}]
    if caller:
        bound_to += [caller.subject, caller.client_id]

    signed = json.dumps([runtime.info["name"], call.method, bound_to, payload], sort_keys=True)
    return hmac.new(runtime.state_key, signed.encode(), "sha256").hexdigest()

"""`requestState`: the answers so far, which the client carries from round to round.

The client may alter it, so it is signed, expires, and is bound to the method, the params and the caller. It is
not encrypted: it holds only what the client itself sent, and a digest of each question that it was shown.
"""

import base64
import hmac
import json
import time

from refserver.core.call import Call
from refserver.core.job import Answer, Question
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, read_as


class _Retry(Params):
    input_responses: dict[str, Json] | None = None
    request_state: str | None = None


def replies_so_far(call: Call) -> dict[str, Answer]:
    if "inputResponses" not in call.params and "requestState" not in call.params:
        return {}
    retry = read_as(_Retry, call.params, "invalid-input-response")
    sent = retry.input_responses or {}
    if retry.request_state is None:
        return {key: Answer(result, None) for key, result in sent.items()}
    state = _unseal(call, retry.request_state)
    new = {
        key: Answer(sent[key], digest)
        for key, digest in state.get("asked", {}).items()
        if key in sent
    }
    # An answer that an earlier round acted on cannot be taken back.
    return new | {key: Answer(*answer) for key, answer in state.get("used", {}).items()}


def seal(call: Call, questions: list[Question]) -> str:
    asked = {question.key: question.digest for question in questions}
    content = {
        "expires": time.time() + call.exchange.settings.ask_timeout,
        "used": call.used_replies,
        "asked": asked,
    }
    payload = base64.urlsafe_b64encode(json.dumps(content).encode()).decode()
    return f"{payload}.{_signature(call, payload)}"


def _unseal(call: Call, state: str) -> Json:
    payload, _, signature = state.partition(".")
    if not state.isascii() or not hmac.compare_digest(signature, _signature(call, payload)):
        raise Problem(
            "invalid-request-state",
            "requestState was altered, or made for other params, or by another key, or for another caller",
        )
    content = json.loads(base64.urlsafe_b64decode(payload))
    if (late := time.time() - content["expires"]) > 0:
        raise Problem(
            "invalid-request-state", f"requestState expired {late:.0f} s ago (--ask-timeout)"
        )
    return dict(content)


def _signature(call: Call, payload: str) -> str:
    target = [call.params.get("name"), call.params.get("uri"), call.params.get("arguments") or {}]
    target += [caller.subject, caller.client_id] if (caller := call.exchange.caller) else []
    signed = json.dumps(
        [call.exchange.runtime.info["name"], call.method, target, payload], sort_keys=True
    )
    return hmac.new(call.exchange.runtime.state_key, signed.encode(), "sha256").hexdigest()

"""The frames that a user starts from: responses in the server's place, and its own messages."""

import secrets
from typing import NamedTuple

from inspector.client.answering import error_of_class, error_response, result_response
from inspector.values.examples import PLACEHOLDER
from inspector.values.lenient import dig, dumps, loads, messages_in
from refserver.protocol import envelope, messages
from refserver.protocol.messages import Json

_TEXT = {"type": "text", "text": PLACEHOLDER}
_CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}
_ITEMS_OF_A_LIST = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_FORM = {"type": "object", "properties": {"name": {"type": "string"}}}


def _request_in(data: bytes) -> Json:
    [request, *_] = messages_in(loads(data)) or [{}]
    return {"id": None, **request}


def result_for(request_data: bytes) -> bytes:
    request = _request_in(request_data)
    method = str(request.get("method"))

    result: Json = {}
    if method == "tools/call":
        result = {"content": [_TEXT]}
    elif method == "prompts/get":
        result = {"messages": [{"role": "user", "content": _TEXT}]}
    elif method == "resources/read":
        result = {"contents": [{"uri": dig(request, "params", "uri"), "text": PLACEHOLDER}]}
    elif method in _ITEMS_OF_A_LIST:
        result = {_ITEMS_OF_A_LIST[method]: []}

    if envelope.is_in(request):
        is_cacheable = method in _ITEMS_OF_A_LIST or method == "resources/read"
        result = {"resultType": "complete", **result, **(_CACHE_HINTS if is_cacheable else {})}
    return dumps(result_response(request, result))


def error_for(request_data: bytes) -> bytes:
    return dumps(error_response(_request_in(request_data), error_of_class("handler-exception")))


class Draft(NamedTuple):
    key: str
    title: str
    method: str
    params: Json
    # It is a request, which only a legacy server sends.
    is_request: bool = False
    # The user has to see it before it is sent.
    needs_editing: bool = False

    def frame(self, subscription_id: object) -> bytes:
        """A modern notification names the subscription that it comes on."""
        if self.is_request:
            own_id = f"refinspect-{secrets.token_hex(3)}"
            return dumps(messages.request(own_id, self.method, self.params))

        params = dict(self.params)
        if subscription_id is not None:
            params["_meta"] = {envelope.SUBSCRIPTION_ID: subscription_id}
        return dumps(messages.notification(self.method, params))


DRAFTS = [
    Draft("t", "The tools have changed", "notifications/tools/list_changed", {}),
    Draft("p", "The prompts have changed", "notifications/prompts/list_changed", {}),
    Draft("r", "The resources have changed", "notifications/resources/list_changed", {}),
    Draft(
        "u",
        "A resource is updated",
        "notifications/resources/updated",
        {"uri": PLACEHOLDER},
        needs_editing=True,
    ),
    Draft(
        "n",
        "Any notification",
        "notifications/message",
        {"level": "info", "data": PLACEHOLDER},
        needs_editing=True,
    ),
    Draft("g", "A ping", "ping", {}, is_request=True),
    Draft(
        "q",
        "A question",
        "elicitation/create",
        {"message": PLACEHOLDER, "requestedSchema": _FORM},
        is_request=True,
        needs_editing=True,
    ),
]

"""The three JSON-RPC messages: request, notification and response. Reading and building them."""

from typing import Any, TypeGuard

import msgspec

from refserver.protocol.errors import Problem
from refserver.protocol.json_faults import is_encodable
from refserver.protocol.revisions import Feature, has
from refserver.protocol.text import json_type, quote

Json = dict[str, Any]
RequestId = str | int

CANCELLED = "notifications/cancelled"


class Message(msgspec.Struct):
    """A request, or a notification if `id` is None."""

    id: RequestId | None
    method: str
    params: Json


class Response(msgspec.Struct):
    """The client's response to a request that the server sent. It has a result or an error."""

    id: RequestId | None
    result: Json | None
    error: Json | None


# Telling messages apart. These take any JSON value, and never raise.


def is_id(value: object) -> TypeGuard[RequestId]:
    # `isinstance` would let `true` pass as an integer.
    if type(value) is int:
        return True
    # Rule B: an id that cannot be encoded could not be put into the response.
    return type(value) is str and is_encodable(value)


def is_response(value: object) -> TypeGuard[Json]:
    if not isinstance(value, dict) or "method" in value:
        return False
    return "result" in value or "error" in value


def is_notification(value: object) -> bool:
    """Whether the value is well enough formed that JSON-RPC forbids a response to it."""
    if not isinstance(value, dict) or "id" in value:
        return False
    return (
        value.get("jsonrpc") == "2.0"
        and isinstance(value.get("method"), str)
        and isinstance(value.get("params"), dict | list | None)
    )


def is_error_object(error: object) -> bool:
    if not isinstance(error, dict):
        return False
    return type(error.get("code")) is int and type(error.get("message")) is str


def id_for_error(value: object) -> RequestId | None:
    """The id that an error about this value carries, if the value has a usable one."""
    # The id of a client's response is one of the server's own, so an error must not repeat it.
    if not isinstance(value, dict) or is_response(value):
        return None

    request_id = value.get("id")
    if is_id(request_id):
        return request_id
    return None


def cancelled_id(value: object) -> RequestId | None:
    """The id of the request that this value cancels, if it is a cancellation."""
    if not isinstance(value, dict) or "id" in value or value.get("method") != CANCELLED:
        return None

    params = value.get("params")
    if isinstance(params, dict) and is_id(params.get("requestId")):
        request_id: RequestId = params["requestId"]
        return request_id
    return None


# Reading messages. These raise `Problem` for a message of the wrong shape.


def read_message(value: object) -> Message:
    if not isinstance(value, dict):
        raise Problem("invalid-message", f"a message is an object, but this is {json_type(value)}")

    request_id = value.get("id")
    if "id" in value and not is_id(request_id):
        raise Problem("invalid-id", f"id is {quote(request_id)}, not a UTF-8 string or an integer")

    if value.get("jsonrpc") != "2.0":
        raise Problem("invalid-message", f"jsonrpc is {_shown(value, 'jsonrpc')}, not '2.0'")

    method = value.get("method")
    if not isinstance(method, str):
        raise Problem("invalid-message", f"method is {_shown(value, 'method')}, not a string")

    params = value.get("params")
    if params is None:
        params = {}
    if not isinstance(params, dict):
        raise _params_problem(params, is_request="id" in value)

    return Message(request_id, method, params)


def _params_problem(params: object, *, is_request: bool) -> Problem:
    detail = f"params is {json_type(params)}, not an object"
    if not isinstance(params, list):
        return Problem("invalid-message", detail)

    # An array is valid JSON-RPC. It is MCP that forbids it.
    if is_request:
        return Problem("invalid-params", detail)
    return Problem("invalid-notification", detail)


def read_meta(message: Message) -> Json:
    """Rule C: `_meta` is an object. `null` reads as absent."""
    meta = message.params.get("_meta")

    # Test the type, not the truth: "", [], 0 and false are wrong too.
    if isinstance(meta, dict):
        return meta
    if meta is None:
        return {}

    detail = f"params._meta is {json_type(meta)}, not an object"
    if message.id is None:
        raise Problem("notification-meta-not-object", detail)
    raise Problem("meta-not-object", detail)


def read_response(value: Json) -> Response:
    fault = _fault_of_response(value)
    if fault:
        raise Problem("invalid-reply", fault)

    request_id = value.get("id")
    if not is_id(request_id):
        request_id = None
    return Response(request_id, value.get("result"), value.get("error"))


def _fault_of_response(value: Json) -> str | None:
    if value.get("jsonrpc") != "2.0":
        return f"jsonrpc is {_shown(value, 'jsonrpc')}, not '2.0'"
    if "result" in value and "error" in value:
        return "the response has both result and error"
    if "result" in value and not is_id(value.get("id")):
        return f"the result's id is {_shown(value, 'id')}"
    if "result" in value and not isinstance(value["result"], dict):
        return f"result is {json_type(value['result'])}, not an object"
    if "error" in value and not is_error_object(value["error"]):
        return "error is not an object with an integer code and a string message"
    return None


def _shown(value: Json, key: str) -> str:
    if key in value:
        return quote(value[key])
    return "missing"


# Building messages.


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def error_response(request_id: RequestId | None, error: Json, revision: str | None) -> Json:
    # When the id is unknown, JSON-RPC wants null. The schema from 2025-11-25 on wants no id at all.
    if request_id is None and revision and has(revision, Feature.ERROR_WITHOUT_ID):
        return {"jsonrpc": "2.0", "error": error}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def present(**fields: Any) -> Json:
    """An object with those of the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}

"""The three JSON-RPC messages, and the checks on their shape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard, TypeVar

import msgspec

from refserver.protocol.codec import is_encodable
from refserver.protocol.errors import Problem
from refserver.protocol.revisions import Feature, has
from refserver.protocol.text import json_type, quote, shorten, visible

Json = dict[str, Any]
RequestId = str | int
T = TypeVar("T")

CANCELLED = "notifications/cancelled"


@dataclass(slots=True)
class Message:
    """A request, or a notification if `id` is None."""

    id: RequestId | None
    method: str
    params: Json


@dataclass(slots=True)
class Reply:
    """The client's response to a request of the server's."""

    id: RequestId | None
    result: Json | None
    error: Json | None


class Params(msgspec.Struct, rename="camel"):
    """The base of each method's typed params."""


def is_id(value: object) -> TypeGuard[RequestId]:
    return type(value) is int or (type(value) is str and is_encodable(value))


def is_response(value: object) -> TypeGuard[Json]:
    return (
        isinstance(value, dict)
        and "method" not in value
        and ("result" in value or "error" in value)
    )


def is_notification(value: object) -> bool:
    """Whether the value is well enough formed that JSON-RPC forbids an answer to it."""
    return (
        isinstance(value, dict)
        and "id" not in value
        and value.get("jsonrpc") == "2.0"
        and isinstance(value.get("method"), str)
        and isinstance(value.get("params"), dict | list | None)
    )


def id_for_error(value: object) -> RequestId | None:
    """The id that an error about this value carries. A reply's id is the server's own, so never that."""
    if isinstance(value, dict) and not is_response(value) and is_id(found := value.get("id")):
        return found
    return None


def cancelled_id(value: Any) -> RequestId | None:
    """The id of the request that this value cancels, if it is a cancellation."""
    if isinstance(value, dict) and value.get("method") == CANCELLED and "id" not in value:
        found = value["params"].get("requestId") if isinstance(value.get("params"), dict) else None
        return found if is_id(found) else None
    return None


def read_message(value: object) -> Message:
    if not isinstance(value, dict):
        raise Problem("invalid-message", f"a message is an object, but this is {json_type(value)}")
    if "id" in value and not is_id(value["id"]):
        raise Problem("invalid-id", f"id is {quote(value['id'])}, not a UTF-8 string or an integer")
    if value.get("jsonrpc") != "2.0":
        raise Problem("invalid-message", f"jsonrpc is {_found(value, 'jsonrpc')}, not '2.0'")
    if not isinstance(value.get("method"), str):
        raise Problem("invalid-message", f"method is {_found(value, 'method')}, not a string")
    params = value.get("params")
    if isinstance(params, list):  # JSON-RPC allows it, MCP does not
        class_name = "invalid-params" if "id" in value else "invalid-notification"
        raise Problem(class_name, "params is an array, not an object")
    if not isinstance(params, dict | None):
        raise Problem("invalid-message", f"params is {json_type(params)}, not an object")
    return Message(value.get("id"), value["method"], params or {})


def read_response(value: Json) -> Reply:
    error = value.get("error")
    if value.get("jsonrpc") != "2.0":
        fault = f"jsonrpc is {_found(value, 'jsonrpc')}, not '2.0'"
    elif "result" in value and "error" in value:
        fault = "the response has both result and error"
    elif "result" in value and not is_id(value.get("id")):
        fault = f"the result's id is {_found(value, 'id')}"
    elif "result" in value and not isinstance(value["result"], dict):
        fault = f"result is {json_type(value['result'])}, not an object"
    elif "error" in value and not is_error_object(error):
        fault = "error is not an object with an integer code and a string message"
    else:
        return Reply(value["id"] if is_id(value.get("id")) else None, value.get("result"), error)
    raise Problem("invalid-reply", fault)


def is_error_object(error: object) -> bool:
    return (
        isinstance(error, dict)
        and type(error.get("code")) is int
        and type(error.get("message")) is str
    )


def read_meta(message: Message) -> Json:
    """Rule C. `null` reads as absent; `""`, `[]`, `0` and `false` do not."""
    meta = message.params.get("_meta")
    if meta is None:
        return {}
    if not isinstance(meta, dict):
        class_name = "notification-meta-not-object" if message.id is None else "meta-not-object"
        raise Problem(class_name, f"params._meta is {json_type(meta)}, not an object")
    return meta


def read_as(
    shape: type[T],
    value: object,
    class_name: str = "invalid-params",
    root: str = "params",
    *,
    lax: bool = False,
    dec_hook: Callable[[type, Any], Any] | None = None,
) -> T:
    """The value as `shape`, or a problem that names the field. With `lax`, "5" passes as 5."""
    try:
        try:
            return msgspec.convert(value, shape, strict=not lax, str_keys=True, dec_hook=dec_hook)
        except msgspec.ValidationError as error:
            if "got `float`" not in str(error):
                raise
            return msgspec.convert(
                _whole_numbers(value), shape, strict=not lax, str_keys=True, dec_hook=dec_hook
            )
    except (msgspec.ValidationError, UnicodeEncodeError, OverflowError) as error:
        what, _, path = str(error).partition(" - at `$")
        detail = f"{root}{path.rstrip('`')}: {what[:1].lower()}{what[1:]}"
        raise Problem(class_name, visible(shorten(detail, 300))) from None


def _whole_numbers(value: object) -> object:
    """To JSON Schema 5.0 is an integer, and to msgspec it is not."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def error_response(request_id: RequestId | None, error: Json, revision: str | None) -> Json:
    # With no id to give, JSON-RPC wants null; the schema from 2025-11-25 on wants no id at all.
    if request_id is None and revision and has(revision, Feature.ERROR_WITHOUT_ID):
        return {"jsonrpc": "2.0", "error": error}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def present(**fields: Any) -> Json:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def _found(value: Json, key: str) -> str:
    return quote(value[key]) if key in value else "missing"

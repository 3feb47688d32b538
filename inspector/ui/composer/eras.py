"""Converts a request between the legacy and the modern era."""

from contextlib import suppress

import msgspec

from inspector.client.contact import CAPABILITIES
from inspector.traffic.requests import envelope_for, with_arguments
from inspector.values.lenient import dumps, is_request
from refserver.protocol import codec, envelope, json_limits, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json


class _Params(msgspec.Struct):
    arguments: msgspec.Raw


class _Call(msgspec.Struct):
    params: _Params


def in_revision(body: bytes, revision: str) -> bytes:
    """The same request with the envelope added or removed.

    A body that needs no change, or that parsing would alter, is left as it is.
    """
    request = _parse_request(body)
    if request is None:
        return body

    params = request.setdefault("params", {})
    if not isinstance(params, dict) or not isinstance(params.get("_meta", {}), dict):
        return body

    is_modern = revision in revisions.MODERN
    if envelope.is_in(request) == is_modern:
        return body

    new_envelope = envelope_for(revision, CAPABILITIES)
    old_meta = params.pop("_meta", {})
    meta = {key: value for key, value in old_meta.items() if key not in new_envelope}
    if is_modern:
        meta |= new_envelope
    if meta:
        params["_meta"] = meta

    return _encode(request, original=body)


def _parse_request(body: bytes) -> Json | None:
    """None if it is not a request, or if parsing would lose a part of it."""
    try:
        message, tolerated = codec.decode(body, json_limits.DEEPEST)
    except Problem:
        return None

    is_kept_whole = all(problem.error_class.name == "value-not-utf8" for problem in tolerated)
    if is_kept_whole and isinstance(message, dict) and is_request(message):
        return message
    return None


def _encode(request: Json, original: bytes) -> bytes:
    params = request["params"]
    if "arguments" in params:
        with suppress(ValueError):
            call = msgspec.json.decode(original, type=_Call)
            return with_arguments(request, bytes(call.params.arguments))
    return dumps(request)

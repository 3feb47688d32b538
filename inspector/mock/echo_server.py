"""The plain server that a client is probed against. It has one tool, `echo`. No I/O."""

import secrets
from typing import Any

from inspector.mock.serving import ENDPOINT, Incoming, Response
from inspector.traffic import spoiling
from inspector.traffic.classes import ALL_CLASSES
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol import envelope, messages, revisions
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.version import __version__

_ECHO = {
    "name": "echo",
    "description": "Return the text unchanged.",
    "inputSchema": {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
    },
}
_INFO = {"name": "refinspect probe-client", "version": __version__}
_CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}


class EchoServer:
    """`revision` is the one that `initialize` agrees to. With None, it is negotiated."""

    def __init__(self, eras: tuple[Era, ...], revision: str | None) -> None:
        self._eras = eras
        self._revision = revision

    def response_to(self, incoming: Incoming) -> Response:
        if incoming.path != ENDPOINT:
            return Response([], 404)
        if incoming.http_method != "POST":
            return Response([], 200 if incoming.http_method == "DELETE" else 405)
        if not is_request(incoming.message):
            return Response([], 202)

        return self._refusal_of_era(incoming.message) or self._serve(incoming.message)

    def placeholders_for(self, incoming: Incoming) -> dict[str, bytes]:
        request = incoming.message
        [response, *_] = self.response_to(incoming).frames or [b"{}"]

        parts = spoiling.parts_of(response)
        parts["block"] = dumps(
            {"type": "text", "text": dig(request, "params", "arguments", "text")}
        )
        parts["tool"] = dumps(_ECHO)
        parts["token"] = dumps(envelope.meta_of(request).get("progressToken"))

        is_modern = envelope.is_in(request)
        parts["complete"] = b'"resultType":"complete",' if is_modern else b""
        parts["cached"] = dumps(_CACHE_HINTS)[1:-1] + b"," if is_modern else b""
        return parts

    def _refusal_of_era(self, request: Json) -> Response | None:
        is_modern = envelope.is_in(request)
        if is_modern and "modern" not in self._eras:
            return refusal("method-not-found", request, 400)

        stated = _stated_revision(request)
        is_supported = stated in revisions.MODERN if is_modern else "legacy" in self._eras
        if is_supported:
            return None

        data = {"supported": revisions.MODERN, "requested": str(stated)}
        return refusal("unsupported-version", request, 400, data)

    def _serve(self, request: Json) -> Response:
        method = str(request["method"])
        era: Era = "modern" if envelope.is_in(request) else "legacy"

        if method == "subscriptions/listen" and era == "modern":
            params = {"notifications": {}, "_meta": {envelope.SUBSCRIPTION_ID: request["id"]}}
            acknowledged = messages.notification("notifications/subscriptions/acknowledged", params)
            return Response([dumps(acknowledged)], stays_open=True)

        result = self._modern_result(request) if era == "modern" else self._legacy_result(request)
        if result is None:
            status = ALL_CLASSES["method-not-found"].status_in(era) or 200
            return refusal("method-not-found", request, status)

        response = Response([dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})])
        if method == "initialize":
            response.headers = [("Mcp-Session-Id", secrets.token_hex(8))]
        return response

    def _modern_result(self, request: Json) -> Json | None:
        complete = {"resultType": "complete"}
        match request["method"]:
            case "server/discover":
                offer = {"supportedVersions": revisions.MODERN, "capabilities": {"tools": {}}}
                return {**complete, **offer, **_CACHE_HINTS}
            case "tools/list":
                return {**complete, **_page(request), **_CACHE_HINTS}
            case "tools/call":
                return {**complete, **_echo(request)}
        return None

    def _legacy_result(self, request: Json) -> Json | None:
        match request["method"]:
            case "initialize":
                agreed = self._revision or revisions.negotiate(_stated_revision(request))
                capabilities = {"tools": {"listChanged": True}, "logging": {}}
                return {
                    "protocolVersion": agreed,
                    "capabilities": capabilities,
                    "serverInfo": _INFO,
                }
            case "tools/list":
                return _page(request)
            case "tools/call":
                return _echo(request)
            case "ping" | "logging/setLevel":
                return {}
        return None


def _stated_revision(request: Json) -> Any:
    in_envelope = envelope.meta_of(request).get(envelope.VERSION)
    return in_envelope or dig(request, "params", "protocolVersion")


def _page(request: Json) -> Json:
    """The second page is empty. Asking for it shows that the client follows cursors."""
    if dig(request, "params", "cursor") is None:
        return {"tools": [_ECHO], "nextCursor": "page-2"}
    return {"tools": []}


def _echo(request: Json) -> Json:
    return {"content": [{"type": "text", "text": str(dig(request, "params", "arguments", "text"))}]}


def refusal(class_name: str, request: Json, status: int, data: Json | None = None) -> Response:
    code = ALL_CLASSES[class_name].code_in("modern") or 0
    error: Json = {"code": code, "message": MESSAGES[code]}
    if data:
        error["data"] = data
    return Response([dumps({"jsonrpc": "2.0", "id": request.get("id"), "error": error})], status)

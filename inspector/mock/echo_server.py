"""The plain server that a client is probed against. No I/O."""

import itertools
import secrets
from typing import Any, NamedTuple

from inspector.mock.incoming import ENDPOINT, Incoming, Response
from inspector.traffic import spoiling
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol import envelope, messages, revisions
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.version import __version__

ECHO = {
    "name": "echo",
    "description": "Return the text unchanged.",
    "inputSchema": {
        "type": "object",
        "properties": {"text": {"type": "string"}},
        "required": ["text"],
    },
}
NOTE_URI = "note://plain"
PROMPT_NAME = "greet"

# The text of the call that shows whether a session still works. No change applies to it.
CONTROL_TEXT = "second"

_INFO = {"name": "refinspect probe-client", "version": __version__}
_CACHE_HINTS = {"ttlMs": 0, "cacheScope": "private"}

_ONLY_TOOLS: dict[Era, Json] = {
    "legacy": {"tools": {"listChanged": True}, "logging": {}},
    "modern": {"tools": {}},
}
_EVERYTHING = {
    "tools": {"listChanged": True},
    "resources": {"subscribe": True},
    "prompts": {},
    "completions": {},
    "logging": {},
}

_OPENINGS = ("initialize", "server/discover")
_WITH_EMPTY_RESULTS: dict[Era, tuple[str, ...]] = {
    "legacy": ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"),
    "modern": ("tasks/update", "tasks/cancel"),
}


class Change(NamedTuple):
    """Another response for one method."""

    result: Json | None = None
    error: Json | None = None
    status: int | None = None
    # The key of the result that has a new value each time.
    fresh: str = ""
    is_withheld: bool = False


class EchoServer:
    """It has the tool `echo`.

    Args:
        revision: The one that `initialize` agrees to. With None, it is negotiated.
        has_everything: It declares a resource, a prompt and completion too, and each list has
            one page.
    """

    def __init__(
        self, eras: tuple[Era, ...], revision: str | None, *, has_everything: bool = False
    ) -> None:
        self._eras = eras
        self._revision = revision
        self._has_everything = has_everything

        # By method, or under "capabilities".
        self.changes: dict[str, Change] = {}
        self._fresh_numbers = itertools.count(1)

    def response_to(self, incoming: Incoming) -> Response:
        if incoming.path != ENDPOINT:
            return Response([], 404)

        message = incoming.message
        is_post = incoming.http_method == "POST"
        change = self.changes.get(str(message.get("method")) if is_post else incoming.http_method)
        if change is None or dig(message, "params", "arguments", "text") == CONTROL_TEXT:
            change = Change()

        if change.is_withheld:
            return Response([], is_withheld=True)
        if not is_post:
            return Response([], change.status or (200 if incoming.http_method == "DELETE" else 405))
        if not is_request(message):
            return Response([], change.status or 202)
        return self.refusal_of_era(message) or self._serve(message, change)

    def placeholders_for(self, incoming: Incoming) -> dict[str, bytes]:
        request = incoming.message
        [response, *_] = self.response_to(incoming).frames or [b"{}"]

        parts = spoiling.parts_of(response)
        parts["block"] = dumps(_text_block(dig(request, "params", "arguments", "text")))
        parts["tool"] = dumps(ECHO)
        parts["token"] = dumps(envelope.meta_of(request).get("progressToken"))

        is_modern = envelope.is_in(request)
        parts["complete"] = b'"resultType":"complete",' if is_modern else b""
        parts["cached"] = dumps(_CACHE_HINTS)[1:-1] + b"," if is_modern else b""
        return parts

    def refusal_of_era(self, request: Json) -> Response | None:
        is_modern = envelope.is_in(request)
        if is_modern and "modern" not in self._eras:
            return refusal("method-not-found", request, 400)

        stated = _stated_revision(request)
        is_supported = stated in revisions.MODERN if is_modern else "legacy" in self._eras
        if is_supported:
            return None

        data = {"supported": revisions.MODERN, "requested": str(stated)}
        return refusal("unsupported-version", request, 400, data)

    def _serve(self, request: Json, change: Change) -> Response:
        method = str(request["method"])
        era: Era = "modern" if envelope.is_in(request) else "legacy"
        head = {"jsonrpc": "2.0", "id": request["id"]}

        if change.error is not None:
            return Response([dumps({**head, "error": change.error})], change.status or 200)
        if change.status and change.result is None:
            return Response([], change.status)
        if method == "subscriptions/listen" and era == "modern":
            return Response([dumps(self._acknowledgement_of(request))], stays_open=True)

        result = self._changed(method, self._plain_result(request, era), change)
        if result is None:
            status = ALL_CLASSES["method-not-found"].status_in(era) or 200
            return refusal("method-not-found", request, status)

        if era == "modern":
            result = _as_modern(method, result)
        response = Response([dumps({**head, "result": result})], change.status or 200)
        if method == "initialize":
            response.headers = [("Mcp-Session-Id", secrets.token_hex(8))]
        return response

    def _changed(self, method: str, plain: Json | None, change: Change) -> Json | None:
        """The result of an opening keeps what the change leaves out."""
        if change.result is None:
            return plain

        result = dict(plain or {}) if method in _OPENINGS else {}
        result.update(change.result)
        if change.fresh:
            result[change.fresh] = f"fresh-{next(self._fresh_numbers)}"
        return result

    def _acknowledgement_of(self, request: Json) -> Json:
        wanted = dig(request, "params", "notifications")
        params = {
            "notifications": wanted if self._has_everything else {},
            "_meta": {envelope.SUBSCRIPTION_ID: request["id"]},
        }
        return messages.notification(ACKNOWLEDGED, params)

    def _capabilities(self, era: Era) -> Json:
        changed = self.changes.get("capabilities", Change()).result
        if changed is not None:
            return changed
        return _EVERYTHING if self._has_everything else _ONLY_TOOLS[era]

    def _plain_result(self, request: Json, era: Era) -> Json | None:
        method = request["method"]
        if method in _WITH_EMPTY_RESULTS[era]:
            return {}

        match method, era:
            case "server/discover", "modern":
                capabilities = self._capabilities(era)
                return {"supportedVersions": revisions.MODERN, "capabilities": capabilities}
            case "initialize", "legacy":
                agreed = self._revision or revisions.negotiate(_stated_revision(request))
                return {
                    "protocolVersion": agreed,
                    "capabilities": self._capabilities(era),
                    "serverInfo": _INFO,
                }
            case "tools/list", _:
                return {"tools": [ECHO]} if self._has_everything else _page(request)
            case "tools/call", _:
                return {"content": [_text_block(str(dig(request, "params", "arguments", "text")))]}
        return _result_beyond_tools(request) if self._has_everything else None


def _result_beyond_tools(request: Json) -> Json | None:
    match request["method"]:
        case "resources/list":
            return {"resources": [{"uri": NOTE_URI, "name": "plain"}]}
        case "resources/templates/list":
            return {"resourceTemplates": [{"uriTemplate": "note://{name}", "name": "note"}]}
        case "resources/read":
            uri = dig(request, "params", "uri")
            return {"contents": [{"uri": uri, "text": f"The text of {uri}"}]}
        case "prompts/list":
            return {"prompts": [{"name": PROMPT_NAME, "arguments": [{"name": "who"}]}]}
        case "prompts/get":
            return {"messages": [{"role": "user", "content": _text_block("Hello")}]}
        case "completion/complete":
            return {"completion": {"values": ["Ada"]}}
    return None


def _as_modern(method: str, result: Json) -> Json:
    if "resultType" in result:
        return result

    is_cacheable = method.endswith("/list") or method in ("server/discover", "resources/read")
    return {"resultType": "complete", **result} | (_missing_hints(result) if is_cacheable else {})


def _missing_hints(result: Json) -> Json:
    return {key: value for key, value in _CACHE_HINTS.items() if key not in result}


def _stated_revision(request: Json) -> Any:
    in_envelope = envelope.meta_of(request).get(envelope.VERSION)
    return in_envelope or dig(request, "params", "protocolVersion")


def _page(request: Json) -> Json:
    """The second page is empty. Asking for it shows that the client follows cursors."""
    if dig(request, "params", "cursor") is None:
        return {"tools": [ECHO], "nextCursor": "page-2"}
    return {"tools": []}


def _text_block(text: object) -> Json:
    return {"type": "text", "text": text}


def refusal(class_name: str, request: Json, status: int, data: Json | None = None) -> Response:
    code = ALL_CLASSES[class_name].code_in("modern") or 0
    error: Json = {"code": code, "message": MESSAGES[code]}
    if data:
        error["data"] = data
    return Response([dumps({"jsonrpc": "2.0", "id": request.get("id"), "error": error})], status)

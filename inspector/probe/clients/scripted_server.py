"""An echo server that sends one scripted response, and records the client's messages. No I/O."""

from dataclasses import dataclass, field
from typing import Any

import trio

from inspector.probe.clients.catalogue import ClientCase
from inspector.wire import spoiling
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import dig, dumps, is_request
from inspector.wire.pairing import Request
from refserver.protocol import envelope, revisions
from refserver.protocol.errors import MESSAGES
from refserver.protocol.messages import Json, is_response
from refserver.protocol.observed import ALL_CLASSES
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
_CACHED = {"ttlMs": 0, "cacheScope": "private"}
_MOST_MESSAGES = 500


@dataclass
class Response:
    frames: list[bytes]
    status: int = 200
    # The case, if this is its scripted response; and the bodies that it spells out.
    case: ClientCase | None = None
    stream: bytes | None = None
    resumed: bytes | None = None
    opens_session: bool = False
    stays_open: bool = False


@dataclass
class ScriptedServer:
    """With `repeats`, every matching request gets the script, unless its text is `second`."""

    case: ClientCase
    eras: tuple[Era, ...]
    repeats: bool = False
    # The client's messages, each with any HTTP "headers", and how many had arrived when the
    # scripted response began.
    received: list[Json] = field(default_factory=list)
    scripted_at: int | None = None
    # Its bytes, in short; and whether all of them have gone out.
    sent: bytes = b""
    is_delivered: bool = False
    # The second call arrived before the response to the first was sent.
    was_early: bool = False
    changed: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)
    _conversation: Conversation = field(default_factory=Conversation)

    @property
    def is_flooded(self) -> bool:
        return len(self.received) > _MOST_MESSAGES and not self.repeats

    def called(self, text: str) -> Json | None:
        return next(iter(self._calls(text)), None)

    def times_called(self, text: str) -> int:
        return len(self._calls(text))

    def _calls(self, text: str) -> list[Json]:
        calls = (each for each in self.received if each.get("method") == "tools/call")
        return [each for each in calls if dig(each, "params", "arguments", "text") == text]

    def ask(self, question: Json) -> Request | None:
        """Note a request that a case sends. What this returns shows when it has its response."""
        return self._conversation.server_sent(question).request

    def note(self, message: Json, headers: dict[str, str] | None = None) -> None:
        if is_response(message):
            self._conversation.client_sent(message)
        self.received = [*self.received[-_MOST_MESSAGES:], {**message, "headers": headers or {}}]
        self.was_early |= (
            self.scripted_at is not None
            and not self.is_delivered
            and self.called("second") is not None
        )
        self.changed.unpark_all()

    def delivered(self) -> None:
        self.is_delivered = True
        self.changed.unpark_all()

    def respond_to(self, message: Json) -> Response | None:
        if not is_request(message):
            return None
        plain, params = self._plain(message), message.get("params")
        is_later = any(
            dig(params, key) is not None for key in ("cursor", "requestState", "inputResponses")
        )
        is_due = message["method"] == self.case.on and (self.repeats or self.scripted_at is None)
        is_served = plain.status == 200 or self.case.on == "server/discover"
        if not is_due or not is_served or is_later or dig(params, "arguments", "text") == "second":
            return plain
        case, is_modern = self.case, envelope.is_in(message)
        more = {
            "complete": b'"resultType":"complete",' * is_modern,
            "cached": (dumps(_CACHED)[1:-1] + b",") * is_modern,
            "block": dumps({"type": "text", "text": dig(params, "arguments", "text")}),
            "tool": dumps(_ECHO),
            "token": dumps(envelope.meta_of(message).get("progressToken")),
        }
        *frames, stream, resumed = spoiling.spoil(
            [*case.frames, case.stream or "", case.resumed or ""], plain.frames[0], more
        )
        self.scripted_at, self.sent = len(self.received), (stream or b"\n".join(frames))[:2000]
        body = None if case.stream is None else stream
        return Response(
            frames, case.status or plain.status, case, body, resumed or None, plain.opens_session
        )

    def _plain(self, message: Json) -> Response:
        method, params = str(message["method"]), message.get("params")
        era: Era = "modern" if envelope.is_in(message) else "legacy"
        if era not in self.eras and era == "modern":
            return refusal("method-not-found", message, 400)
        stated = envelope.meta_of(message).get(envelope.VERSION) or dig(params, "protocolVersion")
        if era not in self.eras or (era == "modern" and stated not in revisions.MODERN):
            return refusal(
                "unsupported-version",
                message,
                400,
                {"supported": revisions.MODERN, "requested": str(stated)},
            )
        # The second page is empty. Asking for it shows that the client follows cursors.
        page = (
            {"tools": [_ECHO], "nextCursor": "page-2"}
            if dig(params, "cursor") is None
            else {"tools": []}
        )
        results: dict[str, Any] = {
            "tools/list": page | (_CACHED if era == "modern" else {}),
            "tools/call": {
                "content": [{"type": "text", "text": str(dig(params, "arguments", "text"))}]
            },
        }
        if era == "modern":
            results["server/discover"] = {
                "supportedVersions": revisions.MODERN,
                "capabilities": {"tools": {}},
                **_CACHED,
            }
        else:
            chosen = next(iter(self.case.revisions or ()), revisions.negotiate(stated))
            capabilities = {"tools": {"listChanged": True}, "logging": {}}
            results["initialize"] = {
                "protocolVersion": chosen,
                "capabilities": capabilities,
                "serverInfo": _INFO,
            }
            results |= {"ping": {}, "logging/setLevel": {}}
        if method == "subscriptions/listen" and era == "modern":
            tagged = {"notifications": {}, "_meta": {envelope.SUBSCRIPTION_ID: message["id"]}}
            acknowledged = {
                "jsonrpc": "2.0",
                "method": "notifications/subscriptions/acknowledged",
                "params": tagged,
            }
            return Response([dumps(acknowledged)], stays_open=True)
        if method not in results:
            return refusal(
                "method-not-found", message, ALL_CLASSES["method-not-found"].status_in(era) or 200
            )
        result = (
            {"resultType": "complete", **results[method]} if era == "modern" else results[method]
        )
        return Response(
            [dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})],
            opens_session=method == "initialize",
        )


def refusal(class_name: str, request: Json, status: int, data: Json | None = None) -> Response:
    code = ALL_CLASSES[class_name].code_in("modern") or 0
    error = {"code": code, "message": MESSAGES[code], **({"data": data} if data else {})}
    return Response([dumps({"jsonrpc": "2.0", "id": request.get("id"), "error": error})], status)

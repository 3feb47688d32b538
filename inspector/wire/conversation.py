"""A model of a conversation: what each side has declared, and which requests are open.

It holds the protocol state that several packages need. Each of them keeps further state of its
own. It judges nothing, and accepts any message, however wrong.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from inspector.wire.lenient import dig, id_key, is_request, messages_in
from inspector.wire.recent import Recent
from refserver.protocol import envelope, header_marks, headers, revisions, routing
from refserver.protocol.headers import Headers, Mirrored
from refserver.protocol.messages import CANCELLED, Json, is_response
from refserver.protocol.revisions import Era
from refserver.protocol.routing import Evidence, Route

_KEPT_PARAMS = ("name", "cursor", "task", "taskId", "notifications")


@dataclass(eq=False, slots=True)
class Request:
    """A request from either side. Most of its params are not kept, since they may be large."""

    id: Any
    method: str
    # The number of its exchange in a capture.
    exchange: int = 0
    route: Route | None = None
    # None where the traffic has not shown which revision or capabilities are in force.
    revision: str | None = None
    capabilities: Json | None = None
    has_response: bool = False
    has_result: bool = False
    is_cancelled: bool = False
    became_task: bool = False
    # Those of its params that later messages are judged by, and its log level.
    about: Json = field(default_factory=dict)
    # The time of its latest activity, its latest progress, and whether it has been acknowledged
    # as a subscription.
    last_active: float = 0
    progress: float | None = None
    is_acknowledged: bool = False
    # For the checks: the class of its fault, and whether the server may therefore not respond.
    fault: str | None = None
    is_excused: bool = False

    @property
    def is_owed_a_response(self) -> bool:
        return not (self.has_response or self.is_cancelled or self.is_excused)


@dataclass
class ServerFacts:
    """What a server has said of itself. Stateless requests share this and nothing else."""

    capabilities: dict[Era, Json] = field(default_factory=dict)
    mirrored: Recent[str, Mirrored] = field(default_factory=Recent)
    # As listed, until the list changes.
    tools: Recent[str, Json] = field(default_factory=Recent)


@dataclass
class Conversation:
    """The scope of request ids: a stdio process, a session, or one stateless request."""

    server: ServerFacts = field(default_factory=ServerFacts)
    session_id: str | None = None
    # The revision that `initialize` settled, and that of the latest request.
    revision: str | None = None
    latest_revision: str | None = None
    # The one that `initialize` asked for, which is used until its response arrives.
    offered_revision: str | None = None
    # From `initialize`, or else from the latest envelope.
    client_info: Any = None
    client_capabilities: Any = None
    # The capabilities that `initialize` declared.
    session_capabilities: Json | None = None
    requests: Recent[str, Request] = field(default_factory=Recent)
    by_token: Recent[str, Request] = field(default_factory=Recent)
    # The server's requests that have no response yet.
    questions: Recent[str, Request] = field(default_factory=Recent)

    def route_of(self, value: Any, sent: Mapping[str, str] | None = None) -> Route:
        """By the server's own rule. `sent` is the headers of a Streamable HTTP request."""
        cancelled = (
            self.request_about(value, "to-server") if dig(value, "method") == CANCELLED else None
        )
        session = self.revision or (
            None if self.session_capabilities is None else revisions.NEWEST["legacy"]
        )
        cancels = cancelled.route if cancelled else None
        return routing.choose(
            value, Evidence("dual", bool(sent), sent or {}, session, self.latest_revision, cancels)
        )

    def client_sent(
        self, message: Json, exchange: int = 0, sent: Mapping[str, str] | None = None
    ) -> Request | None:
        """Returns the new request, if the message has an id and is not a response."""
        if is_response(message):
            self.questions.pop(id_key(message.get("id")), None)
        elif "id" in message:
            return self._open(message, exchange, sent)
        elif cancelled := self.request_about(message, "to-server"):
            cancelled.is_cancelled = True
        return None

    def server_sent(self, message: Json, exchange: int = 0) -> None:
        if is_request(message):
            self.questions[id_key(message["id"])] = Request(
                message["id"], str(message["method"]), exchange
            )
        elif message.get("method") == "notifications/tools/list_changed":
            self.server.tools.clear()
        elif request := self.request_about(message, "to-client"):
            if "method" not in message:
                result = message.get("result")
                request.has_response, request.has_result = True, "result" in message
                request.became_task = (
                    dig(result, "task", "taskId") is not None or dig(result, "resultType") == "task"
                )
                self.learn(request.method, result)
            elif message["method"] == CANCELLED and request.method == "subscriptions/listen":
                request.is_cancelled = True

    def request_about(self, message: Json, direction: str) -> Request | None:
        """The earlier request that a message responds to, cancels or reports on."""
        if "method" not in message:
            return (self.questions if direction == "to-server" else self.requests).get(
                id_key(message.get("id"))
            )
        if message["method"] == CANCELLED:
            return self.requests.get(id_key(dig(message, "params", "requestId")))
        if direction == "to-server":
            return None
        if (token := dig(message, "params", "progressToken")) is not None:
            return self.by_token.get(id_key(token))
        subscription = envelope.meta_of(message).get(envelope.SUBSCRIPTION_ID)
        return None if subscription is None else self.requests.get(id_key(subscription))

    def introduce(self, message: Json) -> None:
        """Record what a request says about its client."""
        if envelope.CAPABILITIES in (meta := envelope.meta_of(message)):
            self.client_info, self.client_capabilities = (
                meta.get(envelope.CLIENT_INFO),
                meta[envelope.CAPABILITIES],
            )
            if meta.get(envelope.VERSION) in revisions.MODERN:
                self.latest_revision = meta[envelope.VERSION]
        elif message.get("method") == "initialize":
            self.client_info, declared = (
                dig(message, "params", "clientInfo"),
                dig(message, "params", "capabilities"),
            )
            self.client_capabilities = declared
            self.session_capabilities = declared if isinstance(declared, dict) else None
            self.offered_revision = revisions.negotiate(dig(message, "params", "protocolVersion"))

    def learn(self, method: str, result: Any, received: Headers | None = None) -> None:
        """Record what a result and its HTTP headers say about the server."""
        if not isinstance(result, dict):
            return
        if method == "initialize":
            self.session_id = headers.combine(received or []).get(headers.SESSION, self.session_id)
            chosen = (
                result["protocolVersion"]
                if result.get("protocolVersion") in revisions.LEGACY
                else None
            )
            for (
                request
            ) in self.requests.values():  # those that were sent without waiting for this response
                if (
                    request.revision == self.offered_revision
                    and not request.has_response
                    and not self.revision
                ):
                    request.revision = chosen
            self.revision, self.offered_revision = chosen or self.revision, None
            self.latest_revision = chosen or self.latest_revision
        if method in ("initialize", "server/discover") and isinstance(
            result.get("capabilities"), dict
        ):
            self.server.capabilities["legacy" if method == "initialize" else "modern"] = result[
                "capabilities"
            ]
        for tool in messages_in(result.get("tools")) if method == "tools/list" else ():
            self.server.tools[str(tool.get("name"))] = tool
            with suppress(ValueError):  # a client leaves out a tool whose marks are wrong
                self.server.mirrored[str(tool.get("name"))] = header_marks.mirrored_arguments(
                    tool.get("inputSchema", {})
                )

    def _open(self, message: Json, exchange: int, sent: Mapping[str, str] | None) -> Request:
        request = Request(
            message["id"], str(message.get("method")), exchange, self.route_of(message, sent)
        )
        self.introduce(message)
        meta = envelope.meta_of(message)
        request.about = {
            key: value for key in _KEPT_PARAMS if (value := dig(message, "params", key)) is not None
        }
        request.about |= (
            {"logLevel": meta[envelope.LOG_LEVEL]} if envelope.LOG_LEVEL in meta else {}
        )
        if request.route and request.route.era == "modern":
            request.revision = (
                stated if (stated := meta.get(envelope.VERSION)) in revisions.MODERN else None
            )
            request.capabilities = (
                declared if isinstance(declared := meta.get(envelope.CAPABILITIES), dict) else None
            )
        elif request.method != "initialize":
            stated = (sent or {}).get(headers.VERSION)
            request.revision = (
                self.revision
                or self.offered_revision
                or (stated if stated in revisions.LEGACY else None)
            )
            request.capabilities = self.session_capabilities
            self.latest_revision = self.revision or self.latest_revision
        self.requests[id_key(request.id)] = request
        if (token := meta.get("progressToken")) is not None:
            self.by_token[id_key(token)] = request
        return request

"""One conversation: the requests of both sides, and what each side has declared.

It judges nothing, and accepts any message, however wrong.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from inspector.traffic.pairing import Pairing, Relation, Request, RequestIndex
from inspector.values.lenient import dig, messages_in
from inspector.values.recent import Recent
from refserver.protocol import envelope, header_marks, headers, revisions, routing
from refserver.protocol.headers import Headers, Mirrored
from refserver.protocol.messages import CANCELLED, Json, is_response
from refserver.protocol.revisions import Era
from refserver.protocol.routing import Evidence, Route
from refserver.protocol.text import shorten

_LONGEST_NAME = 120
_KEPT_PARAMS = {"name", "uri", "cursor", "task", "taskId", "notifications", "protocolVersion"}


@dataclass(eq=False)
class ServerFacts:
    """What a server has said about itself. Stateless requests share this, and nothing else."""

    capabilities: dict[Era, Json] = field(default_factory=dict)
    info: Any = None
    # Each tool as it was listed, until the list changes.
    tools: Recent[str, Json] = field(default_factory=Recent)
    # The Mcp-Param-* headers that each tool asks for.
    mirrored: Recent[str, Mirrored] = field(default_factory=Recent)

    # The checks keep their notes on it here.
    notes: Any = None


@dataclass(eq=False)
class Conversation:
    """The scope of request ids: a stdio process, a session, or one stateless request."""

    server: ServerFacts = field(default_factory=ServerFacts)
    session_id: str | None = None

    # The revision that `initialize` asked for, which is in force until its response arrives.
    offered_revision: str | None = None
    # The revision that `initialize` settled.
    revision: str | None = None
    # The revision of the latest request, in either era.
    latest_revision: str | None = None

    # From `initialize`, or else from the latest envelope.
    client_info: Any = None
    client_capabilities: Any = None
    # From `initialize` alone.
    session_capabilities: Json | None = None

    client_requests: RequestIndex = field(default_factory=RequestIndex)
    server_requests: RequestIndex = field(default_factory=RequestIndex)

    # The checks keep their notes on it here.
    notes: Any = None

    def route_of(self, value: Any, http_headers: Mapping[str, str] | None = None) -> Route:
        """The era of a client's frame, by the server's own rule."""
        evidence = Evidence(
            is_http=bool(http_headers),
            headers=http_headers or {},
            session_revision=self.revision,
            latest_revision=self.latest_revision,
        )
        if self.revision is None and self.session_capabilities is not None:
            evidence.session_revision = revisions.NEWEST["legacy"]

        if isinstance(value, dict) and value.get("method") == CANCELLED:
            cancelled = self.client_requests.with_id(dig(value, "params", "requestId"))
            evidence.cancels = cancelled.route if cancelled else None
        return routing.choose(value, evidence)

    # Pairing each message with its request.

    def client_sent(
        self,
        message: Json,
        exchange: int = 0,
        moment: float = 0,
        http_headers: Mapping[str, str] | None = None,
    ) -> Pairing:
        if is_response(message):
            return self.server_requests.pair_response(message.get("id"), moment)

        # Even with no method, a message with an id may get a response.
        if "id" in message:
            meta = envelope.meta_of(message)
            request = _new_request(message, meta, exchange, moment)
            self._add_revision_and_capabilities(request, message, meta, http_headers)
            self.client_requests.add(request)
            return Pairing(Relation.REQUEST, request)

        if message.get("method") == CANCELLED:
            return _pair_cancellation(self.client_requests, message, moment)
        return _pair_progress(self.server_requests, message)

    def server_sent(self, message: Json, exchange: int = 0, moment: float = 0) -> Pairing:
        if "method" not in message:
            return self._take_server_response(message, moment)

        meta = envelope.meta_of(message)
        if "id" in message:
            request = _new_request(message, meta, exchange, moment)
            self.server_requests.add(request)
            return Pairing(Relation.REQUEST, request)

        if message["method"] == CANCELLED:
            return self._take_server_cancellation(message, moment)
        if message["method"] == "notifications/tools/list_changed":
            self.server.tools.clear()

        subscription_id = meta.get(envelope.SUBSCRIPTION_ID)
        if subscription_id is not None and message["method"] != "notifications/progress":
            return Pairing(Relation.NOTIFICATION, self.client_requests.with_id(subscription_id))
        return _pair_progress(self.client_requests, message)

    def _take_server_response(self, response: Json, moment: float) -> Pairing:
        pairing = self.client_requests.pair_response(response.get("id"), moment)
        if pairing.request and pairing.relation is not Relation.SECOND_RESPONSE:
            self.learn(pairing.request.method, response.get("result"))
        return pairing

    def _take_server_cancellation(self, message: Json, moment: float) -> Pairing:
        # A server cancels its own requests, with one exception: it may end a subscription.
        named = self.client_requests.with_id(dig(message, "params", "requestId"))
        if named and named.method == "subscriptions/listen":
            return _pair_cancellation(self.client_requests, message, moment)
        return _pair_cancellation(self.server_requests, message, moment)

    # Learning what each side declares.

    def introduce(self, request: Json) -> None:
        """Note what a request says about its client."""
        meta = envelope.meta_of(request)

        if envelope.CAPABILITIES in meta:
            self.client_info = meta.get(envelope.CLIENT_INFO)
            self.client_capabilities = meta[envelope.CAPABILITIES]
            if meta.get(envelope.VERSION) in revisions.MODERN:
                self.latest_revision = meta[envelope.VERSION]

        elif request.get("method") == "initialize":
            declared = dig(request, "params", "capabilities")
            self.client_info = dig(request, "params", "clientInfo")
            self.client_capabilities = declared
            self.session_capabilities = declared if isinstance(declared, dict) else None
            self.offered_revision = revisions.negotiate(dig(request, "params", "protocolVersion"))

    def learn(self, method: str, result: Any, response_headers: Headers | None = None) -> None:
        """Note what a result and its HTTP headers say about the server."""
        if not isinstance(result, dict):
            return

        if method == "initialize":
            given_id = headers.combine(response_headers or []).get(headers.SESSION)
            self.session_id = given_id or self.session_id
            self._settle_revision(result.get("protocolVersion"))

        if method in ("initialize", "server/discover"):
            self.server.info = server_info_in(result)
            era: Era = "legacy" if method == "initialize" else "modern"
            if isinstance(result.get("capabilities"), dict):
                self.server.capabilities[era] = result["capabilities"]

        if method == "tools/list":
            for tool in messages_in(result.get("tools")):
                self._learn_tool(tool)

    def _settle_revision(self, chosen: Any) -> None:
        if chosen not in revisions.LEGACY:
            chosen = None

        # Requests that were sent without waiting for this response are in the chosen revision too.
        if self.revision is None:
            for request in self.client_requests.open_requests():
                if request.revision == self.offered_revision:
                    request.revision = chosen

        self.offered_revision = None
        self.revision = chosen or self.revision
        self.latest_revision = chosen or self.latest_revision

    def _learn_tool(self, tool: Json) -> None:
        name = str(tool.get("name"))
        self.server.tools[name] = tool

        with suppress(ValueError):  # a client leaves out a tool whose marks are wrong
            schema = tool.get("inputSchema", {})
            self.server.mirrored[name] = header_marks.mirrored_arguments(schema)

    def _add_revision_and_capabilities(
        self, request: Request, message: Json, meta: Json, http_headers: Mapping[str, str] | None
    ) -> None:
        request.route = self.route_of(message, http_headers)
        self.introduce(message)

        if request.route.era == "modern":
            if meta.get(envelope.VERSION) in revisions.MODERN:
                request.revision = meta[envelope.VERSION]
            if isinstance(meta.get(envelope.CAPABILITIES), dict):
                request.capabilities = meta[envelope.CAPABILITIES]

        elif request.method != "initialize":
            in_header = (http_headers or {}).get(headers.VERSION)
            if in_header not in revisions.LEGACY:
                in_header = None
            request.revision = self.revision or self.offered_revision or in_header
            request.capabilities = self.session_capabilities
            self.latest_revision = self.revision or self.latest_revision


def server_info_in(result: Json) -> Any:
    return result.get("serverInfo") or dig(result, "_meta", envelope.SERVER_INFO)


def name_and_version(info: Any) -> str:
    """From a `clientInfo` or a `serverInfo`. Empty if it has neither."""
    words = [dig(info, "name"), dig(info, "version")]
    return shorten(" ".join(str(word) for word in words if word), _LONGEST_NAME)


def _new_request(message: Json, meta: Json, exchange: int, moment: float) -> Request:
    params = message.get("params")
    kept = {}
    if isinstance(params, dict):
        kept = {key: params[key] for key in _KEPT_PARAMS & params.keys() if params[key] is not None}

    method = str(message.get("method"))
    return Request(message["id"], method, exchange, moment, kept, meta.get("progressToken"))


def _pair_cancellation(requests: RequestIndex, message: Json, moment: float) -> Pairing:
    request = requests.with_id(dig(message, "params", "requestId"))
    if request is None or not request.is_open:
        return Pairing(Relation.NOTIFICATION, request)

    request.cancelled_at = moment
    return Pairing(Relation.CANCELLATION, request)


def _pair_progress(requests: RequestIndex, notification: Json) -> Pairing:
    token = dig(notification, "params", "progressToken")
    if token is None:
        return Pairing(Relation.NOTIFICATION)
    return Pairing(Relation.NOTIFICATION, requests.with_token(token))

"""One client of one revision on a link: the handshake, calls, and cancelling."""

from collections.abc import Awaitable, Callable

from inspector.client.link import Link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import dig, dumps, loads, messages_in
from inspector.wire.requests import envelope_for, initialize_params, override, protocol_headers
from refserver.protocol import messages, revisions
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

# Each list: the key of its items, and the capability that offers it.
LISTS = {
    "tools/list": ("tools", "tools"),
    "resources/list": ("resources", "resources"),
    "resources/templates/list": ("resourceTemplates", "resources"),
    "prompts/list": ("prompts", "prompts"),
}

RequestFunction = Callable[[str, Json, float], Awaitable[tuple[Json | None, Sent]]]

_OWN_ID_PREFIX = "refinspect-"
_MOST_PAGES = 10_000


class HandshakeFailed(Exception):
    def __init__(self, method: str, sent: Sent, response: Json | None) -> None:
        super().__init__(f"{method} {describe_outcome(sent)}")
        self.method, self.sent, self.response = method, sent, response


def is_own_id(request_id: object) -> bool:
    """Whether `Client.own_id` made it."""
    return str(request_id).startswith(_OWN_ID_PREFIX)


def framed(target: Target, body: bytes, mcp_headers: Headers) -> Headers:
    """With what HTTP itself needs, and the user's own headers."""
    if target.url is None:
        return []
    return override(
        [("Host", target.url.authority), *mcp_headers, ("Content-Length", str(len(body)))],
        dict(target.headers),
    )


class Client:
    def __init__(self, link: Link, revision: str, capabilities: Json | None = None) -> None:
        self.link, self._offered, self.capabilities = link, revision, capabilities or {}
        self.era = revisions.ERAS[revision]
        self.conversation = Conversation()
        # The methods whose lists have had more than one page.
        self.paged_lists: set[str] = set()

    @property
    def revision(self) -> str:
        """The one that was offered, until a legacy server has chosen."""
        return (self.era == "legacy" and self.conversation.revision) or self._offered

    @property
    def session(self) -> str | None:
        return self.conversation.session_id

    def own_id(self) -> str:
        """An id for housekeeping, apart from the numbers that users and cases write."""
        return f"{_OWN_ID_PREFIX}{next(self.link.ids)}"

    def build(
        self, method: str, params: Json | None = None, request_id: str | int | None = None
    ) -> Json:
        params = dict(params or {})
        if request_id is None:
            return messages.notification(method, params)
        if self.era == "modern":
            params["_meta"] = {
                **params.get("_meta", {}),
                **envelope_for(self.revision, self.capabilities),
            }
        return messages.request(request_id, method, params)

    def headers_for(self, body: bytes) -> Headers:
        mcp_headers = protocol_headers(
            body, self.revision, self.session, self.conversation.server.mirrored
        )
        return framed(self.link.target, body, mcp_headers)

    async def send(
        self, message: Json | list[Json] | bytes, changes: dict[str, str | None] | None = None
    ) -> Sent:
        body = message if isinstance(message, bytes) else dumps(message)
        return await self.link.send(Outgoing(body, override(self.headers_for(body), changes or {})))

    async def tell(self, message: Json, timeout: float = 10) -> Sent:
        """Send a notification or a response. Over HTTP, wait for its status, to keep the order."""
        sent = await self.send(message)
        if self.link.target.url:
            await sent.wait(timeout=timeout)
        return sent

    async def call(
        self, method: str, params: Json | None = None, timeout: float = 10
    ) -> tuple[Json | None, Sent]:
        request_id = self.own_id()
        sent = await self.send(self.build(method, params, request_id))
        await sent.wait_for_response(request_id, timeout)
        response = sent.response_to(request_id)
        self.conversation.learn(method, dig(response, "result"), sent.headers)
        return response, sent

    async def list_all(
        self, method: str, timeout: float = 10, call: RequestFunction | None = None
    ) -> tuple[list[Json], str | None]:
        """The items of every page, and why the list stops short, if it does."""
        items, cursors, params = list[Json](), set[str](), Json()
        while len(cursors) < _MOST_PAGES:
            response, sent = await (call or self.call)(method, params, timeout)
            if not isinstance(page := dig(response, "result", LISTS[method][0]), list):
                return items, f"{method} {describe_outcome(sent)}"
            items += messages_in(page)
            if not isinstance(cursor := dig(response, "result", "nextCursor"), str):
                return items, None
            if cursor in cursors:
                return items, f"{method} returned the same nextCursor twice"
            cursors.add(cursor)
            self.paged_lists.add(method)
            params = {"cursor": cursor}
        return items, f"{method} has more than {_MOST_PAGES:,} pages"

    def offers(self, method: str) -> bool:
        return dig(self.conversation.server.capabilities.get(self.era), LISTS[method][1]) not in (
            None,
            False,
        )

    async def cancel(self, sent: Sent, reason: str | None = None) -> Sent | None:
        """Disconnect a modern HTTP request. For any other, send a notification and return it."""
        if self.era == "modern" and self.link.target.url:
            sent.hang_up()
            await sent.wait()
            return None
        params = messages.present(requestId=dig(loads(sent.outgoing.body), "id"), reason=reason)
        return await self.tell(self.build(messages.CANCELLED, params))

    async def handshake(self, timeout: float = 20) -> None:
        """Send `initialize` or `server/discover`, and adopt the revision the server chooses."""
        is_legacy = self.era == "legacy"
        method = "initialize" if is_legacy else "server/discover"
        params = initialize_params(self.revision, self.capabilities) if is_legacy else {}
        response, sent = await self.call(method, params, timeout)
        chosen = dig(response, "result", "protocolVersion" if is_legacy else "supportedVersions")
        if not (
            chosen in revisions.LEGACY
            if is_legacy
            else isinstance(chosen, list) and self.revision in chosen
        ):
            sent.hang_up()
            raise HandshakeFailed(method, sent, response)
        if is_legacy:
            await self.tell(self.build("notifications/initialized"), timeout)

    async def end_session(self) -> None:
        if self.session:
            sent = await self.link.send(Outgoing(b"", self.headers_for(b""), "DELETE"))
            await sent.wait(timeout=1)


def describe_outcome(sent: Sent) -> str:
    if sent.ending == "refused":
        return f"got HTTP {sent.status}: {sent.why}"
    status = f" (HTTP {sent.status})" if sent.status else ""
    if sent.frames:
        text = sent.frames[-1][:400].decode(errors="backslashreplace")
        return f"got {shorten(text, 300)}{status}"
    return f"got no response{status}" + (f": {sent.why}" if sent.why else "")

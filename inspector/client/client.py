"""One client of one revision on a link: the handshake, calls, and cancelling."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio

from inspector.client.link import Link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.traffic.conversation import Conversation
from inspector.traffic.ending import Ending
from inspector.traffic.extensions import SKILLS
from inspector.traffic.requests import (
    OWN_ID_PREFIX,
    envelope_for,
    initialize_params,
    override,
    protocol_headers,
)
from inspector.values.lenient import dig, dumps, loads, messages_in
from refserver.protocol import messages, revisions
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten


class ListOf(NamedTuple):
    items_key: str
    # The path of the capability that offers it.
    capability: tuple[str, ...]


LISTS = {
    "tools/list": ListOf("tools", ("tools",)),
    "resources/list": ListOf("resources", ("resources",)),
    "resources/templates/list": ListOf("resourceTemplates", ("resources",)),
    "prompts/list": ListOf("prompts", ("prompts",)),
    "skills/list": ListOf("skills", ("extensions", SKILLS)),
}

RequestFunction = Callable[[str, Json, float], Awaitable[tuple[Json | None, Sent]]]

# Each of the first pages of a list has the whole timeout. The later ones share one.
_PAGES_WITH_OWN_TIMEOUT = 100
# A page may be empty, but a list with so many of them in a row will never end.
_MOST_EMPTY_PAGES = 200
_LONGEST_QUOTED_FRAME = 300


class HandshakeFailed(Exception):
    def __init__(self, method: str, sent: Sent, response: Json | None) -> None:
        super().__init__(f"{method} {describe_outcome(sent)}")
        self.method = method
        self.sent = sent
        self.response = response


def framed(target: Target, body: bytes, mcp_headers: Headers) -> Headers:
    """With what HTTP itself needs, and the user's own headers."""
    if target.url is None:
        return []
    due = [("Host", target.url.authority), *mcp_headers, ("Content-Length", str(len(body)))]
    return override(due, dict(target.headers))


class Client:
    def __init__(self, link: Link, revision: str, capabilities: Json | None = None) -> None:
        self.link = link
        self.capabilities = capabilities or {}
        self.era = revisions.ERAS[revision]
        self.conversation = Conversation()
        # The methods whose lists have had more than one page.
        self.paged_lists: set[str] = set()
        # The last number that a script has given to a request.
        self.last_scripted_id = 0
        self._offered = revision

    @property
    def revision(self) -> str:
        """The one that was offered, until a legacy server has chosen."""
        if self.era == "legacy" and self.conversation.revision:
            return self.conversation.revision
        return self._offered

    @property
    def session(self) -> str | None:
        return self.conversation.session_id

    def declared(self, *path: str) -> object:
        """What the server has at this path of its capabilities, or None."""
        return dig(self.conversation.server.capabilities.get(self.era), *path)

    def offers(self, method: str) -> bool:
        return self.declared(*LISTS[method].capability) not in (None, False)

    # Sending.

    def own_id(self) -> str:
        """An id for housekeeping, apart from the numbers that users and cases write."""
        return f"{OWN_ID_PREFIX}{next(self.link.ids)}"

    def build(
        self, method: str, params: Json | None = None, request_id: str | int | None = None
    ) -> Json:
        """With no id, a notification."""
        params = dict(params or {})
        if request_id is None:
            return messages.notification(method, params)

        if self.era == "modern":
            own_meta = params.get("_meta", {})
            params["_meta"] = {**own_meta, **envelope_for(self.revision, self.capabilities)}
        return messages.request(request_id, method, params)

    def headers_for(self, body: bytes) -> Headers:
        mirrored = self.conversation.server.mirrored
        mcp_headers = protocol_headers(body, self.revision, self.session, mirrored)
        return framed(self.link.target, body, mcp_headers)

    async def send(
        self, message: Json | list[Json] | bytes, changes: dict[str, str | None] | None = None
    ) -> Sent:
        """`changes` are to its HTTP headers."""
        body = message if isinstance(message, bytes) else dumps(message)
        return await self.link.send(Outgoing(body, override(self.headers_for(body), changes or {})))

    async def tell(self, message: Json, timeout: float = 10) -> Sent:
        """Send a notification or a response. Over HTTP, wait for its status, to keep the order."""
        sent = await self.send(message)
        if self.link.target.url:
            await sent.wait(timeout=timeout)
        return sent

    async def start_call(
        self, method: str, params: Json | None = None, request_id: str | None = None
    ) -> Sent:
        """Send a request of the inspector's own."""
        body = dumps(self.build(method, params, request_id or self.own_id()))
        return await self.link.send(Outgoing(body, self.headers_for(body), is_own=True))

    async def call(
        self, method: str, params: Json | None = None, timeout: float = 10
    ) -> tuple[Json | None, Sent]:
        request_id = self.own_id()
        sent = await self.start_call(method, params, request_id)
        await sent.wait_for_response(request_id, timeout)

        response = sent.response_to(request_id)
        self.conversation.learn(method, dig(response, "result"), sent.headers)
        return response, sent

    async def cancel(self, sent: Sent, reason: str | None = None) -> Sent | None:
        """Disconnect a modern HTTP request. For any other, send a notification and return it."""
        if self.era == "modern" and self.link.target.url:
            sent.hang_up()
            await sent.wait()
            return None

        sent.is_cancelled = True
        params = messages.present(requestId=dig(loads(sent.outgoing.body), "id"), reason=reason)
        return await self.tell(self.build(messages.CANCELLED, params))

    # Lists.

    async def list_all(
        self, method: str, timeout: float = 10, call: RequestFunction | None = None
    ) -> tuple[list[Json], str | None]:
        """The items of every page, and why the list stops short, if it does."""
        limits = self.link.target.limits
        items: list[Json] = []
        cursors: set[str] = set()
        params: Json = {}
        size = 0
        empty_pages = 0
        deadline = 0.0

        while True:
            response, sent = await (call or self.call)(method, params, timeout)
            page = dig(response, "result", LISTS[method].items_key)
            if not isinstance(page, list):
                return items, f"{method} {describe_outcome(sent)}"

            items += messages_in(page)
            size += sum(len(each.frame.data) for each in sent.responses)
            cursor = dig(response, "result", "nextCursor")
            if not isinstance(cursor, str):
                return items, None
            if cursor in cursors:
                return items, f"{method} returned the same nextCursor twice"

            empty_pages = 0 if page else empty_pages + 1
            if empty_pages > _MOST_EMPTY_PAGES:
                return items, f"{method} returned over {_MOST_EMPTY_PAGES} empty pages in a row"

            cursors.add(cursor)
            self.paged_lists.add(method)
            params = {"cursor": cursor}
            if len(cursors) <= _PAGES_WITH_OWN_TIMEOUT:
                deadline = trio.current_time() + timeout

            past = f"{method} goes on past refinspect's limit of"
            if len(cursors) >= limits.pages:
                return items, f"{past} {limits.pages:,} pages (--max-pages)"
            if size > limits.list_bytes:
                return items, f"{past} {limits.list_bytes:,} bytes (--max-list-bytes)"
            if trio.current_time() > deadline:
                return items, f"{past} {timeout:g} s for a long list (--timeout)"

    # The start and the end.

    async def handshake(self, timeout: float = 20) -> None:
        """Send `initialize` or `server/discover`, and adopt the revision the server chooses."""
        if self.era == "legacy":
            method = "initialize"
            params = initialize_params(self.revision, self.capabilities)
            response, sent = await self.call(method, params, timeout)
            is_agreed = dig(response, "result", "protocolVersion") in revisions.LEGACY
        else:
            method = "server/discover"
            response, sent = await self.call(method, {}, timeout)
            supported = dig(response, "result", "supportedVersions")
            is_agreed = isinstance(supported, list) and self.revision in supported

        if not is_agreed:
            sent.hang_up()
            if response and "result" in response:
                await self.end_session()
            raise HandshakeFailed(method, sent, response)
        if self.era == "legacy":
            await self.tell(self.build("notifications/initialized"), timeout)

    async def end_session(self) -> None:
        if self.session:
            sent = await self.link.send(Outgoing(b"", self.headers_for(b""), "DELETE"))
            await sent.wait(timeout=1)

    async def close(self) -> None:
        """End the session, even if the caller is cancelled, and release the link."""
        try:
            with trio.CancelScope(shield=True):
                await self.end_session()
        finally:
            self.link.released.set()


def describe_outcome(sent: Sent) -> str:
    if sent.ending == Ending.REFUSED:
        return f"got HTTP {sent.status}: {sent.why}"

    status = f" (HTTP {sent.status})" if sent.status else ""
    why = f": {sent.why}" if sent.why else ""

    if sent.status and _has_only_interim_messages(sent):
        return f"got no response before its stream ended{why}"
    if sent.frames and sent.ending != Ending.FLOOD:
        text = sent.frames[-1][: 2 * _LONGEST_QUOTED_FRAME].decode(errors="backslashreplace")
        return f"got {shorten(text, _LONGEST_QUOTED_FRAME)}{status}"

    return f"got no response{status}{why}"


def _has_only_interim_messages(sent: Sent) -> bool:
    """Progress, logs and questions come before a response, and do not stand for one."""
    arrived = sent.messages
    is_broken_off = sent.ending in (Ending.COMPLETE, Ending.CUT, Ending.UNREACHABLE)
    return is_broken_off and bool(arrived) and all("method" in message for message in arrived)

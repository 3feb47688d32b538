"""What a client listens to, beside the responses to its requests."""

from collections.abc import Awaitable, Callable

import trio

from inspector.client.client import Client
from inspector.client.sent import Outgoing, Sent
from inspector.system.failures import CallFailed
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.traffic.requests import override
from inspector.values.lenient import dig
from refserver.protocol import headers
from refserver.protocol.messages import Json

_CHANGING_LISTS = ("tools", "resources", "prompts")

# For a cancellation or a stream's head, neither of which is worth a long wait.
BRIEF_SECONDS = 1

# Sends a method with its params, and waits for the response.
Request = Callable[[str, Json], Awaitable[object]]


class Subscriptions:
    """A new session or a new process knows none of them, so `restore` opens each again.

    Args:
        client: Gives the current client, which a restart replaces.
        on_stream: Called with each new GET stream.
    """

    def __init__(
        self, client: Callable[[], Client], request: Request, on_stream: Callable[[Sent], None]
    ) -> None:
        self._client = client
        self._request = request
        self._on_stream = on_stream

        self._is_watching = False
        # By URI. A modern one has its `subscriptions/listen`.
        self._resources: dict[str, Sent | None] = {}
        self._stream: Sent | None = None

    @property
    def are_open(self) -> bool:
        return self._is_watching or bool(self._resources)

    async def watch(self, patience: float = 0) -> None:
        """Subscribe to list changes, and over HTTP to all that belongs to no request.

        It waits for up to `patience` seconds until the server has taken that in.
        """
        client = self._client()
        self._is_watching = True

        changing = [name for name in _CHANGING_LISTS if client.declared(name, "listChanged")]

        if client.era == "modern" and changing:
            sent = await self._listen({f"{name}ListChanged": True for name in changing})
            await sent.wait(lambda: sent.messages, patience)

        await self.open_stream()
        stream = self._stream
        if stream:
            await stream.wait(lambda: stream.status, patience)

    async def open_stream(self) -> None:
        """Over legacy HTTP, all that belongs to no request comes on one GET stream."""
        client = self._client()
        if client.era == "modern" or not client.link.target.url or self._stream:
            return

        changes = {"Accept": headers.SSE, "Content-Type": None, "Content-Length": None}
        request_headers = override(client.headers_for(b""), changes)
        sent = await client.link.send(Outgoing(b"", request_headers, "GET"))
        self._stream = sent
        self._on_stream(sent)
        await sent.wait(lambda: sent.status, BRIEF_SECONDS)

    async def subscribe(self, uri: str, timeout: float) -> None:
        """Its updates then come as notifications. Raises `CallFailed`."""
        client = self._client()
        if not client.declared("resources", "subscribe"):
            raise CallFailed("the server does not declare resources.subscribe")
        if client.era == "legacy":
            await self.open_stream()
            await self._request("resources/subscribe", {"uri": uri})
            self._resources[uri] = None
            return

        sent = await self._listen({"resourceSubscriptions": [uri]})
        self._resources[uri] = sent

        def accepted() -> list[Json]:
            acknowledgements = [
                each for each in sent.messages if each.get("method") == ACKNOWLEDGED
            ]
            return acknowledgements or [each.message for each in sent.responses]

        is_granted = False
        try:
            [first, *_] = await sent.wait(accepted, timeout) or [{}]
            granted = dig(first, "params", "notifications", "resourceSubscriptions")
            is_granted = isinstance(granted, list) and uri in granted
        finally:
            if not is_granted:
                with trio.move_on_after(BRIEF_SECONDS, shield=True):
                    await self.unsubscribe(uri)
        if not is_granted:
            raise CallFailed("the server has not accepted the subscription")

    async def unsubscribe(self, uri: str) -> None:
        client = self._client()
        sent = self._resources.pop(uri, None)
        if client.era == "legacy":
            await self._request("resources/unsubscribe", {"uri": uri})
        elif sent and not sent.responses:
            await client.cancel(sent)

    async def restore(self, request: Request) -> None:
        """`request` must not renew the session, since that is what calls this."""
        if self._stream:
            self._stream.hang_up()
            self._stream = None
            await self.open_stream()
        if self._is_watching:
            await self.watch()

        for uri in list(self._resources):
            if self._client().era == "legacy":
                await request("resources/subscribe", {"uri": uri})
            else:
                self._resources[uri] = await self._listen({"resourceSubscriptions": [uri]})

    async def _listen(self, wanted: Json) -> Sent:
        client = self._client()
        request = client.build("subscriptions/listen", {"notifications": wanted}, client.own_id())
        return await client.send(request)

"""What an application does with a server: a method for each thing, on one session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from inspector.checks import tools
from inspector.client.session import OnProgress, Session
from inspector.system.failures import CallFailed
from inspector.values.lenient import dig
from refserver.protocol.messages import Json, present
from refserver.protocol.revisions import Era

_SECONDS_TO_UNSUBSCRIBE = 1
_MOST_UNREAD_UPDATES = 1000


class McpClient:
    """Results are plain JSON values. A request that gets no result raises `CallFailed`.

    Several requests may run at once. Cancelling one, as with `trio.move_on_after`, cancels it at
    the server too.

    Attributes:
        notifications: All that the server has sent, oldest first.
    """

    def __init__(self, session: Session) -> None:
        self.notifications: list[Json] = []
        self._session = session
        self._watchers: dict[trio.MemorySendChannel[str], str] = {}
        session.on_notification = self._take

    @property
    def era(self) -> Era:
        return self._session.client.era

    @property
    def revision(self) -> str:
        return self._session.client.revision

    # Lists. Each has the items of all pages.

    async def list_tools(self) -> list[Json]:
        listed = await self._session.listed("tools/list")
        return [tool for tool in listed if not self._session.must_leave_out(tool)]

    async def list_resources(self) -> list[Json]:
        return await self._session.listed("resources/list")

    async def list_resource_templates(self) -> list[Json]:
        return await self._session.listed("resources/templates/list")

    async def list_prompts(self) -> list[Json]:
        return await self._session.listed("prompts/list")

    # Requests. Each gives the result after all questions, and after a task has ended.

    async def call_tool(
        self, name: str, arguments: Json | None = None, *, on_progress: OnProgress | None = None
    ) -> Json:
        """A tool's own error is a result, with `isError`."""
        params = {"name": name, "arguments": arguments or {}}
        result = await self._session.request("tools/call", params, on_progress=on_progress)

        tool = self._session.client.conversation.server.tools.get(name)
        schema = dig(tool, "outputSchema")
        if schema is not None and not result.get("isError"):
            misfit = tools.misfit(schema, result.get("structuredContent"), "structuredContent")
            if misfit:
                raise CallFailed(f"the result does not fit the tool's outputSchema: {misfit}")
        return result

    async def read_resource(self, uri: str) -> Json:
        return await self.request("resources/read", {"uri": uri})

    async def get_prompt(self, name: str, arguments: dict[str, str] | None = None) -> Json:
        return await self.request("prompts/get", present(name=name, arguments=arguments))

    async def complete(self, ref: Json, argument: str, value: str) -> Json:
        params = {"ref": ref, "argument": {"name": argument, "value": value}}
        return await self.request("completion/complete", params)

    async def request(self, method: str, params: Json | None = None) -> Json:
        return await self._session.request(method, params or {})

    # What the server sends by itself.

    async def ask_for_logs(self, level: str = "debug") -> None:
        """Log messages then come in `notifications`."""
        await self._session.ask_for_logs(level)

    async def watch_lists(self) -> None:
        """Changes of the lists then come in `notifications`."""
        await self._session.subscriptions.watch(self._session.timeout)

    @asynccontextmanager
    async def subscribe(self, uri: str) -> AsyncIterator[trio.MemoryReceiveChannel[str]]:
        """Gives a channel with the URI of each update, which may be that of a sub-resource."""
        sender, updates = trio.open_memory_channel[str](_MOST_UNREAD_UPDATES)
        is_first = uri not in self._watchers.values()
        self._watchers[sender] = uri

        is_subscribed = not is_first
        try:
            if is_first:
                await self._session.subscriptions.subscribe(uri, self._session.timeout)
                is_subscribed = True
            yield updates
        finally:
            del self._watchers[sender]
            if is_subscribed and uri not in self._watchers.values():
                with trio.move_on_after(_SECONDS_TO_UNSUBSCRIBE, shield=True), suppress(CallFailed):
                    await self._session.subscriptions.unsubscribe(uri)

    def _take(self, notification: Json) -> None:
        self.notifications.append(notification)
        if notification["method"] != "notifications/resources/updated":
            return

        updated = str(dig(notification, "params", "uri"))
        for sender, uri in self._watchers.items():
            if updated == uri or updated.startswith(uri.removesuffix("/") + "/"):
                with suppress(trio.WouldBlock):
                    sender.send_nowait(updated)

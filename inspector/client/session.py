"""A full client: it answers the server's questions, and follows rounds and tasks."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from inspector.client import answering, responses, skills
from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import Contact
from inspector.client.questions import Answer, Questions
from inspector.client.sent import Outgoing, Sent
from inspector.system.failures import CallFailed, NotSignedIn, SamplingDeclined
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.traffic.requests import override, with_arguments
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol import envelope, header_marks, headers, messages, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_LISTS_IN_A_RESULT = ("content", "contents", "messages")
_CHANGING_LISTS = ("tools", "resources", "prompts")
_MOST_ROUNDS = 50
_MOST_TIMEOUTS = 60

_USUAL_POLL_SECONDS = 0.5
_SHORTEST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 60
# For a cancellation or a stream's head, neither of which is worth a long wait.
_BRIEF_SECONDS = 1


async def _decline(question: Json) -> Json:
    return {"action": "cancel"}


class Session:
    """`timeout` is seconds of silence. Progress or an open question renews it, up to 60 times."""

    client: Client

    def __init__(self, nursery: trio.Nursery, contact: Contact, timeout: float) -> None:
        self.timeout = timeout
        self.answer: Answer = _decline
        # Called with each notification, and with each task state as a notification.
        self.on_notification: Callable[[Json], None] = lambda notification: None

        self._nursery = nursery
        self._contact = contact
        self._questions = Questions(contact.capabilities, lambda question: self.answer(question))
        self._renewing = trio.Lock()
        self._is_watching = False
        self._log_level: str | None = None

        self._tokens = itertools.count(1)
        self._latest_token = ""
        # How many progress reports each running request has had, by its token.
        self._progress: dict[str, int] = {}
        # The modern subscriptions to resources, by URI.
        self._subscriptions: dict[str, Sent] = {}
        # The entries of skills, as they were last listed.
        self._skills: list[Json] = []

    async def open(self) -> None:
        """Raises `Unreachable`. If it does not, `close` must be called."""

        def listen(client: Client) -> None:
            client.link.on_entry = partial(self._take, client)

        self.client = await self._contact.open(self._nursery, listen)
        # After Ctrl-C it has yet to carry a call's cancellation, and the end of the session.
        self.client.link.holding.shield = True

    async def close(self) -> None:
        await self.client.close()

    # What the server offers.

    async def listed(self, method: str) -> list[Json]:
        """The items of every page. Templates are optional beside resources."""
        if not self.client.offers(method):
            return []

        items, why = await self.client.list_all(method, self.timeout, self._exchange)
        if method == "skills/list":
            self._skills = items
        if why and (items or method != "resources/templates/list"):
            raise CallFailed(self._contact.target.masked(why), items=items)
        return items

    def must_leave_out(self, tool: Json) -> str | None:
        """Why a modern HTTP client may not use this tool: invalid `x-mcp-header` marks."""
        try:
            if self.client.era == "modern" and self.client.link.target.url:
                header_marks.mirrored_arguments(tool.get("inputSchema", {}))
        except ValueError as error:
            return str(error)
        return None

    @property
    def completes(self) -> bool:
        declared_since = revisions.FIELDS_SINCE["capabilities"]["completions"]
        is_declared = self.client.declared("completions") is not None
        return is_declared or self.client.revision < declared_since

    async def ask_for_logs(self, level: str) -> None:
        if self.client.declared("logging") is None:
            return

        self._log_level = level
        if self.client.era == "legacy":
            await self._exchange("logging/setLevel", {"level": level}, self.timeout)

    # Subscriptions.

    async def watch(self) -> None:
        """Subscribe to list changes, and over HTTP to all that belongs to no request."""
        client = self.client
        self._is_watching = True

        changing = [name for name in _CHANGING_LISTS if client.declared(name, "listChanged")]

        if client.era == "modern" and changing:
            await self._listen({f"{name}ListChanged": True for name in changing})
        elif client.era == "legacy" and client.link.target.url:
            changes = {"Accept": headers.SSE, "Content-Type": None, "Content-Length": None}
            request_headers = override(client.headers_for(b""), changes)
            sent = await client.link.send(Outgoing(b"", request_headers, "GET"))
            await sent.wait(lambda: sent.status, _BRIEF_SECONDS)

    async def subscribe(self, uri: str) -> None:
        """Its updates then go to `on_notification`. Raises `CallFailed`."""
        if not self.client.declared("resources", "subscribe"):
            raise CallFailed("the server does not declare resources.subscribe")
        if self.client.era == "legacy":
            await self.once("resources/subscribe", {"uri": uri})
            return

        sent = await self._listen({"resourceSubscriptions": [uri]})
        self._subscriptions[uri] = sent

        def accepted() -> list[Json]:
            acknowledgements = [
                each for each in sent.messages if each.get("method") == ACKNOWLEDGED
            ]
            return acknowledgements or [each.message for each in sent.responses]

        found = await sent.wait(accepted, self.timeout)
        granted = (
            dig(found[0], "params", "notifications", "resourceSubscriptions") if found else None
        )
        if not isinstance(granted, list) or uri not in granted:
            await self.unsubscribe(uri)
            raise CallFailed("the server has not accepted the subscription")

    async def unsubscribe(self, uri: str) -> None:
        if self.client.era == "legacy":
            await self.once("resources/unsubscribe", {"uri": uri})
        elif uri in self._subscriptions:
            await self.client.cancel(self._subscriptions.pop(uri))

    async def _listen(self, wanted: Json) -> Sent:
        params = {"notifications": wanted}
        request = self.client.build("subscriptions/listen", params, self.client.own_id())
        return await self.client.send(request)

    # Requests.

    async def request(
        self, method: str, params: Json, typed: bytes | None = None, timeout: float | None = None
    ) -> Json:
        """The result after all rounds or polls. `typed` is JSON arguments to send unchanged.

        Cancelling it cancels the request, or its task. Raises `CallFailed`.
        """
        if method == "tools/call":
            params = self._for_the_tool(params)

        is_modern = self.client.era == "modern"

        for _ in range(_MOST_ROUNDS):
            sent_params = {**params, "_meta": self._new_meta()}
            result = await self.once(method, sent_params, typed, timeout)
            kind = result.get("resultType", "complete") if is_modern else "complete"

            if kind == "task":
                return await self._follow(result)
            if "task" in params and isinstance(result.get("task"), dict):
                return await self._follow(result["task"])

            _check_lists(method, result)
            if kind == "complete" and method == "resources/read":
                get_skill = partial(self.once, "skills/get")
                await skills.verify(self._skills, str(params.get("uri")), result, get_skill)
            if kind == "complete":
                return result
            if kind != "input_required":
                raise CallFailed(f"the resultType {quote(kind)} is unknown")
            params = await self._next_round(params, result)

        raise CallFailed(f"the server still asks for input after {_MOST_ROUNDS} rounds")

    def _for_the_tool(self, params: Json) -> Json:
        tool = self.client.conversation.server.tools.get(str(params.get("name")))

        why_not = self.must_leave_out(tool) if tool else None
        if why_not:
            raise CallFailed(f"a client must not call this tool over HTTP: {why_not}")

        needs_a_task = dig(tool, "execution", "taskSupport") == "required"
        return {**params, "task": {}} if needs_a_task and self.client.era == "legacy" else params

    def _new_meta(self) -> Json:
        self._latest_token = f"progress-{next(self._tokens)}"
        meta = {"progressToken": self._latest_token}
        if self.client.era == "modern" and self._log_level:
            meta[envelope.LOG_LEVEL] = self._log_level
        return meta

    async def _next_round(self, params: Json, result: Json) -> Json:
        questions = answering.questions_in(result)
        if not questions and result.get("requestState") is None:
            raise CallFailed("input_required has neither inputRequests nor requestState")
        return answering.next_round(params, result, await self._questions.answers_to(questions))

    async def once(
        self, method: str, params: Json, typed: bytes | None = None, timeout: float | None = None
    ) -> Json:
        """One request's result. Raises `CallFailed`."""
        response, sent = await self._exchange(method, params, timeout or self.timeout, typed)
        try:
            return await responses.result_of(method, response, sent, self.client.link, self.timeout)
        except CallFailed as failure:
            raise CallFailed(self._contact.target.masked(str(failure)), failure.error) from None

    async def _exchange(
        self, method: str, params: Json, timeout: float, typed: bytes | None = None
    ) -> tuple[Json | None, Sent]:
        session = self.client.session
        response, sent = await self._send_and_wait(method, params, timeout, typed)

        # The session has expired, and the request did not run.
        if sent.status == 404 and session:
            async with self._renewing:
                if self.client.session == session:
                    await self._renew()
            response, sent = await self._send_and_wait(method, params, timeout, typed)

        if sent.ending == Ending.REFUSED:
            raise NotSignedIn(sent.why)
        self.client.conversation.learn(method, dig(response, "result"))
        return response, sent

    async def _renew(self) -> None:
        conversation = self.client.conversation
        expired = conversation.session_id
        conversation.session_id = None

        try:
            await self.client.handshake(self.timeout)
        except HandshakeFailed as failure:
            conversation.session_id = expired
            raise CallFailed(f"the session has expired, and {failure}") from None
        if self._is_watching:
            await self.watch()

    async def _send_and_wait(
        self, method: str, params: Json, timeout: float, typed: bytes | None
    ) -> tuple[Json | None, Sent]:
        client = self.client
        request_id = client.own_id()

        request = client.build(method, params, request_id)
        body = with_arguments(request, typed) if typed else dumps(request)

        token = str(dig(params, "_meta", "progressToken") or request_id)
        self._progress[token] = 0
        sent = await client.send(body)
        response = None
        try:
            response = await self._wait_while_active(sent, request_id, token, timeout)
        finally:
            del self._progress[token]
            if not response and not sent.ending:
                with trio.move_on_after(_BRIEF_SECONDS, shield=True):
                    await client.cancel(sent, "given up")
        return response, sent

    async def _wait_while_active(
        self, sent: Sent, request_id: str, token: str, timeout: float
    ) -> Json | None:
        def activity() -> tuple[int, int]:
            return self._progress[token], self._questions.answered

        for _ in range(_MOST_TIMEOUTS):
            before = activity()
            await sent.wait_for_response(request_id, timeout)

            is_active = activity() != before or self._questions.are_open
            if sent.apparent_response_to(request_id) or sent.ending or not is_active:
                break
        return responses.response_in(sent, request_id)

    # Tasks.

    async def _follow(self, task: Json) -> Json:
        about = {"taskId": task.get("taskId")}
        answered: set[str] = set()
        try:
            while True:
                self.on_notification(messages.notification("notifications/tasks", task))
                result = await self._act_on(task, about, answered)
                if result is not None:
                    return result

                await trio.sleep(_seconds_until_poll(task))
                task = await self.once("tasks/get", about)
        except (trio.Cancelled, SamplingDeclined):
            with trio.move_on_after(_BRIEF_SECONDS, shield=True), suppress(CallFailed):
                await self.once("tasks/cancel", about)
            raise

    async def _act_on(self, task: Json, about: Json, answered: set[str]) -> Json | None:
        """Returns the task's result, or None if it is to be polled again."""
        status = task.get("status")
        asked = task.get("inputRequests")

        if status == "input_required" and isinstance(asked, dict):
            new = {key: question for key, question in asked.items() if key not in answered}
            if new:
                answers = await self._questions.answers_to(new)
                await self.once("tasks/update", {**about, "inputResponses": answers})
                answered.update(new)
            return None

        if self.client.era == "legacy":
            return None if status == "working" else await self.once("tasks/result", about)
        if status == "completed" and isinstance(task.get("result"), dict):
            return dict(task["result"])
        if status in ("working", "input_required") or task.get("resultType") == "task":
            return None

        why = dig(task, "error", "message") or task.get("statusMessage")
        ended = f"the task ended with the status {quote(status)}"
        raise CallFailed(f"{ended}: {why}" if why else ended)

    # What the server sends by itself.

    def is_about_an_earlier_call(self, notification: Json) -> bool:
        """A server may go on reporting the progress of a call that was cancelled."""
        token = dig(notification, "params", "progressToken")
        return token is not None and token != self._latest_token

    def _take(self, client: Client, entry: Entry) -> None:
        for message in entry.message.objects:
            if is_request(message) and messages.is_id(message["id"]):
                self._nursery.start_soon(self._questions.respond, client, message)
            elif isinstance(message.get("method"), str):
                self._take_notification(message)

    def _take_notification(self, notification: Json) -> None:
        token = str(dig(notification, "params", "progressToken"))
        if token in self._progress:
            self._progress[token] += 1
        if notification["method"] == messages.CANCELLED:
            self._questions.withdraw(dig(notification, "params", "requestId"))
        self.on_notification(notification)


def _check_lists(method: str, result: Json) -> None:
    for key in _LISTS_IN_A_RESULT:
        if not isinstance(result.get(key, []), list):
            raise CallFailed(
                f"the response to {method} is invalid: its {key} is {quote(result[key])}"
            )


def _seconds_until_poll(task: Json) -> float:
    milliseconds = task.get("pollIntervalMs", task.get("pollInterval"))
    if not isinstance(milliseconds, int | float):
        return _USUAL_POLL_SECONDS
    return max(_SHORTEST_POLL_SECONDS, min(milliseconds, _LONGEST_POLL_SECONDS * 1000) / 1000)


@asynccontextmanager
async def open_session(contact: Contact, timeout: float) -> AsyncIterator[Session]:
    async with trio.open_nursery() as nursery:
        session = Session(nursery, contact, timeout)
        await session.open()
        try:
            yield session
        finally:
            await session.close()
            nursery.cancel_scope.cancel()

"""A full client: it answers the server's questions, and follows rounds and tasks."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import trio

from inspector.client.client import LISTS, Client, HandshakeFailed, describe_outcome
from inspector.client.contact import Contact
from inspector.client.diagnosis import stderr_of
from inspector.client.sent import Outgoing, Sent
from inspector.wire.lenient import dig, dumps, is_request, loads, messages_in
from inspector.wire.pairing import Relation
from inspector.wire.requests import override
from refserver.protocol import (
    codec,
    envelope,
    header_marks,
    headers,
    json_limits,
    messages,
    revisions,
)
from refserver.protocol.errors import MESSAGES, Problem
from refserver.protocol.messages import Json, is_response
from refserver.protocol.observed import ALL_CLASSES, ObservedProblem
from refserver.protocol.text import quote, shorten

_QUESTIONS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
_LISTS_IN_A_RESULT = ("content", "contents", "messages")
_MOST_ROUNDS, _MOST_TIMEOUTS = 50, 60
_POLL_SECONDS = 0.5


class CallFailed(Exception):
    """There is no result. `error` is the server's, if it sent one."""

    def __init__(self, why: str, error: Json | None = None) -> None:
        super().__init__(why)
        self.error = error


class NotSignedIn(CallFailed):
    """The request needed a sign-in, and that has failed."""


async def _decline(question: Json) -> Json:
    return {"action": "cancel"}


class Session:
    """`timeout` is seconds of silence. Progress or an open question renews it, up to 60 times."""

    client: Client

    def __init__(self, nursery: trio.Nursery, contact: Contact, timeout: float) -> None:
        self._nursery, self._contact, self.timeout = nursery, contact, timeout
        # Gives the result for a question of the server's. It is cancelled when the question lapses.
        self.answer: Callable[[Json], Awaitable[Json]] = _decline
        # Called with each notification, and with each task state as a notification.
        self.on_notification: Callable[[Json], None] = lambda notification: None
        self._questions: dict[str, trio.CancelScope] = {}
        # Counts the responses sent to the server, and the progress reports for each token.
        self._responses_sent, self._progress = 0, dict[str, int]()
        self._is_watching = False
        self._tokens = itertools.count(1)
        self._log_level: str | None = None
        self._renewing = trio.Lock()

    async def open(self) -> None:
        """Raises `Unreachable`."""

        def listen(client: Client) -> None:
            client.link.on_frame = partial(self._take, client)

        self.client = await self._contact.open(self._nursery, listen)

    async def close(self) -> None:
        with trio.CancelScope(shield=True):
            await self.client.end_session()
        self.client.link.released.set()

    async def listed(self, method: str) -> list[Json]:
        """The items of every page. Templates are optional beside resources."""
        if not self.client.offers(method):
            return []
        items, why = await self.client.list_all(method, self.timeout, self._exchange)
        if why and (items or method != "resources/templates/list"):
            raise CallFailed(why)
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
        declared = dig(
            self.client.conversation.server.capabilities.get(self.client.era), "completions"
        )
        return (
            declared is not None
            or self.client.revision < revisions.FIELDS_SINCE["capabilities"]["completions"]
        )

    async def ask_for_logs(self, level: str) -> None:
        if (
            dig(self.client.conversation.server.capabilities.get(self.client.era), "logging")
            is not None
        ):
            self._log_level = level
            if self.client.era == "legacy":
                await self._exchange("logging/setLevel", {"level": level}, self.timeout)

    async def watch(self) -> None:
        """Subscribe to list changes, and over HTTP to all that belongs to no request."""
        client, self._is_watching = self.client, True
        declared = client.conversation.server.capabilities.get(client.era)
        changing = {
            f"{kind}ListChanged": True
            for _, kind in LISTS.values()
            if dig(declared, kind, "listChanged")
        }
        if client.era == "modern" and changing:
            await client.send(
                client.build("subscriptions/listen", {"notifications": changing}, client.own_id())
            )
        elif client.era == "legacy" and client.link.target.url:
            changes = {"Accept": headers.SSE, "Content-Type": None, "Content-Length": None}
            sent = await client.link.send(
                Outgoing(b"", override(client.headers_for(b""), changes), "GET")
            )
            await sent.wait(lambda: sent.status, 1)

    async def request(
        self, method: str, params: Json, typed: bytes | None = None, timeout: float | None = None
    ) -> Json:
        """The result after all rounds or polls. `typed` is JSON arguments to send unchanged.

        Cancelling it cancels the request, or its task.
        """
        is_modern, tool = (
            self.client.era == "modern",
            self.client.conversation.server.tools.get(str(params.get("name"))),
        )
        if (
            method == "tools/call"
            and not is_modern
            and dig(tool, "execution", "taskSupport") == "required"
        ):
            params = {**params, "task": {}}
        if method == "tools/call" and tool and (why := self.must_leave_out(tool)):
            raise CallFailed(f"a client must not call this tool over HTTP: {why}")
        more: Json = {}
        for _ in range(_MOST_ROUNDS):
            meta = {"progressToken": f"progress-{next(self._tokens)}"}
            meta |= {envelope.LOG_LEVEL: self._log_level} if is_modern and self._log_level else {}
            result = await self.once(method, {**params, **more, "_meta": meta}, typed, timeout)
            kind = result.get("resultType", "complete") if is_modern else "complete"
            if kind == "task" or ("task" in params and isinstance(result.get("task"), dict)):
                return await self._follow(result if is_modern else result["task"])
            if wrong := next(
                (key for key in _LISTS_IN_A_RESULT if not isinstance(result.get(key, []), list)),
                None,
            ):
                raise CallFailed(
                    f"the response to {method} is invalid: its {wrong} is {quote(result[wrong])}"
                )
            if kind == "complete":
                return result
            if kind != "input_required":
                raise CallFailed(f"the resultType {quote(kind)} is unknown")
            more = messages.present(
                inputResponses=await self._answers(result) or None,
                requestState=result.get("requestState"),
            )
            if not more:
                raise CallFailed("input_required has neither inputRequests nor requestState")
        raise CallFailed(f"the server still asks for input after {_MOST_ROUNDS} rounds")

    async def once(
        self, method: str, params: Json, typed: bytes | None = None, timeout: float | None = None
    ) -> Json:
        """One request's result."""
        response, sent = await self._exchange(method, params, timeout or self.timeout, typed)
        if response is None:
            said = stderr_of(self.client.link, 2) if sent.ending == "exit" else ""
            raise CallFailed(f"{method} {self._why_none(sent)}" + (said and f"; stderr: {said}"))
        try:
            codec.decode(_frame_of(response, sent), json_limits.DEEPEST)
            parsed = messages.read_response({**response, "id": 0})
            if not is_response(response) or not isinstance(
                dig(parsed.result, "_meta"), dict | None
            ):
                raise ObservedProblem(
                    "invalid-reply",
                    "its _meta is not an object" if parsed.result else "it has no result",
                )
        except Problem as problem:
            raise CallFailed(f"the response to {method} is invalid: {problem.detail}") from None
        if parsed.error:
            raise CallFailed(
                f"error {parsed.error['code']}: {shorten(parsed.error['message'], 2000)}",
                parsed.error,
            )
        return parsed.result or {}

    def _why_none(self, sent: Sent) -> str:
        if sent.ending is None:
            return f"got no response for {self.timeout:g} s"
        return (
            describe_outcome(sent) if sent.status else f"got no response: {sent.why or sent.ending}"
        )

    async def _exchange(
        self, method: str, params: Json, timeout: float, typed: bytes | None = None
    ) -> tuple[Json | None, Sent]:
        session = self.client.session
        response, sent = await self._send_and_wait(method, params, timeout, typed)
        if sent.status == 404 and session:  # it has expired, and the request did not run
            async with self._renewing:
                if self.client.session == session:
                    await self._renew()
            response, sent = await self._send_and_wait(method, params, timeout, typed)
        if sent.ending == "refused":
            raise NotSignedIn(sent.why)
        self.client.conversation.learn(method, dig(response, "result"))
        return response, sent

    async def _renew(self) -> None:
        known = self.client.conversation
        expired, known.session_id = known.session_id, None
        try:
            await self.client.handshake(self.timeout)
        except HandshakeFailed as failure:
            known.session_id = expired
            raise CallFailed(f"the session has expired, and {failure}") from None
        if self._is_watching:
            await self.watch()

    async def _send_and_wait(
        self, method: str, params: Json, timeout: float, typed: bytes | None
    ) -> tuple[Json | None, Sent]:
        client = self.client
        body = dumps(
            client.build(
                method,
                {**params, "arguments": None} if typed else params,
                number := client.own_id(),
            )
        )
        sent = await client.send(
            body.replace(b'"arguments":null', b'"arguments":' + typed, 1) if typed else body
        )
        response, token = None, str(dig(params, "_meta", "progressToken") or number)
        self._progress[token] = 0
        try:
            for _ in range(_MOST_TIMEOUTS):
                signs = self._progress[token], self._responses_sent
                await sent.wait_for_response(number, timeout)
                response = _response_in(sent, number)
                if (
                    response
                    or sent.ending
                    or (
                        signs == (self._progress[token], self._responses_sent)
                        and not self._questions
                    )
                ):
                    break
        finally:
            del self._progress[token]
            if not response and not sent.ending:
                with trio.move_on_after(1, shield=True):
                    await client.cancel(sent, "given up")
        return response, sent

    async def _answers(self, result: Json) -> Json:
        asked = result.get("inputRequests")
        questions = asked.items() if isinstance(asked, dict) else ()
        if unknown := [question for _, question in questions if not self._can_answer(question)]:
            raise CallFailed(
                f"the server asks for {quote(dig(unknown[0], 'method'))}, "
                "which this client has not declared"
            )
        return {key: await self.answer(question) for key, question in questions}

    def _can_answer(self, question: Any) -> bool:
        return _QUESTIONS.get(str(dig(question, "method"))) in self._contact.capabilities

    async def _follow(self, task: Json) -> Json:
        about, is_modern, answered = (
            {"taskId": task.get("taskId")},
            self.client.era == "modern",
            set[str](),
        )
        try:
            while True:
                self.on_notification(messages.notification("notifications/tasks", task))
                if (status := task.get("status")) == "input_required" and isinstance(
                    asked := task.get("inputRequests"), dict
                ):
                    if new := {
                        key: question for key, question in asked.items() if key not in answered
                    }:
                        answers = await self._answers({"inputRequests": new})
                        await self.once("tasks/update", {**about, "inputResponses": answers})
                        answered |= set(new)
                elif status != "working" and not is_modern:
                    return await self.once("tasks/result", about)
                elif status == "completed" and isinstance(result := task.get("result"), dict):
                    return result
                elif (
                    status not in ("working", "input_required") and task.get("resultType") != "task"
                ):
                    why = dig(task, "error", "message") or task.get("statusMessage")
                    raise CallFailed(
                        f"the task ended with the status {quote(status)}"
                        + (f": {why}" if why else "")
                    )
                pause = task.get("pollIntervalMs" if is_modern else "pollInterval")
                await trio.sleep(
                    min(60, max(0.05, pause / 1000))
                    if isinstance(pause, int | float)
                    else _POLL_SECONDS
                )
                task = await self.once("tasks/get", about)
        except trio.Cancelled:
            with trio.move_on_after(1, shield=True), suppress(CallFailed):
                await self.once("tasks/cancel", about)
            raise

    def _take(self, client: Client, frame: bytes) -> None:
        for message in messages_in(loads(frame)):
            method = message.get("method")
            if is_request(message) and messages.is_id(message["id"]):
                self._nursery.start_soon(self._respond, client, message)
            elif isinstance(method, str):
                if (token := str(dig(message, "params", "progressToken"))) in self._progress:
                    self._progress[token] += 1
                if method == messages.CANCELLED and (
                    scope := self._questions.get(repr(dig(message, "params", "requestId")))
                ):
                    scope.cancel()
                self.on_notification(message)

    async def _respond(self, client: Client, question: Json) -> None:
        code = ALL_CLASSES["method-not-found"].code_in("legacy") or 0
        outcome: Json = (
            {"result": {}}
            if question["method"] == "ping"
            else {"error": {"code": code, "message": MESSAGES[code]}}
        )
        if self._can_answer(question):
            with trio.CancelScope() as self._questions[repr(question["id"])]:
                outcome = {"result": await self.answer(question)}
            self._responses_sent += 1
            if (
                scope := self._questions.pop(repr(question["id"]), None)
            ) and scope.cancelled_caught:
                return
        if client.era == "legacy":  # a modern server sends no requests, and takes no responses
            await client.tell({"jsonrpc": "2.0", "id": question["id"], **outcome})


def _response_in(sent: Sent, request_id: str) -> Json | None:
    """The response, even a malformed one. Over HTTP, an error with no id counts too."""
    paired = sent.apparent_response_to(request_id)
    if paired is None:
        return None

    is_error_without_id = "error" in paired.message and paired.message.get("id") is None
    if paired.relation is Relation.RESPONSE or is_error_without_id:
        return paired.message
    return None


def _frame_of(response: Json, sent: Sent) -> bytes:
    return next(each.frame for each in sent.responses if each.message is response)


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

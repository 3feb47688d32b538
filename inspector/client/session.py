"""A full client: it answers the server's questions, and follows rounds and tasks."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import trio

from inspector.client import answering, responses, skills
from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import Contact
from inspector.client.questions import Answer, Questions
from inspector.client.sent import Sent
from inspector.client.subscriptions import BRIEF_SECONDS, Subscriptions
from inspector.client.tasks import TaskFollower
from inspector.system.failures import CallFailed, NotSignedIn, Unreachable
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.requests import with_arguments
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol import envelope, header_marks, messages, revisions
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_LISTS_IN_A_RESULT = ("content", "contents", "messages")
_MOST_ROUNDS = 50
_MOST_TIMEOUTS = 60
# A server may die or end its session each time that it is subscribed to.
_MOST_IDLE_RENEWALS = 10

_HEADER_MISMATCH = CLASSES["header-mismatch"].code_in("modern")


# Gets the params of each progress notification for one request.
OnProgress = Callable[[Json], None]


@dataclass
class _Progress:
    listener: OnProgress | None
    reports: int = 0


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
        # Whether to start a modern stdio server again, if it has ended.
        self.restarts = False
        self.subscriptions = Subscriptions(
            client=lambda: self.client,
            request=self.once,
            on_stream=lambda stream: nursery.start_soon(self._renew_after_stream, stream),
        )

        self._nursery = nursery
        self._contact = contact
        self._questions = Questions(contact.capabilities, lambda question: self.answer(question))
        self._renewing = trio.Lock()
        self._idle_renewals = 0
        self._is_closed = False
        self._log_level: str | None = None

        self._tokens = itertools.count(1)
        self._latest_token = ""
        # For each running request, by its token.
        self._progress: dict[str, _Progress] = {}
        # The entries of skills, as they were last listed.
        self._skills: list[Json] = []

    async def open(self) -> None:
        """Raises `Unreachable`. If it does not, `close` must be called."""

        def listen(client: Client) -> None:
            client.link.on_entry = partial(self._take, client)

        self.client = await self._contact.open(self._nursery, listen)
        # After Ctrl-C it has yet to carry a call's cancellation, and the end of the session.
        self.client.link.holding.shield = True
        self._nursery.start_soon(self._restart_after_exit)

    async def close(self) -> None:
        self._is_closed = True
        await self.client.close()

    # What the server offers.

    async def listed(self, method: str) -> list[Json]:
        """The items of every page. Templates are optional beside resources."""
        if not self.client.offers(method):
            return []

        session = self.client.session
        items, why = await self.client.list_all(method, self.timeout, self._exchange)
        if why and self.client.session != session:
            # A cursor means nothing in the new session, so the list starts again.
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

    # Requests.

    async def request(
        self,
        method: str,
        params: Json,
        typed: bytes | None = None,
        timeout: float | None = None,
        on_progress: OnProgress | None = None,
    ) -> Json:
        """The result after all rounds or polls. `typed` is JSON arguments to send unchanged.

        Cancelling it cancels the request, or its task. Raises `CallFailed`.
        """
        if method == "tools/call":
            params = self._for_the_tool(params)

        is_modern = self.client.era == "modern"

        for _ in range(_MOST_ROUNDS):
            result = await self._one_round(method, params, typed, timeout, on_progress)
            kind = result.get("resultType", "complete") if is_modern else "complete"

            if kind == "task" and method == "tools/call":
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

    async def _one_round(
        self,
        method: str,
        params: Json,
        typed: bytes | None,
        timeout: float | None,
        on_progress: OnProgress | None,
    ) -> Json:
        meta = self._new_meta()
        token = meta["progressToken"]
        send = partial(self.once, method, {**params, "_meta": meta}, typed, timeout)

        self._progress[token] = _Progress(on_progress)
        try:
            return await send()
        except CallFailed as failure:
            if method != "tools/call" or dig(failure.error, "code") != _HEADER_MISMATCH:
                raise
            # The tool may have other x-mcp-header marks than when it was listed.
            await self.listed("tools/list")
            return await send()
        finally:
            del self._progress[token]

    async def _follow(self, task: Json) -> Json:
        follower = TaskFollower(self.client.era, self.once, self._questions, self.on_notification)
        return await follower.follow(task)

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
        if self.restarts and self.client.link.exit and self.client.era == "modern":
            await self._restart()

        session = self.client.session
        response, sent = await self._send_and_wait(method, params, timeout, typed)

        # The session has expired, and the request did not run.
        if sent.status == 404 and session:
            await self._renew(session)
            if "cursor" not in params:
                response, sent = await self._send_and_wait(method, params, timeout, typed)

        if sent.ending == Ending.REFUSED:
            raise NotSignedIn(sent.why)
        self.client.conversation.learn(method, dig(response, "result"))
        return response, sent

    async def _send_and_wait(
        self, method: str, params: Json, timeout: float, typed: bytes | None
    ) -> tuple[Json | None, Sent]:
        client = self.client
        request_id = client.own_id()

        request = client.build(method, params, request_id)
        body = with_arguments(request, typed) if typed else dumps(request)

        token = str(dig(params, "_meta", "progressToken"))
        progress = self._progress.get(token, _Progress(None))
        sent = await client.send(body)
        response = None
        try:
            response = await self._wait_while_active(sent, request_id, progress, timeout)
        finally:
            if not response and not sent.ending:
                with trio.move_on_after(BRIEF_SECONDS, shield=True):
                    await client.cancel(sent, "given up")
        return response, sent

    async def _wait_while_active(
        self, sent: Sent, request_id: str, progress: _Progress, timeout: float
    ) -> Json | None:
        def activity() -> tuple[int, int]:
            return progress.reports, self._questions.answered

        for _ in range(_MOST_TIMEOUTS):
            before = activity()
            await sent.wait_for_response(request_id, timeout)

            is_active = activity() != before or self._questions.are_open
            if sent.apparent_response_to(request_id) or sent.ending or not is_active:
                break
        return responses.response_in(sent, request_id)

    # A new process, or a new session.

    async def _restart(self) -> None:
        async with self._renewing:
            if not self.client.link.exit:
                return  # another request has done it

            await self.client.close()
            await self.open()
            await self._restore()

    async def _renew(self, expired: object) -> None:
        async with self._renewing:
            if self.client.session != expired:
                return  # another request has done it

            conversation = self.client.conversation
            expired_id = conversation.session_id
            conversation.session_id = None

            try:
                await self.client.handshake(self.timeout)
            except HandshakeFailed as failure:
                conversation.session_id = expired_id
                raise CallFailed(f"the session has expired, and {failure}") from None
            await self._restore()

    async def _restore(self) -> None:
        """Tell the server again what it has forgotten."""
        request = partial(self._send_and_wait, timeout=self.timeout, typed=None)
        if self._log_level and self.client.era == "legacy":
            await request("logging/setLevel", {"level": self._log_level})
        await self.subscriptions.restore(request)

    # An application that only listens sends no request that would show the loss. If these two
    # fail, its next request tries again.

    async def _restart_after_exit(self) -> None:
        await self.client.link.is_over.wait()
        if self.restarts and self.client.era == "modern" and self._may_renew_while_idle():
            with suppress(CallFailed, Unreachable):
                await self._restart()

    async def _renew_after_stream(self, stream: Sent) -> None:
        session = self.client.session
        await stream.wait()
        if stream.resumption_status == 404 and session and self._may_renew_while_idle():
            with suppress(CallFailed, Unreachable):
                await self._renew(session)

    def _may_renew_while_idle(self) -> bool:
        if self._is_closed or not self.subscriptions.are_open:
            return False

        self._idle_renewals += 1
        return self._idle_renewals <= _MOST_IDLE_RENEWALS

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
        progress = self._progress.get(str(dig(notification, "params", "progressToken")))
        if progress:
            progress.reports += 1
        if progress and progress.listener:
            progress.listener(notification["params"])

        if notification["method"] == messages.CANCELLED:
            self._questions.withdraw(dig(notification, "params", "requestId"))
        self.on_notification(notification)


def _check_lists(method: str, result: Json) -> None:
    for key in _LISTS_IN_A_RESULT:
        if not isinstance(result.get(key, []), list):
            raise CallFailed(
                f"the response to {method} is invalid: its {key} is {quote(result[key])}"
            )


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

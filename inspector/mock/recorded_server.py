"""Plays the server of a capture, for any client. docs/serving.md says how requests are matched."""

import itertools
import math
import secrets
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import trio

from inspector.capture.recording import Part, RecordedCall, Recording, Reply, era_of, frame_at
from inspector.mock.incoming import ENDPOINT, Incoming, Response, Writing
from inspector.mock.lookup import Lookup
from inspector.mock.renaming import Renaming
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.message import Message
from inspector.values.lenient import dig, id_key, is_request, loads, messages_in
from inspector.values.recent import Recent
from refserver.protocol import envelope, headers
from refserver.protocol.errors import CLASSES
from refserver.protocol.headers import Headers
from refserver.protocol.messages import CANCELLED, is_response

# Two frames of one call keep their recorded distance, up to this. Some clients lose a progress
# notification that arrives together with the response.
_LONGEST_GAP_SECONDS = 0.05
# A person may be behind the client.
_SECONDS_FOR_AN_ANSWER = 600

# The modern revisions give these errors an HTTP status, by which a client detects the era.
_STATUS_OF_CODE = {
    CLASSES[name].code_in("modern"): CLASSES[name].status_in("modern")
    for name in ("method-not-found", "unsupported-version", "header-mismatch", "capability-missing")
}


@dataclass
class _Question:
    answered: trio.Event = field(default_factory=trio.Event)
    reply: Reply | None = None


@dataclass
class _Session:
    """A stdio client, a legacy session, or all stateless requests."""

    # How often each recorded call has been asked for.
    turns: Counter[tuple[str, bytes]] = field(default_factory=Counter)
    # By the id of the client's request, and of ours.
    running: dict[str, trio.CancelScope] = field(default_factory=dict)
    questions: Recent[str, _Question] = field(default_factory=Recent)
    # The open subscriptions, each with the key of its recorded call.
    subscriptions: dict[Incoming, bytes] = field(default_factory=dict)
    get_stream: Incoming | None = None


class RecordedServer:
    """`tell` is called with the message of each error for an unrecorded request."""

    largest_frame = 64 * 2**20
    is_flooded = False

    def __init__(self, recording: Recording, tell: Callable[[str], None]) -> None:
        self._lookup = Lookup(recording, tell)
        self._shared = _Session()
        self._sessions: Recent[str, _Session] = Recent()
        self._question_numbers = itertools.count(1)
        self._waits: set[trio.CancelScope] = set()
        self._is_closing = False
        # The recorded process ended in the middle of a call, and so has this one.
        self.has_exited = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """At the end of this block, each call stops waiting for the client, and finishes."""
        async with trio.open_nursery() as self._nursery:
            yield
            self._is_closing = True
            for scope in self._waits:
                scope.cancel()

    def take(self, incoming: Incoming) -> None:
        session_id = incoming.headers.get(headers.SESSION)
        session = self._sessions.get(session_id) if session_id else self._shared
        message = Message.of(incoming.frame)
        value = message.value

        if session is None or incoming.path != ENDPOINT:
            self._respond(incoming, Response([], 404))
        elif incoming.http_method != "POST":
            self._respond(incoming, self._use_session(incoming, session_id, session))
        elif is_response(value):
            question = session.questions.pop(id_key(value.get("id")), _Question())
            question.reply = Reply.of(value)
            question.answered.set()
            self._respond(incoming, Response([], 202))
        elif dig(value, "method") == CANCELLED:
            named = id_key(dig(value, "params", "requestId"))
            session.running.get(named, trio.CancelScope()).cancel()
            self._respond(incoming, Response([], 202))
        else:
            self._take_call(incoming, message, session)

    def _respond(self, incoming: Incoming, response: Response) -> None:
        self._nursery.start_soon(incoming.respond, response)

    def _use_session(self, incoming: Incoming, name: str | None, session: _Session) -> Response:
        if name is None or incoming.http_method not in ("GET", "DELETE"):
            return Response([], 405)

        if session.get_stream:
            session.get_stream.end()
        if incoming.http_method == "GET":
            session.get_stream = incoming
            return Response([], stays_open=True)

        del self._sessions[name]
        for scope in session.running.values():
            scope.cancel()
        return Response([])

    def _take_call(self, incoming: Incoming, message: Message, session: _Session) -> None:
        value = message.value
        call = self._lookup.next_call(incoming, message, session.turns)
        if call is None:
            self._respond(incoming, self._lookup.response_to_unrecorded(value))
            return

        head = []
        if incoming.is_http and call.method == "initialize" and call.has_result:
            session_id = secrets.token_hex(16)
            session = self._sessions[session_id] = _Session()
            head.append(("Mcp-Session-Id", session_id))

        # Set up here, and not in the task, because the next message may already cancel the call.
        scope = session.running[id_key(dig(value, "id"))] = trio.CancelScope()
        self._nursery.start_soon(self._run_call, call, incoming, value, session, head, scope)

    async def _run_call(
        self,
        call: RecordedCall,
        incoming: Incoming,
        value: Any,
        session: _Session,
        head: Headers,
        scope: trio.CancelScope,
    ) -> None:
        try:
            with scope:
                await _begin(call, incoming, value, head)
                played = await self._play(call, incoming, value, session)
                if played:
                    await self._finish(played, incoming)
        finally:
            session.running.pop(id_key(dig(value, "id")), None)
            session.subscriptions.pop(incoming, None)

        if incoming.status is None:
            await incoming.begin(200, head, headers.SSE)
        incoming.end()

    async def _play(
        self, call: RecordedCall, incoming: Incoming, value: Any, session: _Session
    ) -> RecordedCall | None:
        """Returns the call that was played to its end. An answer may lead to another one."""
        if call.is_subscription:
            session.subscriptions[incoming] = call.key

        parts = deque(call.parts)
        renaming = Renaming(loads(frame_at(call.place).data), value)
        replies: list[Reply] = []
        previous_time = math.inf

        while parts:
            part = parts.popleft()
            frame = frame_at(part.place)
            await trio.sleep(min(max(0, frame.time - previous_time), _LONGEST_GAP_SECONDS))
            previous_time = frame.time

            reply = None
            if part.subscription:
                await _notify_subscribers(frame, part.subscription, session)
            # A subscription had its response only because the recorded server was stopped.
            elif not (call.is_subscription and part.kind == "response"):
                reply = await self._send(part, frame, renaming, incoming, session)
            if not part.reply:
                continue

            replies.append(reply or part.reply)
            fitting = self._lookup.call_with_replies(call, replies)
            if fitting is None:
                refusal = self._lookup.response_to_unrecorded_reply(value, call, replies[-1])
                await incoming.write(refusal, Writing())
                return None
            if fitting is not call:
                call = fitting
                parts = deque(call.parts_after(len(replies)))
                renaming = Renaming(loads(frame_at(call.place).data), value)
        return call

    async def _send(
        self, part: Part, frame: Frame, renaming: Renaming, incoming: Incoming, session: _Session
    ) -> Reply | None:
        """Returns the client's reply, if the recorded call has waited for one."""
        question = _Question()
        if part.kind == "question":
            new_id = renaming.number_question(loads(frame.data), next(self._question_numbers))
            session.questions[id_key(new_id)] = question

        data = renaming.applied_to(frame.data)
        stream = session.get_stream if part.is_aside and incoming.is_http else incoming
        if data is None or stream is None:
            return None

        await _write(stream, data, frame)
        if part.reply:
            await self._wait(question.answered, _SECONDS_FOR_AN_ANSWER)
        return question.reply

    async def _finish(self, call: RecordedCall, incoming: Incoming) -> None:
        """End the call as the recorded one ended."""
        if call.is_subscription:
            await self._wait(incoming.ended, math.inf)
        elif call.has_response or not call.expects_response or call.ending == Ending.COMPLETE:
            return
        elif call.ending in (Ending.CUT, Ending.EXIT):
            self.has_exited = not incoming.is_http
            incoming.end(is_cut=True)
        else:
            await self._wait(incoming.ended, math.inf)

    async def _wait(self, event: trio.Event, seconds: float) -> None:
        """Wait for something that the client does."""
        with trio.move_on_after(0 if self._is_closing else seconds) as scope:
            self._waits.add(scope)
            try:
                await event.wait()
            finally:
                self._waits.discard(scope)


async def _begin(call: RecordedCall, incoming: Incoming, value: Any, head: Headers) -> None:
    if not incoming.is_http:
        return

    own_parts = [part for part in call.parts if not part.is_aside]
    is_one_response = [part.kind for part in own_parts] == ["response"]
    status = call.status or _usual_status(call, value, is_one_response)

    media_type = headers.media_type(call.content_type or "")
    if len(own_parts) > 1 or (media_type == headers.SSE and status == 200):
        await incoming.begin(status, head, headers.SSE)
    elif call.status:
        # A wrong Content-Type may be the bug. A capture is outside text, so it must be plain.
        content_type = call.content_type or ""
        is_plain = content_type.isascii() and content_type.isprintable()
        await incoming.begin(status, head, content_type.strip() if is_plain else headers.JSON)
    elif is_one_response:
        await incoming.begin(status, head, headers.JSON)
    else:
        await incoming.begin(status, head, headers.SSE if status == 200 else None)


def _usual_status(call: RecordedCall, value: Any, is_one_response: bool) -> int:
    """For a call that was not recorded over HTTP."""
    if not call.has_response and not any(map(is_request, messages_in(value))):
        return 202
    if not is_one_response or call.has_result or era_of(value) == "legacy":
        return 200

    [response] = call.frames_of("response")[:1]
    code = dig(loads(response.data), "error", "code")
    status = _STATUS_OF_CODE.get(code) if isinstance(code, int) else None
    return status or (400 if call.method == "server/discover" else 200)


async def _notify_subscribers(frame: Frame, key: bytes, session: _Session) -> None:
    recorded_id = envelope.meta_of(loads(frame.data)).get(envelope.SUBSCRIPTION_ID)

    for subscriber, its_key in list(session.subscriptions.items()):
        data = Renaming({"id": recorded_id}, subscriber.message).applied_to(frame.data)
        if its_key == key and data:
            await _write(subscriber, data, frame)


async def _write(stream: Incoming, data: bytes, frame: Frame) -> None:
    if not stream.is_http and frame.transport == "http":
        data = data.replace(b"\r", b" ").replace(b"\n", b" ")

    # The recorded stream broke off inside this event, or before its blank line.
    has_end = frame.ending not in (Ending.PARTIAL, Ending.UNTERMINATED)
    await stream.write(data, Writing(has_line_end=has_end or not stream.is_http, keeps_lines=True))

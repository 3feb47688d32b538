"""Sends the client side of a capture again, and compares the responses."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import trio

from inspector.capture.model import CapturedExchange
from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import Client, framed
from inspector.client.failures import Unreachable
from inspector.client.link import Link
from inspector.client.links import hold_link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.replay import script
from inspector.replay.rebinding import Rebinding
from inspector.replay.script import Replayed
from inspector.replay.unprompted import RecordedResults, is_unprompted
from inspector.scenario import runner
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.steps import Expect, Step
from inspector.scenario.values import Values
from inspector.wire.conversation import Conversation, ServerFacts
from inspector.wire.difference import Difference, brief, differences
from inspector.wire.ignoring import Ignoring, without_volatile
from inspector.wire.lenient import dig, dumps, id_key, is_request, loads, messages_in
from inspector.wire.pairing import Request, RequestIndex
from inspector.wire.requests import override, protocol_headers
from refserver.events.types import Frame
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json, is_response

_NOT_FROM_THE_CAPTURE = ("host", "content-length", "transfer-encoding", "accept-encoding", "expect")
_REBOUND_HEADERS = (headers.SESSION, headers.VERSION, "mcp-name")

# Marks a message that is paired with a recorded one. On stdio, many exchanges see each message.
_TAKEN = "\0taken"
_GIVEN_UP = ("cancelled", "hung up", "cut")
_RUNNING = ("working", "input_required")

# Two connections keep no order, so the server gets this long with one before the next.
_HEAD_START_SECONDS = 0.05
_POLL_SECONDS = 0.1
_SECONDS_FOR_A_NOTIFICATION = 1
# Seconds to wait for an unexpected response after the last expected one of a session.
_SETTLE_SECONDS = 0.1
# A response gets the time that it took in the capture, up to this, and then the timeout.
_LONGEST_RECORDED_WAIT = 600


class Replay:
    """The endpoint of a capture's script.

    `tell` is called as soon as an exchange is skipped or has new differences.
    """

    def __init__(
        self,
        target: Target,
        timeout: float,
        ignoring: Ignoring,
        tell: Callable[[Replayed], None],
        recorder: TrafficRecorder | None,
    ) -> None:
        self.mailbox = Mailbox()
        self._target = target
        self._is_http = target.url is not None
        self._timeout = timeout
        self._ignoring = ignoring
        self._tell = tell
        self._recorder = recorder

        self._recorded_results = RecordedResults()
        self._rebinding = Rebinding()
        self._has_had_response = False
        self._recorded_bytes = 0

        # For each session: its link, its first exchange, and what the server has said on it.
        self._links: dict[str, Link] = {}
        self._first: dict[str, Replayed] = {}
        server = ServerFacts()
        self._conversations: defaultdict[str, Conversation] = defaultdict(
            lambda: Conversation(server)
        )

    async def run(self, exchanges: list[CapturedExchange]) -> list[Replayed]:
        planned = script.plan(exchanges, self._target.transport)
        self._recorded_results.collect(planned)

        for replayed in planned:
            if replayed.skipped:
                self._tell(replayed)
            if replayed.scope:
                self._recorded_bytes += sum(place.length for place in replayed.exchange.places)

        async with trio.open_nursery() as self._nursery:
            await runner.run(script.steps_of(planned), self, Values({}), self._timeout)
        return planned

    async def perform(self, step: Step, values: Values) -> None:
        match step:
            case script.SendRecorded(replayed, frame):
                await self._send(replayed, frame)
            case script.AwaitRecorded(replayed, frame) if replayed.sent:
                await self._expect(replayed, replayed.sent, frame)
                self._tell_of(replayed)
            case script.CancelRecorded(replayed) if replayed.sent:
                await self._cancel(replayed, replayed.sent)
            case script.CloseSession(scope, session):
                self._nursery.start_soon(self._close, scope, session)

    def take(self, step: Expect, arrival: Arrival | None) -> None:
        pass

    def _tell_of(self, replayed: Replayed) -> None:
        if len(replayed.differences) > replayed.told:
            self._tell(replayed)
            replayed.told = len(replayed.differences)

    def _is_same_transport(self, recorded: Frame | CapturedExchange) -> bool:
        return (recorded.transport == "http") == self._is_http

    # Sending.

    async def _link_for(self, scope: str) -> Link:
        if scope not in self._links:
            link = await hold_link(self._nursery, self._target, self._recorder)
            link.allowance = self._recorded_bytes
            link.resumes = True
            link.on_frame = partial(self._respond_to_unprompted, scope, link)
            self._links[scope] = link
        return self._links[scope]

    def _respond_to_unprompted(self, scope: str, link: Link, frame: bytes) -> None:
        conversation = self._conversations[scope]
        revision = conversation.revision or revisions.LEGACY[0]

        for request in filter(is_unprompted, messages_in(loads(frame))):
            result = self._recorded_results.next_result(scope, request["method"])
            body = dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
            due = protocol_headers(body, revision, conversation.session_id)
            self._nursery.start_soon(link.send, Outgoing(body, framed(self._target, body, due)))

    async def _send(self, replayed: Replayed, frame: Frame) -> None:
        link = await self._link_for(replayed.scope)

        body = self._rebinding.in_request(frame.data)
        if dig(loads(frame.data), "method") is None:
            body = self._rebinding.in_response(replayed.scope, body)
        if frame.transport == "http" and not self._is_http:
            body = body.replace(b"\n", b" ")

        if self._is_same_transport(frame):
            sent_headers = self._recorded_headers(replayed, frame, body)
        else:
            sent_headers = self._due_headers(replayed, frame, body)
        sent = replayed.sent = await link.send(Outgoing(body, sent_headers, frame.method or "POST"))

        if self._is_http:
            seconds = self._timeout if frame.final else _HEAD_START_SECONDS
            await sent.wait(lambda: sent.status, seconds)
            if sent.ending in ("unreachable", "refused"):
                raise Unreachable(sent.why)

    def _due_headers(self, replayed: Replayed, frame: Frame, body: bytes) -> Headers:
        live = self._conversations[replayed.scope]
        revision = live.revision or revisions.LEGACY[0]
        if frame.era == "modern":
            revision = revisions.NEWEST["modern"]

        due = protocol_headers(body, revision, live.session_id, live.server.mirrored)
        return framed(self._target, body, due)

    def _recorded_headers(self, replayed: Replayed, frame: Frame, body: bytes) -> Headers:
        current = {**self._rebinding.handles, **self._rebinding.sessions}

        # This server may have agreed to another revision.
        client = replayed.exchange.client
        live_revision = self._conversations[replayed.scope].revision
        if client and client.conversation.revision and live_revision:
            current[client.conversation.revision] = live_revision

        kept = []
        for name, value in frame.headers or ():
            if name.lower() in _REBOUND_HEADERS:
                value = current.get(value, value)
            if not value.startswith(MASK) and name.lower() not in _NOT_FROM_THE_CAPTURE:
                kept.append((name, value))

        sent = framed(self._target, body, kept)
        if any(note.name == "host-forbidden" for note in replayed.exchange.notes):
            return override(sent, {"Host": headers.combine(frame.headers or []).get("host")})
        return sent

    async def _cancel(self, replayed: Replayed, sent: Sent) -> None:
        """Replay a cancellation that was, or becomes, a disconnect. Others are plain frames."""
        exchange = replayed.exchange
        involves_http = self._is_http or exchange.transport == "http"
        if exchange.era == "modern" and involves_http:
            await Client(self._links[replayed.scope], revisions.NEWEST["modern"]).cancel(sent)

    # Waiting and comparing.

    async def _expect(self, replayed: Replayed, sent: Sent, frame: Frame) -> None:
        if frame.status and frame.transport == "http" and self._is_http:
            await sent.wait(lambda: sent.status, self._timeout)
            if sent.status != frame.status and {sent.status, frame.status} != {200, 202}:
                now = str(sent.status or "no response")
                replayed.differences.append(Difference("HTTP status", str(frame.status), now))

        for recorded in messages_in(loads(frame.data)) if frame.data else ():
            if _is_compared(recorded):
                await self._compare(replayed, sent, recorded)
            elif "method" in recorded and not sent.messages:
                # The client may have acted on it.
                await sent.wait(lambda: sent.messages, _SECONDS_FOR_A_NOTIFICATION)

        session = headers.combine(sent.headers).get(headers.SESSION)
        if session:
            self._rebinding.sessions[frame.session or replayed.scope] = session

        # On stdio, the first frame of a process receives all that follows. The others are done.
        if frame.final and not self._is_http:
            if replayed is not self._first.setdefault(replayed.scope, replayed):
                replayed.sent = None
        if frame.ending == "hung up" or (frame.final and sent.outgoing.method == "GET"):
            sent.hang_up()

    async def _compare(self, replayed: Replayed, sent: Sent, recorded: Json) -> None:
        exchange = replayed.exchange
        took = min((exchange.ended or exchange.time) - exchange.time, _LONGEST_RECORDED_WAIT)

        received = await sent.wait(partial(_counterpart, sent, recorded), self._timeout + took)
        if received is not None and exchange.method == "tasks/get":
            received = await self._poll_until_as_far(replayed, sent, recorded, received)

        if received is None and sent.ending == "exit" and not self._has_had_response:
            raise Unreachable(f"{self._target} sent no response: {sent.why}")
        if received is None:
            now = f"none ({sent.why})" if sent.why else "none"
            replayed.differences.append(Difference("response", brief(recorded), now))
            return

        self._has_had_response = True
        conversation = self._conversations[replayed.scope]
        conversation.learn(exchange.method, received.get("result"), sent.headers)
        self._rebinding.learn(replayed.scope, recorded, received)

        before = without_volatile(recorded)
        after = without_volatile(self._rebinding.as_recorded(received))
        after.pop(_TAKEN, None)  # a poll that ran out of time has it already
        received[_TAKEN] = True

        if dig(recorded, "result", "status") == "working" and "result" in received:
            return  # how far a task has got is a matter of timing
        if is_request(recorded) or not self._is_same_transport(exchange):
            before["id"] = after["id"] = None
        replayed.differences += differences(before, after, self._ignoring)

    async def _poll_until_as_far(
        self, replayed: Replayed, sent: Sent, recorded: Json, received: Json
    ) -> Json:
        """The client waited between polls, and the replay does not."""
        wanted = dig(recorded, "result", "status")
        if wanted == "working":
            return received

        earlier_statuses = [status for status in _RUNNING if status != wanted]
        with trio.move_on_after(self._timeout):
            while dig(received, "result", "status") in earlier_statuses:
                received[_TAKEN] = True
                await trio.sleep(_POLL_SECONDS)
                again = replayed.sent = await self._links[replayed.scope].send(sent.outgoing)
                received = await again.wait(partial(_counterpart, again, recorded)) or {}
        return received

    async def _close(self, scope: str, done: list[Replayed]) -> None:
        """A message that the capture lacks is a difference, unless the client had given up."""
        await trio.sleep(_SETTLE_SECONDS)

        requests = _requests_of(done)
        for replayed in done:
            for message in _unexpected_messages(replayed):
                request = requests.with_id(message.get("id")) if is_response(message) else None
                owner = done[request.exchange] if request else replayed
                if owner.exchange.outcome not in _GIVEN_UP and not owner.exchange.is_pending:
                    owner.differences.append(Difference("response", "none", brief(message)))
                message[_TAKEN] = True
            replayed.sent = None

        link = self._links.pop(scope, None)
        if link and link.is_flooded:
            flood = Difference("traffic", "an end", "a flood, which was cut off")
            done[-1].differences.append(flood)
        if link:
            link.released.set()

        for replayed in done:
            self._tell_of(replayed)


def _is_compared(message: Json) -> bool:
    return is_response(message) or (is_request(message) and not is_unprompted(message))


def _requests_of(done: list[Replayed]) -> RequestIndex:
    """The requests that were sent. Each has its position in `done` as its exchange."""
    requests = RequestIndex()
    for position, replayed in enumerate(done):
        if replayed.sent is None:
            continue
        for message in filter(is_request, messages_in(loads(replayed.sent.outgoing.body))):
            requests.add(Request(message["id"], message["method"], position))
    return requests


def _unexpected_messages(replayed: Replayed) -> Iterator[Json]:
    """The requests and responses that have arrived, and stand for no recorded one."""
    sent = replayed.sent
    if sent is None or (sent.status or 200) >= 400:
        return
    for message in sent.messages:
        if _is_compared(message) and _TAKEN not in message:
            yield message


def _counterpart(sent: Sent, recorded: Json) -> Json | None:
    """The message of this run that stands where the recorded one did."""
    if is_request(recorded):
        questions = [each for each in sent.messages if is_request(each) and _TAKEN not in each]
        return next((each for each in questions if each["method"] == recorded["method"]), None)

    paired = sent.apparent_response_to(recorded.get("id"))
    if paired and _TAKEN not in paired.message:
        return paired.message

    # No request has this id, as with a parse error. So the response is one that pairs with none.
    is_only_response = sent.status is not None and not sent.outgoing.body.lstrip().startswith(b"[")
    for message in sent.messages:
        if is_response(message) and _TAKEN not in message:
            if is_only_response or id_key(message.get("id")) == id_key(recorded.get("id")):
                return message
    return None

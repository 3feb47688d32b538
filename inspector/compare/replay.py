"""Sends the client side of a capture again. It compares nothing: its traffic is recorded."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import Client, framed
from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.link import Link
from inspector.client.links import hold_link
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.compare import safety, script
from inspector.compare.rebinding import Rebinding
from inspector.compare.safety import ToolMarks
from inspector.compare.script import Replayed
from inspector.compare.unprompted import RecordedResults
from inspector.scenario import runner
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.steps import Expect, Step
from inspector.scenario.values import Values
from inspector.system.failures import Unreachable
from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.events import Frame
from inspector.traffic.methods import RUNNING, is_unprompted
from inspector.traffic.requests import OWN_ID_PREFIX, override, protocol_headers
from inspector.values.lenient import dig, dumps, id_key, is_request, loads, messages_in
from inspector.values.recent import Recent
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json, is_response
from refserver.protocol.revisions import Era

_NOT_FROM_THE_CAPTURE = ("host", "content-length", "transfer-encoding", "accept-encoding", "expect")
_REBOUND_HEADERS = (headers.SESSION, headers.VERSION, "mcp-name")


# Two connections keep no order, so the server gets this long with one before the next.
_HEAD_START_SECONDS = 0.05
_POLL_SECONDS = 0.1
_SECONDS_FOR_A_NOTIFICATION = 1
# Seconds to wait for an unexpected response after the last expected one of a session.
_SETTLE_SECONDS = 0.1
# A response gets the time that it took in the capture, up to this, and then the timeout.
_LONGEST_RECORDED_WAIT = 600


class Replay:
    """The endpoint of a capture's script."""

    def __init__(self, target: Target, timeout: float, recorder: TrafficRecorder) -> None:
        self.mailbox = Mailbox()
        self._target = target
        self._is_http = target.url is not None
        self._timeout = timeout
        self._recorder = recorder

        self._recorded_results = RecordedResults()
        self._rebinding = Rebinding()
        self._has_had_response = False
        self._recorded_bytes = 0

        # For each session: its link, and what the server has said on it.
        self._links: dict[str, Link] = {}
        self._server = ServerFacts()
        self._conversations: defaultdict[str, Conversation] = defaultdict(
            lambda: Conversation(self._server)
        )
        # The messages that stand for a recorded one, by their `id()`. On stdio, many exchanges see
        # each message.
        self._taken: Recent[int, Json] = Recent()

    async def run(self, planned: list[Replayed], allowed_tools: Collection[str]) -> None:
        safety.skip_unsafe(planned, await self._tool_marks(planned, allowed_tools), allowed_tools)
        self._recorded_results.collect(planned)

        for replayed in planned:
            if replayed.scope:
                self._recorded_bytes += sum(place.length for place in replayed.exchange.places)

        async with trio.open_nursery() as self._nursery:
            await runner.run(script.steps_of(planned), self, Values({}), self._timeout)

    async def _tool_marks(self, planned: list[Replayed], allowed: Collection[str]) -> ToolMarks:
        marks = ToolMarks()
        marks.add_recorded(planned)

        eras: set[Era] = set()
        for replayed in planned:
            if replayed.is_sent and set(safety.tools_called_in(replayed)).difference(allowed):
                eras.add("modern" if replayed.exchange.era == "modern" else "legacy")

        for era in sorted(eras):
            # It is no part of the replay, so it stays out of the capture.
            contact = Contact(self._target, None, CAPABILITIES, era, self._timeout)
            await marks.ask(contact, self._timeout, self._server)
        return marks

    async def perform(self, step: Step, values: Values) -> None:
        match step:
            case script.SendRecorded(replayed, frame):
                await self._send(replayed, frame)
            case script.AwaitRecorded(replayed, frame) if replayed.sent:
                await self._expect(replayed, replayed.sent, frame)
            case script.CancelRecorded(replayed) if replayed.sent:
                await self._cancel(replayed, replayed.sent)
            case script.CloseSession(scope, session):
                self._nursery.start_soon(self._close, scope, session)

    def take(self, step: Expect, arrival: Arrival | None) -> None:
        pass

    def _is_same_transport(self, recorded: Frame) -> bool:
        return (recorded.transport == "http") == self._is_http

    # Sending.

    async def _link_for(self, scope: str) -> Link:
        if scope not in self._links:
            link = await hold_link(self._nursery, self._target, self._recorder)
            link.flood_guard.allowance = self._recorded_bytes
            link.resumes = True
            link.on_entry = partial(self._respond_to_unprompted, scope, link)
            self._links[scope] = link
        return self._links[scope]

    def _respond_to_unprompted(self, scope: str, link: Link, entry: Entry) -> None:
        conversation = self._conversations[scope]
        revision = conversation.revision or revisions.LEGACY[0]

        for request in filter(is_unprompted, entry.message.objects):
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
        if MASK.encode() in body:  # a handle, for which this server has given no new one
            replayed.skipped = safety.MASKED
            return

        if self._is_same_transport(frame):
            sent_headers = self._recorded_headers(replayed, frame, body)
        else:
            sent_headers = self._due_headers(replayed, frame, body)
        sent = replayed.sent = await link.send(Outgoing(body, sent_headers, frame.method or "POST"))

        if self._is_http:
            seconds = self._timeout if frame.final else _HEAD_START_SECONDS
            await sent.wait(lambda: sent.status, seconds)
            if sent.ending in (Ending.UNREACHABLE, Ending.REFUSED):
                raise Unreachable(sent.why)
        _note_outcome(replayed, sent)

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

        # A masked header that repeats a part of the body can be made again.
        due = headers.combine(self._due_headers(replayed, frame, body))

        kept = []
        for name, value in frame.headers or ():
            if name.lower() in _REBOUND_HEADERS:
                value = current.get(value, value)
            if MASK in value:
                value = due.get(name.lower(), MASK)
            if MASK not in value and name.lower() not in _NOT_FROM_THE_CAPTURE:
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

    # Waiting.

    async def _expect(self, replayed: Replayed, sent: Sent, frame: Frame) -> None:
        if frame.status and frame.transport == "http" and self._is_http:
            await sent.wait(lambda: sent.status, self._timeout)
        _note_outcome(replayed, sent)

        for recorded in messages_in(loads(frame.data)) if frame.data else ():
            if is_response(recorded) or (is_request(recorded) and not is_unprompted(recorded)):
                await self._wait_for_counterpart(replayed, sent, recorded)
            elif "method" in recorded and not sent.messages:
                # The client may have acted on it.
                await sent.wait(lambda: sent.messages, _SECONDS_FOR_A_NOTIFICATION)

        session = headers.combine(sent.headers).get(headers.SESSION)
        if session:
            self._rebinding.sessions[frame.session or replayed.scope] = session

        if frame.ending == Ending.HUNG_UP or (frame.final and sent.outgoing.method == "GET"):
            sent.hang_up()
        if frame.final and not self._is_http:
            replayed.sent = None

    async def _wait_for_counterpart(self, replayed: Replayed, sent: Sent, recorded: Json) -> None:
        exchange = replayed.exchange
        took = min((exchange.ended or exchange.time) - exchange.time, _LONGEST_RECORDED_WAIT)

        received = await self._take_counterpart(sent, recorded, self._timeout + took)
        _note_outcome(replayed, sent)
        if received is None and sent.ending == Ending.EXIT and not self._has_had_response:
            raise Unreachable(f"{self._target} sent no response: {sent.why}")
        if received is None:
            return

        self._has_had_response = True
        conversation = self._conversations[replayed.scope]
        conversation.learn(exchange.method, received.get("result"), sent.headers)
        self._rebinding.learn(replayed.scope, recorded, received)

        if exchange.method == "tasks/get":
            await self._poll_until_as_far(replayed, sent, recorded, received)
        elif replayed.later_pages:
            await self._read_later_pages(replayed, sent, received)

    async def _take_counterpart(self, sent: Sent, recorded: Json, seconds: float) -> Json | None:
        received: Json | None = await sent.wait(partial(self._counterpart, sent, recorded), seconds)
        if received is not None:
            self._taken[id(received)] = received
        return received

    def _counterpart(self, sent: Sent, recorded: Json) -> Json | None:
        """The message of this run that stands where the recorded one did."""
        paired = None if is_request(recorded) else sent.apparent_response_to(recorded.get("id"))
        if paired and id(paired.message) not in self._taken:
            return paired.message

        # A parse error pairs with no request. It is a response with the same id, or the only one.
        is_batch = sent.outgoing.body.lstrip().startswith(b"[")
        is_only_response = sent.status is not None and not is_batch

        for message in sent.messages:
            if is_request(recorded):
                fits = is_request(message) and message["method"] == recorded["method"]
            else:
                has_same_id = id_key(message.get("id")) == id_key(recorded.get("id"))
                fits = is_response(message) and (is_only_response or has_same_id)
            if fits and id(message) not in self._taken:
                return message
        return None

    async def _poll_until_as_far(
        self, replayed: Replayed, sent: Sent, recorded: Json, received: Json | None
    ) -> None:
        """The client waited between polls, and the replay does not."""
        wanted = dig(recorded, "result", "status")
        earlier_statuses = [] if wanted == "working" else set(RUNNING) - {str(wanted)}

        with trio.move_on_after(self._timeout):
            while str(dig(received, "result", "status")) in earlier_statuses:
                await trio.sleep(_POLL_SECONDS)
                again = await self._links[replayed.scope].send(sent.outgoing)
                received = await self._take_counterpart(again, recorded, self._timeout)
                _note_outcome(replayed, again)

    async def _read_later_pages(self, replayed: Replayed, sent: Sent, page: Json | None) -> None:
        link = self._links[replayed.scope]
        request = loads(sent.outgoing.body)
        cursors: set[str] = set()

        while len(cursors) < min(replayed.later_pages, self._target.limits.pages):
            cursor = dig(page, "result", "nextCursor")
            if not isinstance(cursor, str) or cursor in cursors:
                return
            cursors.add(cursor)

            request_id = f"{OWN_ID_PREFIX}page-{next(link.ids)}"
            params = dig(request, "params") or {}
            body = dumps({**request, "id": request_id, "params": {**params, "cursor": cursor}})
            head = override(sent.outgoing.headers, {"Content-Length": str(len(body))})

            next_page = await link.send(Outgoing(body, head))
            await next_page.wait_for_response(request_id, self._timeout)
            page = next_page.response_to(request_id)

    async def _close(self, scope: str, done: list[Replayed]) -> None:
        await trio.sleep(_SETTLE_SECONDS)
        for replayed in done:
            replayed.sent = None

        link = self._links.pop(scope, None)
        if link:
            done[-1].is_flooded = link.is_flooded
            link.released.set()


def _note_outcome(replayed: Replayed, sent: Sent) -> None:
    """After a redirect, a sign-in or another poll, a later exchange stands for the recorded one."""
    replayed.new_number = sent.exchange
    replayed.new_status = sent.status

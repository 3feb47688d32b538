"""Sends the client side of a capture again, and compares the responses."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial

import trio

from inspector.capture.model import CapturedExchange
from inspector.client.client import Client, framed
from inspector.client.link import Link
from inspector.client.links import hold_link
from inspector.client.raw_http import Unreachable
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.replay import script
from inspector.replay.rebinding import Rebinding, without_volatile
from inspector.replay.script import Replayed
from inspector.scenario import runner
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.steps import Expect, Step
from inspector.scenario.values import Values
from inspector.wire.conversation import Conversation, ServerFacts
from inspector.wire.difference import brief, differences
from inspector.wire.lenient import dig, dumps, id_key, is_request, loads, messages_in
from inspector.wire.pairing import Request, RequestIndex
from inspector.wire.requests import override, protocol_headers
from refserver.events.types import Frame
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.messages import Json, is_response

_NOT_FROM_THE_CAPTURE = ("host", "content-length", "transfer-encoding", "accept-encoding", "expect")
# Marks a message that is paired with a recorded one. On stdio, many exchanges see each message.
_TAKEN = "\0taken"
_GIVEN_UP = ("cancelled", "hung up", "cut")
_RUNNING = ("working", "input_required")
# A server may send these at any time, or never. They get a response at once, and are not compared.
_UNPROMPTED: dict[str, Json] = {"roots/list": {"roots": []}, "ping": {}}
# Seconds to wait for an unexpected response after the last expected one of a session.
_SETTLE = 0.1


class Replay:
    """The endpoint of a capture's script.

    `tell` is called as soon as an exchange is skipped or has new differences.
    """

    def __init__(
        self,
        target: Target,
        timeout: float,
        ignored: Collection[str],
        tell: Callable[[Replayed], None],
    ) -> None:
        self.mailbox = Mailbox()
        self._target = target
        self._timeout = timeout
        self._ignored = {_TAKEN, *ignored}
        self._tell = tell

        # The recorded results for each session's unprompted requests, by method.
        self._stock: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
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
        planned = [script.plan(exchange, self._target.transport) for exchange in exchanges]
        self._collect_recorded_responses(planned)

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
                link = await self._link_for(replayed.scope, self._nursery)
                await self._send(replayed, frame, link)
            case script.AwaitRecorded(replayed, frame):
                await self._expect(replayed, frame)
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

    def _collect_recorded_responses(self, planned: list[Replayed]) -> None:
        """Keep the client's responses to unprompted requests until the server sends those."""
        for replayed in planned:
            first = (
                replayed.exchange.places[0].load() if replayed.exchange.method == "reply" else None
            )
            result = dig(loads(first.data), "result") if isinstance(first, Frame) else None
            if isinstance(result, dict) and result.keys() - {"_meta"} in ({"roots"}, set()):
                self._stock[replayed.scope, "roots/list" if "roots" in result else "ping"].append(
                    result
                )
                replayed.scope = ""

    def _respond_to_unprompted(
        self, scope: str, link: Link, nursery: trio.Nursery, frame: bytes
    ) -> None:
        for message in filter(_is_unprompted, messages_in(loads(frame))):
            stock, live = self._stock[scope, message["method"]], self._conversations[scope]
            result = (
                stock.pop(0) if stock[1:] else stock[0] if stock else _UNPROMPTED[message["method"]]
            )
            body = dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
            due = protocol_headers(body, live.revision or revisions.LEGACY[0], live.session_id)
            nursery.start_soon(link.send, Outgoing(body, framed(self._target, body, due)))

    def _is_same_transport(self, recorded: Frame | CapturedExchange) -> bool:
        return (recorded.transport == "http") == (self._target.url is not None)

    async def _link_for(self, scope: str, nursery: trio.Nursery) -> Link:
        if scope not in self._links:
            link = self._links[scope] = await hold_link(nursery, self._target)
            link.allowance, link.resumes = self._recorded_bytes, True
            link.on_frame = partial(self._respond_to_unprompted, scope, link, nursery)
        return self._links[scope]

    async def _send(self, replayed: Replayed, frame: Frame, link: Link) -> None:
        message, body = loads(frame.data), self._rebinding.in_request(frame.data)
        if dig(message, "method") is None:
            body = self._rebinding.in_response(replayed.scope, body)
        if not self._target.url and frame.transport == "http":
            body = body.replace(b"\n", b" ")
        outgoing = Outgoing(body, self._headers(replayed, frame, body), frame.method or "POST")
        replayed.sent = sent = await link.send(outgoing)
        if self._target.url:
            # Two connections keep no order, so give the server a moment with one before the next.
            await sent.wait(lambda: sent.status, self._timeout if frame.final else 0.05)
            if sent.ending in ("unreachable", "refused"):
                raise Unreachable(sent.why)

    def _headers(self, replayed: Replayed, frame: Frame, body: bytes) -> list[tuple[str, str]]:
        if not self._is_same_transport(frame):
            live = self._conversations[replayed.scope]
            revision = (
                revisions.NEWEST["modern"]
                if frame.era == "modern"
                else live.revision or revisions.LEGACY[0]
            )
            return framed(
                self._target,
                body,
                protocol_headers(body, revision, live.session_id, live.server.mirrored),
            )
        known = {**self._rebinding.handles, **self._rebinding.sessions}
        rebound = ("mcp-session-id", "mcp-name", headers.VERSION)
        recorded, live = replayed.exchange.client, self._conversations[replayed.scope]
        if (
            recorded and recorded.conversation.revision and live.revision
        ):  # this server may have chosen another
            known[recorded.conversation.revision] = live.revision
        kept = [
            (name, known.get(value, value) if name.lower() in rebound else value)
            for name, value in frame.headers or ()
            if not value.startswith(MASK) and name.lower() not in _NOT_FROM_THE_CAPTURE
        ]
        sent = framed(self._target, body, kept)
        if any(note.name == "host-forbidden" for note in replayed.exchange.notes):
            return override(sent, {"Host": headers.combine(frame.headers or []).get("host")})
        return sent

    async def _expect(self, replayed: Replayed, frame: Frame) -> None:
        if (sent := replayed.sent) is None:
            return
        if frame.status and frame.transport == "http" and self._target.url:
            await sent.wait(lambda: sent.status, self._timeout)
            if sent.status != frame.status and {sent.status, frame.status} != {200, 202}:
                replayed.differences.append(
                    ("HTTP status", str(frame.status), str(sent.status or "no response"))
                )
        for recorded in messages_in(loads(frame.data)) if frame.data else ():
            if is_response(recorded) or (is_request(recorded) and not _is_unprompted(recorded)):
                await self._compare(replayed, sent, recorded)
            elif "method" in recorded and not sent.messages:
                await sent.wait(lambda: sent.messages, 1)  # the client may have acted on it
        if session := headers.combine(sent.headers).get(headers.SESSION):
            self._rebinding.sessions[frame.session or replayed.scope] = session
        if (
            frame.final
            and not self._target.url
            and replayed is not self._first.setdefault(replayed.scope, replayed)
        ):
            replayed.sent = None  # on stdio the first frame of a process receives all that follows
        if frame.ending == "hung up" or (frame.final and sent.outgoing.method == "GET"):
            sent.hang_up()

    async def _compare(self, replayed: Replayed, sent: Sent, recorded: Json) -> None:
        received = await self._wait_for(replayed, sent, recorded)
        if received is not None and replayed.exchange.method == "tasks/get":
            received = await self._poll_until_as_far(replayed, sent, recorded, received)
        if received is None and sent.ending == "exit" and not self._has_had_response:
            raise Unreachable(f"{self._target} sent no response: {sent.why}")
        if received is None:
            replayed.differences.append(
                ("response", brief(recorded), f"none ({sent.why})".removesuffix(" ()"))
            )
            return
        received[_TAKEN] = self._has_had_response = True
        self._conversations[replayed.scope].learn(
            replayed.exchange.method, received.get("result"), sent.headers
        )
        self._rebinding.learn(replayed.scope, recorded, received)
        if dig(recorded, "result", "status") == "working" and "result" in received:
            return  # how far a task has got is a matter of timing
        one, other = (
            without_volatile(recorded),
            without_volatile(self._rebinding.as_recorded(received)),
        )
        if is_request(recorded) or not self._is_same_transport(replayed.exchange):
            one["id"] = other["id"] = None
        replayed.differences += differences(one, other, self._ignored)

    async def _wait_for(self, replayed: Replayed, sent: Sent, recorded: Json) -> Json | None:
        received: Json | None = await sent.wait(
            partial(_counterpart, sent, recorded), self._timeout + _took(replayed.exchange)
        )
        return received

    async def _poll_until_as_far(
        self, replayed: Replayed, sent: Sent, recorded: Json, received: Json
    ) -> Json:
        """The client waited between polls, and the replay does not."""
        wanted = dig(recorded, "result", "status")
        with trio.move_on_after(self._timeout):
            while wanted != "working" and dig(received, "result", "status") in set(_RUNNING) - {
                wanted
            }:
                received[_TAKEN] = True
                await trio.sleep(0.1)
                again = replayed.sent = await self._links[replayed.scope].send(sent.outgoing)
                received = await again.wait(partial(_counterpart, again, recorded)) or {}
        return received

    async def _cancel(self, replayed: Replayed, sent: Sent) -> None:
        """Replay a cancellation that was, or becomes, a disconnect. Others are plain frames."""
        if replayed.exchange.era == "modern" and (
            self._target.url or replayed.exchange.transport == "http"
        ):
            await Client(self._links[replayed.scope], revisions.NEWEST["modern"]).cancel(sent)

    async def _close(self, scope: str, done: list[Replayed]) -> None:
        """A message that the capture lacks is a difference, unless the client had given up."""
        await trio.sleep(_SETTLE)
        requests = _requests_of(done)
        for replayed in done:
            for message in _unexpected_messages(replayed):
                request = requests.with_id(message.get("id")) if is_response(message) else None
                owner = done[request.exchange] if request else replayed
                if owner.exchange.outcome not in _GIVEN_UP and not owner.exchange.is_pending:
                    owner.differences.append(("response", "none", brief(message)))
                message[_TAKEN] = True
            replayed.sent = None

        if scope in self._links:
            if self._links[scope].is_flooded:
                done[-1].differences.append(("traffic", "an end", "a flood, which was cut off"))
            self._links.pop(scope).released.set()
        for replayed in done:
            self._tell_of(replayed)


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
        is_compared = is_response(message) or (is_request(message) and not _is_unprompted(message))
        if is_compared and _TAKEN not in message:
            yield message


def _is_unprompted(message: Json) -> bool:
    return is_request(message) and message["method"] in tuple(_UNPROMPTED)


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


def _took(exchange: CapturedExchange) -> float:
    return min((exchange.ended or exchange.time) - exchange.time, 600)

"""The endpoint of a script that plays the server."""

import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Protocol

from inspector.mock.incoming import Incoming, Response, Writing, endless_text
from inspector.scenario import script, steps
from inspector.scenario.mailbox import Arrival, Mailbox, kinds_of
from inspector.scenario.runner import NotApplicable
from inspector.scenario.steps import Step
from inspector.scenario.values import Values
from inspector.traffic.conversation import Conversation
from inspector.traffic.pairing import Relation, Request
from inspector.values import placeholders
from inspector.values.lenient import dig, dumps, id_key, is_request, loads, messages_in
from refserver.protocol import envelope, headers, messages
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent

# A larger frame is not searched for a request of ours.
_LARGEST_WITH_A_REQUEST = 10_000


class Responder(Protocol):
    """What the server does where no step says otherwise."""

    def response_to(self, incoming: Incoming) -> Response: ...

    def placeholders_for(self, incoming: Incoming) -> dict[str, bytes]:
        """The parts of that response, for a step that sends exact bytes."""


def kinds_of_incoming(incoming: Incoming) -> set[str]:
    if incoming.http_method == "POST":
        return kinds_of(incoming.message)
    if incoming.http_method == "GET" and "last-event-id" in incoming.headers:
        return {"resumption"}
    return {incoming.http_method}


def needs_a_response(incoming: Incoming) -> bool:
    return incoming.http_method != "POST" or is_request(incoming.message)


def _awaited_by_act(whole_script: list[Step]) -> list[Counter[str]]:
    """The kinds that steps wait for: before the first command to the driver, and after each.

    Commands that follow each other begin one act, which the first of them has.
    """
    acts: list[Counter[str]] = [Counter()]
    current = acts[0]
    follows_a_command = False

    for step in script.flattened(whole_script):
        is_command = isinstance(step, steps.Do)
        if is_command:
            acts.append(Counter())
        if is_command and not follows_a_command:
            current = acts[-1]
        if isinstance(step, steps.Expect):
            current[step.expect] += 1
        follows_a_command = is_command
    return acts


class ServerEndpoint:
    """Our side of the connection with a client.

    Args:
        on_last_bytes: Called with a request and its response, just before that has gone out.
        arrange: Does the steps that are not traffic: `serve`, `protect` and `do`.
    """

    def __init__(
        self,
        whole_script: list[Step],
        responder: Responder,
        on_last_bytes: Callable[[Incoming, bytes], None],
        arrange: Callable[[steps.Serve | steps.Protect | steps.Do], None],
    ) -> None:
        self.mailbox = Mailbox()
        # The requests that steps have taken, and the frames that steps have written.
        self.taken: list[Incoming] = []
        self.written: list[bytes] = []

        self._responder = responder
        self._on_last_bytes = on_last_bytes
        self._arrange = arrange

        # A request is held back from the responder while a step of this act is still to wait for
        # its kind. An SDK may send more than it was told to, and that must not be held for later.
        self._acts = iter(_awaited_by_act(whole_script))
        self._awaited = next(self._acts)
        self._held: dict[Arrival, Incoming] = {}
        self._named: dict[str, Incoming] = {}
        # The responses that stay open, such as those of subscriptions.
        self._open_streams: set[Incoming] = set()

        # Our own requests.
        self._conversation = Conversation()
        self._names: dict[Request, str] = {}
        self._ids = itertools.count(1)

    # What the client sends.

    def wants(self, incoming: Incoming) -> bool:
        for kind in kinds_of_incoming(incoming):
            already_held = sum(kind in arrival.kinds for arrival in self._held)
            if self._awaited[kind] > already_held:
                return True
        return False

    def offer(self, incoming: Incoming, *, may_take: bool) -> bool:
        """Return whether a step will respond to it."""
        message = {**incoming.message, "headers": incoming.headers}
        arrival = Arrival(kinds_of_incoming(incoming), message=message)

        if "response" in arrival.kinds:
            request = self._conversation.client_sent(incoming.message).request
            arrival.about = self._names.get(request, "") if request else ""
        if messages.CANCELLED in arrival.kinds:
            self._note_cancellation(arrival, incoming)

        is_held = may_take and needs_a_response(incoming) and self.wants(incoming)
        if is_held:
            self._held[arrival] = incoming
        elif needs_a_response(incoming):
            arrival.is_taken = True  # by the responder, so only `quiet` sees it

        self.mailbox.put(arrival)
        return is_held

    def _note_cancellation(self, arrival: Arrival, notification: Incoming) -> None:
        cancelled_id = id_key(dig(notification.message, "params", "requestId"))
        for name, request in self._named.items():
            if id_key(request.message.get("id")) == cancelled_id:
                arrival.about = name
                if not _is_cancelled_by_hanging_up(request):
                    arrival.kinds.add("cancellation")

    def _note_hang_up(self, name: str, request: Incoming) -> None:
        if _is_cancelled_by_hanging_up(request):
            self.mailbox.put(Arrival({"cancellation"}, about=name))

    def take(self, step: steps.Expect, arrival: Arrival | None) -> None:
        self._awaited[step.expect] -= 1
        incoming = self._held.pop(arrival, None) if arrival else None
        if incoming:
            self.taken.append(incoming)
            self._named[step.name] = incoming
            incoming.on_hang_up = partial(self._note_hang_up, step.name, incoming)

    def close(self) -> list[Incoming]:
        """The script is over. Return the requests that are still to get their responses."""
        self._awaited.clear()
        requests = [*self.taken, *self._held.values()]
        self._held.clear()
        return [each for each in requests if not each.has_ended and each not in self._open_streams]

    # What the script sends.

    async def perform(self, step: Step, values: Values) -> None:
        match step:
            case steps.Do():
                self._awaited += next(self._acts)
                self._arrange(step)
            case steps.Serve() | steps.Protect():
                self._arrange(step)
            case steps.Send():
                await self._send(step, values)
            case steps.Request():
                request_id = f"server-{next(self._ids)}" if step.id is None else step.id
                await self._tell(step, messages.request(request_id, step.request, step.params))
            case steps.Notify():
                await self._tell(step, messages.notification(step.notify, step.params))
            case steps.Cancel():
                await self._cancel(step)
            case steps.Respond():
                await self._respond(step)
            case steps.Finish():
                incoming = self._request_named(step.finish)
                # A client would refuse a head with no type before it met the cut.
                media_type = headers.JSON if step.cut else None
                await self._begin(incoming, step.status, step.headers, media_type)
                self._on_last_bytes(incoming, b"")
                incoming.end(is_cut=step.cut)
            case steps.Disconnect():
                incoming = self._request_named(step.disconnect)
                await self._begin(incoming, None, {}, headers.SSE)
                incoming.end(is_cut=True)
            case steps.Endless():
                await self._respond_without_end(step)
            case steps.Spoil():
                incoming = self._request_named("")
                frames = [self._filled(template, values) for template in step.frames]
                status = step.status or self._responder.response_to(incoming).status
                incoming.spoil(step.fault, frames, status)

    def _request_named(self, name: str) -> Incoming:
        """With no name, the one that a step has taken last."""
        incoming = self._named.get(name) if name else next(reversed(self.taken), None)
        if incoming is None:
            raise NotApplicable(f"the client has not sent the request {name!r}")
        return incoming

    def _filled(self, template: str, values: Values, on: str = "") -> bytes:
        """A resumption has no request of its own, so it gets the parts of the latest."""
        incoming = self._request_named(on)
        if incoming.http_method != "POST":
            posts = [each for each in self.taken if each.http_method == "POST"]
            incoming = posts[-1] if posts else incoming

        saved = {name: as_sent(text) for name, text in values.as_json().items()}
        parts = self._responder.placeholders_for(incoming)
        return placeholders.fill_exactly(template, {**parts, **saved})

    async def _begin(
        self,
        incoming: Incoming,
        status: int | None,
        changes: steps.HeaderChanges,
        media_type: str | None,
    ) -> None:
        if incoming.status is not None:
            return

        plain = self._responder.response_to(incoming)
        if status is None:
            status = plain.status if incoming.http_method == "POST" else 200

        changed = {name.lower() for name in changes}
        head = [(name, value) for name, value in plain.headers if name.lower() not in changed]
        head += [(name, value or "") for name, value in changes.items()]
        await incoming.begin(status, head, media_type)

    async def _send(self, step: steps.Send, values: Values) -> None:
        incoming = self._request_named(step.on)
        frame = self._filled(step.send, values, step.on)

        is_whole_body = step.last and not step.stream
        media_type = headers.JSON if is_whole_body else headers.SSE
        await self._begin(incoming, step.status, step.headers, media_type)

        writing = Writing(step.stream, step.newline, step.pieces, step.pause)
        if step.last:
            writing.on_last_piece = lambda: self._on_last_bytes(incoming, frame)
        await self._write(incoming, frame, writing, step.name)

        if step.last:
            incoming.end(is_cut=step.cut)

    async def _tell(self, step: steps.Sending, message: Json) -> None:
        incoming = self._request_named(step.on)
        await self._begin(incoming, 200, {}, headers.SSE)

        writing = Writing(piece_size=step.pieces, pause=step.pause)
        await self._write(incoming, dumps(message), writing, step.name)

    async def _write(self, incoming: Incoming, frame: bytes, writing: Writing, name: str) -> None:
        self.written.append(frame[:_LARGEST_WITH_A_REQUEST])
        if name:
            self.mailbox.forget(name)

        has_request = False
        for message in messages_in(loads(frame)) if len(frame) < _LARGEST_WITH_A_REQUEST else ():
            if is_request(message):
                relation, request = self._conversation.server_sent(message)
                assert request and relation is Relation.REQUEST
                self._names[request] = name
                has_request = True

        if name and not has_request:
            self.mailbox.put(Arrival({"end"}, about=name))  # no response will come for it
        await incoming.write(frame, writing)

    async def _respond_without_end(self, step: steps.Endless) -> None:
        """The capture gets only its start."""
        incoming = self._request_named(step.endless)
        request_id = dumps(incoming.message.get("id"))
        start = (
            b'{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"' % request_id
        )

        incoming.spoil("endless", [start], 200)
        await self._begin(incoming, 200, {}, headers.SSE if step.stream else headers.JSON)

        unfinished = Writing(is_framed=True, has_line_end=False)
        await incoming.write(b"data: " + start if step.stream else start, unfinished)
        for piece in endless_text():
            await incoming.write(piece, unfinished)
        self._open_streams.add(incoming)

    async def _cancel(self, step: steps.Cancel) -> None:
        requests = [request for request, name in self._names.items() if name == step.cancel]
        if not requests:
            raise NotApplicable(f"{step.cancel!r} is not a request of the server's")

        cancellation = messages.notification(messages.CANCELLED, {"requestId": requests[-1].id})
        await self._tell(steps.Sending(), cancellation)

    async def _respond(self, step: steps.Respond) -> None:
        incoming = self._request_named(step.respond)
        request = incoming.message
        plain = self._responder.response_to(incoming)
        frames = plain.frames
        status = step.status

        if plain.stays_open and step.error is None and step.result is None:
            self._open_streams.add(incoming)
            await incoming.respond(plain)
            return

        if step.error is not None:
            frames = [dumps({"jsonrpc": "2.0", "id": request.get("id"), "error": step.error})]
        elif step.result is not None:
            result = step.result
            if envelope.is_in(request):
                result = {"resultType": "complete", **result}
            frames = [dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result})]
            status = status or 200

        await self._begin(incoming, status, {}, headers.JSON if frames else None)
        for frame in frames:
            self._on_last_bytes(incoming, frame)
            await self._write(incoming, frame, Writing(), name="")
        incoming.end()


def _is_cancelled_by_hanging_up(request: Incoming) -> bool:
    return request.is_http and envelope.is_in(request.message)

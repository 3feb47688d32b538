"""The composer's logic: sessions, sending, cancelling, answering and comparing."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

import msgspec
import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import Client, HandshakeFailed, is_own_id
from inspector.client.contact import CAPABILITIES
from inspector.client.links import hold_link
from inspector.client.offers import KINDS, Offer
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.wire.examples import answer_to
from inspector.wire.lenient import dig, dumps, is_request, loads
from inspector.wire.requests import envelope_for
from refserver.protocol import codec, envelope, headers, json_limits, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, is_id, is_response

_OF_A_ROUND = ("inputResponses", "requestState")
_TIMEOUT = 15


@dataclass
class OpenSession:
    """A connection to one target in one revision."""

    client: Client
    offers: list[Offer]

    @property
    def is_alive(self) -> bool:
        return not self.client.link.exit


class SessionPool:
    """Runs in trio. `show(kind, data)` gets each frame and note, and must be thread-safe."""

    def __init__(
        self,
        nursery: trio.Nursery,
        recorder_for: Callable[[Target], TrafficRecorder],
        show: Callable[[str, bytes], None],
    ) -> None:
        self._nursery, self._recorder_for, self._show = nursery, recorder_for, show
        self._sessions: dict[tuple[Target, str, bool], OpenSession] = {}
        self._sent: list[tuple[Client, Sent]] = []
        self._cancelled: WeakSet[Sent] = WeakSet()
        # A lock for each, so that a silent server holds up no other.
        self._opening: defaultdict[object, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)
        self.task_id = ""
        # For each connection, the response, next round or poll that its server is waiting for.
        self.awaited: dict[Client, Json] = {}

    async def session(self, target: Target, revision: str, handshake: bool) -> OpenSession:
        """Raises `Unreachable` or `HandshakeFailed`."""
        key = target, revision, handshake
        async with self._opening[key]:
            session = self._sessions.get(key)
            if session and session.is_alive:
                return session
            client = Client(
                await hold_link(self._nursery, target, self._recorder_for(target)),
                revision,
                CAPABILITIES,
            )
            try:
                if handshake:
                    await client.handshake(_TIMEOUT)
            except HandshakeFailed:
                client.link.released.set()
                raise
            session = self._sessions[key] = OpenSession(
                client, await _list_offers(client) if handshake else []
            )
            self._listen(client)
            return session

    async def reset(self) -> None:
        """End every session, so that the next send starts afresh."""
        sessions, self._sessions = self._sessions, {}
        for session in sessions.values():
            await session.client.end_session()
            session.client.link.released.set()

    async def send(self, client: Client, outgoing: Outgoing) -> None:
        self._show("sent", outgoing.body or outgoing.method.encode())
        self.awaited.pop(client, None)
        if dig(message := loads(outgoing.body), "method") == "tasks/update":
            self.awaited[client] = client.build(
                "tasks/get", {"taskId": dig(message, "params", "taskId")}, 0
            )
        self._sent = [*self._sent[-50:], (client, await client.link.send(outgoing))]

    async def cancel(self, current: Client) -> None:
        """Cancel the latest request that has no response, as its era and transport require."""
        for client, sent in reversed(self._sent):
            message = loads(sent.outgoing.body)
            if (
                sent.ending is None
                and sent not in self._cancelled
                and dig(message, "method")
                and is_id(message.get("id"))
                and not sent.response_to(message["id"])
            ):
                self._cancelled.add(sent)
                self.awaited.pop(client, None)
                if told := await client.cancel(sent):
                    self._show("sent", told.outgoing.body)
                return None
        if (task_id := dig(self.awaited.get(current), "params", "taskId")) is not None:
            cancel = dumps(current.build("tasks/cancel", {"taskId": task_id}, current.own_id()))
            return await self.send(current, Outgoing(cancel, current.headers_for(cancel)))
        return self._show("note", b"No request is pending.")

    async def in_both_eras(
        self, target: Target, legacy_revision: str, body: bytes
    ) -> dict[str, Json]:
        """For each era, what the same request drew."""
        drawn: dict[str, Json] = {}
        for revision in (legacy_revision, revisions.MODERN[0]):
            client = (await self.session(target, revision, True)).client
            client.link.on_frame, client.link.on_change = lambda frame: None, lambda sent: None
            try:
                sent = await client.send(in_revision(body, revision))
                first = await sent.wait(partial(_first_word, sent), _TIMEOUT)
                if first and is_request(first):
                    await client.cancel(sent)
                sent.hang_up()
                await sent.wait(timeout=0.1 if target.url else 0)
            finally:
                self._listen(client)
            drawn[client.era] = {
                **({"HTTP": sent.status} if sent.status else {}),
                **(first or {"response": None}),
            }
        return drawn

    def _listen(self, client: Client) -> None:
        def on_frame(frame: bytes) -> None:
            message = loads(frame)
            response_id = str(dig(message, "id"))
            if not is_own_id(response_id) or any(
                dig(loads(each.outgoing.body), "id") == response_id for _, each in self._sent
            ):
                self._note_what_is_awaited(client, message)
                self._show("received", frame)

        def on_change(sent: Sent) -> None:
            if not any(each is sent for _, each in self._sent):
                return
            if sent.ending is None:
                client.conversation.session_id = (
                    headers.combine(sent.headers).get(headers.SESSION) or client.session
                )
                self._show("status", f"HTTP {sent.status}".encode())
            elif sent.ending != "complete":
                self._show(
                    "note",
                    f"The request ended: {sent.why or sent.ending}.".encode(errors="replace"),
                )

        client.link.on_frame, client.link.on_change = on_frame, on_change

    def _note_what_is_awaited(self, client: Client, message: Any) -> None:
        result, asked = dig(message, "result"), dig(message, "result", "inputRequests")
        answers = (
            {key: answer_to(question) for key, question in asked.items()}
            if isinstance(asked, dict)
            else {}
        )
        if isinstance(message, dict) and is_request(message):
            self.awaited[client] = {
                "jsonrpc": "2.0",
                "id": message["id"],
                "result": answer_to(message),
            }
        elif isinstance(task_id := dig(result, "taskId"), str):
            self.task_id = task_id
            if answers:
                self.awaited[client] = client.build(
                    "tasks/update", {"taskId": task_id, "inputResponses": answers}, 0
                )
            elif dig(result, "status") == "working":
                self.awaited[client] = client.build("tasks/get", {"taskId": task_id}, 0)
        elif dig(result, "resultType") == "input_required":
            for sent in (each for sender, each in self._sent if sender is client):
                if dig(request := loads(sent.outgoing.body), "id") == message.get(
                    "id"
                ) and isinstance(dig(request, "params"), dict):
                    state = (
                        {"requestState": result["requestState"]} if "requestState" in result else {}
                    )
                    kept = {
                        key: value
                        for key, value in request["params"].items()
                        if key not in _OF_A_ROUND
                    }
                    self.awaited[client] = {
                        **request,
                        "params": {"inputResponses": answers, **kept, **state},
                    }


def _first_word(sent: Sent) -> Json | None:
    return next((each for each in sent.messages if is_request(each) or is_response(each)), None)


async def _list_offers(client: Client) -> list[Offer]:
    offered = [(kind, method) for kind, (method, *_) in KINDS.items() if client.offers(method)]
    return [
        Offer(kind, entry)
        for kind, method in offered
        for entry in (await client.list_all(method, 3))[0]
    ]


class _Params(msgspec.Struct):
    arguments: msgspec.Raw


class _Call(msgspec.Struct):
    params: _Params


def in_revision(body: bytes, revision: str) -> bytes:
    """The same request with the envelope added or removed.

    A body that needs no change, or that parsing would alter, is left as it is.
    """
    try:
        message, tolerated = codec.decode(body, json_limits.DEEPEST)
    except Problem:
        return body
    is_kept_whole = all(problem.error_class.name == "value-not-utf8" for problem in tolerated)
    if not is_kept_whole or not isinstance(message, dict) or not is_request(message):
        return body
    params, is_modern = message.setdefault("params", {}), revision in revisions.MODERN
    if (
        not isinstance(params, dict)
        or not isinstance(params.get("_meta", {}), dict)
        or envelope.is_in(message) == is_modern
    ):
        return body
    meta = {
        key: value
        for key, value in params.pop("_meta", {}).items()
        if key not in envelope_for(revision, {})
    }
    if meta or is_modern:
        params["_meta"] = meta | envelope_for(revision, CAPABILITIES) if is_modern else meta

    # The arguments keep their own bytes, so that 1.50 does not become 1.5.
    with suppress(ValueError):
        if "arguments" in params:
            source = bytes(msgspec.json.decode(body, type=_Call).params.arguments)
            params["arguments"] = None
            return dumps(message).replace(b'"arguments":null', b'"arguments":' + source, 1)
    return dumps(message)

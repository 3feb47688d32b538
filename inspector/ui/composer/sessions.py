"""The composer's logic: sessions, sending, cancelling, answering and comparing."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client import answering
from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import CAPABILITIES
from inspector.client.diagnosis import stderr_note
from inspector.client.eras import may_try_the_other_era, shake_hands
from inspector.client.links import hold_link
from inspector.client.offers import KINDS, Offer
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.system.failures import Unreachable
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.ui.composer.eras import in_revision
from inspector.values.examples import answer_to
from inspector.values.json_source import replace_members
from inspector.values.lenient import dig, dumps, is_request, loads
from refserver.protocol import headers, revisions
from refserver.protocol.messages import Json, is_id, is_response
from refserver.protocol.revisions import Era
from refserver.protocol.text import as_sent

_EARLIER_FRAMES_KEPT = 50

_TIMEOUT_SECONDS = 15
_LIST_TIMEOUT_SECONDS = 3
_HANG_UP_SECONDS = 0.1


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
        self._nursery = nursery
        self._recorder_for = recorder_for
        self._show = show

        # By target, revision, and whether there was a handshake.
        self._sessions: dict[tuple[Target, str, bool], OpenSession] = {}
        # A lock for each session, so that a silent server holds up no other.
        self._opening: defaultdict[object, trio.StrictFIFOLock] = defaultdict(trio.StrictFIFOLock)

        # The frames that the user has sent lately, oldest first.
        self._sent: list[tuple[Client, Sent]] = []
        self._cancelled: WeakSet[Sent] = WeakSet()

        # The id of the latest task that any server has named.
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

            session = await self._open(target, revision, handshake)
            self._sessions[key] = session
            self._listen(session.client)
            self._nursery.start_soon(self._attend, session.client)
            return session

    async def revision_for(self, target: Target, preferred: str) -> str:
        """The preferred one, unless the server has only the other era. Raises `Unreachable`."""
        other_era: Era = "modern" if preferred in revisions.LEGACY else "legacy"
        for revision in (preferred, revisions.NEWEST[other_era]):
            try:
                await self.session(target, revision, handshake=True)
                return revision
            except HandshakeFailed as failure:
                if not may_try_the_other_era(failure):
                    break
        return preferred

    async def _open(self, target: Target, revision: str, handshake: bool) -> OpenSession:
        link = await hold_link(self._nursery, target, self._recorder_for(target))
        client = Client(link, revision, CAPABILITIES)
        if not handshake:
            return OpenSession(client, offers=[])

        failure = await shake_hands(client, _TIMEOUT_SECONDS)
        if failure:
            client.link.released.set()
            raise failure
        return OpenSession(client, await _list_offers(client))

    async def reset(self) -> None:
        """End every session, so that the next send starts afresh."""
        sessions = self._sessions
        self._sessions = {}

        for session in sessions.values():
            await session.client.close()

    async def _attend(self, client: Client) -> None:
        """When the inspector quits, the server is told that the session is over."""
        link = client.link
        link.holding.shield = True
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._tell_of_the_end, client)
                await link.released.wait()
                nursery.cancel_scope.cancel()
        finally:
            if not link.released.is_set():
                await client.close()

    async def _tell_of_the_end(self, client: Client) -> None:
        link = client.link
        await link.is_over.wait()
        self.awaited.pop(client, None)

        note = f"The server has ended: {link.exit}{stderr_note(link)}. Sending starts it again."
        self._show("note", note.encode(errors="replace"))
        link.released.set()

    # Sending.

    async def send(self, client: Client, outgoing: Outgoing) -> None:
        self._show("sent", outgoing.body or outgoing.method.encode())
        message = loads(outgoing.body)

        # A request of the server's stays open while the user sends requests of their own.
        is_question_open = "result" in self.awaited.get(client, {})
        if not (is_question_open and dig(message, "method")):
            self.awaited.pop(client, None)

        if dig(message, "method") == "tasks/update":
            task_id = dig(message, "params", "taskId")
            self.awaited[client] = client.build("tasks/get", {"taskId": task_id}, 0)

        earlier = self._sent[-_EARLIER_FRAMES_KEPT:]
        sent = await client.link.send(outgoing)
        self._sent = [*earlier, (client, sent)]

    def with_unused_id(self, client: Client, body: bytes) -> bytes:
        """The same bytes, but for an id that the user has already sent on this connection."""
        earlier = [loads(sent.outgoing.body) for sender, sent in self._sent if sender is client]
        used = [dig(message, "id") for message in earlier]

        message = loads(body)
        request_id = dig(message, "id")
        if not dig(message, "method") or not is_id(request_id) or request_id not in used:
            return body

        number = 1 + max([0, *(each for each in used if type(each) is int)])
        new_id = str(number) if type(request_id) is int else f'"{client.own_id()}"'
        source = body.decode(errors="surrogateescape")
        return as_sent(replace_members(source, frozenset({"id"}), lambda _: new_id, top_level=True))

    async def cancel(self, current: Client) -> None:
        """Cancel the latest request that has no response, or else the current client's task."""
        for client, sent in reversed(self._sent):
            if sent not in self._cancelled and _is_pending(sent):
                await self._cancel_request(client, sent)
                return

        task_id = dig(self.awaited.get(current), "params", "taskId")
        if task_id is None:
            self._show("note", b"No request is pending.")
            return

        request = current.build("tasks/cancel", {"taskId": task_id}, current.own_id())
        body = dumps(request)
        await self.send(current, Outgoing(body, current.headers_for(body)))

    async def _cancel_request(self, client: Client, sent: Sent) -> None:
        self._cancelled.add(sent)
        self.awaited.pop(client, None)

        # Whether this takes a notification depends on the era and the transport.
        notification = await client.cancel(sent)
        if notification:
            self._show("sent", notification.outgoing.body)

    # Comparing the eras.

    async def in_both_eras(
        self, target: Target, legacy_revision: str, body: bytes
    ) -> dict[str, Json]:
        """For each era, what the server sends back for the same request."""
        # The request may have an effect, so it is sent only if it can be sent in both.
        both = (legacy_revision, revisions.MODERN[0])
        clients = [await self._client_to_compare(target, revision) for revision in both]

        outcomes: dict[str, Json] = {}
        for revision, client in zip(both, clients, strict=True):
            outcomes[client.era] = await self._send_unseen(
                client, in_revision(body, revision), is_http=bool(target.url)
            )
        return outcomes

    async def _client_to_compare(self, target: Target, revision: str) -> Client:
        try:
            session = await self.session(target, revision, handshake=True)
        except HandshakeFailed as failure:
            era = revisions.ERAS[revision]
            raise Unreachable(f"{target} has no {era} era to compare: {failure}") from None
        return session.client

    async def _send_unseen(self, client: Client, body: bytes, *, is_http: bool) -> Json:
        """Returns the HTTP status and the first request or response. Nothing is shown."""
        client.link.on_entry = lambda entry: None
        client.link.on_change = lambda sent: None
        try:
            sent = await client.send(body)
            first = await sent.wait(partial(_first_request_or_response, sent), _TIMEOUT_SECONDS)
            if first and is_request(first):
                await client.cancel(sent)

            sent.hang_up()
            await sent.wait(timeout=_HANG_UP_SECONDS if is_http else 0)
        finally:
            self._listen(client)

        outcome: Json = {"HTTP": sent.status} if sent.status else {}
        outcome.update(first or {"response": None})
        return outcome

    # Receiving.

    def _listen(self, client: Client) -> None:
        client.link.on_entry = partial(self._on_entry, client)
        client.link.on_change = partial(self._on_change, client)

    def _on_entry(self, client: Client, entry: Entry) -> None:
        if not entry.is_for_housekeeping:
            self._note_what_is_awaited(client, entry.message.value)
            self._show("received", entry.message.data)

    def _on_change(self, client: Client, sent: Sent) -> None:
        is_from_the_user = any(each is sent for _, each in self._sent)
        if not is_from_the_user:
            return

        if sent.ending is None:
            session_id = headers.combine(sent.headers).get(headers.SESSION)
            client.conversation.session_id = session_id or client.session
            self._show("status", f"HTTP {sent.status}".encode())
        elif sent.ending != Ending.COMPLETE:
            note = f"The request ended: {sent.why or sent.ending}."
            self._show("note", note.encode(errors="replace"))

    def _note_what_is_awaited(self, client: Client, message: Any) -> None:
        result = dig(message, "result")

        if isinstance(message, dict) and is_request(message):
            self.awaited[client] = answering.result_response(message, answer_to(message))
        elif isinstance(dig(result, "taskId"), str):
            self._note_task(client, result)
        elif dig(result, "resultType") == "input_required":
            self._note_next_round(client, message)

    def _note_task(self, client: Client, task: Json) -> None:
        self.task_id = task["taskId"]
        answers = answering.answers_to(task, answer_to)

        if answers:
            params = {"taskId": self.task_id, "inputResponses": answers}
            self.awaited[client] = client.build("tasks/update", params, 0)
        elif task.get("status") == "working":
            self.awaited[client] = client.build("tasks/get", {"taskId": self.task_id}, 0)

    def _note_next_round(self, client: Client, response: Json) -> None:
        for sender, sent in self._sent:
            if sender is not client:
                continue

            request = loads(sent.outgoing.body)
            has_params = isinstance(dig(request, "params"), dict)
            if has_params and request.get("id") == response.get("id"):
                result = response["result"]
                answers = answering.answers_to(result, answer_to)
                params = answering.next_round(request["params"], result, answers)
                self.awaited[client] = {**request, "params": params}


def _is_pending(sent: Sent) -> bool:
    """Whether it is a request that is still waiting for its response."""
    if sent.ending is not None:
        return False

    message = loads(sent.outgoing.body)
    if not dig(message, "method") or not is_id(message.get("id")):
        return False
    return not sent.response_to(message["id"])


def _first_request_or_response(sent: Sent) -> Json | None:
    for message in sent.messages:
        if is_request(message) or is_response(message):
            return message
    return None


async def _list_offers(client: Client) -> list[Offer]:
    offered = {name: kind for name, kind in KINDS.items() if client.offers(kind.list_method)}

    offers = []
    for name, kind in offered.items():
        entries, _ = await client.list_all(kind.list_method, _LIST_TIMEOUT_SECONDS)
        offers += [Offer(name, entry) for entry in entries]
    return offers

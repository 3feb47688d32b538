"""Giving each response to the `Sent` that holds its request."""

from weakref import WeakValueDictionary

from inspector.client.sent import Inbox, PairedResponse, Sent
from inspector.wire.conversation import Conversation
from inspector.wire.lenient import loads, messages_in
from inspector.wire.pairing import Relation, Request
from refserver.protocol.messages import Json


class Delivery:
    """One for each stream: the stdout of a process, or one HTTP response."""

    def __init__(self, inbox: Inbox, *, is_http: bool = False) -> None:
        self.inbox = inbox
        self._is_http = is_http
        self._conversation = Conversation()
        # A `Sent` that nobody holds any longer needs no response.
        self._senders = WeakValueDictionary[Request, Sent]()

    def note_sent(self, sent: Sent) -> None:
        body = sent.outgoing.body
        frames = [body] if self._is_http else body.split(b"\n")

        for frame in frames:
            for message in messages_in(loads(frame)):
                pairing = self._conversation.client_sent(message)
                if pairing.relation is Relation.REQUEST and pairing.request:
                    self._senders[pairing.request] = sent

    def deliver(self, frame: bytes, messages: list[Json]) -> None:
        for message in messages:
            if "method" not in message:
                self._deliver_response(message, frame)
        self.inbox.add(frame, messages)

    def _deliver_response(self, response: Json, frame: bytes) -> None:
        requests = self._conversation.client_requests
        relation, request = requests.pair_response(response.get("id"), moment=0)

        # The HTTP response to one request is about that request, whatever id it has.
        is_rpc = "result" in response or "error" in response
        if request is None and self._is_http and is_rpc and len(self._senders) == 1:
            [request] = self._senders.keys()

        sent = self._senders.pop(request, None) if request else None
        if request and sent:
            sent.take_response(request.id, PairedResponse(response, frame, relation))

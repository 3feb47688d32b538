"""Giving each response to the `Sent` that holds its request."""

from weakref import WeakValueDictionary

from inspector.client.sent import Inbox, PairedResponse, Sent
from inspector.traffic.pairing import Request, RequestIndex
from inspector.values.lenient import loads, messages_in
from refserver.protocol.messages import Json, is_response


class Delivery:
    """One for each stream: the stdout of a process, or one HTTP response."""

    def __init__(self, inbox: Inbox, *, is_http: bool = False) -> None:
        self.inbox = inbox
        self._is_http = is_http
        self._requests = RequestIndex()
        # A `Sent` that nobody holds any longer needs no response.
        self._senders = WeakValueDictionary[Request, Sent]()

    def note_sent(self, sent: Sent) -> None:
        body = sent.outgoing.body
        frames = [body] if self._is_http else body.split(b"\n")

        for frame in frames:
            for message in messages_in(loads(frame)):
                # Even with no method, a message with an id may get a response.
                if "id" in message and not is_response(message):
                    request = Request(message["id"], str(message.get("method")))
                    self._requests.add(request)
                    self._senders[request] = sent

    def deliver(self, frame: bytes, messages: list[Json]) -> None:
        for message in messages:
            if "method" not in message:
                self._deliver_response(message, frame)
        self.inbox.add(frame, messages)

    def _deliver_response(self, response: Json, frame: bytes) -> None:
        relation, request = self._requests.pair_response(response.get("id"), moment=0)

        # The HTTP response to one request is about that request, whatever id it has.
        is_rpc = "result" in response or "error" in response
        if request is None and self._is_http and is_rpc and len(self._senders) == 1:
            [request] = self._senders.keys()

        sent = self._senders.pop(request, None) if request else None
        if request and sent:
            sent.take_response(request.id, PairedResponse(response, frame, relation))

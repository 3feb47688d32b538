"""Giving each response to the `Sent` that holds its request. The transcript has paired them."""

from weakref import WeakValueDictionary

from inspector.client.sent import Inbox, PairedResponse, Sent
from inspector.traffic.entry import Entry
from inspector.traffic.pairing import RESPONSES, Relation, Request
from inspector.values.lenient import id_key
from refserver.protocol.messages import Json, is_response


class SharedStream:
    """The stdout of a process, or the stream of HTTP+SSE, which all requests share."""

    def __init__(self) -> None:
        self.inbox = Inbox()
        # A `Sent` that nobody holds any longer needs no response.
        self._senders = WeakValueDictionary[Request, Sent]()

    def note_sent(self, sent: Sent, entries: list[Entry]) -> None:
        sent.note_entries(entries)
        for request in sent.requests:
            self._senders[request] = sent

    def deliver(self, entry: Entry) -> bool:
        """Returns whether a request was waiting for it."""
        was_awaited = False
        for response, (relation, request) in entry.paired:
            if request and relation in RESPONSES and relation is not Relation.SECOND_RESPONSE:
                was_awaited = True
                sent = self._senders.pop(request, None)
                if sent:
                    sent.take_response(request, PairedResponse(response, entry.message, relation))

        self.inbox.add(entry)
        return was_awaited


def deliver_over_http(sent: Sent, entry: Entry) -> bool:
    """Returns whether a request was waiting for it."""
    awaited_before = len(sent.responses)
    for response, (relation, request) in entry.paired:
        if "method" in response:
            continue

        if request is None or request not in sent.requests:
            relation, request = _request_of_its_stream(sent, response)
        if request:
            sent.take_response(request, PairedResponse(response, entry.message, relation))

    sent.inbox.add(entry)
    return len(sent.responses) > awaited_before


def _request_of_its_stream(sent: Sent, response: Json) -> tuple[Relation, Request | None]:
    """An HTTP response is about its own request, whatever id it has, and whoever else has that."""
    for request in sent.requests:
        if id_key(request.id) == id_key(response.get("id")):
            return Relation.RESPONSE, request

    has_one_request = len(sent.requests) == 1 and is_response(response)
    return Relation.STRAY_RESPONSE, sent.requests[0] if has_one_request else None

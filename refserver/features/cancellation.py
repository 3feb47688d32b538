"""`notifications/cancelled`, with which a client stops one of its own requests.

On modern HTTP each request is a peer by itself, and its id means nothing outside it. That client
cancels by disconnecting.
"""

from refserver.core.exchange import Exchange
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Message, is_id
from refserver.protocol.text import quote


def cancel_request(exchange: Exchange, notification: Message) -> None:
    """Stop the request. It gets no response."""
    request_id = notification.params.get("requestId")
    if not is_id(request_id):
        raise Problem("invalid-notification", f"params.requestId is {quote(request_id)}, not an id")

    if exchange.is_http and exchange.route.era == "modern":
        detail = f"only closing its connection cancels the request with id {quote(request_id)}"
        exchange.tolerate(Problem("cancellation-over-http", detail))
        return

    session = exchange.peer.session
    calls = {}
    for stop, recorder in exchange.peer.running.get(request_id, {}).items():
        is_initialize = session and recorder.number == session.initialize_exchange
        if not is_initialize:
            calls[stop] = recorder

    if not calls and session and request_id == session.initialize_id:
        detail = f"the request with id {quote(request_id)} was initialize"
        raise Problem("initialize-cancelled", detail)
    if not calls:
        detail = f"no request with id {quote(request_id)} can be cancelled"
        raise Problem("nothing-to-cancel", detail)

    detail = "the client cancelled it"
    reason = notification.params.get("reason")
    if reason:
        detail += f": {quote(reason)}"

    for stop, recorder in calls.items():
        exchange.recorder.parent = recorder.number
        stop(Problem("cancelled", detail))

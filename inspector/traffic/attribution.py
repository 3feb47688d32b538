"""Which call a server's message belongs to. This is the only place that says so, or guesses it."""

from itertools import islice
from typing import NamedTuple

from inspector.traffic.conversation import Conversation
from inspector.traffic.entry import Exchange
from inspector.traffic.pairing import Pairing, Relation, Request

# Only these can make a server ask a question.
_MAY_ASK = ("tools/call", "prompts/get", "resources/read", "tasks/result")
_MOST_CANDIDATES = 200


class Attribution(NamedTuple):
    call: Request | None = None
    is_guess: bool = False
    # No other request is running, so the guess is a safe one.
    is_only_candidate: bool = False


def attribute(
    conversation: Conversation, pairing: Pairing, exchange: Exchange | None
) -> Attribution:
    """`exchange` is the one that has carried the message, if the transport shows that."""
    named = pairing.request
    is_of_the_client = named is not None and named.route is not None
    if is_of_the_client:
        return Attribution(named)

    if exchange and exchange.stream.requests:
        return Attribution(exchange.stream.requests[0])

    running = _running_requests(conversation)
    if pairing.relation is Relation.REQUEST:
        # The sort keeps the newest first among equals.
        running.sort(key=lambda each: (each.method not in _MAY_ASK, _waits_for_an_answer(each)))

    if not running:
        return Attribution()
    return Attribution(running[0], is_guess=True, is_only_candidate=len(running) == 1)


def _running_requests(conversation: Conversation) -> list[Request]:
    """The newest first. A subscription is left out, since its messages name it."""
    candidates = islice(conversation.client_requests.newest_open_requests(), _MOST_CANDIDATES)
    return [
        request
        for request in candidates
        if request.is_open
        and not request.is_given_up
        and not request.was_refused
        and request.method != "subscriptions/listen"
    ]


def _waits_for_an_answer(request: Request) -> bool:
    return request.question is not None and request.question.is_open

"""Pairing responses with requests."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec

from inspector.values.lenient import id_key
from inspector.values.recent import Pending, Recent
from refserver.protocol.messages import Json
from refserver.protocol.routing import Route

# A parser that reads numbers as 64-bit floats may round an integer that is larger than this.
LARGEST_SAFE_INTEGER = 2**53

_INTEGER = re.compile(r"-?[0-9]{1,30}")


class Request(msgspec.Struct, eq=False):
    """A request from either side, and what has happened to it."""

    id: Any
    method: str
    # The number of its exchange. Later requests have higher numbers.
    exchange: int = 0
    sent_at: float = 0
    # The few params that later messages are judged by. The rest may be large, and is not kept.
    params: Json = {}
    progress_token: Any = None
    # The inspector has sent it for itself.
    is_own: bool = False

    # Each is None where the traffic has not shown it.
    route: Route | None = None
    revision: str | None = None
    capabilities: Json | None = None

    # When each of these happened, or None if it has not.
    responded_at: float | None = None
    cancelled_at: float | None = None
    # HTTP refused it, so it did not run.
    was_refused: bool = False
    # The client has stopped waiting for it, or its process has ended.
    is_given_up: bool = False
    # Another open request has had the same id, so a response may be that one's.
    is_ambiguous: bool = False
    # The latest question that the server has asked for it.
    question: "Request | None" = None

    # The checks keep their notes on it here.
    notes: Any = None

    @property
    def has_response(self) -> bool:
        return self.responded_at is not None

    @property
    def is_open(self) -> bool:
        return self.responded_at is None and self.cancelled_at is None


class Relation(Enum):
    """What a message is to the request that it has been paired with."""

    REQUEST = auto()
    RESPONSE = auto()
    # The request has already had a response.
    SECOND_RESPONSE = auto()
    # The id is the request's, but a string for a number, or a number for a string.
    RETYPED_RESPONSE = auto()
    # The id is the request's after a trip through a 64-bit float.
    ROUNDED_RESPONSE = auto()
    # The id is missing, null, or that of no request.
    STRAY_RESPONSE = auto()
    # It is the first cancellation of an open request.
    CANCELLATION = auto()
    # Any other notification. It may name a request, by a progress token or a subscription's id.
    NOTIFICATION = auto()
    # It takes no part in the conversation: it is no message, or a copy of an earlier one.
    NONE = auto()


class Pairing(NamedTuple):
    relation: Relation
    request: Request | None = None


UNPAIRED = Pairing(Relation.NONE)

RESPONSES = (
    Relation.RESPONSE,
    Relation.SECOND_RESPONSE,
    Relation.RETYPED_RESPONSE,
    Relation.ROUNDED_RESPONSE,
    Relation.STRAY_RESPONSE,
)


class RequestIndex:
    """The requests that one side has sent in one conversation. Each lookup takes constant time."""

    def __init__(self) -> None:
        # A side that repeats an id has several open requests under it, oldest first.
        self._open: Pending[str, list[Request]] = Pending()
        self._closed: Recent[str, Request] = Recent()
        self._open_by_token: Pending[str, Request] = Pending()
        self._closed_by_token: Recent[str, Request] = Recent()
        self._by_rounded_id: Recent[str, Request] = Recent()

    @property
    def is_complete(self) -> bool:
        """Whether every request that was added can still be found."""
        return not self._open.has_forgotten and not self._closed.has_forgotten

    def open_requests(self) -> Iterator[Request]:
        for requests in list(self._open.values()):
            yield from requests

    def newest_open_requests(self) -> Iterator[Request]:
        for requests in reversed(self._open.values()):
            yield from reversed(requests)

    def add(self, request: Request) -> None:
        key = id_key(request.id)
        with_same_id = self._open.get(key)
        if with_same_id and with_same_id[-1].was_refused:
            with_same_id.pop()  # it never ran, and this is its retry

        if with_same_id:
            with_same_id[-1].is_ambiguous = True
            request.is_ambiguous = True
            with_same_id.append(request)
        else:
            self._open[key] = [request]
            self._open.trim()

        if request.progress_token is not None:
            self._open_by_token[id_key(request.progress_token)] = request
            self._open_by_token.trim()
        if type(request.id) is int and abs(request.id) > LARGEST_SAFE_INTEGER:
            self._by_rounded_id[_rounded(request.id)] = request

    def with_id(self, request_id: Any) -> Request | None:
        """The newest open request with this id, or else the newest closed one."""
        key = id_key(request_id)
        if key in self._open:
            return self._open[key][-1]
        return self._closed.get(key)

    def with_token(self, progress_token: Any) -> Request | None:
        key = id_key(progress_token)
        return self._open_by_token.get(key) or self._closed_by_token.get(key)

    def pair_response(self, response_id: Any, moment: float) -> Pairing:
        """Find the request that a response is for, and close it."""
        if response_id is None:
            return Pairing(Relation.STRAY_RESPONSE)

        # Of two open requests with one id, the older is often one that will never get a response.
        request = self.with_id(response_id)
        if request and not request.has_response:
            self.close(request, moment)
            return Pairing(Relation.RESPONSE, request)

        near_match = self._open_with_similar_id(response_id)
        if near_match.request:
            self.close(near_match.request, moment)
            return near_match
        if request:
            return Pairing(Relation.SECOND_RESPONSE, request)
        return Pairing(Relation.STRAY_RESPONSE)

    def close(self, request: Request, moment: float) -> None:
        """Note that the request has had its response."""
        if request.has_response:
            return
        request.responded_at = moment

        key = id_key(request.id)
        with_same_id = self._open.get(key, [])
        if with_same_id and with_same_id[-1] is request:
            with_same_id.pop()
        elif request in with_same_id:
            with_same_id.remove(request)
        if not with_same_id:
            self._open.pop(key, None)
        self._closed[key] = request

        if request.progress_token is not None:
            token_key = id_key(request.progress_token)
            self._closed_by_token[token_key] = request
            if self._open_by_token.get(token_key) is request:
                del self._open_by_token[token_key]

    def _open_with_similar_id(self, response_id: Any) -> Pairing:
        for other_spelling in _in_other_types(response_id):
            request = self.with_id(other_spelling)
            if request and not request.has_response:
                return Pairing(Relation.RETYPED_RESPONSE, request)

        if type(response_id) in (int, float):
            request = self._by_rounded_id.get(_rounded(response_id))
            if request and not request.has_response:
                return Pairing(Relation.ROUNDED_RESPONSE, request)
        return Pairing(Relation.STRAY_RESPONSE)


def _in_other_types(value: Any) -> list[Any]:
    if type(value) is int:
        return [str(value), float(value)] if abs(value) <= LARGEST_SAFE_INTEGER else [str(value)]
    if type(value) is float and value.is_integer():
        return [int(value), str(int(value))]
    if type(value) is str and _INTEGER.fullmatch(value):
        return [int(value)]
    return []


def _rounded(number: int | float) -> str:
    try:
        return repr(float(number))
    except OverflowError:
        return "infinity"

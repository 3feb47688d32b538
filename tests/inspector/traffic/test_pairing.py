"""Pairing responses, cancellations and progress with their requests."""

import pytest

from inspector.traffic.conversation import Conversation
from inspector.traffic.pairing import Relation, Request, RequestIndex
from inspector.values.recent import Recent
from tests.bench import burst
from tests.inspector.checks.scripts import cancel, note, request, result

UNSAFE_ID = 2**53 + 1


def index_of(*requests):
    index = RequestIndex()
    for each in requests:
        index.add(each)
    return index


@pytest.mark.parametrize(
    ("request_id", "response_id", "relation"),
    [
        (0, 0, Relation.RESPONSE),
        ("", "", Relation.RESPONSE),
        (UNSAFE_ID, UNSAFE_ID, Relation.RESPONSE),
        (1, "1", Relation.RETYPED_RESPONSE),
        ("-1", -1, Relation.RETYPED_RESPONSE),
        (1, 1.0, Relation.RETYPED_RESPONSE),
        (UNSAFE_ID, UNSAFE_ID - 1, Relation.ROUNDED_RESPONSE),
        (-UNSAFE_ID, float(-UNSAFE_ID), Relation.ROUNDED_RESPONSE),
        (1, True, Relation.STRAY_RESPONSE),
        (1, [1], Relation.STRAY_RESPONSE),
        (1, float("inf"), Relation.STRAY_RESPONSE),
        (1, 10**400, Relation.STRAY_RESPONSE),
        (None, None, Relation.STRAY_RESPONSE),
        (2**53 - 1, 2**53, Relation.STRAY_RESPONSE),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_how_an_id_relates_to_that_of_the_request(request_id, response_id, relation):
    sent = Request(request_id, "ping")
    pairing = index_of(sent).pair_response(response_id, moment=1)

    is_paired = relation is not Relation.STRAY_RESPONSE
    assert pairing.relation is relation
    assert (pairing.request is sent) == is_paired
    assert sent.has_response == is_paired


def test_an_exact_id_is_preferred_to_a_similar_one():
    ids = [1, "1", UNSAFE_ID, UNSAFE_ID - 1]
    requests = [Request(each, "ping") for each in ids]
    index = index_of(*requests)

    for each in reversed(requests):
        assert index.pair_response(each.id, moment=1) == (Relation.RESPONSE, each)


def test_a_second_response_leaves_the_time_of_the_first():
    sent = Request(1, "ping")
    index = index_of(sent)
    index.pair_response(1, moment=0)

    assert index.pair_response(1, moment=5) == (Relation.SECOND_RESPONSE, sent)
    assert sent.responded_at == 0


def test_open_requests_with_one_id_are_ambiguous_and_each_gets_a_response():
    requests = [Request(1, "ping") for _ in range(50)]
    index = index_of(*requests)
    pairings = [index.pair_response(1, moment=1) for _ in requests]

    assert pairings == [(Relation.RESPONSE, each) for each in reversed(requests)]
    assert all(each.is_ambiguous for each in requests)
    assert list(index.open_requests()) == []


def test_a_request_that_was_refused_does_not_make_its_retry_ambiguous():
    retry = Request(1, "ping")
    index = index_of(Request(1, "ping", was_refused=True), retry)

    assert not retry.is_ambiguous
    assert list(index.open_requests()) == [retry]


def test_an_open_request_outlasts_the_closed_ones_that_are_forgotten(monkeypatch):
    monkeypatch.setattr(Recent, "limit", 3)
    slow = Request("slow", "tools/call")
    index = index_of(slow)
    assert index.is_complete

    for number in range(10):
        index.add(Request(number, "ping"))
        index.pair_response(number, moment=1)

    assert not index.is_complete
    assert index.pair_response("slow", moment=2) == (Relation.RESPONSE, slow)


def test_each_side_has_ids_of_its_own():
    conversation = Conversation()
    call = conversation.client_sent(request("tools/call")).request
    question = conversation.server_sent(request("roots/list")).request

    assert conversation.server_sent(cancel()) == (Relation.CANCELLATION, question)
    assert conversation.client_sent(result()) == (Relation.RESPONSE, question)
    assert call.is_open


def test_only_the_first_cancellation_counts():
    conversation = Conversation()
    call = conversation.client_sent(request("tools/call")).request

    assert conversation.client_sent(cancel(), moment=1) == (Relation.CANCELLATION, call)
    assert conversation.client_sent(cancel(), moment=2) == (Relation.NOTIFICATION, call)
    assert call.cancelled_at == 1


def test_progress_belongs_to_the_latest_request_with_its_token():
    conversation = Conversation()
    progress = note("progress", progressToken=0, progress=1)

    first = conversation.client_sent(request("ping", 1, _meta={"progressToken": 0})).request
    conversation.server_sent(result(1))
    assert conversation.server_sent(progress).request is first

    second = conversation.client_sent(request("ping", 2, _meta={"progressToken": 0})).request
    assert conversation.server_sent(progress).request is second


async def test_a_burst_loses_no_response(tmp_path):
    outcome = await burst.send_burst(2500, tmp_path / "c")

    assert outcome.responses == 2500
    assert outcome.findings == []
    assert burst.check(tmp_path / "c") == []

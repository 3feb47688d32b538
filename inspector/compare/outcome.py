"""Pairs each exchange of a capture with its replay, and has the comparer compare them."""

from collections.abc import Iterator

from inspector.capture.model import CapturedExchange
from inspector.capture.recording import RecordedCall, Recording
from inspector.compare.diff import Compared, Diff, differences_of_statuses
from inspector.compare.script import Replayed
from inspector.traffic.summary import Outcome
from inspector.values.difference import Difference

_GIVEN_UP = (Outcome.CANCELLED, Outcome.HUNG_UP, Outcome.CUT)
_NOT_RECORDED = "its traffic is no longer in the replay's capture; name one with --capture"


def compare(
    planned: list[Replayed], before: Recording, after: Recording, diff: Diff
) -> Iterator[Compared]:
    old_calls = before.calls_by_offset()
    new_calls = {call.number: call for call in after.calls}

    for replayed in planned:
        exchange = replayed.exchange
        compared = Compared(exchange.subject, skipped=replayed.skipped, number=exchange.number)

        if replayed.is_sent and not replayed.skipped:
            old = old_calls.get(exchange.places[0].offset)
            new = new_calls.get(replayed.new_number or 0)
            if old and new:
                compared.differences = _of_calls(exchange, old, new, diff)
            else:
                # An answer, a cancellation, a GET or a DELETE gets only a status.
                compared.differences = differences_of_statuses(exchange.status, replayed.new_status)
            if old and not new and not compared.differences:
                compared.skipped = _NOT_RECORDED

        if replayed.is_flooded:
            flood = Difference("traffic", "an end", "a flood, which was cut off")
            compared.differences.append(flood)
        if not replayed.is_resumption or compared.differences:
            yield compared


def _of_calls(
    exchange: CapturedExchange, old: RecordedCall, new: RecordedCall, diff: Diff
) -> list[Difference]:
    """If the client had given up, whether a response comes before that is a matter of timing."""
    was_given_up = exchange.outcome in _GIVEN_UP or exchange.is_pending
    if was_given_up and not old.has_response:
        return differences_of_statuses(old.status, new.status)
    return diff.of_calls(old, new)

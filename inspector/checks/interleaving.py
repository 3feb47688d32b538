"""Two messages whose bytes were mixed, because they were written at the same time."""

import re
from collections.abc import Iterator

from inspector.checks.finding import Finding
from inspector.checks.state import Seen, excuse
from refserver.protocol.errors import Problem

# How a message begins, on stdio or as an event. Inside a string, these quotes would be escaped.
_MESSAGE_START = re.compile(rb'(data: ?)?\{\s?"(jsonrpc|id|method|result|error)"\s?:')
# A parser stops within this many bytes of where the second message begins.
_NEAR = 12


def _start_of_second_message(data: bytes, problem: Problem) -> int | None:
    if problem.offset is None or not _MESSAGE_START.match(data):
        return None

    found = _MESSAGE_START.search(data, max(1, problem.offset - _NEAR), problem.offset + 3 * _NEAR)
    if found is None or found.start() > problem.offset + _NEAR:
        return None
    return found.start()


def is_mixed(seen: Seen, problem: Problem) -> bool:
    """Whether an unreadable frame holds two messages, or the rest of one that was mixed before."""
    if seen.notes.loose_ends:
        return True
    return _start_of_second_message(seen.message.data, problem) is not None


def check(seen: Seen, problem: Problem) -> Iterator[Finding]:
    notes = seen.notes
    data = seen.message.data
    offset = _start_of_second_message(data, problem)

    # Each message that begins here has a line end of its own, and one of those has now come.
    notes.loose_ends += len(_MESSAGE_START.findall(data)) - 1

    # There is no telling whose responses have been lost.
    requests = seen.exchange.requests
    if not seen.exchange.is_http:
        requests = list(seen.conversation.client_requests.open_requests())
    excuse(requests)

    if offset is not None:
        detail = f"the server began a message at byte {offset:,} of another, which had not ended"
        yield Finding("frames-interleaved", detail, offset=offset)

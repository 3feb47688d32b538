"""Telling a server that will never respond from one that is slow, and from one that has died."""

from functools import partial
from typing import NamedTuple

import trio

from inspector.client.client import Client
from inspector.client.sent import Sent
from inspector.scenario.steps import Gather, StillServes
from inspector.scenario.symptom import Symptom
from inspector.traffic.ending import Ending
from inspector.traffic.requests import initialize_params
from refserver.protocol.messages import Json, is_response

# Seconds for a late or extra response, after a later request has had its response.
SETTLE_SECONDS = 0.05
# Seconds for a process to exit. On a busy machine, an interpreter takes some to shut down.
EXIT_SECONDS = 5
# A server that responds to a frame at all mostly does so within this time.
_PROMPT_SECONDS = 0.02
# A server that is still reading a large frame at this rate does not hang.
_SLOWEST_BYTES_A_SECOND = 2**20


class Health(NamedTuple):
    # EXIT or HANG, or None if the server still serves.
    symptom: Symptom | None = None
    why: str = ""
    # Whether the next request got a result. A live server may have switched to another era.
    is_unchanged: bool = False
    # Its HTTP status, and how long it took.
    status: int | None = None
    seconds: float = 0


def harmless_method(client: Client) -> str:
    return "server/discover" if client.era == "modern" else "ping"


def responses_on(sent: Sent) -> list[Json]:
    """The responses on its stream, except those to our own housekeeping."""
    entries = [entry for entry in sent.entries if not entry.is_for_housekeeping]
    return [each for entry in entries for each in entry.message.objects if is_response(each)]


def streams_of(client: Client, sent: Sent, earlier: Sent | None) -> list[Sent]:
    """The frames whose streams hold the responses to both. On stdio, the earlier one sees all."""
    if earlier is None:
        return [sent]
    return [earlier, sent] if client.link.target.url else [earlier]


async def gather(
    step: Gather, client: Client, sent: Sent, earlier: Sent | None, timeout: float
) -> bool:
    """Return whether the time ran out."""
    streams = streams_of(client, sent, earlier)
    is_http = client.link.target.url is not None
    outgoing = sent.outgoing

    def has_all() -> bool:
        return sum(len(responses_on(stream)) for stream in streams) >= step.count

    async def wait_on_http() -> None:
        if outgoing.method == "GET":
            await sent.wait(lambda: sent.status == 200)
        else:
            await sent.wait()
        await streams[0].wait(has_all)

    async def wait_on_stdio(stream: Sent) -> None:
        # Silence where a response is owed is a failure, so it gets the whole timeout.
        await stream.wait(lambda: not sent.is_owed_a_response)
        if await stream.wait(has_all, SETTLE_SECONDS) or stream.ending:
            return

        # Other silence is slow to prove. Once a later request has its response, the wait is short.
        later = await client.start_call(harmless_method(client))
        await stream.wait(lambda: has_all() or later.responses)
        await stream.wait(has_all, timeout / 4 + step.patience)

    seconds = timeout + step.patience
    if outgoing.end_input and not is_http:
        await sent.wait(timeout=seconds + EXIT_SECONDS)
        return False

    with trio.move_on_after(seconds) as waiting:
        if is_http:
            await wait_on_http()
        elif step.count:
            await wait_on_stdio(streams[0])
    return waiting.cancelled_caught and not outgoing.end_input


async def settle(client: Client, sent: Sent, timeout: float) -> bool:
    """Wait until the server has read the frame. Returns whether it has shown that in time."""
    if client.link.target.url:
        await sent.wait(lambda: sent.entries, timeout)
        return sent.status is not None or sent.ending == Ending.CUT

    if sent.requests and await sent.wait(lambda: sent.responses, _PROMPT_SECONDS):
        return True

    # Waiting out each silence would be slow. A later request's response shows as much.
    response, later = await client.call(harmless_method(client), timeout=timeout)
    if response is None:
        client.link.time_out(later)
    return response is not None


def is_waited_for(sent: Sent) -> bool:
    stays_open = any(request.method == "subscriptions/listen" for request in sent.requests)
    return sent.is_owed_a_response and not stays_open


async def wait_for_responses(frames: list[Sent], timeout: float) -> None:
    """They share one timeout."""
    with trio.move_on_after(timeout):
        for sent in frames:
            await sent.wait(partial(_is_done, sent))


def _is_done(sent: Sent) -> bool:
    return not is_waited_for(sent)


async def health_of(step: StillServes, client: Client, timeout: float) -> Health:
    """Any response shows that the server is alive. The case may have ended the session."""
    timeout += step.backlog / _SLOWEST_BYTES_A_SECOND
    began = trio.current_time()
    response, sent = await client.call(harmless_method(client), timeout=timeout)

    # A legacy server need not respond to anything before `initialize`.
    is_silent = response is None and not sent.status and sent.ending is None
    if is_silent and not step.has_handshake and client.era == "legacy":
        await client.cancel(sent)
        params = initialize_params(client.revision, {})
        began = trio.current_time()
        response, sent = await client.call("initialize", params, timeout)

    if response is not None or sent.status:
        has_result = response is not None and "result" in response
        # A stream that stays empty says nothing about how quick the server is.
        is_done = response is not None or sent.ending is not None
        seconds = trio.current_time() - began if is_done else 0
        health = Health(is_unchanged=has_result, status=sent.status, seconds=seconds)
    elif sent.ending in (Ending.EXIT, Ending.UNREACHABLE, Ending.CUT):
        health = Health(Symptom.EXIT, sent.why)
    else:
        health = Health(Symptom.HANG, "the next request got no response")
        client.link.time_out(sent)

    sent.hang_up()
    return health

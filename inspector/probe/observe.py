"""Running one case, and saying what happened without judging it."""

from dataclasses import dataclass, field

import trio

from inspector.client.client import Client, is_own_id
from inspector.client.diagnosis import stderr_of
from inspector.client.sent import Outgoing, Sent
from inspector.probe import catalogue
from inspector.probe.catalogue import Case, Tools
from inspector.probe.expectation import Expectation, kind_of
from inspector.wire import placeholders
from inspector.wire.lenient import dig, dumps, is_request, loads, messages_in
from inspector.wire.requests import initialize_params
from refserver.protocol import headers
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.messages import Json, is_response
from refserver.protocol.text import shorten

# Seconds for a late or extra response, after a later request has had its response.
_SETTLE_SECONDS = 0.05
# More seconds for a process that has not yet shown that it is up.
_START_SECONDS = 5
# More seconds for a process to exit. On a busy machine, an interpreter takes some to shut down.
_EXIT_SECONDS = 5
# Two connections keep no order, so the first frame gets this long to be accepted.
_HEAD_START_SECONDS = 0.2
# A server that is still reading a large frame at this rate does not hang.
_SLOWEST_BYTES_A_SECOND = 2**20

_RESPONSES_DESCRIBED = 5
_FRAMES_KEPT = 2


@dataclass
class Observation:
    sent: Outgoing
    # The numbers of the case's one or two exchanges in the capture.
    exchanges: list[int | None] = field(default_factory=list)
    responses: list[Json] = field(default_factory=list)
    # The last few frames from the server.
    frames: list[RawFrame] = field(default_factory=list)
    is_batch: bool = False
    status: int | None = None
    # silence, empty stream, cut stream, open stream, no exit, hang, flood or exit; or None.
    symptom: str | None = None
    why: str = ""
    # Whether the next request got a result. A live server may have switched to another era.
    is_unchanged: bool = False
    # The server's last lines, if it died or hangs.
    stderr: str = ""

    def describe(self) -> str:
        described = [_describe(each) for each in self.responses[:_RESPONSES_DESCRIBED]]
        text = ", ".join(described)
        if self.is_batch:
            text = f"[{text}]"

        if self.symptom:
            symptom = f"{self.symptom} ({self.why})" if self.why else self.symptom
            text = f"{text}, then {symptom}" if text else symptom

        text = text or "nothing"
        return f"{text} @{self.status}" if self.status else text


def _describe(response: Json) -> str:
    kind = kind_of(response)
    code = dig(response, "error", "code")
    if kind == "error" and type(code) is int:
        kind = f"error {code}"
    elif kind == "error":
        kind = "error with no code"

    response_id = response.get("id")
    if response_id is None:
        return f"{kind} id=none"
    return f"{kind} id={shorten(dumps(response_id).decode(errors='replace'), 40)}"


async def prepare(case: Case, client: Client, timeout: float) -> None:
    """Do as much of the legacy handshake as the case wants."""
    if client.era == "modern" or case.handshake == "none":
        return

    if case.handshake == "full":
        await client.handshake(timeout)
    else:
        params = initialize_params(client.revision, client.capabilities)
        await client.call("initialize", params, timeout)


async def observe(case: Case, client: Client, tools: Tools, timeout: float) -> Observation:
    return await _Observer(case, client, tools, timeout).run()


class _Observer:
    def __init__(self, case: Case, client: Client, tools: Tools, timeout: float) -> None:
        self._case = case
        self._client = client
        self._link = client.link
        self._is_http = client.link.target.url is not None
        self._values = catalogue.placeholders(client.revision, case.capabilities, tools)

        self._timeout = timeout
        if not self._is_http and client.era == "legacy" and case.handshake == "none":
            self._timeout += _START_SECONDS

        expected = Expectation.parse(case.expect, client.era).answers
        self._responses_due = len(expected or ())
        # The frames whose streams hold the responses.
        self._watched: list[Sent] = []

    async def run(self) -> Observation:
        case = self._case
        first = await self._send_first()
        sent = await self._link.send(catalogue.outgoing(case, self._client, self._values))

        # On stdio, whatever follows the second frame is also seen by the first.
        self._watched = [first or sent]
        if first and self._is_http:
            self._watched.append(sent)

        seconds = self._timeout + case.patience
        if case.end_input and not self._is_http:
            seconds += _EXIT_SECONDS
        with trio.move_on_after(seconds) as waiting:
            await self._wait_for_responses(sent)
        has_timed_out = waiting.cancelled_caught and not case.end_input

        exchanges = [each.exchange for each in (first, sent) if each]
        seen = Observation(sent.outgoing, exchanges, status=sent.status)
        if case.end_input and not self._is_http:
            seen.symptom = "no exit" if sent.ending is None else None
        else:
            await self._check_alive(seen)

        # By now a slow server has had the time of the next request too.
        if has_timed_out and self._responses_due and self._link.is_response_owed(sent):
            self._link.time_out(sent)
        if not self._responses_due:
            await trio.sleep(_SETTLE_SECONDS)

        self._collect(seen, sent)
        for each in self._watched:
            each.hang_up()
        return seen

    async def _send_first(self) -> Sent | None:
        case = self._case
        if case.first is None:
            return None
        first = await self._client.send(placeholders.fill(case.first, self._values))

        if case.first_until == "question":
            question = await first.wait(first.first_question, self._timeout)
            if question:
                self._values["question"] = dumps(question["id"]).decode(errors="replace")
        elif case.first_until == "answer":
            # The server may still be starting.
            await first.wait(lambda: _responses(first), 10 * self._timeout)
        elif self._is_http:
            await first.wait(lambda: first.status, _HEAD_START_SECONDS)
        return first

    async def _wait_for_responses(self, sent: Sent) -> None:
        case = self._case
        if self._is_http and case.method == "GET":
            await sent.wait(lambda: sent.status == 200)
        elif self._is_http or case.end_input:
            await sent.wait()

        if self._is_http:
            await self._watched[0].wait(self._has_all_responses)
        elif not case.end_input:
            await self._wait_on_stdio(sent)

    def _has_all_responses(self) -> bool:
        received = sum(len(_responses(each)) for each in self._watched)
        return received >= self._responses_due

    async def _wait_on_stdio(self, sent: Sent) -> None:
        stream = self._watched[0]
        if not self._responses_due:
            return

        # Silence where a response is owed is a failure, so it gets the whole timeout.
        await stream.wait(lambda: not self._link.is_response_owed(sent))
        if await stream.wait(self._has_all_responses, _SETTLE_SECONDS) or stream.ending:
            return

        # Other silence is slow to prove. Once a later request has its response, the wait is short.
        later_id = self._client.own_id()
        later = await self._client.send(self._client.build(self._harmless_method(), {}, later_id))
        await stream.wait(lambda: self._has_all_responses() or later.response_to(later_id))
        await stream.wait(self._has_all_responses, self._timeout / 4 + self._case.patience)

    def _harmless_method(self) -> str:
        return "server/discover" if self._client.era == "modern" else "ping"

    async def _check_alive(self, seen: Observation) -> None:
        """Any response shows that the server is alive. The case may have ended the session."""
        client = self._client
        timeout = self._timeout + len(seen.sent.body) / _SLOWEST_BYTES_A_SECOND

        # If the case itself was `initialize`, finish the handshake, as a real client would.
        if self._has_opened_session() and not self._is_http:
            await client.tell(client.build("notifications/initialized"))
        response, sent = await client.call(self._harmless_method(), timeout=timeout)

        # A server need not respond to anything before `initialize`.
        is_silent = response is None and not sent.status and sent.ending is None
        if is_silent and self._case.handshake == "none":
            await client.cancel(sent)
            params = initialize_params(client.revision, {})
            response, sent = await client.call("initialize", params, timeout)

        if response is None and not sent.status:
            if sent.ending in ("exit", "unreachable", "cut"):
                seen.symptom = "exit"
                seen.why = sent.why
            else:
                seen.symptom = "hang"
                seen.why = "the next request got no response"
                self._link.time_out(sent)

        seen.is_unchanged = response is not None and "result" in response
        sent.hang_up()

    def _has_opened_session(self) -> bool:
        if self._case.handshake != "none":
            return False
        responses = _responses(self._watched[0])
        return any(dig(response, "result", "protocolVersion") for response in responses)

    def _collect(self, seen: Observation, sent: Sent) -> None:
        for watched in self._watched:
            seen.responses += _responses(watched)
            for frame in watched.frames:
                _keep_frame(seen, frame)

        if self._link.is_flooded:
            seen.symptom = "flood"
            seen.why = ""
        elif seen.symptom is None and sent.ending == "cut":
            seen.symptom = "cut stream"
            seen.why = sent.why
        elif seen.symptom is None:
            seen.symptom = self._kind_of_silence(seen, sent)

        if seen.symptom in ("exit", "hang"):
            seen.stderr = stderr_of(self._link)

    def _kind_of_silence(self, seen: Observation, sent: Sent) -> str | None:
        has_question = any(is_request(message) for message in sent.messages)
        if seen.responses or (seen.status or 0) > 200 or has_question:
            return None

        if headers.SSE in headers.combine(sent.headers).get("content-type", ""):
            return "empty stream" if sent.ending else "open stream"
        if self._responses_due and not seen.status:
            return "silence"
        return None


def _responses(sent: Sent) -> list[Json]:
    """The responses on its stream, except those to the probe's own housekeeping."""
    return [each for each in sent.messages if is_response(each) and not is_own_id(each.get("id"))]


def _keep_frame(seen: Observation, frame: bytes) -> None:
    value = loads(frame)
    is_housekeeping = any(is_own_id(message.get("id")) for message in messages_in(value))
    if is_housekeeping or str(dig(value, "method")).endswith("/list_changed"):
        return

    seen.frames = [*seen.frames, RawFrame.of(frame, KEPT_OF_OVERSIZED)][-_FRAMES_KEPT:]
    seen.is_batch = seen.is_batch or isinstance(value, list)

"""Running one case, and saying what happened without judging it."""

from dataclasses import dataclass, field

import trio

from inspector.client.client import Client, is_own_id
from inspector.client.diagnosis import stderr_of
from inspector.client.links import StdioLink
from inspector.client.sent import Outgoing, Sent
from inspector.probe import catalogue
from inspector.probe.catalogue import Case, Tools
from inspector.probe.expectation import Expectation, kind_of
from inspector.wire import placeholders
from inspector.wire.lenient import dig, dumps, is_request, loads, messages_in
from inspector.wire.requests import initialize_params
from refserver.protocol import codec, headers, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.messages import Json, is_response
from refserver.protocol.text import shorten

# Seconds for a late or extra response, after a later request has had its response.
_SETTLE = 0.05
_START_SECONDS = 5
# Bytes a second. A server that is still reading a large frame does not hang.
_SLOWEST_READ = 2**20


@dataclass
class Observation:
    sent: Outgoing
    responses: list[Json] = field(default_factory=list)
    # The last two.
    frames: list[RawFrame] = field(default_factory=list)
    is_batch: bool = False
    status: int | None = None
    # silence, empty stream, cut stream, open stream, not JSON, stray output, no exit, hang, flood
    # or exit; or None.
    symptom: str | None = None
    why: str = ""
    # Whether the next request got a result. A live server may have switched to another era.
    is_unchanged: bool = False
    # Its last lines, if it died or hangs.
    stderr: str = ""

    def describe(self) -> str:
        parts = [
            kind_of(each)
            + (f" {dig(each, 'error', 'code')}" if "error" in each else "")
            + f" id={_describe_id(each.get('id'))}"
            for each in self.responses[:5]
        ]
        text = f"[{', '.join(parts)}]" if self.is_batch else ", ".join(parts)
        symptom = self.symptom and f"{self.symptom} ({self.why})".removesuffix(" ()")
        text = ", then ".join(filter(None, [text, symptom])) or "nothing"
        return f"{text} @{self.status}" if self.status else text


def _describe_id(request_id: object) -> str:
    if request_id is None:
        return "none"
    return shorten(dumps(request_id).decode(errors="replace"), 40)


async def prepare(case: Case, client: Client, timeout: float) -> None:
    if client.era == "modern" or case.handshake == "none":
        return
    if case.handshake == "full":
        await client.handshake(timeout)
        return
    await client.call(
        "initialize", initialize_params(client.revision, client.capabilities), timeout
    )


async def observe(case: Case, client: Client, tools: Tools, timeout: float) -> Observation:
    values = catalogue.placeholders(client.revision, case.capabilities, tools)
    is_http = client.link.target.url is not None
    first = await _send_first(case, client, values, timeout)
    sent = await client.link.send(catalogue.outgoing(case, client, values))
    # On stdio, whatever follows the second frame is also seen by the first.
    watched = [first, sent] if first and is_http else [first or sent]
    if not is_http and client.era == "legacy" and case.handshake == "none":
        timeout += _START_SECONDS  # nothing has shown yet that the process is up
    due = len(Expectation.parse(case.expect, client.era).answers or ())

    with trio.move_on_after(timeout + case.patience):
        if is_http or case.end_input:
            await sent.wait(lambda: is_http and case.method == "GET" and sent.status == 200)
        if due and not sent.status and not is_http:
            await _wait_on_stdio(client, watched[0], due, timeout / 4 + case.patience)
        elif due:
            await watched[0].wait(lambda: sum(len(_responses(each)) for each in watched) >= due)
    seen = Observation(sent.outgoing, status=sent.status)
    if case.end_input and not is_http:
        seen.symptom = _how_it_ended(client, sent)
        seen.why = sent.why if seen.symptom else ""
    else:
        await _check_alive(case, client, seen, timeout + len(sent.outgoing.body) / _SLOWEST_READ)
        if not due:
            await trio.sleep(_SETTLE)
    if client.link.is_flooded:
        seen.symptom, seen.why = "flood", ""
    _collect(seen, watched, is_http)
    seen.symptom = seen.symptom or _symptom(seen, sent, due)
    seen.stderr = stderr_of(client.link) if seen.symptom in ("exit", "hang") else ""
    for each in watched:
        each.hang_up()
    return seen


async def _send_first(
    case: Case, client: Client, values: dict[str, str], timeout: float
) -> Sent | None:
    if case.first is None:
        return None
    first = await client.send(placeholders.fill(case.first, values))
    if case.first_until == "question":
        if question := await first.wait(first.first_question, timeout):
            values["question"] = dumps(question["id"]).decode(errors="replace")
    elif case.first_until == "answer":
        await first.wait(
            lambda: _responses(first), 10 * timeout
        )  # the server may still be starting
    elif client.link.target.url:
        await first.wait(lambda: first.status, 0.2)  # two connections keep no order
    return first


async def _wait_on_stdio(client: Client, sent: Sent, due: int, afterwards: float) -> None:
    """Silence is slow to prove. Once a later request has its response, the wait can be short."""
    if not await sent.wait(lambda: len(_responses(sent)) >= due, _SETTLE) and sent.ending is None:
        later_id = client.own_id()
        await client.send(client.build(_harmless_method(client), {}, later_id))
        await sent.wait(lambda: len(_responses(sent)) >= due or sent.response_to(later_id))
        await sent.wait(lambda: len(_responses(sent)) >= due, afterwards)


def _harmless_method(client: Client) -> str:
    return "server/discover" if client.era == "modern" else "ping"


async def _check_alive(case: Case, client: Client, seen: Observation, timeout: float) -> None:
    """Any response shows that the server is alive. The case may have ended the session."""
    response, sent = await client.call(_harmless_method(client), timeout=timeout)
    if response is None and not sent.status and case.handshake == "none" and sent.ending is None:
        response, sent = await client.call(
            "initialize", initialize_params(client.revision, {}), timeout
        )
    if response is None and not sent.status:
        is_gone = sent.ending in ("exit", "unreachable", "cut")
        seen.symptom, seen.why = (
            ("exit", sent.why) if is_gone else ("hang", "the next request got no response")
        )
    seen.is_unchanged = response is not None and "result" in response
    sent.hang_up()


def _how_it_ended(client: Client, sent: Sent) -> str | None:
    if sent.ending is None:
        return "no exit"
    status = client.link.process.returncode if isinstance(client.link, StdioLink) else 0
    return "exit" if status else None


def _responses(sent: Sent) -> list[Json]:
    return [each for each in sent.messages if is_response(each) and not is_own_id(each.get("id"))]


def _collect(seen: Observation, watched: list[Sent], is_http: bool) -> None:
    for sent in watched:
        seen.responses += _responses(sent)
        for frame in sent.frames:
            value = loads(frame)
            if any(is_own_id(each.get("id")) for each in messages_in(value)):
                continue
            if not str(dig(value, "method")).endswith("/list_changed"):
                seen.frames = [*seen.frames[-1:], RawFrame.of(frame, KEPT_OF_OVERSIZED)]
            seen.is_batch = seen.is_batch or isinstance(value, list)
            try:
                codec.decode(frame, json_limits.DEEPEST)
                frame.decode()
            except (Problem, UnicodeDecodeError) as error:
                # An HTTP error's body need not be JSON, and an unpaired escape is valid JSON.
                is_escape = "surrogate" in str(error) and isinstance(error, Problem)
                if not is_escape and (not is_http or (sent.status or 0) < 300):
                    symptom = (
                        "not JSON"
                        if is_http or frame.lstrip().startswith((b"{", b"["))
                        else "stray output"
                    )
                    seen.symptom, seen.why = seen.symptom or symptom, seen.why or str(error)


def _symptom(seen: Observation, sent: Sent, due: int) -> str | None:
    is_stream = "text/event-stream" in headers.combine(sent.headers).get("content-type", "")
    if sent.ending == "cut":
        seen.why = sent.why
        return "cut stream"
    if seen.responses or (seen.status or 0) > 200 or any(map(is_request, sent.messages)):
        return None
    if is_stream:
        return "empty stream" if sent.ending else "open stream"
    return "silence" if due and not seen.status else None

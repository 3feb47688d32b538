"""Plays one case against a server, and notes what it shows."""

from dataclasses import replace

import msgspec
import trio

from inspector.cases.case import Case
from inspector.cases.for_servers import placeholder_texts
from inspector.cases.observation import Gathered, Observation, Stop
from inspector.client.client import Client
from inspector.client.diagnosis import stderr_of
from inspector.client.sent import Sent
from inspector.probe.evidence import Conditions
from inspector.scenario import overlap, runner, silence, steps
from inspector.scenario.as_client import ClientEndpoint, Tools, open_endpoint
from inspector.scenario.mailbox import RESPONSES, kind_of
from inspector.scenario.offers import Offers, in_place_of
from inspector.scenario.steps import Step
from inspector.scenario.symptom import Symptom
from inspector.scenario.values import Values
from inspector.system.clock import time_of_day
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.values.lenient import dig, is_request
from refserver.protocol import headers
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame

_FRAMES_KEPT = 2

# A scenario keeps the server busy itself, so each of its steps may take this many timeouts.
_TIMEOUTS_FOR_A_STEP = 2
# A call that is to run alone keeps this many seconds from the handshake too.
_PAUSE_BEFORE_ALONE = 0.2
_LENGTH_OF_ONE_SORT = 1000

# Calls that any tool of their kind should serve at once.
PLAIN_CALLS = {"echo": steps.Call("echo", "plain"), "slow": steps.Call("slow", 0.01)}


async def play(
    case: Case,
    client: Client,
    tools: Tools,
    offers: Offers,
    conditions: Conditions,
    linger: float = 0,
) -> Observation:
    """With `linger`, it looks again after so many seconds whether the server still serves."""
    link = client.link
    seen = Observation(client.revision, link.target.transport)

    timeout = conditions.timeout * (_TIMEOUTS_FOR_A_STEP if case.is_scenario else 1)
    script = _fitted(case.steps, offers, timeout, is_http=link.target.url is not None)
    script = overlap.with_proofs(overlap.stretched(script, conditions.stretch))
    seen.counts_on_overlap = any(isinstance(step, steps.Proof) for step in script)

    values = Values(placeholder_texts(client.revision, client.capabilities, tools, offers))
    client.conversation.server.mirrored.update(offers.mirrored)
    gather = next((step for step in script if isinstance(step, steps.Gather)), None)

    # While the responses to a frame are gathered, nothing else is sent.
    async with open_endpoint(client, tools, timeout, responds=gather is None) as endpoint:
        miss = await runner.run(script, endpoint, values, timeout)
        seen.stop = Stop(miss, time_of_day()) if miss else None

        frame = endpoint.sent_as(gather.gather) if gather else None
        backlog = len(frame.outgoing.body) if frame else 0
        last_step = steps.StillServes(backlog, has_handshake=case.opening.handshake != "none")
        if not case.uses_offers:
            # Wrong frames need no work, so they get the time of a single frame.
            last_step.late_seconds = conditions.timeout
        await runner.run([last_step], endpoint, values, timeout)
        if linger and endpoint.health.symptom is None:
            await runner.run([steps.Delay(linger), last_step], endpoint, values, timeout)
        _note_health(seen, endpoint)
        seen.has_open_requests = any(flight.is_open for flight in endpoint.flights.all)

        if seen.stop:
            _place(seen.stop, endpoint, client)
        if gather and frame:
            await _wait_for_stragglers(gather, frame, endpoint, client)
            seen.gathered = _gathered(frame, endpoint.sent_as(gather.after), client)
            _note_ending(seen, seen.gathered, frame, gather.count)

    seen.successes = _successes_of(endpoint)
    for flight in endpoint.flights.all:
        if isinstance(flight.step, steps.Send) and flight.sent.exchange:
            seen.exact_frames[flight.sent.exchange] = flight.sent.outgoing.body
    if link.is_flooded:
        seen.symptom = Symptom.FLOOD
        seen.why = ""
    if seen.symptom in (Symptom.EXIT, Symptom.HANG):
        seen.stderr = stderr_of(link)
    return seen


def _note_health(seen: Observation, endpoint: ClientEndpoint) -> None:
    health = endpoint.health
    seen.symptom = health.symptom
    seen.why = health.why
    seen.is_unchanged = health.is_unchanged
    seen.control_status = health.status
    seen.control_seconds = health.seconds

    seen.has_had_progress = any("progress" in each.kinds for each in endpoint.mailbox.about(""))
    seen.lack = endpoint.lack
    seen.was_late = endpoint.was_late
    seen.has_timed_out = endpoint.has_timed_out


def _fitted(script: list[Step], offers: Offers, timeout: float, is_http: bool) -> list[Step]:
    """The script, for this server, and with its head start set for this run."""
    fitted = []
    for step in script:
        if isinstance(step, steps.Use):
            fitted += in_place_of(step, offers)
        elif not isinstance(step, steps.HeadStart):
            fitted.append(step)
        elif is_http or not step.is_http_only:
            seconds = step.within or step.timeouts * timeout
            fitted.append(msgspec.structs.replace(step, within=seconds))
    return fitted


def _successes_of(endpoint: ClientEndpoint) -> list[steps.Call]:
    """A call with a progress token does not count, since a tool may fail without one."""
    successes = []
    for flight in endpoint.flights.all:
        step = flight.step
        response = flight.sent.response_to(flight.request.id) if flight.request else None
        has_result = response is not None and kind_of(response) == "result"
        if isinstance(step, steps.Call) and step.progress is None and has_result:
            successes.append(step)
    return successes


# A step that was missed.


def _place(stop: Stop, endpoint: ClientEndpoint, client: Client) -> None:
    step = stop.miss.step
    flight = endpoint.flights.named.get(step.about) if isinstance(step, steps.Waiting) else None
    if flight is None:
        return
    stop.exchange = flight.sent.exchange or 0
    stop.sent_by = flight.step

    if not isinstance(step, steps.Expect) or step.expect not in (*RESPONSES, "question"):
        return
    if stop.miss.arrival or flight.sent.outgoing.method != "POST":
        return

    stop.is_left_to_checks = step.tests_content or step.otherwise in ("", steps.SKIP)
    # By now a slow server has had the time of the last request too.
    if stop.is_left_to_checks and flight.sent.is_owed_a_response:
        client.link.time_out(flight.sent)


def sort_of(call: steps.Call) -> tuple[object, ...]:
    """A tool that has served one call should serve another of the same sort."""
    text = str(call.argument)
    return call.call, type(call.argument), text.isascii(), len(text) // _LENGTH_OF_ONE_SORT


def alone(case: Case, call: steps.Call) -> Case:
    """The case with only this call. It shows whether the tool works with nothing beside it."""
    script: list[Step] = [
        steps.Delay(_PAUSE_BEFORE_ALONE),
        steps.Call(call.call, call.argument, name="alone"),
    ]
    if call.call == "ask":
        script += [steps.Expect("question", about="alone"), steps.Answer("alone")]
    script.append(steps.Expect("result", about="alone"))
    return replace(case, steps=script, opening=replace(case.opening, handshake="full"))


# The responses to a frame.


async def _wait_for_stragglers(
    step: steps.Gather, frame: Sent, endpoint: ClientEndpoint, client: Client
) -> None:
    # By now a slow server has had the time of the last request too.
    if endpoint.has_timed_out and step.count and frame.is_owed_a_response:
        client.link.time_out(frame)
    if not step.count and not endpoint.has_ended_input:
        await trio.sleep(silence.SETTLE_SECONDS + step.patience)


def _gathered(frame: Sent, first: Sent | None, client: Client) -> Gathered:
    """`first` is the frame before the case's own, if it has one."""
    gathered = Gathered(status=frame.status, sent=frame.outgoing.body)
    gathered.exchanges = [each.exchange or 0 for each in (first, frame) if each]

    for stream in silence.streams_of(client, frame, first):
        gathered.responses += silence.responses_on(stream)
        for entry in stream.entries:
            _keep_frame(gathered, entry)
    return gathered


def _keep_frame(gathered: Gathered, entry: Entry) -> None:
    frame, value = entry.message.data, entry.message.value
    if entry.is_for_housekeeping or str(dig(value, "method")).endswith("/list_changed"):
        return

    gathered.frames = [*gathered.frames, RawFrame.of(frame, KEPT_OF_OVERSIZED)][-_FRAMES_KEPT:]
    gathered.is_batch = gathered.is_batch or isinstance(value, list)


def _note_ending(seen: Observation, gathered: Gathered, frame: Sent, responses_due: int) -> None:
    has_ended_input = frame.outgoing.end_input and seen.transport == "stdio"
    if has_ended_input and frame.ending is None:
        seen.symptom = Symptom.NO_EXIT
    elif seen.symptom is None and frame.ending == Ending.CUT:
        seen.symptom = Symptom.CUT_STREAM
        seen.why = frame.why
    elif seen.symptom is None:
        seen.symptom = _kind_of_silence(gathered, frame, responses_due)


def _kind_of_silence(gathered: Gathered, frame: Sent, responses_due: int) -> Symptom | None:
    has_question = any(is_request(message) for message in frame.messages)
    if gathered.responses or (gathered.status or 0) > 200 or has_question:
        return None

    if headers.SSE in headers.combine(frame.headers).get("content-type", ""):
        return Symptom.EMPTY_STREAM if frame.ending else Symptom.OPEN_STREAM
    if responses_due and not gathered.status:
        return Symptom.SILENCE
    return None

"""A case of format 1, which sends one frame and judges its response, as a script of steps."""

import trio

from inspector.client.client import Client
from inspector.probe import catalogue
from inspector.probe.catalogue import Case
from inspector.probe.expectation import Expectation
from inspector.probe.observation import Observation, observation_of
from inspector.scenario import runner, silence, steps
from inspector.scenario.as_client import Tools, open_endpoint
from inspector.scenario.steps import GO_ON, Step
from inspector.scenario.values import Values
from inspector.values import placeholders

# More seconds for a process that has not yet shown that it is up.
_START_SECONDS = 5
# Two connections keep no order, so the first frame gets this long to be accepted.
_HEAD_START_SECONDS = 0.2


def _steps_of(
    case: Case, responses_due: int, size: int, timeout: float, is_http: bool
) -> list[Step]:
    """`size` is that of the case's frame, in bytes."""
    script: list[Step] = []
    if case.first is not None:
        script.append(steps.Send(case.first, name="first"))
        script += _wait_after_first(case, timeout, is_http)

    script.append(case.as_step())
    script.append(steps.Gather("frame", responses_due, case.patience, after="first"))
    script.append(steps.StillServes(size, has_handshake=case.handshake != "none"))
    return script


def _wait_after_first(case: Case, timeout: float, is_http: bool) -> list[Step]:
    if case.first_until == "question":
        return [steps.Expect("request", about="first", save={"question": "id"}, otherwise=GO_ON)]
    if case.first_until == "answer":
        # The server may still be starting.
        return [steps.Expect("response", about="first", within=10 * timeout, otherwise=GO_ON)]
    if is_http:
        return [steps.Expect("stream", about="first", within=_HEAD_START_SECONDS, otherwise=GO_ON)]
    return []


async def play(case: Case, client: Client, tools: Tools, timeout: float) -> Observation:
    link = client.link
    is_http = link.target.url is not None
    if not is_http and client.era == "legacy" and case.handshake == "none":
        timeout += _START_SECONDS

    texts = catalogue.placeholders(client.revision, case.capabilities, tools)
    size = sum(len(part) * times for part, times in placeholders.parts(case.send, texts))
    responses_due = len(Expectation.parse(case.expect, client.era).answers or ())
    script = _steps_of(case, responses_due, size, timeout, is_http)

    async with open_endpoint(client, tools, timeout, responds=False) as endpoint:
        await runner.run(script, endpoint, Values(texts), timeout)
        sent = endpoint.sent_as("frame")
        assert sent

        # By now a slow server has had the time of the last request too.
        if endpoint.has_timed_out and responses_due and sent.is_owed_a_response:
            link.time_out(sent)
        if not responses_due and not endpoint.has_ended_input:
            await trio.sleep(silence.SETTLE_SECONDS + case.patience)

        first = endpoint.sent_as("first")
        return observation_of(client, sent, first, endpoint.health, responses_due)

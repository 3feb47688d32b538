"""Every case in raw bytes, on each path that can make a difference to it."""

import itertools

import pytest

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.catalogue import server_frames
from inspector.cases.judge import Judgement, judge
from inspector.cases.named_tools import OWN_TOOLS
from inspector.client.client import Client
from inspector.client.stdio_link import StdioLink
from inspector.probe.evidence import Conditions
from inspector.probe.playing import play
from inspector.probe.sessions import prepare
from inspector.scenario.offers import Offers
from refserver.protocol import revisions
from refserver.protocol.errors import CLASSES
from tests.support import (
    EVERY_WAY,
    TIMEOUT,
    classes_in,
    events_in,
    eventually,
    link_on,
    shared_showcase,
)

CASES = server_frames()
# Written out, not taken from the table: rules A and B say which failures are reported.
REPORTED = {"handler-exception", "response-unencodable", "reply-unparsable"}

# These are slow to build and to send. They are refused in the same way in both eras.
HUGE_FRAMES = {"frame-too-large", "frame-many-values", "resource-uri-long"}


def checking():
    """The checks say when a frame is owed no response, so that its silence is not waited out."""
    return TrafficRecorder(None, scripted="client")


def applies(case, path):
    if path == "in-process":  # it has frames, but no lines and no end of input
        return (
            "stdio" in case.transports
            and not case.written.end_input
            and not case.name.startswith("framing-")
        )
    return ("stdio" if path == "stdio" else "http") in case.transports


def adds_coverage(case, path, era):
    """Whether this run can show something that the case's runs on other paths cannot."""
    is_rule = case.name.startswith(("a-", "b-", "c-"))
    if is_rule and case.eras:
        return True

    if case.name in HUGE_FRAMES:
        return era == "modern"
    if path == "stdio":
        # The tests of the probe also run every case on stdio, but do not look at the classes.
        return not applies(case, "in-process") or (is_rule and era == "modern")

    effects = {CLASSES[name].effect for name in case.written.classes}
    if effects != {"refused"}:
        # legacy-json shows the classes, and the tests of the probe show the response on legacy-sse.
        return is_rule or path != "legacy-sse"

    if path == "legacy-json":
        return False  # it differs from legacy-sse only for a request that it has accepted
    if is_rule or case.eras or case.revisions or len(case.transports) == 1:
        return True

    # One run in each era and on each transport. The tests of the probe have the other two pairs.
    return (path, era) in (("in-process", "legacy"), ("modern-http", "modern"))


def runs_of(case):
    for path, newest in EVERY_WAY:
        era = revisions.ERAS[newest]
        revision = case.revision_for(era, newest)
        if revision and applies(case, path) and adds_coverage(case, path, era):
            yield pytest.param(case, path, revision, id=f"{case.name}-{path}-{revision}")


RUNS = list(itertools.chain.from_iterable(map(runs_of, CASES)))


def test_each_case_has_a_run():
    assert {run.values[0].name for run in RUNS} == {case.name for case in CASES}


@pytest.mark.parametrize(("case", "path", "revision"), RUNS)
async def test_case(case, path, revision, tmp_path):
    capture = tmp_path / "capture.jsonl"
    server, reports = shared_showcase()
    due = [name for name in case.written.classes if name in REPORTED]
    async with link_on(path, server, recorder=checking(), capture=capture, grace=1) as link:
        client = Client(link, revision, case.written.capabilities)
        if path == "stdio" and client.era == "modern":
            await client.handshake()
        await prepare(case, client, TIMEOUT)
        # It also checks that the next request is served.
        seen = await play(case, client, OWN_TOOLS, Offers(), Conditions(TIMEOUT))
        assert judge(case, seen, checked=[]) == Judgement(), seen.describe()
        assert seen.symptom not in ("exit", "hang")

        await eventually(lambda: len(classes_in(capture)) >= len(case.written.classes))
        assert sorted(classes_in(capture)) == sorted(
            own_classes(case, path) + side_effects(case, path, revision)
        )
        assert [event["class"] for event in events_in(capture, "report")] == due
        if isinstance(link, StdioLink):
            await eventually(lambda: bool(link.stderr_tail) == bool(due))
        else:
            await eventually(lambda: len(reports) >= len(due))
            assert [context.error_class for _, context in reports] == due


def own_classes(case, path):
    if (case.name, path) == ("cancel-unknown", "modern-http"):
        return ["cancellation-over-http"]
    return case.written.classes


def side_effects(case, path, revision):
    """The classes that the liveness check causes when the case has left it no session."""
    has_no_session = case.written.handshake == "none" and not case.written.expect.startswith(
        "result"
    )
    if path.startswith("legacy") and (has_no_session or case.written.method == "DELETE"):
        return ["session-missing" if has_no_session else "session-unknown"]
    return ["session-missing"] * (path.startswith("legacy") and case.written.handshake == "none")


def test_each_class_that_a_client_can_provoke_has_a_case():
    needs_server_side = {
        "unauthorized",
        "scope-unverifiable",
        *(name for name in CLASSES if name.startswith("token-") or name == "insufficient-scope"),
        "client-not-reading",
        "message-unencodable",
        "invalid-output",
        "not-a-frame",
        "handler-refused",
        "url-elicitation-required",
        "task-ended",
        "task-failed",
    }
    provokable = {
        name for name, row in CLASSES.items() if row.effect != "observed"
    } - needs_server_side
    with_a_case = {name for run in RUNS for name in own_classes(*run.values[:2])}
    assert provokable == with_a_case


TOLERATED = [
    run
    for run in RUNS
    if run.values[1] != "stdio"
    and [CLASSES[name].effect for name in run.values[0].written.classes] == ["tolerated"]
]


@pytest.mark.parametrize(("case", "path", "revision"), TOLERATED)
async def test_strict_refuses_what_is_tolerated(case, path, revision):
    server, _ = shared_showcase()
    async with link_on(path, server, recorder=checking(), strict=True) as link:
        client = Client(link, revision, case.written.capabilities)
        await prepare(case, client, TIMEOUT)
        seen = await play(case, client, OWN_TOOLS, Offers(), Conditions(TIMEOUT))
    [error] = [each["error"] for each in seen.gathered.responses if "error" in each]
    assert error["data"]["class"] == case.written.classes[0]
    if case.name.startswith("request-state"):
        assert (error["code"], seen.gathered.status) in ((-32602, None), (-32602, 200))
    else:
        assert error["code"] == (
            -32700 if case.name.startswith(("a-", "leading", "json")) else -32600
        )
        assert seen.gathered.status in (None, 400, 406)

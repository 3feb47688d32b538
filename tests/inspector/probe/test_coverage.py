"""Which requirements a run has tested, and what the traffic has shown."""

from inspector.cases.requirements.coverage import InRevision, coverage
from inspector.cases.requirements.sights import sights_in
from inspector.traffic.events import Frame
from inspector.traffic.transcript import Transcript
from refserver.protocol import envelope
from tests.inspector.checks.scripts import as_bytes, error, note, result
from tests.inspector.checks.test_server import CALL, LIST, giving
from tests.inspector.checks.test_task_support import ASKED
from tests.support import LEGACY, MODERN


def states(transport, *parts):
    """For each requirement that binds: "tested", "unseen", or what would unlock it."""
    whole = coverage(transport, parts)
    by_name = {each.requirement.name: each.unlock for each in whole.untested}
    by_name |= {each.name: "tested" for each in whole.tested}
    return by_name | {each.name: "unseen" for each in whole.unseen}


def sights_of(script):
    transcript = Transcript()
    sights = set()
    for number, (arrow, message) in enumerate(script, 1):
        direction = "to-server" if arrow == ">" else "to-client"
        frame = Frame(time=number, exchange=number, direction=direction, transport="stdio")
        sights |= sights_in(transcript.add(frame.holding(as_bytes(message))))
    return sights


def test_a_check_counts_only_with_something_to_judge():
    without = states("stdio", InRevision(MODERN))
    assert without["server-progress-grows"] == "needs progress: name a --slow-tool that reports it"
    assert without["tools-rate-limited"] == "unseen"

    seen = states("stdio", InRevision(MODERN, seen={"notifications/progress"}))
    assert seen["server-progress-grows"] == "tested"


def test_only_what_binds_this_server_is_listed():
    on_stdio = states("stdio", InRevision(MODERN))
    others = {
        "server-checks-origin",
        "server-responds-to-ping",
        "client-id-type",
        "task-keys-unique",
    }
    assert others.isdisjoint(on_stdio)

    over_http = states("http", InRevision(LEGACY), InRevision(MODERN, extensions={envelope.TASKS}))
    assert others - over_http.keys() == {"client-id-type"}


def test_traffic_of_one_era_tests_nothing_of_the_other():
    found = states("stdio", InRevision(LEGACY, seen={"tools/list"}), InRevision(MODERN))

    assert found["tool-names-unique"] == "tested"
    assert found["header-marks-valid"] == "needs a server that lists tools"


def test_a_skipped_case_gives_its_reason():
    skipped = {"questions/declined": "needs --ask-tool"}
    found = states("stdio", InRevision(MODERN, ran={"shapes/tools-list"}, skipped=skipped))

    assert found["server-responds-to-bad-params"] == "tested"
    assert found["server-survives-refusal"] == "needs --ask-tool"
    assert found["unknown-prompt-refused"] == "needs cases that this run has left out"


def test_a_case_may_need_a_sight_too():
    name = "server-compares-integers-as-numbers"
    part = InRevision(MODERN, ran={"mirrored/headers"})
    assert states("http", part)[name].startswith("needs a --call with an integer")

    part.seen.add("mirrored-integer")
    assert states("http", part)[name] == "tested"


def test_a_request_shows_its_method_only_by_its_result():
    assert sights_of([LIST, ("<", error(-32601))]) == {"error"}
    assert sights_of([LIST, ("<", result(tools=[]))]) == {"anything", "tools/list"}
    assert sights_of([CALL, ("<", note("progress"))]) == {"notifications/progress"}


def test_content_is_a_sight():
    structured = giving(content=[], structuredContent={"n": 1})
    assert sights_of(structured) >= {"tools/call", "structured-content", "output-schema"}
    assert sights_of(ASKED) >= {"task", "task-question", "elicitation/create"}

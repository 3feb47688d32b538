"""The verdicts of the probe for servers. `check` must agree with each of them."""

import pytest

from inspector.cases import catalogue
from inspector.cases.judge import Judgement, as_it_binds, judge
from inspector.cases.named_tools import OWN_TOOLS, as_flags
from inspector.cases.observation import Gathered, Observation
from inspector.system.url import Url
from tests.inspector.probe.running import (
    BROKEN,
    HANG_TIMEOUT,
    broken,
    only,
    probe,
    row_for,
    target_of,
)
from tests.support import LEGACY, MODERN, TIMEOUT, forked

CASES = {case.name: case for case in catalogue.server_frames()}
# This frame costs a second of CPU each time. tests/refserver sends it to refserver on every path.
ALL_BUT_THE_LARGEST = CASES.keys() - {"frame-too-large"}
MODERN_ONLY = {name for name, case in CASES.items() if not case.revision_for("legacy", LEGACY)}
TOOLS = ["--echo-tool", "echo", "--slow-tool", "sleep"]


@pytest.mark.parametrize(
    ("transport", "options", "eras", "fewest"),
    [
        ("stdio", only("lists", *ALL_BUT_THE_LARGEST), {"modern": MODERN, "legacy": LEGACY}, 150),
        # On HTTP, each case runs in one era. tests/refserver runs them all in the modern one.
        ("http", ["--era=legacy", *only("lists", *ALL_BUT_THE_LARGEST)], {"legacy": LEGACY}, 150),
        ("http", only("lists", *MODERN_ONLY), {"modern": MODERN, "legacy": LEGACY}, 30),
    ],
    ids=["stdio", "http-legacy", "http-modern"],
)
def test_refserver_passes_every_case(transport, options, eras, fewest, capture):
    tools = as_flags(OWN_TOOLS)
    stdio = forked("refserver", "stdio")
    http = forked("refserver", "http", "--port", "0")
    with target_of(transport, stdio, http) as target:
        status, report = probe(*tools, *options, *target, capture=capture)

    assert [row for row in report["findings"] if row["verdict"] != "passes"] == []
    assert status == 0
    assert report["eras"] == eras
    assert report["summary"]["passes"] > fewest


MANY_FAULTS = "rule-a,rule-b,rule-c,rounds-ids,echoes-version,progress-backwards,cursor-cycle"


@pytest.mark.parametrize(
    ("transport", "more_faults", "more_classes"),
    [
        ("stdio", "dies,dies-of-space,exits-1", {"server-died", "request-unanswered"}),
        ("http", "ended-400", {"ended-session-not-404"}),
    ],
)
def test_check_agrees_on_every_case_against_a_server_with_many_faults(
    transport, more_faults, more_classes, capture
):
    tools = []
    for kind in OWN_TOOLS:
        tools += [f"--{kind}-tool", "echo"]

    # The largest frame goes over one transport only.
    cases = only("lists", *(ALL_BUT_THE_LARGEST if transport == "http" else CASES))

    with broken(f"{MANY_FAULTS},{more_faults}", transport) as target:
        status, report = probe(*tools, *cases, *target, timeout=TIMEOUT / 2, capture=capture)

    classes = set()
    for row in report["findings"]:
        classes.update(row["classes"])
    assert status == 1
    assert report["eras"] == {"legacy": LEGACY}
    assert classes >= {"cursor-loop", "progress-not-growing", "unadvisable-response", *more_classes}

    if "dies-of-space" in more_faults:
        # Other cases have shared its process, and used its id.
        [row] = [row for row in report["findings"] if row["case"] == "json-whitespace"]
        assert (row["verdict"], row["level"], row["valid_input"]) == ("fails", "MUST", True)


@pytest.mark.parametrize(
    ("faults", "transport", "case", "symptom", "class_name", "level"),
    [
        # No clause says that a server must survive a faulty frame.
        ("dies", "stdio", "a-key-in-params", "exit", "server-died", None),
        ("hangs", "stdio", "a-key-in-params", "hang", "request-hung", None),
        ("rule-b", "stdio", "b-echo-surrogate", "exit", "server-died", None),
        ("mute-on-meta", "stdio", "c-meta-string", "silence", "request-unanswered", "MUST"),
        ("dies-of-space", "stdio", "json-whitespace", "exit", "request-unanswered", "MUST"),
        ("progress-backwards", "stdio", "progress-watched", None, "progress-not-growing", "MUST"),
        ("progress-late", "stdio", "progress-watched", None, "progress-after-end", "MUST"),
        ("progress-late", "http", "progress-watched", None, "progress-after-end", "MUST"),
        ("ended-400", "http", "session-delete", None, "ended-session-not-404", "MUST"),
    ],
)
def test_a_fault_fails(faults, transport, case, symptom, class_name, level, capture):
    timeout = {"hang": HANG_TIMEOUT, "silence": 1}.get(symptom, TIMEOUT)

    row = row_for(faults, transport, case, capture, timeout)

    assert (row["verdict"], row["symptom"], row["level"]) == ("fails", symptom, level)
    assert class_name in row["classes"]
    assert {"sent", "expected", "came", "remedy"} <= set(row)


@pytest.mark.parametrize(("fault", "symptom"), [("rule-b", "empty stream"), ("cut", "cut stream")])
def test_a_stream_that_ends_with_no_response_is_reported(fault, symptom, capture):
    row = row_for(fault, "http", "b-echo-surrogate", capture)

    assert (row["verdict"], row["symptom"]) == ("fails", symptom)


def test_an_http_server_that_dies_of_an_invalid_frame_fails_with_no_level(capture):
    row = row_for("dies", "http", "a-key-in-params", capture)

    # The class varies: the next request is cut or refused, as the process is dying or dead.
    assert (row["verdict"], row["symptom"], row["level"]) == ("fails", "exit", None)


def test_an_id_that_comes_back_rounded_breaks_a_must(capture):
    row = row_for("rounds-ids", "http", "id-past-53-bits", capture)

    assert (row["verdict"], row["level"]) == ("fails", "MUST")


@pytest.mark.parametrize(
    ("case", "class_name"),
    [
        ("initialize-unknown-version", "version-not-negotiated"),
        ("initialize-modern-version", "initialize-modern-revision"),
    ],
)
def test_the_checks_judge_an_echo_of_a_version_that_initialize_cannot_agree_to(
    case, class_name, capture
):
    row = row_for("echoes-version", "stdio", case, capture)

    assert (row["verdict"], row["classes"]) == ("fails", [class_name])


def test_a_cycle_of_two_cursors_fails(capture):
    status, report = probe("--only", "lists", "--", *BROKEN, "cursor-cycle", capture=capture)

    [row] = report["findings"]
    assert (status, row["name"], row["verdict"]) == (1, "lists/cursor-loop@legacy", "fails")


@pytest.mark.parametrize(
    ("faults", "transport", "case", "verdict", "level"),
    [
        # -32603 or HTTP 500 for the client's fault breaks only our policy.
        ("rule-a", "http", "a-key-in-params", "warns", "advice"),
        ("rule-c", "stdio", "c-meta-string", "warns", "advice"),
        ("rule-c", "http", "c-meta-on-notification", "warns", "advice"),
        ("none", "stdio", "cursor-invalid", "warns", "SHOULD"),
        # A row that only differs has broken nothing, whatever the level of its case.
        ("own-code", "stdio", "c-meta-string", "differs", None),
        ("none", "stdio", "params-missing-field", "differs", None),
        ("none", "stdio", "initialize-oldest-version", "differs", None),
        ("none", "http", "a-key-in-params", "passes", None),
        ("none", "stdio", "progress-watched", "passes", None),
        ("none", "stdio", "initialize-modern-version", "passes", None),
        ("sessions", "http", "session-delete", "passes", None),
        ("exits-1", "stdio", "end-of-input", "passes", None),
        ("none", "stdio", "tool-crash", "skipped", None),
    ],
)
def test_what_breaks_no_must_does_not_fail(faults, transport, case, verdict, level, capture):
    row = row_for(faults, transport, case, capture)

    assert (row["verdict"], row["level"]) == (verdict, level)


def test_a_server_that_serves_one_request_at_a_time_gets_a_warning_that_says_so(capture):
    row = row_for("blocks", "stdio", "cancel-running", capture, HANG_TIMEOUT)

    assert (row["verdict"], row["level"]) == ("warns", "advice")
    assert "one request at a time" in row["why"]
    assert "${" not in row["first"]


def test_a_slow_start_does_not_hide_that_a_server_blocks(capture):
    slow_start = ("sh", "-c", 'sleep 1.5; exec "$@"', "sh", *BROKEN, "blocks")
    options = [*only("concurrency/ping-during-call"), *TOOLS, "--era", "legacy"]

    _, report = probe(*options, "--", *slow_start, capture=capture)

    assert "requests-blocked" in report["findings"][-1]["classes"]


def test_a_202_for_an_invalid_frame_differs_in_every_case(capture):
    cases = only("json-cut-*", "a-key-deep", "shape-null", "shape-no-method", "id-null")
    with broken("mute-on-junk", "http") as target:
        _, report = probe(*cases, *target, capture=capture)

    outcomes = {(row["came"], row["verdict"]) for row in report["findings"]}
    assert outcomes == {("nothing @202", "differs")}


def test_rule_c_is_found_in_a_server_that_reads_meta_only_in_a_tool_call(capture):
    arguments = ["--only", "c-meta-string*", *TOOLS, "--", *BROKEN, "late-rule-c"]
    _, report = probe(*arguments, capture=capture)

    warned = [row["case"] for row in report["findings"] if row["verdict"] == "warns"]
    assert warned == ["c-meta-string-in-tool-call"]


def error(code, request_id=1):
    return {"id": request_id, "error": {"code": code, "message": "no"}}


@pytest.mark.parametrize(
    ("case", "responses", "status"),
    [
        # A frame with no envelope has no era, and a legacy server has no server/discover.
        ("shape-params-array", [error(-32601)], None),
        ("params-missing-field", [{"id": 1, "result": {"isError": True}}], 200),
        # These servers read the request as 2025-03-26.
        ("header-version-missing", [error(-32601)], 200),
        ("header-version-missing", [error(-32000, None)], 400),
        ("header-version-missing", [], 404),
        ("header-version-missing", [{"id": 1, "result": {}}], 200),
        # A parser may refuse the number.
        ("id-past-53-bits", [error(-32600, None)], 400),
        # The response has crossed the cancellation.
        ("cancel-running-modern", [error(-32602)], None),
    ],
)
def test_a_response_that_the_specification_allows_only_differs(case, responses, status):
    transport = "http" if status else "stdio"
    seen = Observation(MODERN, transport, gathered=Gathered(responses, status))

    assert judge(CASES[case], seen, checked=[]) == Judgement(difference="")


@pytest.mark.parametrize(
    ("case", "url", "level"),
    [
        # Only the page on HTTP requires the code for an unknown method.
        ("method-unknown", "http://127.0.0.1/mcp", "MUST"),
        ("method-unknown", None, "advice"),
        ("origin-foreign", "http://127.0.0.1/mcp", "MUST"),
        ("origin-foreign", "https://example.com/mcp", "advice"),
    ],
)
def test_a_clause_that_does_not_bind_this_server_is_advice(case, url, level):
    binding = as_it_binds(CASES[case], Url.parse(url) if url else None)
    gathered = Gathered([error(-32603)], status=200 if url else None)
    seen = Observation(MODERN, "http" if url else "stdio", gathered=gathered)

    finding = judge(binding, seen, checked=[]).finding

    assert finding.rule.level == level

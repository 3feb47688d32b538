"""Each derived case fails behind a proxy with its fault, and refserver passes them all."""

import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from inspector.cases import catalogue
from inspector.cases.derived import framing
from inspector.cases.named_tools import OWN_TOOLS, as_flags
from inspector.scenario.offers import Offers, in_place_of
from inspector.scenario.steps import Answer, Use
from tests.inspector.probe.bugs import BUGGY_SERVER
from tests.inspector.probe.running import HANG_TIMEOUT, only, probe, run_probe
from tests.support import forked, http_process, listening

SABOTEUR = (sys.executable, "-ES", str(Path(__file__).with_name("saboteur.py")))
CONTRARY = (sys.executable, "-ES", str(Path(__file__).with_name("contrary_server.py")))
APP = ["--page-size", 20, "--no-capture", "--app", "refserver.showcase.whole_suite:server"]
CALLS = [
    *("--call", "test_logging_tool"),
    *("--call", 'test_mirrored_header={"region": "eu 日本"}'),
    *("--call", 'add={"a": 1, "b": 2}'),
    *("--call", "ask"),
]
TOOLS = [*as_flags(OWN_TOOLS), *CALLS]

FROM_OFFERS = [case for case in catalogue.server_scenarios() if case.uses_offers]
NAMES = [case.name for case in (*catalogue.server_derived(), *FROM_OFFERS)]
SHAPES = [name for name in NAMES if name.count("/") == 1 and name.startswith("shapes/")]
ANSWERS = ["shapes/answer", "shapes/answer-legacy"]
FRAMING = [row["name"] for row in framing.rows()]

# A fault, the cases that must find it, and the classes that they may give.
FAULTS = [
    (
        "blames-itself",
        sorted(set(SHAPES) - {*ANSWERS, *FRAMING, "shapes/arguments"}),
        "refused-as-internal-error",
    ),
    (
        "fragile",
        [*sorted(set(FRAMING) - {"shapes/members"}), "guards/broken-headers"],
        "refused-as-internal-error http-server-error",
    ),
    (
        "lax",
        ["shapes/logging-setLevel", "shapes/resources-sub*", "shapes/subscriptions-listen"],
        "invalid-params-served",
    ),
    ("own-codes", ["shapes/tools-call*", "shapes/initialize"], "refused-with-own-code"),
    ("era-by-header", ["eras/headers*"], "valid-request-refused"),
    ("one-table", ["eras/modern-methods"], "unadvisable-response"),
    ("newest-only", ["eras/listed-revisions"], "version-not-negotiated"),
    ("links-for-all", ["eras/in-2025*", "offers/unasked"], "wrong-for-revision"),
    ("nameless", ["declarations/server-info", "guards/methods"], "unadvisable-response"),
    ("few-threads", ["crossing/many-streams*"], "open-streams-block"),
    # The proxy writes all streams under one lock.
    ("none", ["crossing/stalled-reader"], "stalled-stream-blocks"),
    ("mute-after-bad-answer", ["offers/answers"], "request-unanswered unadvisable-response"),
    ("no-guards", ["host-foreign", "content-type-text"], "unadvisable-response"),
    ("errors-swapped", ["tool-unknown", "shapes/arguments"], "unadvisable-response"),
    ("offers-fail", ["on-prompts-get/*", "on-resources-read/*"], "unexpected-response"),
    ("sessions-for-all", ["eras/no-session*"], "unadvisable-response"),
    ("no-modes", ["crossing/elicitation-modes*"], "valid-request-failed"),
    ("any-mode", ["crossing/elicitation-by-url"], "client-capability-undeclared"),
    ("one-get", ["crossing/two-get-streams"], "refused-as-internal-error"),
    (
        "blames-itself",
        ["opaque/cursor", "opaque/request-state", "opaque/task-id-*", "opaque/event-id"],
        "refused-as-internal-error",
    ),
    ("blames-itself", ["opaque/session-id*"], "refused-as-internal-error ended-session-not-404"),
    ("blames-itself", ["opaque/encoded-header"], "unexpected-response"),
    ("mute-after-bad-answer", ANSWERS, "request-unanswered unadvisable-response answer-dropped"),
    ("closed-types", ["shapes/valid/*"], "valid-request-refused"),
    ("exact-headers", ["guards/valid-headers"], "valid-request-refused"),
    ("loose-guards", ["guards/[ohc]*", "guards/version*"], "guard-bypassed"),
    ("any-token", ["tokens/invalid"], "unexpected-response"),
    ("falsy-token", ["progress/token-edges"], "progress-missing"),
    ("falsy-id", ["subscriptions/id-*"], "subscription-silent"),
    ("falsy-id", ["questions/id-edges"], "valid-request-failed"),
    (
        "token-by-id",
        ["crossing/progress-twins", "crossing/id-used-again"],
        "progress-unknown-token",
    ),
    ("always-logs", ["crossing/log-level*"], "log-not-requested log-level-ignored"),
    ("always-asks", ["crossing/capabilities"], "client-capability-undeclared"),
    (
        "broadcasts",
        ["crossing/*-bystander*"],
        "sent-to-another-client progress-unknown-token message-broadcast not-subscribed",
    ),
    ("one-session", ["opaque/event-id-of-another"], "sent-to-another-client id-unknown"),
    ("offers-fail", ["offers/[rpc]*"], "offer-fails"),
    ("bad-contents", ["offers/templates"], "wrong-for-revision"),
    ("null-field", ["offers/calls"], "output-breaks-schema"),
    ("trusts-mirrored", ["mirrored/headers"], "wrong-code-for-era unexpected-response"),
    ("forgets-answers", ["questions/answered"], "questions-never-end round-loop"),
    (
        "one-table",
        ["removed/*", "modern-ping", "header-version-missing"],
        "unadvisable-response wrong-for-revision",
    ),
    (
        "one-table",
        ["on-a-list/*"],
        "unexpected-response unadvisable-response wrong-code-for-era wrong-for-revision",
    ),
    ("drops-resumption", ["opaque/event-id"], "refused-as-internal-error"),
    ("invents-ids", ["json-cut-short", "shape-null"], "id-invented"),
    ("loses-ids", ["c-meta-string", "params-wrong-type"], "id-lost"),
    ("drops-junk", ["reply-with-both"], "connection-dropped"),
]
# Only stdio can show an ignored cancellation in the modern era.
ON_STDIO = ["cancellation/id-*"]
# These do not run over HTTP. Each has a test of its own.
ONLY_ON_STDIO = ["shapes/members", "eras/in-2024-11-05"]
# In the other era, the fault has no effect.
ERA_OF_FAULT = {"forgets-answers": "modern", "falsy-token": "legacy"}


def matching(patterns):
    known = [case.name for case in catalogue.server_cases()]
    return [name for name in known if any(fnmatchcase(name, each) for each in patterns)]


@pytest.fixture(scope="module")
def server():
    with http_process(*APP) as process:
        yield process


def test_every_derived_case_has_a_fault():
    patterns = [pattern for _, patterns, _ in FAULTS for pattern in patterns]
    assert set(NAMES) - set(matching(patterns + ON_STDIO + ONLY_ON_STDIO)) == set()


@pytest.mark.parametrize(("fault", "patterns", "classes"), FAULTS, ids=lambda each: str(each)[:24])
def test_each_fault_is_found(fault, patterns, classes, server):
    options = [*only(*matching(patterns)), *TOOLS]
    if fault in ERA_OF_FAULT:
        options += ["--era", ERA_OF_FAULT[fault]]
    if fault == "any-token":
        options += ["-H", "Authorization: Bearer a"]

    with listening(*SABOTEUR, fault, server.url) as proxy:
        _, report = probe(*options, "--url", proxy.url, timeout=0.5)

    rows = report["findings"]
    if fault == "bad-contents":
        # The first look at the server meets this fault too, so it is reported once, there.
        assert {row["case"] for row in rows if row["classes"]} == {f"lists/{classes}"}
        return

    missed = [row for row in rows if set(classes.split()).isdisjoint(row["classes"])]
    assert [(row["name"], row["classes"], row.get("skipped")) for row in missed] == []
    assert {row["case"] for row in rows} == set(matching(patterns))
    assert all(row["verdict"] in ("fails", "warns") and row["remedy"] for row in rows)


def test_each_cancellation_with_an_odd_id_is_watched():
    options = [*only(*ON_STDIO), "--slow-tool", "sleep", "--era", "modern"]
    _, report = probe(*options, "--", *BUGGY_SERVER, "cancel-of-id-zero")

    verdicts = {row["case"]: row["verdict"] for row in report["findings"]}
    assert verdicts == {
        "cancellation/id-zero": "fails",
        "cancellation/id-string": "passes",
        "cancellation/id-edges": "fails",
    }


def test_a_request_that_is_dropped_is_a_warning():
    cases = only("shapes/members", "json-deep", "json-cut-short")
    _, report = probe(*cases, "--era", "modern", "--", *CONTRARY, "is-mute", timeout=HANG_TIMEOUT)

    classes = {row["case"]: row["classes"] for row in report["findings"]}
    assert classes == {
        "shapes/members": ["request-dropped"],
        "json-deep": ["request-dropped"],
        "json-cut-short": [],
    }


def test_one_repeat_confirms_the_silences_of_one_mistake(capture):
    cases = only("c-meta-string", "c-meta-array", "c-meta-number")
    target = ["--era", "modern", "--", *CONTRARY, "is-mute"]
    _, report = probe(*cases, *target, timeout=HANG_TIMEOUT, capture=capture)
    assert [row["verdict"] for row in report["findings"]] == ["fails"] * 3

    events = [json.loads(line) for line in capture.read_text("utf-8").splitlines()]
    assert len({event["case"] for event in events if event.get("trial")}) == 1


def test_the_oldest_revision_is_used_on_stdio():
    options = [*only("eras/in-2024-11-05"), "--echo-tool", "echo", "--era", "legacy"]
    _, report = probe(*options, "--", *CONTRARY, "is-mute", timeout=HANG_TIMEOUT)

    [row] = report["findings"]
    assert (row["revision"], row["verdict"]) == ("2024-11-05", "fails")


def test_only_a_tool_that_asks_shows_what_it_does_with_an_answer():
    target = ["--", *forked("refserver", "stdio")]
    _, report = probe(*only("offers/answers"), "--echo-tool", "echo", *target)

    assert {row["verdict"] for row in report["findings"]} == {"skipped"}


SIGNS_THE_TEXT = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    state = json.dumps(params.get("arguments"), sort_keys=sys.argv[1] == "sorted")
    tool = {"name": "add", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
    result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": [tool]}
    result |= {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if request["method"] == "tools/call":
        result = {"resultType": "complete", "content": []}
    if request["method"] == "tools/call" and "requestState" not in params:
        asked = {"a": {"method": "roots/list", "params": {}}}
        result = {"resultType": "input_required", "inputRequests": asked, "requestState": state}
    response = {"result": result}
    if params.get("requestState", state) != state:
        response = {"error": {"code": -32602, "message": "Invalid requestState"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **response}), flush=True)
"""


@pytest.mark.parametrize(("keys", "classes"), [("sorted", []), ("as sent", ["offer-fails"])])
def test_a_retry_may_have_its_arguments_in_another_order(keys, classes):
    options = [*only("offers/calls"), "--era", "modern", "--call", 'add={"a": 1, "b": 2}']
    _, report = probe(*options, "--", sys.executable, "-c", SIGNS_THE_TEXT, keys)

    [row] = [row for row in report["findings"] if row["case"] == "offers/calls"]
    assert row["classes"] == classes


def test_the_question_of_a_tool_that_may_write_is_not_accepted():
    listed = [{"name": "reads", "annotations": {"readOnlyHint": True}}, {"name": "writes"}]
    actions = {}
    for name in ("reads", "writes"):
        offers = Offers("legacy", lists={"tools/list": listed}, calls=[(name, {})])
        script = [step for use in ("calls", "answers") for step in in_place_of(Use(use), offers)]
        actions[name] = {step.action for step in script if isinstance(step, Answer)}

    assert actions == {"reads": {"accept"}, "writes": {"error"}}


def test_a_method_that_fails_on_every_frame_is_not_blamed_on_a_field(server):
    with listening(*SABOTEUR, "offers-fail", server.url) as proxy:
        _, report = probe(*only("shapes/completion-complete"), "--url", proxy.url)

    [row] = report["findings"]
    assert row["skipped"] == "the server fails on the plain message too"


def test_a_case_that_repeats_a_failing_one_has_the_same_cause(server):
    cases = only("envelope-future-version", "on-a-list/envelope-future-version")
    with listening(*SABOTEUR, "offers-fail", server.url) as proxy:
        _, report = probe(*cases, "--url", proxy.url)

    assert [row["cause"] for row in report["findings"]] == [1, 1]


def test_progress_that_only_one_era_gets_is_a_warning(server):
    with listening(*SABOTEUR, "no-modern-progress", server.url) as proxy:
        _, report = probe(*only("progress/one-call"), *TOOLS, "--url", proxy.url)

    classes = {row["revision"]: row["classes"] for row in report["findings"]}
    assert classes == {"2026-07-28": ["progress-in-one-era"], "2025-11-25": []}


def test_each_kind_of_frame_is_also_sent_as_the_first():
    cases = only("first/", "id-zero")
    _, report = probe(*cases, "--era", "modern", "--", *BUGGY_SERVER, "dies-of-the-first-frame")

    failed = {row["case"] for row in report["findings"] if row["symptom"] == "exit"}
    assert failed == {row["case"] for row in report["findings"]} - {"id-zero"}


def test_a_silent_modern_server_is_not_sent_initialize(capture):
    # Its first process serves the survey. Each later one reads, and writes nothing.
    once = 'mkdir "$0" 2>/dev/null && exec "$@"; cat >/dev/null'
    target = ["--", "sh", "-c", once, capture.with_name("started"), *CONTRARY, "serves"]
    options = [*only("first/notification-unknown"), "--era", "modern", "--capture", capture]
    probe(*options, *target, timeout=HANG_TIMEOUT)

    events = [json.loads(line) for line in capture.read_text("utf-8").splitlines()]
    sent = [event.get("text") or "" for event in events if event.get("direction") == "to-server"]
    assert any("notifications/example" in text for text in sent)
    assert not any('"initialize"' in text for text in sent)


def test_a_death_names_the_frame_that_caused_it():
    _, report = probe(*only("shapes/notification-params"), "--", *BUGGY_SERVER, "none")

    [row] = report["findings"]
    assert (row["verdict"], row["symptom"]) == ("fails", "exit")
    assert row["sent"] == '{"jsonrpc":"2.0","method":"notifications/cancelled"}'


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_refserver_passes_every_derived_case(transport, server, monkeypatch):
    target = ["--", *forked("refserver", "stdio", *APP)]
    if transport == "http":
        target = ["--url", server.url]

    _, report = probe(*only(*NAMES), *TOOLS, *target)

    rows = [row for row in report["findings"] if row["verdict"] not in ("passes", "unconfirmed")]
    unprotected = {"the server needs no token"} if transport == "http" else set()
    assert {row.get("skipped") or str(row) for row in rows} == unprotected


def test_a_protected_refserver_refuses_each_bad_token(monkeypatch):
    token = "a-token-of-the-test-0123456789abcdef"
    with listening(
        "env", f"REFSERVER_TOKEN={token}", *forked("refserver", "http", "--port", 0)
    ) as server:
        target = ["-H", f"Authorization: Bearer {token}", "--url", server.url]
        _, report = probe(*only("tokens/"), *target)

    assert {row["verdict"] for row in report["findings"]} == {"passes"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("no-such-tool", b"lists no tool 'no-such-tool'"),
        ("echo={text", b"are not JSON"),
        ("echo=[]", b"must be a JSON object"),
        ('echo={"text": 1}', b"arguments.text"),
    ],
)
def test_a_mistake_in_a_call_is_the_users(call, message):
    done = run_probe("--call", call, *only("offers/calls"), "--", *forked("refserver", "stdio"))
    assert done.returncode == 2 and message in done.stderr


def test_a_call_stands_in_where_any_call_will_do():
    cases = only("negotiation/handshake-in-one-write", "cancellation/after-the-response")
    call = 'echo={"text": "a \\"b\\" \\\\x41 ${c}"}'
    _, report = probe("--call", call, *cases, "--", *forked("refserver", "stdio"))

    assert {row["verdict"] for row in report["findings"]} == {"passes"}
    assert all("--call 'echo=" in row["again"] for row in report["findings"])


def test_nothing_is_cancelled_or_deleted_by_an_id_that_may_be_anothers():
    cases = {case.name: case for case in catalogue.server_derived()}
    cancelling = [step for step in cases["opaque/task-id-cancel"].steps if hasattr(step, "request")]
    deleting = [step for step in cases["opaque/session-id"].frames if step.method == "DELETE"]

    assert [step.params["taskId"] for step in cancelling] == ["", "${task}" + "9" * 30, "_/%zz"]
    assert [step.headers["Mcp-Session-Id"] for step in deleting] == ["${session}" + "9" * 30]


def test_a_quick_run_makes_the_calls_that_it_is_given():
    server = forked("refserver", "stdio", "--no-capture")
    _, report = probe("--quick", "--call", "crash", "--era", "modern", "--", *server)

    accused = [row["case"] for row in report["findings"] if row["verdict"] in ("fails", "warns")]
    assert accused == ["offers/calls"]


def test_the_crash_tools_own_internal_error_is_not_blamed_on_the_frame(server):
    cases = only("c-meta-on-tools-call", "c-meta-string-in-tool-call")
    with listening(*SABOTEUR, "blames-itself", server.url) as proxy:
        _, report = probe(*cases, *TOOLS, "--era", "modern", "--url", proxy.url)

    verdicts = {row["case"]: row["verdict"] for row in report["findings"]}
    assert verdicts == {"c-meta-on-tools-call": "differs", "c-meta-string-in-tool-call": "warns"}

"""One bug is one cause, two bugs are two, and a remedy names the likely mistake."""

import ast
import json
from collections import defaultdict
from dataclasses import fields

import pytest

from inspector.cases import catalogue, files, for_servers, mistakes
from inspector.probe import saved
from inspector.probe.page import columns
from inspector.traffic.classes import ALL_CLASSES
from refserver.protocol.errors import load_table
from tests.inspector.probe.bugs import BUGGY_SERVER
from tests.inspector.probe.running import BROKEN, broken, only, probe, run_probe
from tests.inspector.probe.test_clients import FAULTY
from tests.support import ROOT, TIMEOUT, run_cli

ECHO = ["--echo-tool", "echo"]


def causes_in(report):
    """The names of the results of each cause."""
    groups = defaultdict(set)
    for row in report["findings"]:
        if "cause" in row:
            groups[row["cause"]].add(row["name"].removesuffix("@legacy"))
    return sorted(groups.values(), key=sorted)


def remedies_in(report):
    return {row["case"]: row.get("remedy") for row in report["findings"]}


def probe_broken(faults, transport, *options):
    with broken(faults, transport) as target:
        _, report = probe(*options, *target)
    return report


def probe_faulty_client(faults, *cases):
    options = ["--json", "--timeout", TIMEOUT, "--era", "legacy", *only(*cases)]
    done = run_cli("refinspect", "probe-client", *options, "--", *FAULTY, faults)
    return json.loads(done.stdout)


# The tables.


@pytest.mark.parametrize(
    ("peer", "cases"), [("server", catalogue.server_cases()), ("client", catalogue.client_cases())]
)
def test_each_built_in_case_looks_for_one_mistake(peer, cases):
    table = load_table(ROOT / f"inspector/cases/built_in/{peer}_mistakes.toml")
    # A derived case may bring its own remedy.
    scripted = [case for case in cases if case is not catalogue.PLAIN and not case.written.remedy]

    listed = [name for row in table.values() for name in row["cases"]]
    families = tuple(name.removesuffix("*") for name in listed if name.endswith("/*"))
    by_family = [case.name for case in scripted if case.name.startswith(families)]
    named = [name for name in listed if not name.endswith("/*")]

    assert len(set(listed)) == len(listed)
    assert {*named, *by_family} == {case.name for case in scripted}
    assert all(case.mistake.remedy for case in scripted)

    for row in table.values():
        assert row.keys() <= {field.name for field in fields(mistakes.LikelyMistake)}
        assert set(row.get("shows_as", ())) <= ALL_CLASSES.keys()


def test_each_situation_that_a_check_names_has_its_remedy():
    named = set()
    for path in (ROOT / "inspector/checks").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            keywords = node.keywords if isinstance(node, ast.Call) else []
            for keyword in keywords:
                if keyword.arg == "situation" and isinstance(keyword.value, ast.Constant):
                    named.add((node.args[0].value, keyword.value.value))

    assert len(named) > 20
    assert [each for each in named if each[1] not in ALL_CLASSES[each[0]].situations] == []


def test_a_class_lacks_a_remedy_only_if_a_case_can_give_one():
    for row in ALL_CLASSES.values():
        assert row.remedy or (row.is_an_outcome and row.found_by_a_case)
        assert row.same_bug_as in (None, *ALL_CLASSES)


def test_the_pinned_cases_of_an_earlier_release_have_their_remedies():
    pinned = files.load([ROOT / "tests/samples/pinned-1.2.json"], for_servers.read)
    known = mistakes.by_case_name("server")

    remedied = [case for case in pinned if case.mistake]
    assert remedied
    assert remedied == [case for case in pinned if case.name in known]


# Grouping.


def test_three_bugs_with_one_outcome_are_three_causes():
    cases = only("a-key-at-top", "a-key-deep", "shape-null", "shape-number", "c-meta-true")

    report = probe_broken("rule-a,rule-c", "stdio", *cases)

    assert all(row["came"].startswith("error -32603") for row in report["findings"])
    assert causes_in(report) == [
        {"a-key-at-top", "a-key-deep"},
        {"c-meta-true"},
        {"shape-null", "shape-number"},
    ]
    remedies = remedies_in(report)
    assert "Decode and parse" in remedies["a-key-deep"]
    assert "takes `_meta` for an object" in remedies["c-meta-true"]
    assert "takes every parsed value for an object" in remedies["shape-null"]


def test_differences_that_share_only_an_outcome_stand_apart_and_claim_nothing():
    report = probe_broken("none", "http", *only("accept-neither", "initialize-twice", "id-boolean"))

    assert causes_in(report) == [{"accept-neither"}, {"id-boolean"}, {"initialize-twice"}]
    assert set(remedies_in(report).values()) == {None}


def test_one_bug_is_one_cause_in_both_eras_and_takes_in_the_special_ones():
    cases = only("cancellation/running-call", "cancellation/id-zero")

    _, report = probe(*cases, "--slow-tool", "sleep", "--", *BUGGY_SERVER, "ignores-cancel")

    verdicts = {(row["revision"], row["verdict"]) for row in report["findings"]}
    assert verdicts == {("2026-07-28", "fails"), ("2025-11-25", "warns")}
    assert [len(cause) for cause in causes_in(report)] == [4]
    assert "does not reach the handler" in remedies_in(report)["cancellation/id-zero"]

    # On the page, a failure stands for the cause, even if a warning comes first in the report.
    report["findings"].sort(key=lambda row: row["verdict"] == "fails")
    [column] = columns.columns_of([saved.read(json.dumps(report))])
    [cells] = column.causes
    assert cells[0].row.verdict == "fails"


@pytest.mark.parametrize(
    ("bug", "case", "words"),
    [
        ("cancel-of-id-zero", "cancellation/id-zero", "so that 0 counts as none"),
        ("cancel-gets-an-error", "cancellation/running-call", "like any other exception"),
        ("one-task-id", "tasks/two-at-once", "a new, random id"),
    ],
)
def test_bugs_of_one_class_have_remedies_of_their_own(bug, case, words):
    options = ["--era", "modern", "--slow-tool", "sleep", "--task-tool", "job"]

    _, report = probe(*only(case), *options, "--", *BUGGY_SERVER, bug)

    assert words in remedies_in(report)[case]


def test_a_basic_mistake_takes_in_those_that_build_on_it():
    report = probe_broken(
        "echoes-version", "stdio", *only("batch-of-two", "batch-of-notifications")
    )

    assert causes_in(report) == [{"batch-of-two", "batch-of-notifications"}]
    assert "every frame as one message" in remedies_in(report)["batch-of-notifications"]


def test_a_reader_that_ends_at_any_bad_frame_is_one_cause():
    names = {"json-cut-short", "shape-number", "shape-empty-object"}

    report = probe_broken("dies-of-junk", "stdio", *only(*names))

    assert causes_in(report) == [names]


def test_a_server_that_refuses_unusual_ids_fails_only_the_cases_about_ids():
    cases = only("id-unicode", "shapes/method*", "shapes/with-id*", "shapes/tools-list*")

    report = probe_broken("picky-ids", "stdio", *cases)

    failed = [row["case"] for row in report["findings"] if row["verdict"] == "fails"]
    assert failed == ["id-unicode"]
    assert "fit a pattern" in remedies_in(report)["id-unicode"]


def test_a_client_that_needs_an_event_name_fails_only_that_case():
    cases = ["sse-no-event-name", "sse-charset", "sse-comments", "sse-for-the-list", "bursts/c*"]

    report = probe_faulty_client("capable,needs-event-name", *cases)

    assert causes_in(report) == [{"sse-no-event-name"}]


def test_two_bugs_of_a_client_are_two_causes():
    report = probe_faulty_client(
        "capable,dies,misreads", "cut-short", "trailing-comma", "id-unknown-first"
    )

    assert causes_in(report) == [{"cut-short", "trailing-comma"}, {"id-unknown-first"}]
    remedies = remedies_in(report)
    assert "Catch the parse error" in remedies["cut-short"]
    assert "matched by its order" in remedies["id-unknown-first"]


# Remedies.


@pytest.mark.parametrize(
    ("fault", "words"), [("nan-as-null", "refuse NaN"), ("structured-only", "in a text block")]
)
def test_a_missing_text_block_is_the_cause_only_if_other_results_lack_it_too(fault, words):
    options = [*only("b-result-nan", "tool-echo"), *ECHO, "--unencodable-tool", "echo"]

    report = probe_broken(fault, "stdio", *options)

    assert len(causes_in(report)) == 1
    assert words in remedies_in(report)["b-result-nan"]


def test_a_202_with_a_body_is_told_to_have_none():
    report = probe_broken("202-with-body", "http", "--only", "lists")

    assert "202 with no body" in remedies_in(report)["lists/invalid-server-message"]


def test_a_death_comes_before_the_cut_stream_that_it_caused():
    report = probe_broken("cut,dies-in-stream", "http", "--only", "b-echo-surrogate", *ECHO)

    [row] = report["findings"]
    assert "stream-cut" in row["classes"]
    assert row["remedy"].startswith(ALL_CLASSES["server-died"].remedy)
    assert "Encode the whole message first" in row["remedy"]


def test_only_what_a_correct_client_may_send_is_valid_input():
    cases = only("origin-foreign", "cursor-invalid", "tool-unknown", "id-zero")

    report = probe_broken("none", "http", *cases)

    assert {row["case"] for row in report["findings"] if row["valid_input"]} == {
        "tool-unknown",
        "id-zero",
    }
    assert "`Origin` is probably not checked" in remedies_in(report)["origin-foreign"]


def test_a_users_cases_have_their_own_remedy_or_none(tmp_path):
    ping = '{"jsonrpc":"2.0","id":1,"method":"ping"}'
    case = {"send": ping, "expect": "error", "level": "advice"}
    cases = [
        {**case, "name": "mine/a", "remedy": "Refuse it."},
        {**case, "name": "mine/b", "remedy": "Refuse it."},
        {**case, "name": "mine/c"},
        {**case, "name": "mine/d"},
    ]
    path = tmp_path / "mine.json"
    path.write_text(json.dumps({"version": 3, "case": cases}))
    options = ["--cases", path, "--only", "mine/"]

    report = probe_broken("none", "stdio", *options)
    text = run_probe(*options, "--", *BROKEN, "none").stdout.decode()

    assert causes_in(report) == [{"mine/a", "mine/b"}, {"mine/c"}, {"mine/d"}]
    assert list(remedies_in(report).values()) == ["Refuse it.", "Refuse it.", None, None]
    assert text.count("remedy") == 1

    for flag in ("--json", "--pin"):
        written = json.loads(run_cli("refinspect", "cases", *options, flag).stdout)
        assert (written["version"], written["case"][0]["remedy"]) == (3, "Refuse it.")

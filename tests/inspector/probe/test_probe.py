"""Running the probe for servers, and reading its report."""

import json
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest
import trio

from inspector.cases import catalogue
from tests.inspector.probe.running import BROKEN, broken, only, probe, run_probe, target_of
from tests.support import ROOT, events_in, eventually, forked


def headings_in(text):
    return re.findall(r"^(?:fails|warns) .*", text, re.MULTILINE)


def test_a_server_that_died_is_restarted_and_no_tool_of_its_own_is_called(capture):
    cases = only("a-key-in-*", "a-key-low-surrogate-escape", "tool-*")
    _, report = probe(*cases, "--", *BROKEN, "dies", capture=capture)

    assert report["summary"]["fails"] > 3
    assert not any("no session" in row.get("skipped", "") for row in report["findings"])
    stderr = {event["exception"] for event in events_in(capture, "report")}
    assert {line for line in stderr if "tool" in line} == {"a tool was called: 'no-such-tool'"}


def test_a_baseline_and_each_format(tmp_path):
    def run(*options):
        cases = only("json-whitespace", "id-zero")
        return run_probe(*cases, *options, "--", *BROKEN, "dies-of-space")

    text = run("--write-baseline", tmp_path / "known")
    assert text.returncode == 1
    assert b"fails json-whitespace@legacy" in text.stdout
    assert b"jsonrpc.org" in text.stdout

    suite = ElementTree.fromstring(run("--format", "junit").stdout)
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert len(suite.findall("testcase/failure")) == 1

    excused = run("--baseline", tmp_path / "known", "--format", "markdown")
    assert excused.returncode == 0
    assert b"known: 1</summary>\n\n- `json-whitespace@legacy`" in excused.stdout


@pytest.mark.parametrize(
    ("fault", "options", "status"),
    [("exclusive-until-refused", [], 2), ("exclusive", ["--serial"], 0)],
)
def test_cases_that_could_not_run_are_not_a_pass(fault, options, status, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCK_FILE", str(tmp_path / "lock"))
    cases = only("json-cut-*", "json-comment")

    done = run_probe(*cases, "--era", "legacy", *options, "--", *BROKEN, fault)

    assert done.returncode == status, done.stdout


def test_a_quick_run_checks_the_lists(capture):
    done = run_probe("--quick", "--capture", capture, "--", *BROKEN, "bad-list")

    text = done.stdout.decode()
    assert done.returncode == 1
    assert text.startswith("fails lists/invalid-schema@legacy")
    assert "exclusiveMinimum" in text
    assert "refinspect probe --only lists/invalid-schema --era legacy --" in text

    labels = {frame.get("case") for frame in events_in(capture, "frame")}
    assert {"lists@legacy", "id-zero@legacy"} < labels
    assert set(catalogue.QUICK) < {case.name for case in catalogue.server_cases()}


def test_a_death_on_valid_input_comes_first_and_the_other_deaths_are_one_group():
    cases = only("a-key-in-*", "json-whitespace")

    text = run_probe(*cases, "--", *BROKEN, "dies,dies-of-space").stdout.decode()

    valid, invalid = headings_in(text)
    assert valid == "fails json-whitespace@legacy, on valid input"
    assert re.fullmatch(r"fails a-key-.* and \d+ more with this cause, on invalid input", invalid)
    assert re.search(r"stderr +UnicodeDecodeError", text)


@pytest.mark.parametrize("fault", ["list-malformed", "cursor-cycle", "list-refused"])
def test_a_finding_about_a_list_names_the_method(fault, capture):
    _, report = probe("--only", "lists", "--", *BROKEN, fault, capture=capture)

    assert report["summary"]["passes"] == 0
    for row in report["findings"]:
        assert "tools/list" in row["came"]


def test_an_http_server_that_dies_of_era_detection_is_not_told_to_use_https():
    command = (*BROKEN, "dies-of-discover", "http")
    with target_of("http", (), command) as target:
        done = run_probe("--era", "modern", *target)

    assert done.returncode == 2
    assert b"stopped listening" in done.stderr
    assert b"https" not in done.stderr


def test_a_report_has_no_placeholder_and_no_none():
    cases = only("method-unknown-legacy", "initialize-twice", "cancel-running")
    with broken("no-code,sessions", "http") as target:
        text = run_probe(*cases, "--slow-tool", "sleep", *target).stdout.decode()

    assert "error with no code" in text
    assert re.search(r"^  first .*_meta", text, re.MULTILINE)
    assert re.search(r"^  headers +Mcp-Session-Id", text, re.MULTILINE)
    assert "${" not in text
    assert "None" not in text


def test_ctrl_c_keeps_what_has_been_found(capture):
    def has_started_the_cases():
        return capture.exists() and b'"case":"a-' in capture.read_bytes()

    options = ["--json", "--timeout", "100", "--capture", capture, *only("lists", "a-key-deep")]
    command = forked("inspector", "probe", *options, "--", *BROKEN, "hangs")

    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        trio.run(eventually, has_started_the_cases)
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["findings"][0]["name"] == "lists@legacy"
    assert process.returncode

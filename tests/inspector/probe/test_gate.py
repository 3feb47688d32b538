"""`--skip`, `--fail-on`, pinned cases, and what a report says of its run."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.inspector.probe.running import BROKEN, only, probe, run_probe
from tests.support import ROOT, forked, run_cli

FAILS, WARNS, PASSES = "json-whitespace", "prompt-unknown", "id-zero"
SERVER = ("--era", "legacy", "--", *BROKEN, "dies-of-space,own-code")
FAILING_LINE = f"{FAILS}@legacy exit request-unanswered"
CASES = only(FAILS, WARNS, PASSES)


def verdicts(report):
    return {row["case"]: row["verdict"] for row in report["findings"]}


def test_skip_leaves_a_case_out_in_one_era_or_in_both():
    cases = only("concurrency/ping-during-call", "id-zero", "id-digits-as-string")
    skips = ["--skip", "concurrency/*", "--skip", "id-zero@modern"]
    _, report = probe(*cases, *skips, "--", *forked("refserver", "stdio"))
    assert "id-zero@modern" not in [row["name"] for row in report["findings"]]
    assert "id-digits-as-string" in verdicts(report)
    assert "concurrency/ping-during-call" not in verdicts(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--skip", "no-such-case"], b"matches no case"),
        (["--skip", "id-zero@old"], b"legacy or modern"),
        (["--skip", "*"], b"leaves no case"),
        (["--fail-on", "stale"], b"needs --baseline"),
    ],
)
def test_a_gate_that_would_do_nothing_is_refused(options, message):
    done = run_probe(*options, *SERVER)
    assert done.returncode == 2 and message in done.stderr


def test_a_warning_fails_on_request_unless_the_baseline_has_it(tmp_path):
    baseline = tmp_path / "baseline"
    status, report = probe(*only(WARNS), *SERVER)
    assert (status, verdicts(report)) == (0, {WARNS: "warns"})

    strict = [*only(WARNS), "--fail-on", "warns"]
    junit = run_probe(*strict, "--format", "junit", "--write-baseline", baseline, *SERVER)
    assert junit.returncode == 1
    assert ElementTree.fromstring(junit.stdout).get("failures") == "1"

    status, report = probe(*strict, "--baseline", baseline, *SERVER)
    assert (status, verdicts(report)) == (0, {WARNS: "known"})


def test_a_line_of_the_baseline_is_stale_only_if_its_case_ran_and_passed(tmp_path):
    baseline = tmp_path / "baseline"
    baseline.write_text(f"{FAILING_LINE}\n{PASSES}\ntool-echo\nlists/cursor-loop\n")
    options = [*only(FAILS, PASSES), "--baseline", baseline]

    assert probe(*options, *SERVER)[0] == 0
    status, report = probe(*options, "--fail-on", "stale", *SERVER)
    assert (status, report["stale"]) == (1, [PASSES])


def test_saved_cases_take_the_place_of_the_built_in_ones(tmp_path):
    saved = tmp_path / "saved.json"
    run_cli("refinspect", "cases", "--json", *only(PASSES), "-o", saved)
    saved.write_text(saved.read_text().replace('"expect": "result', '"expect": "error'))

    _, report = probe("--cases", saved, *only(PASSES), *SERVER)
    [row] = report["findings"]
    assert row["verdict"] != "passes"
    assert f"--cases {saved}" in row["again"]


def test_pinned_cases_are_the_only_ones_and_a_newer_class_does_not_fail(tmp_path):
    pinned = tmp_path / "pinned.json"
    run_cli("refinspect", "cases", "--pin", *only(FAILS, "cancellation/running-call"), "-o", pinned)

    status, report = probe("--pinned", pinned, *SERVER)
    assert status == 1
    assert set(verdicts(report)) == {"lists", FAILS, "cancellation/running-call"}

    [failure] = [row for row in report["findings"] if row["verdict"] == "fails"]
    older = json.loads(pinned.read_text())
    older["classes"] = [name for name in older["classes"] if name not in failure["classes"]]
    pinned.write_text(json.dumps(older))

    status, report = probe("--pinned", pinned, *SERVER)
    assert (status, verdicts(report)[FAILS]) == (0, "known")


@pytest.mark.parametrize("command", [["cases"], ["probe-client", "--list"]])
def test_every_built_in_case_survives_being_pinned(command, tmp_path):
    pinned = tmp_path / "pinned.json"
    run_cli("refinspect", command[0], "--pin", "-o", pinned)

    listed = run_cli("refinspect", *command).stdout
    assert listed.count(b"\n") > 150
    assert run_cli("refinspect", *command, "--pinned", pinned).stdout == listed
    assert (
        run_cli("refinspect", command[0], "--pin", "--pinned", pinned).stdout == pinned.read_bytes()
    )


def test_a_report_names_the_run_and_keeps_a_credential_out():
    server = forked("refserver", "stdio")
    _, report = probe(*only(PASSES), "--", "env", "API_TOKEN=open-sesame-123", *server)

    assert report["peer"]["name"] == "mcp-refserver"
    assert report["peer"]["version"] == report["refinspect"]
    assert report["date"].endswith("+00:00")
    assert report["command"].startswith("refinspect probe --timeout")
    assert 0 < report["findings"][0]["seconds"] <= report["seconds"]
    assert "sesame" not in json.dumps(report)


def test_a_client_is_named_in_its_report():
    driver = (sys.executable, "-ES", Path(__file__).with_name("faulty_client.py"), "none")
    options = ["--json", "--transport", "stdio", "--era", "legacy", "--only", "plain"]
    report = json.loads(run_cli("refinspect", "probe-client", *options, "--", *driver).stdout)
    assert report["peer"]["name"]


def test_markdown_leads_with_the_failure_and_folds_the_rest():
    text = run_probe(*CASES, "--format", "markdown", *SERVER).stdout.decode()
    unfolded, _, folded = text.partition("<details>")

    assert f"## fails: `{FAILS}@legacy`" in unfolded
    assert unfolded.count("\n") < 8
    assert WARNS in folded


@pytest.mark.parametrize(
    ("sample", "fault", "verdict"),
    [
        ("baseline-1.1.txt", "mute-on-space", "known"),
        ("baseline-1.1.txt", "dies-of-space", "fails"),
        ("baseline-1.3.txt", "dies-of-space", "known"),
    ],
)
def test_a_baseline_of_each_release_opens_and_an_old_one_excuses_no_death(sample, fault, verdict):
    options = [*only(FAILS), "--baseline", ROOT / "tests/samples" / sample, "--era", "legacy"]
    status, report = probe(*options, "--", *BROKEN, fault, timeout=0.5)
    assert (status, verdicts(report)[FAILS]) == (int(verdict == "fails"), verdict)


def test_writing_a_baseline_keeps_its_comments_and_the_cases_that_did_not_run(tmp_path):
    baseline = tmp_path / "baseline"
    kept = [
        "# Known faults",
        "tool-echo@legacy  # later",
        f"{PASSES}@modern",
        PASSES,
        "",
        "lists/a",
    ]
    baseline.write_text(
        "\n".join([*kept, f"{PASSES}@legacy # mended", "id-digits-as-string@legacy\n"])
    )

    cases = only(FAILS, PASSES, "id-digits-as-string")
    for _ in range(2):
        run_probe(*cases, "--baseline", baseline, "--write-baseline", baseline, *SERVER)
        assert baseline.read_text().splitlines() == [*kept, "# mended", FAILING_LINE]


def test_a_known_failure_is_written_to_another_baseline_too(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text(FAILING_LINE)
    run_probe(*only(FAILS), "--baseline", old, "--write-baseline", new, *SERVER)
    assert new.read_text() == f"{FAILING_LINE}\n"


@pytest.mark.parametrize("line", ["lists/incomplete", "lists/incomplete@legacy  # too long"])
def test_a_baseline_may_have_the_old_name_of_an_unreadable_list(line, tmp_path):
    baseline = tmp_path / "baseline"
    baseline.write_text(f"{line}\n")
    gate = ["--baseline", baseline, "--write-baseline", baseline, "--fail-on", "warns"]
    server = forked("refserver", "stdio", "--page-size", "1")

    status, report = probe(
        *only("lists"), *gate, "--era", "legacy", "--max-pages", 2, "--", *server
    )

    assert (status, verdicts(report)) == (0, {"lists/list-unreadable": "known"})
    assert baseline.read_text() == f"{line}\n"

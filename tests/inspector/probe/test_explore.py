"""`probe --explore`: its sequences are valid and repeatable, and a failure is shrunk and saved."""

import json
import signal
import subprocess
import tomllib

import pytest

from inspector.cases import files, for_servers
from inspector.cases.named_tools import as_flags
from inspector.probe.explore import moves, writing
from inspector.reports import case_text
from tests.inspector.probe.bugs import BUGGY_SERVER, TOOLS
from tests.support import forked, run_cli

GROUNDS = [
    moves.Ground(era, is_http, set(TOOLS), has_pages=True)
    for era in ("modern", "legacy")
    for is_http in (False, True)
]
# Its process ends at any cancellation, so the shortest sequence is a call and its cancellation.
DYING = ["--slow-tool", "sleep", "--era", "legacy", "--", *BUGGY_SERVER, "dies-of-cancel"]


def test_a_seed_gives_the_same_sequences_and_another_seed_gives_others():
    def sequences(seed):
        return [moves.generate(seed, number, GROUNDS[0]) for number in range(20)]

    assert sequences(7) == sequences(7)
    assert sequences(7) != sequences(8)


@pytest.mark.parametrize("ground", GROUNDS)
def test_any_part_of_a_sequence_is_a_case_file_that_loads(ground, tmp_path):
    scenarios = []
    for number in range(20):
        sequence = moves.generate(1, number, ground)
        for name, part in (("whole", sequence), ("half", sequence[1::2])):
            scenarios.append(writing.scenario_of(part, ground, f"{name}-{number}"))

    (tmp_path / "all.toml").write_text(case_text.as_toml(files.as_rows(scenarios)), "utf-8")
    assert files.load([tmp_path / "all.toml"], for_servers.read) == scenarios


def test_only_named_tools_are_called():
    ground = moves.Ground("legacy", is_http=True, tools={"echo"})
    sequences = [moves.generate(1, number, ground) for number in range(200)]

    needs = {kind for each in sequences for kind in writing.scenario_of(each, ground, "x").tools}
    assert needs == {"echo"}


def test_a_failure_is_shrunk_and_its_case_file_repeats_it(tmp_path):
    (tmp_path / "explored-3.toml").write_text("mine")

    done = run_cli(
        "refinspect", "probe", "--explore", 1, "--seed", 3, "--json", *DYING, cwd=tmp_path
    )

    [row] = [row for row in json.loads(done.stdout)["findings"] if row["verdict"] == "fails"]
    assert (done.returncode, row["case"]) == (1, "explored/request-unanswered-legacy")
    assert "after the cancellation" in row["why"]
    assert (tmp_path / "explored-3.toml").read_text() == "mine"

    [case] = tomllib.loads((tmp_path / "explored-3-2.toml").read_text("utf-8"))["case"]
    verbs = [next(iter(step)) for step in case["steps"]]
    assert verbs == ["call", "cancel", "request", "expect", "quiet"]

    options = ["--cases", "explored-3-2.toml", "--only", "explored/"]
    assert run_cli("refinspect", "probe", *options, *DYING, cwd=tmp_path).returncode == 1


def test_ctrl_c_keeps_what_has_been_found(tmp_path):
    command = forked("inspector", "probe", "--explore", 100, "--seed", 3, "--json", *DYING)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        next(line for line in process.stderr if b"shows request-unanswered" in line)
        process.send_signal(signal.SIGINT)
        report = json.load(process.stdout)

    assert report["summary"]["fails"] == 1
    assert len(files.load([tmp_path / "explored-3.toml"], for_servers.read)) == 1


@pytest.mark.parametrize(
    "options", [["--seed", "1"], ["--explore", "5", "--quick"], ["--explore", "0"]], ids=" ".join
)
def test_flags_that_do_not_fit_are_refused(options):
    done = run_cli("refinspect", "probe", *options, *as_flags(TOOLS), "--", *BUGGY_SERVER, "none")

    assert done.returncode == 2
    assert b"--explore" in done.stderr

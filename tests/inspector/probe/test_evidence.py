"""Silence, slowness and death are confirmed before anyone is blamed. A pass needs proof too."""

import itertools
import json
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio

from inspector.cases import catalogue, files, for_servers
from inspector.client.target import Target
from inspector.probe.run import Probe
from inspector.probe.setup import Setup
from inspector.scenario import overlap
from tests.inspector.probe.bugs import BUGGY_SERVER
from tests.inspector.probe.running import only, probe, run_probe, target_of
from tests.support import ROOT, TIMEOUT, events_in, eventually, forked

MOODY = (sys.executable, "-ES", str(Path(__file__).with_name("moody_server.py")))
# A repeat waits for at least three times this.
SHORT = 1
LEGACY_ONLY = ("--era", "legacy")
INNOCENT = ("id-digits-as-string", "method-unknown-legacy", "json-whitespace")
KILLER = "a-key-in-params"


@pytest.fixture(autouse=True)
def mark(tmp_path, monkeypatch):
    monkeypatch.setenv("MOODY_MARK", str(tmp_path / "mark"))
    return tmp_path / "mark"


def moody(moods, transport):
    return target_of(transport, (*MOODY, moods), (*MOODY, moods, "http"))


def hosted(moods):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return "--url", f"http://127.0.0.1:{port}/mcp", "--", *MOODY, moods, "http", port


def verdicts(report):
    return {row["case"]: row["verdict"] for row in report["findings"]}


def accused(report):
    return [row["case"] for row in report["findings"] if row["verdict"] in ("fails", "warns")]


# No false accusation.


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_silence_that_does_not_recur_is_unconfirmed(transport, capture, monkeypatch):
    monkeypatch.setenv("MOODY_LATE_SECONDS", "3600")
    with moody("late-once", transport) as target:
        status, report = probe(*only("id-zero"), *target, timeout=SHORT, capture=capture)

    [row] = report["findings"]
    assert (status, row["verdict"], row["classes"]) == (0, "unconfirmed", [])
    assert "got no response" in row["why"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_response_within_the_timeout_is_no_finding(transport, capture, monkeypatch):
    monkeypatch.setenv("MOODY_LATE_SECONDS", "2.5")
    with moody("late", transport) as target:
        _, report = probe(*only("id-zero"), *target, capture=capture)

    assert verdicts(report) == {"id-zero": "passes"}


def test_a_silence_that_recurs_fails_with_the_wait_of_its_own_trial(capture):
    cases = only("id-zero", *INNOCENT)
    status, report = probe(*cases, "--", *MOODY, "mute", timeout=SHORT, capture=capture)

    [row] = [row for row in report["findings"] if row["verdict"] == "fails"]
    assert (status, row["case"], row["classes"]) == (1, "id-zero", ["request-unanswered"])
    assert row["why"].count("got no response") == 1


def test_the_time_during_which_the_probe_is_paused_is_not_the_servers(capture, monkeypatch):
    timeout = 3
    monkeypatch.setenv("MOODY_LATE_SECONDS", str(timeout + 1))
    options = ["--json", "--timeout", timeout, "--capture", capture, *only("id-zero"), *LEGACY_ONLY]
    command = [sys.executable, "-m", "inspector", "probe", *options, "--", *MOODY, "late"]

    def has_sent_the_case():
        return capture.exists() and b'"case":"id-zero@' in capture.read_bytes()

    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, cwd=ROOT) as process:
        trio.run(eventually, has_sent_the_case)
        time.sleep(0.3)
        process.send_signal(signal.SIGSTOP)
        time.sleep(timeout + 0.5)
        process.send_signal(signal.SIGCONT)
        report = json.load(process.stdout)

    assert accused(report) == []


def test_a_server_that_still_runs_our_own_call_is_waited_for(tmp_path, capture):
    cases = tmp_path / "long.toml"
    cases.write_text(
        """version = 2
        [[case]]
        name = "own/long-call"
        steps = [{ call = "slow", with = 3, as = "long" }, { delay = 0.1 }]
        [[case]]
        name = "own/next"
        steps = [{ delay = 0.3 }, { request = "ping", as = "p" }, { expect = "result", for = "p" }]
        """
    )
    options = [
        "--cases",
        cases,
        *only("own/long-call", "own/next"),
        "--slow-tool",
        "sleep",
        *LEGACY_ONLY,
    ]
    with moody("one-thread", "http") as target:
        status, report = probe(*options, *target, timeout=SHORT / 2, capture=capture)

    long_call, following = report["findings"]
    assert (status, long_call["classes"]) == (0, ["requests-blocked"])
    assert following["verdict"] in ("passes", "unconfirmed")


def test_a_server_that_pauses_in_every_trial_of_a_sweep_is_not_called_serial(tmp_path, monkeypatch):
    monkeypatch.setenv("MOODY_LATE_SECONDS", "1.2")
    steps = []
    for text in ("first", "second"):
        params = {"name": "echo", "arguments": {"text": text}}
        frame = json.dumps({"jsonrpc": "2.0", "id": text, "method": "tools/call", "params": params})
        steps += [f"{{ send = '{frame}', as = '{text}' }}", f"{{ settle = '{text}' }}"]
    cases = tmp_path / "sweep.toml"
    cases.write_text(f'version = 3\n[[case]]\nname = "own/sweep"\nsteps = [{", ".join(steps)}]')

    _, report = probe("--cases", cases, *only("own/sweep"), *LEGACY_ONLY, "--", *MOODY, "pauses")

    assert verdicts(report) == {"own/sweep": "passes"}


def test_a_tool_that_never_responds_is_not_blamed_on_a_case():
    options = [*only("tool-echo"), "--echo-tool", "echo", *LEGACY_ONLY]
    status, report = probe(*options, "--", *MOODY, "slow-echo", timeout=SHORT / 2)

    [row] = report["findings"]
    assert (status, row["skipped"]) == (
        2,
        "the --echo-tool does not respond to a plain call either",
    )


def test_a_faulty_handshake_does_not_fail_a_case_that_runs_by_itself(capture):
    _, report = probe(*only("lists", "id-zero"), "--", *MOODY, "no-version", capture=capture)
    assert accused(report) == ["lists/wrong-for-revision"]

    status, report = probe(*only("id-zero"), "--", *MOODY, "no-version")
    assert (status, verdicts(report)) == (0, {"id-zero": "passes"})


# Deaths.


@pytest.mark.parametrize("mood", ["dies", "dies-later"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_only_the_case_that_kills_the_server_fails(transport, mood, capture):
    target = hosted(mood) if transport == "http" else ("--", *MOODY, mood)
    cases = only(KILLER, *INNOCENT, "concurrency/ping-during-call", "tool-*")
    tools = ["--slow-tool", "sleep", "--echo-tool", "echo", "--skip", "tool-unknown"]

    status, report = probe(*cases, *tools, *LEGACY_ONLY, *target, capture=capture)

    deaths = [row for row in report["findings"] if row["symptom"] == "exit"]
    assert (status, [row["case"] for row in deaths]) == (1, [KILLER])
    assert "FatalError" in deaths[0]["stderr"]
    assert not any("could not run" in reason for reason in report["reasons"])


def test_a_server_that_cannot_be_restarted_gets_one_finding_that_names_the_suspects():
    with moody("dies-of-zero", "http") as target:
        status, report = probe(*only("id-*", *INNOCENT), *LEGACY_ONLY, *target, timeout=SHORT)

    [row] = [row for row in report["findings"] if row["verdict"] == "fails"]
    assert (status, row["classes"]) == (1, ["server-died"])
    # Other cases may be in flight too, and nothing shows which of them is the killer.
    assert "id-zero@legacy" in row["suspects"]
    assert "--url URL -- COMMAND" in row["why"]
    assert "--only id-zero " in row["again"]
    assert report["reasons"][-1].endswith("could not run: the server is gone")


def test_a_death_that_no_case_repeats_alone_is_still_a_finding():
    cases = only(KILLER, *INNOCENT)
    status, report = probe(*cases, *LEGACY_ONLY, *hosted("dies-once"))

    [row] = [row for row in report["findings"] if row["verdict"] == "fails"]
    assert (status, row["case"]) == (1, "outage/1")
    assert f"{KILLER}@legacy" in row["suspects"]
    assert "none of them does that alone" in row["why"]


def test_a_command_that_does_not_listen_or_whose_port_is_taken_is_refused():
    *options, _, _, port = hosted("none")
    done = run_probe(*options, "none", "http", "not-a-port")
    assert done.returncode == 2
    assert b"does not listen" in done.stderr and b"ValueError" in done.stderr

    with socket.create_server(("127.0.0.1", port)):
        done = run_probe(*options, "none", "http", port)
    assert done.returncode == 2 and b"is in use" in done.stderr


def test_a_tool_that_fails_with_no_progress_token_is_not_blamed_for_the_call_before():
    options = [*only("progress/not-asked-for"), "--slow-tool", "sleep", *LEGACY_ONLY]

    _, report = probe(*options, "--", *MOODY, "needs-a-token")

    [row] = report["findings"]
    assert row["skipped"] == "the --slow-tool fails this call by itself too"


# No false pass.


@pytest.mark.parametrize("status", [401, 429])
def test_a_server_that_refuses_every_case_is_not_green(status):
    cases = only("lists", *INNOCENT, "concurrency/burst")
    with moody(f"refuses-{status}", "http") as target:
        exit_status, report = probe(*cases, "--echo-tool", "echo", *LEGACY_ONLY, *target)

    refusal = f"4 cases could not run: the server refused the request with HTTP {status}"
    assert (exit_status, report["reasons"]) == (2, [refusal])


def test_a_case_that_meets_a_limit_once_is_run_again():
    with moody("limits-once", "http") as target:
        status, report = probe(*only("id-zero"), *LEGACY_ONLY, *target)

    assert (status, verdicts(report)) == (0, {"id-zero": "passes"})


def test_a_run_in_which_no_case_applies_is_not_green():
    done = run_probe(*only("cancellation/"), "--", *MOODY, "none")

    assert done.returncode == 2
    assert b"could not run: needs --slow-tool" in done.stderr


def test_a_death_in_a_case_of_the_baseline_does_not_excuse_the_cases_after_it(tmp_path):
    baseline = tmp_path / "baseline"
    # With a second case in flight, the death would be an outage, which no line excuses.
    options = [*only(KILLER, *INNOCENT), *LEGACY_ONLY, "--serial", "--baseline", baseline]
    baseline.write_text(f"{KILLER} exit server-died stream-cut\n")

    with moody("dies", "http") as target:
        status, report = probe(*options, *target, timeout=SHORT)

    assert (status, verdicts(report)[KILLER]) == (2, "known")


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("cancellation/running-call", "the slow call had ended before"),
        ("cancellation/as-calls-end", "the slow call had ended before|the race did not take place"),
    ],
)
def test_a_scenario_whose_calls_do_not_overlap_does_not_pass(case, reason):
    options = [*only(case), "--slow-tool", "sleep", *LEGACY_ONLY]
    _, report = probe(*options, "--", *MOODY, "never-waits")

    [row] = report["findings"]
    assert any(text in row["skipped"] for text in reason.split("|"))


def test_an_ignored_cancellation_is_found_beside_the_traffic_of_other_cases():
    options = [*only("cancellation/running-call", "concurrency/*"), "--skip", "*large*"]
    options += ["--slow-tool", "sleep", "--echo-tool", "echo", *LEGACY_ONLY]
    with target_of("http", (), (*BUGGY_SERVER, "ignores-cancel", "http")) as target:
        _, report = probe(*options, *target)

    assert accused(report) == ["cancellation/running-call"]


# A baseline says what it excuses.


def test_a_line_for_silence_does_not_excuse_a_crash(tmp_path):
    baseline = tmp_path / "baseline"

    def status_of(mood, *options):
        arguments = [*only("id-zero"), "--baseline", baseline, *options, *LEGACY_ONLY]
        return run_probe(*arguments, "--", *MOODY, mood, timeout=SHORT / 2).returncode

    baseline.write_text("id-zero@legacy  # the id is falsy\n")
    assert (status_of("mute"), status_of("dies-of-zero")) == (0, 1)

    baseline.write_text("")
    status_of("mute", "--write-baseline", baseline)
    assert baseline.read_text() == "id-zero@legacy request-unanswered silence\n"
    assert (status_of("mute"), status_of("dies-of-zero")) == (0, 1)

    baseline.write_text("id-zero@legacy request-unanswered silence # known\n")
    status_of("dies-of-zero", "--write-baseline", baseline)
    assert baseline.read_text() == "id-zero@legacy exit request-unanswered  # known\n"
    assert status_of("dies-of-zero") == 0


def test_a_line_for_one_broken_tool_does_not_excuse_another(tmp_path):
    baseline = tmp_path / "baseline"
    options = [*only("lists"), *LEGACY_ONLY]

    run_probe(*options, "--write-baseline", baseline, "--", *MOODY, "broken-echo")
    assert baseline.read_text() == "lists/invalid-schema@legacy invalid-schema:echo\n"

    for moods, status in [("broken-echo", 0), ("broken-sleep,broken-spare", 1)]:
        assert run_probe(*options, "--baseline", baseline, "--", *MOODY, moods).returncode == status


# From a report back to its cases.


def test_failed_runs_only_what_failed_and_again_keeps_the_flags(tmp_path):
    result = tmp_path / "result.json"
    server = ("--", *MOODY, "dies-of-zero,broken-echo")
    done = run_probe(*only("lists", "id-zero", *INNOCENT), "--serial", "-o", result, *server)
    assert b"fails id-zero@legacy: the process ended" in done.stderr

    status, report = probe("--failed", result, "--serial", *server)

    assert (status, verdicts(report)) == (1, {"lists/invalid-schema": "fails", "id-zero": "fails"})
    assert f"--serial --timeout {TIMEOUT} --" in report["findings"][-1]["again"]


def test_failed_with_a_clean_report_or_with_no_report_runs_nothing(tmp_path):
    result = tmp_path / "result.json"
    server = ("--", *forked("refserver", "stdio"))
    run_probe(*only("id-zero"), "-o", result, *server)

    done = run_probe("--failed", result, *server)
    assert (done.returncode, done.stdout) == (0, b"")
    assert b"nothing failed or warned" in done.stderr

    result.write_text("[]")
    done = run_probe("--failed", result, *server)
    assert done.returncode == 2 and b"not the JSON report of a probe" in done.stderr


def test_a_pause_of_the_probe_is_left_out_of_the_times_of_its_frames(capture):
    options = ["--json", "--capture", capture, *only("concurrency/ping-during-call"), *LEGACY_ONLY]
    options += ["--slow-tool", "sleep", "--", *MOODY, "none"]
    command = [sys.executable, "-m", "inspector", "probe", *map(str, options)]
    pause = 4

    def has_sent_the_call():
        return capture.exists() and b"seconds" in capture.read_bytes()

    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        trio.run(eventually, has_sent_the_call)
        process.send_signal(signal.SIGSTOP)
        time.sleep(pause)
        process.send_signal(signal.SIGCONT)
        report = json.load(process.stdout)

    frames = [each for each in events_in(capture, "frame") if not each.get("trial")]
    times = [each["time"] for each in frames if each["case"].startswith("concurrency/")]
    assert accused(report) == []
    assert max(later - earlier for earlier, later in itertools.pairwise(times)) < pause


async def test_a_probe_that_is_held_up_in_every_trial_does_not_call_the_server_serial(monkeypatch):
    built_in = {case.name: case for case in catalogue.server_scenarios()}
    [row] = files.as_rows([built_in["concurrency/quick-call-overtakes"]])
    row["steps"] = [{**row["steps"][0], "with": 0.8}, *row["steps"][1:]]
    lack_of = overlap.lack_of

    def after_a_pause(proof, named):
        """The slow call ends while nothing is read."""
        if proof.shows == "running":
            time.sleep(named["slow"].step.argument)
        return lack_of(proof, named)

    monkeypatch.setattr(overlap, "lack_of", after_a_pause)
    one_run = Probe(
        Setup(Target(command=(*MOODY, "none")), {"slow": ("sleep", "seconds")}, TIMEOUT)
    )
    await one_run.find_eras(("legacy",))
    await one_run.run(one_run.plan([for_servers.read(row)]), lambda result: None)

    assert one_run.results()[-1].verdict == "skipped"

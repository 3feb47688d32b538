import base64
import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest
import trio

from inspector.probe import case_files, catalogue
from tests.support import (
    LEGACY,
    MODERN,
    REFINSPECT,
    ROOT,
    TIMEOUT,
    events_in,
    eventually,
    forked,
    listening,
    run_cli,
)

BROKEN = (sys.executable, "-IS", str(Path(__file__).with_name("broken_server.py")))
ALL_TOOLS = [
    word for kind, (name, _) in catalogue.OWN_TOOLS.items() for word in (f"--{kind}-tool", name)
]


# A server that hangs does so for ever, so any timeout shows it. For silence the probe waits a
# quarter of the timeout, and the next request must still get its response in time.
TIMEOUT_FOR = {"hang": 0.2, "silence": TIMEOUT / 2}


def run_probe(*arguments, timeout=TIMEOUT):
    return run_cli("refinspect", "probe", "--timeout", timeout, *arguments)


def probe(*arguments, timeout=TIMEOUT):
    done = run_probe("--json", *arguments, timeout=timeout)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


@contextmanager
def target_of(transport, stdio, http):
    if transport == "stdio":
        yield "--", *stdio
    else:
        with listening(*http) as process:
            yield "--url", process.url


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_refserver_passes_every_case_and_the_run_is_a_capture(transport, tmp_path):
    with target_of(
        transport, forked("refserver", "stdio"), forked("refserver", "http", "--port", "0")
    ) as target:
        status, report = probe(*ALL_TOOLS, "--capture", tmp_path / "run", *target)
    assert [each for each in report["findings"] if each["verdict"] != "passes"] == []
    assert (status, report["eras"]) == (0, {"modern": MODERN, "legacy": LEGACY}) and report[
        "summary"
    ]["passes"] > 150
    checked = json.loads(run_cli("refinspect", "check", "--json", tmp_path / "run").stdout)
    assert (
        checked["exchanges"] > 300
        and [each for each in checked["findings"] if each["party"] == "server"] == []
    )


@pytest.mark.parametrize(
    ("fault", "transport", "case", "verdict", "symptom"),
    [
        ("dies", "stdio", "a-key-in-params", "fails", "exit"),
        ("dies", "http", "a-key-in-params", "fails", "exit"),
        ("hangs", "stdio", "a-key-in-params", "fails", "hang"),
        ("rule-a", "http", "a-key-in-params", "fails", None),
        ("rule-b", "stdio", "b-echo-surrogate", "fails", "exit"),
        ("rule-b", "http", "b-echo-surrogate", "fails", "empty stream"),
        ("cut", "http", "b-echo-surrogate", "fails", "cut stream"),
        ("rule-c", "stdio", "c-meta-string", "fails", None),
        ("mute-on-meta", "stdio", "c-meta-string", "fails", "silence"),
        ("none", "stdio", "cursor-invalid", "warns", None),
        ("own-code", "stdio", "c-meta-string", "differs", None),
        ("none", "stdio", "c-meta-string", "differs", None),
        ("none", "http", "b-echo-surrogate", "differs", None),
        ("none", "http", "a-key-in-params", "passes", None),
        ("none", "stdio", "tool-crash", "skipped", None),
    ],
)
def test_each_verdict_can_occur(fault, transport, case, verdict, symptom):
    with target_of(transport, (*BROKEN, fault), (*BROKEN, fault, "http")) as target:
        timeout = TIMEOUT_FOR.get(symptom, TIMEOUT)
        status, report = probe("--only", case, "--echo-tool", "echo", *target, timeout=timeout)
    [finding] = report["findings"]
    assert (finding["verdict"], finding["symptom"], status) == (
        verdict,
        symptom,
        verdict == "fails",
    )
    assert report["eras"] == {"legacy": LEGACY}
    assert (
        finding["skipped"] == "needs --crash-tool"
        if verdict == "skipped"
        else {"sent", "expected", "came"} <= set(finding)
    )


def test_a_server_that_died_is_restarted_and_no_tool_of_its_own_is_called(tmp_path):
    _, report = probe(
        "--only", "a-*", "--only", "tool-*", "--capture", tmp_path / "run", "--", *BROKEN, "dies"
    )
    assert report["summary"]["fails"] > 3 and report["summary"]["passes"] > 3
    called = {
        event["exception"]
        for event in events_in(tmp_path / "run", "report")
        if "tool" in event["exception"]
    }
    assert called == {"a tool was called: 'no-such-tool'"}


def test_a_baseline_and_each_format(tmp_path):
    def run(*arguments):
        return run_probe(
            "--only",
            "c-meta-string",
            "--only",
            "id-zero",
            *arguments,
            "--",
            *BROKEN,
            "rule-c",
        )

    text = run("--write-baseline", tmp_path / "known")
    assert (
        text.returncode == 1
        and b"fails c-meta-string@legacy" in text.stdout
        and b"jsonrpc.org" in text.stdout
    )
    suite = ElementTree.fromstring(run("--format", "junit").stdout)
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase/failure"))) == (
        "2",
        "1",
        1,
    )
    excused = run("--baseline", tmp_path / "known", "--format", "markdown")
    assert excused.returncode == 0 and b"## known: `c-meta-string@legacy`" in excused.stdout


@pytest.mark.parametrize("sample", ["cases-v1.toml", "cases-v1.json"])
def test_a_case_file_of_each_released_version_runs(sample):
    _, report = probe(
        "--cases",
        ROOT / "tests/samples" / sample,
        "--only",
        "mine/",
        "--",
        *forked("refserver", "stdio"),
    )
    assert [each["verdict"] for each in report["findings"]] == ["passes"] * 3


def test_the_catalogue_is_written_out_whole(tmp_path):
    run_cli("refinspect", "cases", "--json", "-o", tmp_path / "all.json")
    assert catalogue.load([tmp_path / "all.json"]) == catalogue.built_in()
    modern_run, _ = json.loads(
        run_cli("refinspect", "cases", "--expand", "--only", "a-key-in-params").stdout
    )["runs"]
    assert (
        b'"\xff":1' in base64.b64decode(modern_run["body_base64"])
        and ["Mcp-Method", "server/discover"] in modern_run["headers"]
    )
    assert modern_run["expect"] == {
        "answers": [{"kind": "error", "id": "none", "code": -32700}],
        "status": "400",
    }


CASE = 'version = 1\n[[case]]\nname = "x"\nsend = "{}"\nexpect = "nothing"\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CASE.replace("1", "2"), "newer"),
        (CASE + "snd = 1", "unknown field `snd`"),
        (CASE.replace("nothing", "sucess"), "'sucess' is not a response"),
        (CASE.replace("{}", "${nope}"), "${nope} is not a placeholder"),
        (CASE.replace('"x"', '"id-zero"'), "already taken"),
        (CASE + 'level = "MUST"', "needs its clause"),
        (CASE + "= =", "line 6"),
        ("", "version"),
    ],
)
def test_a_bad_case_file_is_named_with_its_fault(content, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(case_files.CaseFileError, match=f"mine.toml.*{re.escape(cause)}"):
        catalogue.load([tmp_path / "mine.toml"], catalogue.built_in())


@pytest.mark.parametrize(
    ("fault", "options", "status"),
    [("exclusive-until-refused", [], 2), ("exclusive", ["--serial"], 0)],
)
def test_cases_that_could_not_run_are_not_a_pass(fault, options, status, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCK_FILE", str(tmp_path / "lock"))
    cases = ["--only", "json-cut-*", "--only", "json-comment", "--era", "legacy"]

    done = run_probe(*cases, *options, "--", *BROKEN, fault)

    assert done.returncode == status, done.stdout


def test_a_quick_run_checks_the_lists_and_groups_its_findings(tmp_path):
    done = run_probe("--quick", "--capture", tmp_path / "c", "--", *BROKEN, "bad-list")
    text = done.stdout.decode()
    assert (
        done.returncode == 1
        and text.startswith("fails lists/invalid-schema@legacy")
        and "exclusiveMinimum" in text
    )
    assert "refinspect probe --only lists/invalid-schema --era legacy --" in text
    assert {"lists@legacy", "id-zero@legacy"} < {
        frame.get("case") for frame in events_in(tmp_path / "c", "frame")
    }
    assert set(catalogue.QUICK) < {case.name for case in catalogue.built_in()}


def test_findings_of_one_cause_are_one_entry_with_the_stderr_of_the_death():
    text = run_probe("--only", "a-key-in-*", "--", *BROKEN, "dies").stdout.decode()
    assert (
        len(re.findall(r"^fails .* and \d+ more with this cause", text, re.MULTILINE))
        == text.count("  again")
        == 1
    )
    assert re.search(r"stderr +UnicodeDecodeError", text)


def test_rule_c_is_found_in_a_server_that_reads_meta_only_in_a_tool_call():
    _, report = probe(
        "--only", "c-meta-string*", "--echo-tool", "echo", "--", *BROKEN, "late-rule-c"
    )
    assert [each["case"] for each in report["findings"] if each["verdict"] == "fails"] == [
        "c-meta-string-in-tool-call"
    ]


def test_ctrl_c_keeps_what_has_been_found(tmp_path):
    command = [
        *REFINSPECT,
        "probe",
        "--json",
        "--timeout",
        "100",
        "--capture",
        tmp_path / "c",
        "--",
        *BROKEN,
        "hangs",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=ROOT
    ) as process:
        trio.run(
            eventually,
            lambda: (tmp_path / "c").exists() and b'"case":"a-' in (tmp_path / "c").read_bytes(),
        )
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["findings"][0]["name"] == "lists@legacy"
    assert process.returncode


def test_expanded_cases_have_no_placeholder_and_say_what_silence_is():
    text = run_cli("refinspect", "cases", "--expand").stdout.decode()
    silence = {run["name"]: run["silence"].get("stdio") for run in json.loads(text)["runs"]}
    assert not re.search(r"\$\{(?!session)", text)
    assert (silence["c-meta-string"], silence["json-cut-short"]) == ("fails", "differs")


def test_a_json_case_file_may_have_comments_and_an_expectation_may_index_an_array(tmp_path):
    send = (
        '{"jsonrpc":"2.0","id":1,"method":"tools/call",'
        '"params":{"name":"echo","arguments":{"text":"a"},${meta}}}'
    )
    rows = [
        {"name": f"mine/{text}", "send": send, "expect": f'result result.content[0].text="{text}"'}
        for text in "ab"
    ]
    (tmp_path / "mine.json").write_text(f"// Mine\n{json.dumps({'version': 1, 'case': rows})}")
    _, report = probe(
        "--cases", tmp_path / "mine.json", "--only", "mine/", "--", *forked("refserver", "stdio")
    )
    assert [each["verdict"] for each in report["findings"]] == ["passes", "differs"]

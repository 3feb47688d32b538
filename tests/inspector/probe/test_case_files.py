"""Case files, and the forms in which `refinspect cases` writes them."""

import base64
import json
import re

import pytest

from inspector.cases import catalogue, files, for_clients, for_servers
from inspector.cases.named_tools import OWN_TOOLS, as_flags
from tests.inspector.probe.bugs import BUGGY_CLIENT
from tests.inspector.probe.running import only, probe
from tests.support import ROOT, forked, run_cli

CASE = 'version = 1\n[[case]]\nname = "x"\nsend = "{}"\nexpect = "nothing"\n'
NESTED_REPEATS = "{ repeat = 9999, steps = [{ repeat = 9999, steps = [{ delay = 0 }] }] }"
REPEATED_PARALLELS = (
    "{ repeat = 101, steps = [{ parallel = [[{ repeat = 100, steps = [{ delay = 0 }] }]] }] }"
)


def with_steps(steps):
    return f'version = 2\n[[case]]\nname = "x"\nsteps = [{steps}]\n'


def verdicts_of(path):
    server = forked("refserver", "stdio")
    _, report = probe("--cases", path, "--only", "mine/", *as_flags(OWN_TOOLS), "--", *server)
    return [row["verdict"] for row in report["findings"]]


@pytest.mark.parametrize(
    ("sample", "runs"),
    [("cases-v1.toml", 3), ("cases-v1.json", 3), ("cases-v2.toml", 4), ("cases-v3.toml", 3)],
)
def test_a_case_file_of_each_released_version_runs(sample, runs):
    assert verdicts_of(ROOT / "tests/samples" / sample) == ["passes"] * runs


def test_the_sample_of_format_2_for_clients_runs():
    options = ["--cases", ROOT / "tests/samples/client-cases-v2.toml", "--only", "mine/", "--json"]

    done = run_cli("refinspect", "probe-client", *options, "--", *BUGGY_CLIENT, "none")

    assert [row["verdict"] for row in json.loads(done.stdout)["findings"]] == ["passes"]


def test_the_sample_of_format_3_for_clients_runs():
    options = ["--cases", ROOT / "tests/samples/client-cases-v3.toml", "--only", "mine/", "--json"]

    driver = forked("inspector.driver")
    done = run_cli("refinspect", "probe-client", "--commands", *options, "--", *driver)

    assert [row["verdict"] for row in json.loads(done.stdout)["findings"]] == ["passes"] * 2


def test_the_level_of_a_scenario_decides_the_verdict_on_a_missed_step(tmp_path):
    clause = 'clause = "jsonrpc#batch"'
    rules = ["", f'level = "MUST"\n{clause}', 'level = "advice"', 'level = "MAY"']
    steps = '[{ request = "${method}", as = "a" }, { expect = "error", for = "a" }]'

    text = "version = 2\n"
    for number, rule in enumerate(rules):
        text += f'[[case]]\nname = "mine/{number}"\neras = ["modern"]\nsteps = {steps}\n{rule}\n'
    (tmp_path / "mine.toml").write_text(text)

    assert verdicts_of(tmp_path / "mine.toml") == ["fails", "fails", "warns", "differs"]


def test_the_released_sample_for_clients_loads():
    assert len(files.load([ROOT / "tests/samples/client-cases-v1.toml"], for_clients.read)) == 2


def test_the_level_of_a_case_decides_the_verdict_on_another_response(tmp_path):
    clause = 'clause = "jsonrpc#batch"\n'
    rules = [f'level = "MUST"\n{clause}', f'level = "SHOULD"\n{clause}', 'level = "advice"\n', ""]

    ping = '{"jsonrpc":"2.0","id":1,"method":"${method}","params":{${meta}}}'

    text = "version = 1\n"
    for number, rule in enumerate(rules):
        text += f'[[case]]\nname = "mine/{number}"\nsend = \'{ping}\'\nexpect = "error"\n{rule}'
    (tmp_path / "mine.toml").write_text(text)

    assert verdicts_of(tmp_path / "mine.toml") == ["fails", "warns", "warns", "differs"]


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

    assert verdicts_of(tmp_path / "mine.json") == ["passes", "differs"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CASE.replace("1", "4"), "newer"),
        (CASE + 'remedy = "Mend it."', "a remedy needs `version = 3`"),
        (with_steps("{ delay = 1 }").replace("2", "1"), "steps need `version = 2`"),
        (with_steps(""), "steps is empty"),
        (with_steps("{ delay = 1 }, { dealy = 1 }"), "step 2: it needs one of send,"),
        (with_steps('{ delay = 1, cancel = "a" }'), "but has delay, cancel"),
        (with_steps("{ delay = 601 }"), "<= 600"),
        (with_steps('{ cancel = "a" }'), "no earlier step gives a request the name 'a'"),
        (with_steps('{ request = "ping", on = "b" }'), "gives a connection the name 'b'"),
        (with_steps('{ call = "rm" }'), "call takes a kind of tool"),
        (with_steps('{ expect = "reslt" }'), "'reslt' is neither a method nor"),
        (with_steps('{ expect = "exit", otherwise = "fail" }'), "otherwise must be one of"),
        (with_steps('{ request = "a", params = { b = "${c}" } }'), "${c} is not a placeholder"),
        (with_steps('{ send = "{}", status = 500 }'), "plays the client cannot use `status`"),
        (with_steps(NESTED_REPEATS), "may have 10,000 steps"),
        (with_steps(REPEATED_PARALLELS), "may have 10,000 steps"),
        (with_steps(NESTED_REPEATS.replace("{ delay = 0 }", "")), "may have 10,000 steps"),
        (with_steps("{ repeat = 0, steps = [] }"), "repeat must be from 1"),
        (CASE + "capabilities = { at = [07:32:00] }", "capabilities.at[0] is a TOML date or time"),
        (CASE + "capabilities = { at = nan }", "capabilities.at is nan, which JSON does not have"),
        (CASE + "snd = 1", "unknown field `snd`"),
        (CASE.replace("nothing", "sucess"), "'sucess' is not a response"),
        (CASE.replace("{}", "${nope}"), "${nope} is not a placeholder"),
        (CASE + CASE.partition("\n")[2], "already taken"),
        (CASE + 'level = "MUST"', "needs its clause"),
        (CASE + "= =", "line 6"),
        ("", "version"),
    ],
)
def test_a_bad_case_file_is_named_with_its_fault(content, cause, tmp_path):
    (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(files.CaseFileError, match=f"mine.toml.*{re.escape(cause)}"):
        files.load([tmp_path / "mine.toml"], for_servers.read, catalogue.server_cases())


def test_a_toml_date_is_refused_with_its_case_and_the_fix(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(with_steps('{ request = "ping", params = { since = 2026-01-02 } }'))

    done = run_cli("refinspect", "probe", "--cases", path, "--", *forked("refserver", "stdio"))

    assert done.returncode == 2
    [line] = done.stderr.decode().splitlines()
    assert "case 'x': steps[0].params.since is a TOML date" in line
    assert line.endswith('put it in quotes: "2026-01-02"')


def test_the_catalogue_is_written_out_whole(tmp_path):
    run_cli("refinspect", "cases", "--json", "-o", tmp_path / "all.json")
    run_cli("refinspect", "cases", "--json", "--scenarios", "-o", tmp_path / "scenarios.json")

    assert json.loads((tmp_path / "all.json").read_text())["version"] == 1
    loaded = files.load([tmp_path / "all.json", tmp_path / "scenarios.json"], for_servers.read)
    assert loaded == catalogue.server_cases()


def test_expanded_cases_have_exact_bytes_and_say_what_silence_is():
    # The two largest frames would take most of the time.
    names = [case.name for case in catalogue.server_cases() if not case.name.startswith("frame-")]
    text = run_cli("refinspect", "cases", "--expand", *only(*names)).stdout.decode()
    runs = {f"{run['name']}@{run['era']}": run for run in json.loads(text)["runs"]}

    assert not re.search(r"\$\{(?!session)", text)
    assert runs["c-meta-string@legacy"]["silence"]["stdio"] == "fails"
    assert runs["json-cut-short@legacy"]["silence"]["stdio"] == "differs"

    run = runs["a-key-in-params@modern"]
    assert b'"\xff":1' in base64.b64decode(run["body_base64"])
    assert ["Mcp-Method", "server/discover"] in run["headers"]
    assert run["expect"] == {
        "answers": [{"kind": "error", "id": "none", "code": -32700}],
        "status": "400",
    }

"""Every field that takes a path reads both of its spellings."""

import json

import pytest

from inspector.values.paths import ABSENT, value_at
from tests.inspector.probe.bugs import BUGGY_CLIENT
from tests.inspector.probe.test_case_files import verdicts_of
from tests.support import run_cli

SPELLINGS = ("content[0].text", "content.0.text")


def write_cases(folder, rows):
    cases = [{"name": f"mine/{number}", **row} for number, row in enumerate(rows)]
    path = folder / "mine.json"
    path.write_text(json.dumps({"version": 2, "case": cases}))
    return path


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_case_for_a_server_reaches_a_list_item(spelling, tmp_path):
    path = f"result.{spelling}"

    def echo(*later_steps, **conditions):
        call = {"call": "echo", "with": "hello", "as": "a"}
        steps = [call, {"expect": "result", "for": "a", **conditions}, *later_steps]
        return {"eras": ["modern"], "steps": steps}

    send = (
        '{"jsonrpc":"2.0","id":1,"method":"tools/call",'
        '"params":{"name":"echo","arguments":{"text":"hello"},${meta}}}'
    )
    rows = [
        echo(has={path: "hello"}),
        echo(has={path: "other"}),
        echo(without=[path]),
        echo(
            {"call": "echo", "with": "${text}!", "as": "b"},
            {"expect": "result", "for": "b", "contains": "hello!"},
            save={"text": path},
        ),
        {"send": send, "expect": f'result {path}="hello"'},
    ]

    verdicts = verdicts_of(write_cases(tmp_path, rows))

    assert verdicts == ["passes", "fails", "fails", "passes", "passes"]


def test_follows_reaches_a_list_item(tmp_path):
    send = ['{"jsonrpc":"2.0","id":"q","method":"roots/list"}', "${answer}"]
    paths = ("result.roots[0].uri", "result.roots.0.uri", "result.roots[1].uri")
    rows = [{"send": send, "follows": {path: "file:///a"}} for path in paths]
    options = ["--cases", write_cases(tmp_path, rows), "--only", "mine/", "--era", "legacy"]

    done = run_cli("refinspect", "probe-client", "--json", *options, "--", *BUGGY_CLIENT, "none")

    verdicts = [row["verdict"] for row in json.loads(done.stdout)["findings"]]
    assert verdicts == ["passes", "passes", "differs"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", "dotted"),
        ("a.c", "nested"),
        ("a.d.e", "after a dead end"),
        ("ids[]", "brackets"),
        ("tools[x.y].title", "named"),
        ("tools.x.y.title", "named"),
        ("tools[1][0]", None),
        ("tools[2]|a.c", "nested"),
        ("tools[2]", ABSENT),
        ("tools[*]", ABSENT),
        ("a.c.0", ABSENT),
    ],
)
def test_the_value_at_a_path(path, expected):
    value = {
        "a": {"b": "hidden", "c": "nested", "d": {"e": "after a dead end"}},
        "a.b": "dotted",
        "a.d": {},
        "ids[]": "brackets",
        "tools": [{"name": "x.y", "title": "named"}, [None]],
    }

    assert value_at(value, path) == expected

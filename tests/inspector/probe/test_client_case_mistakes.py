"""A mistake in the steps of a case for a client is named when its file is read."""

import pytest

from tests.support import run_cli

CASE_FILE = """
version = 2

[[case]]
name = "mine/mistaken"
steps = [{ expect = "tools/call", as = "call" }, %s]
"""


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ('{ expect = "result", for = "pong" }', "no earlier step gives a request the name 'pong'"),
        ('{ expect = "reslut" }', "'reslut' is neither a method nor one of"),
        ('{ send = "${anwser}" }', "anwser"),
    ],
)
def test_a_step_that_means_nothing_is_refused(step, said, tmp_path):
    path = tmp_path / "cases.toml"
    path.write_text(CASE_FILE % step)

    done = run_cli("refinspect", "probe-client", "--cases", path, "--list")

    assert done.returncode == 2
    [line] = done.stderr.decode().splitlines()
    assert said in line

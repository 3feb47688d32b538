"""All that a command has started ends with it. The tap leaves a server's processes alone."""

import os
import signal
import sys

import pytest

from inspector.client.target import own_server
from tests.support import is_running, run_cli

# Starts three processes in sessions of their own: a child, one with no environment, and a daemon.
# Then it becomes the command in its other arguments.
STARTS_STRAYS = """
import os, subprocess, sys
nothing = subprocess.DEVNULL
quiet = dict(stdin=nothing, stderr=nothing, start_new_session=True)
sleep = ["/bin/sleep", "60"]
children = [subprocess.Popen(sleep, env=env, stdout=nothing, **quiet) for env in (None, {})]
pids = [child.pid for child in children]
pids.append(int(subprocess.check_output("sleep 60 >/dev/null & echo $!", shell=True, **quiet)))
with open(sys.argv[1], "a") as file:
    print(*pids, file=file)
os.execv(sys.argv[2], sys.argv[2:])
"""


@pytest.fixture
def strays(tmp_path):
    """The command of such a server, and a function that gives the strays which still run."""
    server = own_server("stdio", "--no-capture")

    def running():
        pids = (tmp_path / "pids").read_text().split()
        assert pids
        return [int(pid) for pid in pids if is_running(pid)]

    yield (sys.executable, "-c", STARTS_STRAYS, tmp_path / "pids", *server), running
    for pid in running():
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize(
    "command", [["list"], ["call", "echo", "text=a"], ["probe", "--only", "id-zero"]]
)
def test_a_process_in_a_session_of_its_own_is_ended(command, strays):
    server, running = strays
    assert run_cli("refinspect", *command, "--", *server).returncode == 0
    assert running() == []


def test_the_tap_leaves_them_alone(strays):
    server, running = strays
    assert run_cli("refinspect", "tap", "--", *server).returncode == 0
    assert len(running()) == 3

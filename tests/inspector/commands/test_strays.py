"""All that a command has started ends with it. The tap leaves a server's processes alone."""

import os
import signal
import sys

import pytest

from inspector.client.target import own_server
from inspector.ui.own_server.child import ChildServer, StartFailed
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


@pytest.fixture
def app_with_strays(strays, tmp_path, monkeypatch):
    """An app whose import starts the strays. It takes the app's last line."""
    starts_strays = STARTS_STRAYS.partition("os.execv")[0].replace("sys.argv[1]", "'pids'")
    monkeypatch.chdir(tmp_path)

    def write(last_line):
        (tmp_path / "mine.py").write_text(f"import refserver{starts_strays}{last_line}\n")
        return ["--app", "mine:server", "--no-capture"]

    return write


def test_the_inspectors_own_server_ends_with_its_daemons(strays, app_with_strays):
    _, running = strays
    with ChildServer(0, app_with_strays("server = refserver.Server('mine')")) as child:
        first = running()
        assert len(first) == 3

        assert child.restart()
        assert len(running()) == 3
        assert not set(first) & set(running())
    assert running() == []


def test_an_app_that_fails_to_load_leaves_no_daemon(strays, app_with_strays):
    _, running = strays
    # A child with no environment is known only while its parent runs.
    arguments = app_with_strays("children[1].kill(); children[1].wait(); 1 / 0")
    with pytest.raises(StartFailed, match="ZeroDivisionError"), ChildServer(0, arguments):
        pass
    assert running() == []

import gc
import itertools
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support import BROWSER, FORK_SERVER_VARIABLE, ROOT

TEST_NUMBERS = itertools.count()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", parent=settings.get_profile("seeded"), derandomize=False, max_examples=5000
)
settings.load_profile("seeded")

# Tests outside its directory import this module before its own conftest.py is read.
pytest.register_assert_rewrite("tests.inspector.probe.agreement")

# Hundreds of processes are started, and none should have to compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# What the imports make is never freed, so the GC need not scan it. See pytest_collection_finish.
gc.disable()

# A shell makes its background jobs ignore SIGINT, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Start the fork server, which all xdist workers share."""
    if hasattr(config, "workerinput"):
        return

    stack = ExitStack()
    config.add_cleanup(stack.close)
    directory = stack.enter_context(tempfile.TemporaryDirectory())
    os.environ["NODE_COMPILE_CACHE"] = os.path.join(directory, "node")

    address = os.path.join(directory, "fork")
    with socket.create_server(address, family=socket.AF_UNIX, backlog=128) as listener:
        # Its standard streams are pipes, like those that forked processes put in their place.
        server = subprocess.Popen(
            [sys.executable, "-m", "tests.fork_server", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            cwd=ROOT,
            start_new_session=True,
        )
    stack.callback(stop_fork_server, server)
    os.environ[FORK_SERVER_VARIABLE] = address


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_sessionfinish():
    """pytest ends with five full collections, which have nothing to find."""
    gc.freeze()


def stop_fork_server(server):
    _, errors = server.communicate()
    sys.stderr.write(errors.decode(errors="replace"))


def pytest_xdist_auto_num_workers():
    """Many tests wait for another process, so use more workers than there are cores."""
    return (os.cpu_count() or 1) + 2


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Every test needs one, and pytest's own fixture lists all earlier ones to number the next."""
    path = tmp_path_factory.getbasetemp() / f"test-{next(TEST_NUMBERS)}"
    path.mkdir()
    return path


@pytest.fixture(autouse=True)
def captures(tmp_path, monkeypatch):
    """Each test has its own capture directory, and none of the user's settings."""
    monkeypatch.setenv("REFSERVER_CAPTURE_DIR", str(tmp_path / "captures"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("BROWSER", BROWSER)
    for name in ("REFSERVER_TOKEN", "REFSERVER_STATE_KEY", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "captures"

import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import BROWSER

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", parent=settings.get_profile("seeded"), derandomize=False, max_examples=5000
)
settings.load_profile("seeded")

# Hundreds of processes are started, and none should have to compile the source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_xdist_auto_num_workers():
    """Many tests wait for another process, which leaves room for one more worker than there are cores."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(autouse=True)
def captures(tmp_path, monkeypatch):
    """Each test has its own capture directory, and none of the user's settings."""
    monkeypatch.setenv("REFSERVER_CAPTURE_DIR", str(tmp_path / "captures"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("BROWSER", BROWSER)
    for name in ("REFSERVER_TOKEN", "REFSERVER_STATE_KEY", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "captures"

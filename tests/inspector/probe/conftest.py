import pytest

pytest.register_assert_rewrite("tests.inspector.probe.agreement")


@pytest.fixture
def capture(tmp_path):
    return tmp_path / "run.jsonl"

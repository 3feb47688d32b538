"""A clean exit of a server is a row like any other. Any other exit is reported."""

import json
import sys

import pytest

from inspector.capture.follow import read_whole
from tests.support import events_in, run_cli


def is_reported(capture):
    traffic, _ = read_whole(capture)
    [exchange] = traffic.exchanges
    return exchange.is_reported


@pytest.mark.parametrize("status", [0, 3])
def test_the_status_is_recorded(status, tmp_path):
    capture = tmp_path / "capture"
    run_cli(
        "refinspect", "tap", "--capture", capture, "--", sys.executable, "-c", f"exit({status})"
    )

    [report] = events_in(capture, "report")
    assert report["exit_status"] == status
    assert is_reported(capture) == (status != 0)


@pytest.mark.parametrize(
    ("fields", "is_failure"),
    [
        ({"exception": "reworded", "exit_status": -15}, False),
        ({"exception": "status 0", "exit_status": 1}, True),
        # As older releases wrote it.
        ({"exception": "The server ended: it exited with status 0"}, False),
        ({"exception": "The server ended: it was killed by signal 15"}, False),
        ({"exception": "The server ended: it exited with status 15"}, True),
        ({"exception": "The server ended: it closed stdout"}, True),
    ],
)
def test_the_field_decides_and_else_the_sentence(fields, is_failure, tmp_path):
    header = {"kind": "header", "version": 1, "time": 0}
    report = {"kind": "report", "time": 0, "exchange": 1, "class": "server-exit", **fields}
    capture = tmp_path / "capture"
    capture.write_text(f"{json.dumps(header)}\n{json.dumps(report)}\n")

    assert is_reported(capture) == is_failure

"""Each progress value of a request must be greater than the one before."""

import pytest

from tests.inspector.outside import (
    frame,
    notification,
    report_of,
    request,
    stdio_handshake,
    text_result,
    write_capture,
)

NOT_GROWING = [("progress-not-growing", "server")]


@pytest.mark.parametrize(
    ("values", "expected"),
    [([0, 0.5, 1], []), ([1, 1], NOT_GROWING), ([0, 0.0], NOT_GROWING), ([1, 3, 2], NOT_GROWING)],
)
def test_progress_must_grow(values, expected, tmp_path):
    call = request(1, "tools/call", name="work", _meta={"progressToken": "t"})
    updates = [notification("progress", progressToken="t", progress=value) for value in values]
    capture = write_capture(
        tmp_path / "capture",
        *stdio_handshake(),
        frame(3, "to-server", call),
        *[frame(3, "to-client", update) for update in updates],
        frame(3, "to-client", text_result(1, "done"), final=True),
    )

    status, report = report_of("check", capture)

    assert [(each["class"], each["party"]) for each in report["findings"]] == expected
    assert status == (1 if expected else 0)

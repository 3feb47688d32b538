"""A server is not blamed for how it responds to a frame that is not JSON-RPC."""

import pytest

from tests.inspector.outside import (
    error,
    frame,
    report_of,
    request,
    stdio_handshake,
    write_capture,
)


def findings_in(tmp_path, *frames):
    _, report = report_of("check", write_capture(tmp_path / "capture", *stdio_handshake(), *frames))
    return [(finding["party"], finding["class"]) for finding in report["findings"]]


@pytest.mark.parametrize(("version", "party"), [("2.0", "server"), ("1.0", "client")])
def test_two_errors_are_the_servers_fault_only_if_the_request_was_json_rpc(
    version, party, tmp_path
):
    refusal = error(1, -32600, "Invalid Request")

    findings = findings_in(
        tmp_path,
        frame(3, "to-server", {**request(1, "ping"), "jsonrpc": version}),
        frame(3, "to-client", refusal),
        frame(3, "to-client", refusal, final=True),
    )

    assert [blamed for blamed, _ in findings] == [party]
    assert (("server", "answered-twice") in findings) == (party == "server")

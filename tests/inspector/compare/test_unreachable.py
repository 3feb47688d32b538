"""A server that cannot be reached is the user's mistake, and not a difference."""

import socket

from tests.inspector.outside import INITIALIZE, SERVER_FACTS, http_exchange, result, write_capture
from tests.support import run_cli


def test_replay_to_a_closed_port_exits_2_with_one_line(tmp_path):
    exchange = http_exchange(1, INITIALIZE, result(0, **SERVER_FACTS))
    capture = write_capture(tmp_path / "capture", *exchange)

    # A port that is bound, so that nothing else takes it, but that does not listen.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = run_cli("refinspect", "replay", capture, "--url", f"http://{address}/mcp")

    assert (done.returncode, done.stdout) == (2, b"")
    [line] = done.stderr.decode().splitlines()
    assert address in line

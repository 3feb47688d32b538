"""What the inspector does when the server that it starts fails to."""

import socket

import pytest

from inspector.ui.own_server import child
from inspector.ui.own_server.child import ChildServer, StartFailed


def test_a_wrong_option_is_not_taken_for_an_app_that_may_be_mended():
    with pytest.raises(StartFailed, match="--appp"), ChildServer(0, ["--appp"], may_fail=True):
        pass


def test_an_app_that_fails_to_load_may_be_mended():
    with ChildServer(0, ["--app", "absent:server"], may_fail=True) as server:
        assert "absent" in server.failure


def test_the_next_port_is_tried_if_one_is_taken_at_the_last_moment(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        taken = holder.getsockname()[1]
        monkeypatch.setattr(child, "_USUAL_PORTS", [taken])
        monkeypatch.setattr(child, "_is_taken", lambda port: False)

        with ChildServer(None, []) as server:
            assert server.failure is None
            assert server.http.url.port != taken


def test_what_an_app_prints_is_not_taken_for_its_address(tmp_path, monkeypatch):
    (tmp_path / "talker.py").write_text(
        "from refserver import Server\n"
        "print('refserver: listening on http://127.0.0.1:1/mcp')\n"
        "server = Server('talker', '1')\n"
    )
    monkeypatch.chdir(tmp_path)

    with ChildServer(0, ["--app", "talker:server"]) as server:
        assert server.http.url.port != 1

"""An unusual server is not accused, and each cause of a failed connection is told apart."""

import re
import socket
import sys

import pytest

from inspector.capture.follow import read_whole
from inspector.cases import catalogue
from inspector.client.target import Target
from inspector.commands.check import findings_in
from inspector.probe.run import Probe
from inspector.probe.setup import Setup
from inspector.system.failures import Unreachable
from inspector.system.url import Url
from refserver.events.capture import Capture
from tests.inspector.client.odd_http import odd_server
from tests.inspector.commands.running import refinspect
from tests.support import TIMEOUT


@pytest.fixture(scope="module")
def odd():
    with odd_server() as server:
        yield server


async def probed(url, capture=None):
    probe = Probe(Setup(Target(Url.parse(url)), {}, TIMEOUT), capture)
    await probe.find_eras(("legacy",))
    await probe.run(
        probe.plan([case for case in catalogue.server_cases() if case.name == "id-zero"]),
        lambda result: None,
    )
    return probe


@pytest.mark.parametrize("way", ["gzip", "gzip-members", "moved", "pings", "resumed", "older"])
async def test_a_correct_server_passes_and_its_run_has_no_finding(way, odd, tmp_path):
    capture = Capture("test", tmp_path / "c")
    probe = await probed(f"{odd.url}/{way}", capture)
    capture.close()
    assert [each.verdict for each in probe.results()] == ["passes"] * 2
    assert probe.eras == {"legacy": "2025-03-26" if way == "older" else "2025-11-25"}
    assert findings_in(read_whole(tmp_path / "c")[0]) == []


async def test_the_proxy_variables_count_but_never_for_loopback(odd, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", odd.url.replace("//", "//me:pw@"))
    await probed("http://mcp.invalid/plain")
    path, headers = odd.heard[-1]
    assert (path, headers["Proxy-Authorization"]) == ("http://mcp.invalid/plain", "Basic bWU6cHc=")
    await probed(f"{odd.url}/plain")
    assert odd.heard[-1][0] == "/plain"


def test_a_stream_that_ends_after_a_notification_has_no_response(odd, tmp_path):
    url = f"{odd.url}/breaks-off"
    done = refinspect("call", "--resource", "a://b", "--url", url, "--capture", tmp_path / "c")
    assert b"resources/read got no response before its stream ended\n" in done.stderr

    traffic, _ = read_whole(tmp_path / "c")
    [read] = [each for each in traffic.exchanges if each.method == "resources/read"]
    assert read.outcome == "closed"


def test_replay_compares_what_arrived_on_a_resumed_stream(odd, tmp_path):
    refinspect(
        "probe",
        "--only",
        "id-zero",
        "--era",
        "legacy",
        "--capture",
        tmp_path / "c",
        "--url",
        f"{odd.url}/resumed",
    )
    assert refinspect("replay", tmp_path / "c", "--url", f"{odd.url}/resumed").returncode == 0
    (tmp_path / "other").write_text(
        (tmp_path / "c").read_text().replace(r"\"result\": {}", r"\"result\": {\"a\": [1]}")
    )
    assert (
        b"result.a"
        in refinspect("replay", tmp_path / "other", "--url", f"{odd.url}/resumed").stdout
    )
    assert (
        refinspect(
            "replay",
            tmp_path / "other",
            "--url",
            f"{odd.url}/resumed",
            "--ignore",
            "result.*",
        ).returncode
        == 0
    )


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("missing", "does not accept POST"),
        ("page", "a web page"),
        ("locked", "sign-in is needed"),
        ("old", "HTTP.SSE"),
        ("future", "no revision in common.*2099"),
        ("tls", "TLS failed.*http://"),
        ("closed", "connection refused"),
    ],
)
async def test_why_there_is_no_connection_over_http(way, cause, odd):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        urls = {
            "tls": odd.url.replace("http", "https"),
            "closed": f"http://127.0.0.1:{bound.getsockname()[1]}",
        }
        with pytest.raises(Unreachable, match=cause):
            await probed(urls.get(way, f"{odd.url}/{way}"))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "no such command"),
        ("exit('API_KEY is not set')", "ended during startup.*status 1.*API_KEY is not set"),
        ("input(); print('{\\n}'); exit()", "several lines"),
        ("input(); print('Content-Length: 2\\r\\n\\r\\n{}'); exit()", "as in LSP"),
    ],
)
def test_why_there_is_no_connection_over_stdio(code, cause):
    done = refinspect(
        "probe",
        "--",
        *((sys.executable, "-c", code) if code else ("no-such-command",)),
    )
    assert done.returncode == 2 and re.search(cause, done.stderr.decode())


async def test_a_slow_start_shows_progress_and_names_its_flag(mock_clock):
    told, mock_clock.rate = [], 100
    with pytest.raises(Unreachable, match=r"no response within 60 s.*--start-timeout"):
        await Probe(Setup(Target(command=("sleep", "60")), {}), tell=told.append).find_eras()
    assert told[0].startswith("waiting for sleep 60 to respond")

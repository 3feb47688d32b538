import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial
from xml.etree import ElementTree

import pytest
import trio
import trustme

from inspector.capture.follow import read_whole
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.client.target import Target
from inspector.commands.check import findings_in
from inspector.system.url import Url
from inspector.traffic.events import Frame
from inspector.ui.own_server.demo import tour
from tests.support import (
    LEGACY,
    MODERN,
    ROOT,
    TIMEOUT,
    answer_of,
    class_of,
    classes_in,
    events_in,
    eventually,
    forked,
    http_process,
    listening,
    modern,
    run_cli,
    start_call,
)

CAT = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"


def tap_python(code, *options, **keywords):
    return run_cli(
        "refinspect", "tap", *options, "--", sys.executable, "-S", "-c", code, **keywords
    )


@pytest.mark.parametrize("is_capture_broken", [False, True])
def test_any_bytes_pass_unchanged_in_both_directions(is_capture_broken, captures):
    if is_capture_broken:
        captures.write_text("a file, where the directory should be")
    data = bytes(range(256)) * 3000 + b"\r\n\n no newline"
    done = tap_python(CAT, input=data)
    assert (done.stdout == data, done.returncode, done.stderr.count(b"\n")) == (
        True,
        0,
        is_capture_broken,
    )


def test_stderr_and_the_exit_status_are_passed_on_and_reported(captures):
    done = tap_python("import sys; print('starting', file=sys.stderr); 1 / 0")
    assert done.returncode == 1 and done.stderr.startswith(b"starting\nTraceback")
    trace, ended = events_in(captures, "report")[-2:]
    assert (trace["exception"], ended["exception"]) == (
        "ZeroDivisionError: division by zero",
        "The server ended: it exited with status 1",
    )
    assert "Traceback" in trace["traceback"]


@pytest.mark.parametrize(
    ("handler", "status"), [("lambda *_: sys.exit(7)", 7), ("signal.SIG_DFL", -signal.SIGTERM)]
)
def test_a_signal_reaches_the_server_and_the_tap_ends_as_it_did(handler, status):
    # A signal that comes just before a wait does not end it, so the server's waits are short.
    code = (
        f"import signal, sys, time; signal.signal(signal.SIGTERM, {handler}); "
        "print('up', flush=True); [time.sleep(0.1) for _ in range(600)]"
    )
    with subprocess.Popen(
        [*forked("inspector"), "tap", "--", sys.executable, "-S", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=ROOT,
    ) as tap:
        assert tap.stdout.readline() == b"up\n"
        tap.terminate()
        assert tap.wait(TIMEOUT) == status


@asynccontextmanager
async def tapped(transport, tmp_path, *options, server_options=()):
    options, own = (
        (*options, "--capture", str(tmp_path / "tap")),
        (*server_options, "--capture", str(tmp_path / "server")),
    )
    if transport == "stdio":
        yield Target(
            command=forked("inspector", "tap", *options, "--", *forked("refserver", "stdio", *own))
        )
    else:
        with (
            http_process(*own) as server,
            listening(
                *forked("inspector"), "tap", *options, "--url", server.url, "--port", 0
            ) as tap,
        ):
            yield Target(Url.parse(tap.url))


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_both_sides_of_the_tap_see_the_same_bytes(transport, tmp_path):
    async with tapped(transport, tmp_path) as target:
        await tour(target)

    def frames(name):
        events = [
            event
            for exchange in read_whole(tmp_path / name)[0].exchanges
            for event in exchange.events()
        ]
        return sorted(
            (event.direction, event.data)
            for event in events
            if isinstance(event, Frame) and event.data and b'progress"' not in event.data
        )

    assert frames("tap") == frames("server") and len(frames("tap")) > 30
    assert (
        classes_in(tmp_path / "server").count("cancelled") == 2
    )  # over HTTP, one is a disconnect passed on
    assert {event["party"] for event in events_in(tmp_path / "tap", "classification")} == {"client"}


def ids(sent):
    return [message.get("id") for message in sent.messages]


FAULTS = {
    "delay=0.1": lambda sent: ids(sent) == [1],
    "drop": lambda sent: 1 not in ids(sent),
    "duplicate": lambda sent: ids(sent) == [1, 1],
    "cut": lambda sent: (
        sent.ending in ("cut", "exit") and not any(each.endswith(b"}}") for each in sent.frames)
    ),
    "bad-key": lambda sent: sent.frames[0].startswith(b'{"\xff"'),
    "retype-id": lambda sent: ids(sent) == ["1"],
    "banner": lambda sent: sent.frames[0].startswith(b"Server") and sent.response_to(1),
    "expire-session": lambda sent: sent.status == 404,
    "probe-32601": lambda sent: sent.response_to(1)["error"]["code"] == -32601,
    "probe-32602": lambda sent: sent.response_to(1)["error"]["code"] == -32602,
    "probe-null-id": lambda sent: sent.messages[0]["id"] is None,
    "probe-silence": lambda sent: 1 not in ids(sent),
}
WAYS = [("stdio", MODERN), ("http", MODERN), ("http", LEGACY)]


@pytest.mark.parametrize(
    ("fault", "transport", "revision"),
    [
        (fault, *way)
        for fault in FAULTS
        for way in {"banner": WAYS[:1], "expire-session": WAYS[2:]}.get(
            fault, WAYS[:2] if "probe" in fault else WAYS
        )
    ],
)
async def test_a_fault_spoils_its_method_shows_as_injected_and_is_not_the_servers(
    fault, transport, revision, tmp_path
):
    async with (
        tapped(transport, tmp_path, "--fault", f"{fault}:tools/call") as target,
        open_link(target) as link,
    ):
        await (client := Client(link, revision)).handshake()
        sent = await start_call(client, "echo", text="x")
        await eventually(lambda: classes_in(tmp_path / "tap"))
        if fault in (
            "drop",
            "probe-silence",
        ):  # a later answer shows that this one is not merely late
            await client.call("tools/list", timeout=TIMEOUT)
        await sent.wait(
            lambda: (
                (sent.frames or fault in ("drop", "cut", "probe-silence")) and FAULTS[fault](sent)
            ),
            TIMEOUT,
        )
        assert FAULTS[fault](sent)
    assert classes_in(tmp_path / "tap") == ["fault-injected"]
    traffic, _ = read_whole(tmp_path / "tap")
    assert [each.method for each in traffic.exchanges if each.is_injected] == ["tools/call"]
    assert [each for each in findings_in(traffic) if each["fails"]] == []


async def test_a_dead_upstream_is_answered_with_the_requests_id_and_the_guards_hold(captures):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with listening(
            *forked("inspector"),
            "tap",
            "--url",
            f"http://127.0.0.1:{unused.getsockname()[1]}/mcp",
            "--port",
            0,
        ) as tap:
            async with open_link(Target(Url.parse(tap.url))) as link:
                client, body = Client(link, MODERN), modern("tools/list", "mine")
                response = await answer_of(sent := await client.send(body), "mine")
                assert (sent.status, class_of(response)) == (502, "upstream-unreachable")
                for changes, name in [
                    ({"Origin": "https://foreign.example"}, "origin-forbidden"),
                    ({"Host": "foreign.example"}, "host-forbidden"),
                ]:
                    assert class_of(await answer_of(await client.send(body, changes), None)) == name
                as_to_a_proxy = await link.send(
                    Outgoing(body, client.headers_for(body), target=tap.url)
                )
                assert class_of(await answer_of(as_to_a_proxy, None)) == "unknown-path"
    refusals = {"upstream-unreachable", "origin-forbidden", "host-forbidden", "unknown-path"}
    assert refusals <= set(classes_in(captures))


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_an_https_upstream_is_verified(is_trusted, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")

    async def upstream(stream):
        body = b'{"jsonrpc":"2.0","id":1,"result":{}}'
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            await stream.send_all(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                % (len(body), body)
            )

    async with trio.open_nursery() as nursery:
        [listener] = await nursery.start(
            partial(
                trio.serve_ssl_over_tcp,
                upstream,
                0,
                context,
                host="127.0.0.1",
                https_compatible=True,
            )
        )
        url = f"https://127.0.0.1:{listener.transport_listener.socket.getsockname()[1]}/mcp"
        with listening(
            *forked("inspector"),
            "tap",
            "--url",
            url,
            "--port",
            0,
            env={**os.environ, "SSL_CERT_FILE": str(tmp_path / "ca.pem")},
        ) as tap:
            async with open_link(Target(Url.parse(tap.url))) as link:
                await answer_of(
                    sent := await Client(link, LEGACY).send(
                        {"jsonrpc": "2.0", "id": 1, "method": "ping"}
                    )
                )
        nursery.cancel_scope.cancel()
    assert sent.status == (200 if is_trusted else 502)


def test_check_exits_1_on_a_broken_must_in_each_format(tmp_path):
    tap_python("print('a banner \\x1b[31m')", "--capture", tmp_path / "c")
    text, as_json, as_junit = (
        run_cli("refinspect", "check", tmp_path / "c", "--format", kind)
        for kind in ("text", "json", "junit")
    )
    assert {text.returncode, as_json.returncode, as_junit.returncode} == {1}
    assert b"stray-output" in text.stdout and b"\x1b" not in text.stdout
    assert (
        json.loads(as_json.stdout)["broken"]
        == int(ElementTree.fromstring(as_junit.stdout).get("failures"))
        == 1
    )
    assert run_cli("refinspect", "check", tmp_path / "c", "--party", "client").returncode == 0


def test_a_fault_that_does_not_apply_changes_nothing_and_a_second_start_gets_its_own_capture(
    tmp_path,
):
    data = b"a\r\n\n\n  \npartial"
    runs = [
        tap_python(CAT, "--fault", "drop:other", "--capture", tmp_path / "c.jsonl", input=data)
        for _ in range(2)
    ]
    assert [run.stdout for run in runs] == [data, data] and (tmp_path / "c-2.jsonl").exists()


def test_a_server_finds_its_stdout_closed_when_the_client_closes_the_taps():
    command = [
        *forked("inspector"),
        "tap",
        "--",
        "sh",
        "-c",
        "for n in $(seq 600); do echo hi; sleep 0.05; done",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as tap:
        tap.stdout.close()
        assert tap.wait(TIMEOUT) == -signal.SIGPIPE


async def test_other_paths_are_passed_on_and_not_checked(tmp_path):
    async with tapped("http", tmp_path) as target, open_link(target) as link:
        headers = [("Host", target.url.authority), ("Content-Length", "3")]
        await (sent := await link.send(Outgoing(b"a=1", headers, target="/token"))).wait()
    assert (sent.status, classes_in(tmp_path / "server"), classes_in(tmp_path / "tap")) == (
        404,
        ["unknown-path"],
        [],
    )


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
@pytest.mark.parametrize("lent", [["-H", "Authorization: Bearer the-users-own"], ["?a=1"]])
def test_a_tap_that_lends_the_users_credentials_needs_its_key(path, lent, monkeypatch):
    monkeypatch.setenv("REFINSPECT_TAP_KEY", "my key")
    query, flags = (lent[0], []) if len(lent) == 1 else ("", lent)

    with http_process("--no-capture") as server:
        upstream = server.url.replace("/mcp", path) + query
        with listening(*forked("inspector"), "tap", "--url", upstream, "--port", 0, *flags) as tap:
            bare_url = tap.url.removesuffix("?tap_key=my%20key")
            with_key = run_cli("refinspect", "call", "echo", "text=hi", "--url", tap.url)
            without = run_cli("refinspect", "call", "echo", "text=hi", "--url", bare_url)

    assert (with_key.stdout, without.returncode) == (b"hi\n", 2)
    assert b"403" in without.stderr

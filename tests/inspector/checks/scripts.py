"""Conversations as scripts: ">" is from the client, "<" from the server, a number is seconds."""

import pytest

from inspector.capture.follow import read_whole
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.watches import HttpWatch, StdioWatch
from inspector.commands.check import findings_in
from inspector.wire.lenient import dumps
from inspector.wire.requests import initialize_params, override, protocol_headers
from refserver.events.capture import Capture
from refserver.protocol.framing import RawFrame
from tests.support import LEGACY, MODERN

INFO = {"name": "s", "version": "1"}
CACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}


def request(method, request_id=1, /, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def note(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def result(request_id=1, /, **fields):
    return {"jsonrpc": "2.0", "id": request_id, "result": fields}


def error(code, request_id=1, **more):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": "no", **more}}


def session(revision=LEGACY, client=None, server=None):
    return [
        (">", request("initialize", 0, **initialize_params(revision, client or {}))),
        ("<", result(0, protocolVersion=revision, capabilities=server or {}, serverInfo=INFO)),
        (">", note("initialized")),
    ]


def as_bytes(frame):
    return frame if isinstance(frame, bytes) else dumps(frame)


def http(
    body,
    status=200,
    answer=b"",
    changes=None,
    *,
    method="POST",
    stream=None,
    ending="complete",
    **received,
):
    """One exchange. `stream` is an event stream's bytes, and `session` the session id given."""
    return as_bytes(body), status, as_bytes(answer), changes or {}, method, stream, ending, received


def play(script, path):
    """The findings of `refinspect check`."""
    recorder = TrafficRecorder(Capture("test", path))
    recorder.moment, watch = 1000.0, StdioWatch(recorder, "test")
    for step in script:
        if isinstance(step, int | float):
            recorder.moment += step
        elif step == "exit":
            watch.end("it exited", True)
        elif len(step) > 2:
            _play_http(recorder, *step)
        elif step[0] == ">":
            watch.from_client(as_bytes(step[1]) + b"\n")
        else:
            watch.from_server(RawFrame.of(as_bytes(step[1])))
    recorder.capture.close()
    assert not recorder.is_broken
    return findings_in(read_whole(path)[0])


def _play_http(recorder, body, status, answer, changes, method, stream, ending, received):
    sent = override(protocol_headers(body, MODERN if b"_meta" in body else LEGACY), changes)
    watch = HttpWatch(recorder, "test", method, received.get("path", "/mcp"), sent, body)
    kind = received.get("kind", "application/json" if stream is None else "text/event-stream")
    watch.head(
        status,
        [
            ("Content-Type", kind),
            *[("Mcp-Session-Id", received.get("session"))] * ("session" in received),
        ],
    )
    watch.stream(stream or b"")
    watch.body(answer)
    watch.end(ending)


def classes(script, path):
    """Most scripts are too short to have a result, so that finding is left out."""
    return [each["class"] for each in play(script, path) if each["class"] != "nothing-worked"]


def both_ways(table):
    """Each row has the expected classes, a script that causes them, and one that causes none."""
    rows = [
        pytest.param(
            script, names.split() * is_hit, id=f"{names} {'hit' if is_hit else 'near miss'}"
        )
        for names, *pair in table
        for script, is_hit in zip(pair, (True, False), strict=True)
    ]
    return pytest.mark.parametrize(("script", "due"), rows)

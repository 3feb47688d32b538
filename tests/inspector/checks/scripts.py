"""Conversations as scripts: ">" is from the client, "<" from the server, a number is seconds.

`Player.take` has the other steps.
"""

import pytest

from inspector.capture.follow import read_whole
from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.commands.check import findings_in
from inspector.traffic.requests import initialize_params, override, protocol_headers
from inspector.values.lenient import dumps
from refserver.events.capture import Capture
from refserver.protocol import envelope
from refserver.protocol.framing import RawFrame
from refserver.protocol.headers import JSON, SSE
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


def cancel(request_id=1, **params):
    return note("cancelled", requestId=request_id, **params)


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


class Player:
    """Plays the steps of a script to a recorder. Each step takes a millisecond."""

    def __init__(self, recorder):
        self.recorder = recorder
        self.stdio = StdioWatch(recorder, "test")
        # The watches of HTTP exchanges, by the name that the script has given each.
        self.exchanges = {}

    def take(self, step):
        self.recorder.moment += 0.001

        if isinstance(step, int | float):
            self.recorder.moment += step
        elif callable(step):
            step(self)
        elif step == "exit":
            self.stdio.end("it exited with status 1")
        elif step == "killed":
            self.stdio.end("it was killed by SIGSEGV", status=-11)
        elif step == "stopped":
            self.stdio.client_leaves()
            self.stdio.end("it was killed by SIGTERM", status=-15)
        elif step == "end of input":
            self.stdio.from_client(b"")
        elif step in ("timed out", "flood"):
            self.stdio.stop_waiting(self.stdio.latest_exchange, step)
        elif len(step) > 2:
            self._play_whole_exchange(*step)
        elif step[0] == ">":
            self.stdio.from_client(as_bytes(step[1]) + b"\n")
        else:
            self.stdio.from_server(RawFrame.of(as_bytes(step[1])))

    def begin(self, method, body, changes, path="/mcp", case=None):
        sent = override(protocol_headers(body, _revision_of(body)), changes)
        return HttpWatch(self.recorder, "test", method, path, sent, body, case=case)

    def _play_whole_exchange(self, body, status, answer, changes, method, stream, ending, received):
        watch = self.begin(method, body, changes, received.get("path", "/mcp"))

        head = [("Content-Type", received.get("kind", JSON if stream is None else SSE))]
        if "session" in received:
            head.append(("Mcp-Session-Id", received["session"]))

        watch.head(status, head)
        watch.stream(stream or b"")
        watch.body(answer)
        watch.end(ending)


def _revision_of(body):
    return MODERN if envelope.VERSION.encode() in body else LEGACY


def play(script, path, source="test"):
    """The findings of `refinspect check`. `source` is the command that wrote the capture."""
    recorder = TrafficRecorder(Capture(source, path))
    recorder.moment = 1000.0

    player = Player(recorder)
    for step in script:
        player.take(step)

    recorder.capture.close()
    assert not recorder.is_broken
    return findings_in(read_whole(path)[0])


# A legacy HTTP session, whose id is "s".

IN_SESSION = {"Mcp-Session-Id": "s"}


def http_session(session_id="s", **capabilities):
    opening, opened, initialized = [frame for _, frame in session(**capabilities)]
    return [
        http(opening, answer=opened, session=session_id),
        http(initialized, 202, changes={"Mcp-Session-Id": session_id}),
    ]


def posted(body, status=202, answer=b""):
    return http(body, status, answer, IN_SESSION)


def deleted(status=200):
    return http(b"", status, changes=IN_SESSION, method="DELETE")


# Steps for HTTP exchanges that overlap. The script gives each exchange a name.


def begin(name, body=b"", changes=IN_SESSION, method="POST", case=None):
    """Send the request, and get nothing back yet."""

    def step(player):
        player.exchanges[name] = player.begin(method, as_bytes(body), changes, case=case)

    return step


def respond(name, status, body=b""):
    def step(player):
        watch = player.exchanges[name]
        watch.head(status, [("Content-Type", JSON)])
        watch.body(as_bytes(body))
        watch.end("complete")

    return step


def post_stream(name, body, changes=IN_SESSION, method="POST"):
    """Send the request, and get the head of an event stream."""

    def step(player):
        begin(name, body, changes, method)(player)
        player.exchanges[name].head(200, [("Content-Type", SSE)])

    return step


def get_stream(name, last_event_id=None):
    return post_stream(name, b"", {**IN_SESSION, "Last-Event-ID": last_event_id}, "GET")


def event(name, message=b"", event_id=None, retry_ms=None):
    lines = b""
    if event_id is not None:
        lines += f"id: {event_id}\n".encode()
    if retry_ms is not None:
        lines += f"retry: {retry_ms}\n".encode()
    lines += b"data: %s\n\n" % as_bytes(message)

    return lambda player: player.exchanges[name].stream(lines)


def end(name, ending="complete"):
    return lambda player: player.exchanges[name].end(ending)


def time_out(name):
    def step(player):
        watch = player.exchanges[name]
        watch.time_out()

    return step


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

"""Captures that are written from a script, as the tap would record that traffic."""

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.values.lenient import dumps
from refserver.events.capture import Capture
from tests.support import LEGACY


def request(request_id, method, **params):
    return "client", {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def call(request_id, tool, meta=None, **arguments):
    more = {"_meta": meta} if meta else {}
    return request(request_id, "tools/call", name=tool, arguments=arguments, **more)


def result(request_id, **fields):
    return "server", {"jsonrpc": "2.0", "id": request_id, "result": fields}


def text(request_id, content):
    return result(request_id, content=[{"type": "text", "text": content}])


def notification(method, **params):
    return "server", {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


INFO = {"name": "scripted", "version": "1"}
HANDSHAKE = [
    request(0, "initialize", protocolVersion=LEGACY, capabilities={}, clientInfo=INFO),
    result(0, protocolVersion=LEGACY, capabilities={}, serverInfo=INFO),
    ("client", {"jsonrpc": "2.0", "method": "notifications/initialized"}),
]


def write_capture(path, *script, has_died=False):
    """Each step is a sender and a message, or exact bytes."""
    capture = Capture("refinspect tap", path)
    watch = StdioWatch(TrafficRecorder(capture), "stdio-1")

    for sender, message in script:
        line = (message if isinstance(message, bytes) else dumps(message)) + b"\n"
        if sender == "client":
            watch.from_client(line)
        else:
            watch.server_wrote(line)

    watch.end("it ended", status=-9 if has_died else None)
    capture.close()
    return path

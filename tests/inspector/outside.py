"""Peers and captures for tests that see the inspector only from outside.

Nothing here uses the inspector's code. The captures are written from the documented format.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import LEGACY, run_cli

INFO = {"name": "outside", "version": "1"}


def request(request_id, method, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def result(request_id, **fields):
    return {"jsonrpc": "2.0", "id": request_id, "result": fields}


def error(request_id, code, message):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def text_result(request_id, text):
    return result(request_id, content=[{"type": "text", "text": text}])


INITIALIZE = request(0, "initialize", protocolVersion=LEGACY, capabilities={}, clientInfo=INFO)
SERVER_FACTS = {
    "protocolVersion": LEGACY,
    "capabilities": {"tools": {"listChanged": True}},
    "serverInfo": INFO,
}


def report_of(*arguments, **options):
    """The exit status and the JSON report of a `refinspect` command."""
    command, *rest = arguments
    done = run_cli("refinspect", command, "--json", *rest, **options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


# Captures.


def frame(exchange, direction, message, transport="stdio", **fields):
    return {
        "kind": "frame",
        "exchange": exchange,
        "direction": direction,
        "transport": transport,
        "connection": "connection-1",
        "text": message if isinstance(message, str) else json.dumps(message),
        **fields,
    }


def stdio_handshake():
    """Exchanges 1 and 2."""
    return [
        frame(1, "to-server", INITIALIZE),
        frame(1, "to-client", result(0, **SERVER_FACTS), final=True),
        frame(2, "to-server", notification("initialized"), final=True),
    ]


def http_exchange(exchange, sent, received, status=200):
    json_type = ("Content-Type", "application/json")
    head = [json_type, ("Accept", "application/json, text/event-stream")]
    return [
        frame(exchange, "to-server", sent, "http", method="POST", path="/mcp", headers=head),
        frame(
            exchange, "to-client", received, "http", status=status, headers=[json_type], final=True
        ),
    ]


def write_capture(path, *events):
    header = {"kind": "header", "version": 1, "source": "refinspect tap", "pid": 1}
    lines = [
        json.dumps({"time": 1_800_000_000 + number / 1000, **event}) + "\n"
        for number, event in enumerate([header, *events])
    ]
    path.write_text("".join(lines))
    return path


# An HTTP server.


class Handler(BaseHTTPRequestHandler):
    """A legacy server with no tools. A test overrides the part that it is about."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.headers, message))
        self.take(message)

    def do_GET(self):
        self.respond(405)

    do_DELETE = do_GET

    def take(self, message):
        if "id" not in message:
            self.respond(202)
        elif message["method"] == "server/discover":
            self.respond(400, error(message["id"], -32601, "Method not found"))
        elif message["method"] == "initialize":
            self.respond(200, result(message["id"], **SERVER_FACTS))
        elif message["method"] == "tools/list":
            self.respond(200, result(message["id"], tools=[]))
        else:
            self.take_request(message)

    def take_request(self, message):
        self.respond(200, result(message["id"]))

    def respond(self, status, message=None, headers=()):
        body = b"" if message is None else json.dumps(message).encode()
        head = {"Content-Type": "application/json", "Content-Length": len(body)}
        self.start(status, head | dict(headers))
        self.wfile.write(body)

    def stream(self, chunks):
        """Respond with SSE. Each of `chunks` is a chunk of the transfer encoding."""
        self.start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def start(self, status, headers):
        self.send_response(status)
        for name, value in {"Connection": "close", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(handler=Handler):
    """Yields the server. Its `received` has the headers and the message of each POST."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/mcp"
        server.received = []

        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

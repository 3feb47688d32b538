"""A server that is correct for the probe's own requests, and contrary for the frames of its cases.

python contrary_server.py MOOD [http]

serves     gives every frame a valid result, however wrong the frame is
refuses    gives every frame an error of its own, notifications too, and never exits
is-mute    gives no frame a response
"""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MOOD = sys.argv[1]
MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

TOOL_NAMES = ("echo", "crash", "unencodable", "ask")
# It has the fields of every result that a case asks for.
ANY_RESULT = {
    "resultType": "complete",
    "ttlMs": 0,
    "cacheScope": "private",
    "supportedVersions": [MODERN],
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "contrary", "version": "1"},
    "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOL_NAMES],
    "content": [],
    "contents": [],
    "messages": [],
    "completion": {"values": []},
}


def respond(frame):
    """Return the HTTP status, and the response or None."""
    try:
        message = json.loads(frame)
    except ValueError:
        message = {}
    if not isinstance(message, dict):
        message = {}

    is_opening = message.get("method") == "notifications/initialized"
    is_the_probes_own = str(message.get("id")).startswith("refinspect")
    response = {"jsonrpc": "2.0", "id": message.get("id")}

    if is_opening:
        return 202, None
    if is_the_probes_own or (MOOD == "serves" and "id" in message):
        return 200, {**response, "result": {**ANY_RESULT, "protocolVersion": revision_for(message)}}
    if MOOD == "refuses":
        return 200, {**response, "error": {"code": 1, "message": "No"}}
    return 200 if "id" in message else 202, None


def revision_for(message):
    params = message.get("params")
    offered = params.get("protocolVersion") if isinstance(params, dict) else None
    return offered if offered in LEGACY else LEGACY[0]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, response = respond(self.rfile.read(int(self.headers["Content-Length"])))
        if MOOD == "refuses" and self.headers.get("Mcp-Name", "").startswith("=?base64?"):
            status = 400
            response["error"]["code"] = -32020
        body = json.dumps(response).encode() if response else b""

        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body else "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        if "MCP-Protocol-Version" not in self.headers:
            self.send_header("Mcp-Session-Id", f"s{time.monotonic_ns()}")
        self.end_headers()
        self.wfile.write(body)

    def do_DELETE(self):
        self.send_error(405)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


def serve_http():
    server = Server(("127.0.0.1", 0), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()


def serve_stdio():
    for line in sys.stdin.buffer:
        _, response = respond(line)
        if response:
            print(json.dumps(response), flush=True)

    if MOOD == "refuses":
        time.sleep(60)


if sys.argv[2:] == ["http"]:
    serve_http()
else:
    serve_stdio()

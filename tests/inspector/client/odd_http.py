"""A legacy HTTP server on the standard library. The first part of the path says how it is odd."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

SSE = "text/event-stream"
REFUSALS = {
    "missing": (404, "text/plain"),
    "page": (200, "text/html"),
    "locked": (401, "text/plain"),
    "old": (405, "text/plain"),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard.append((self.path, dict(self.headers)))
        way, message = (
            urlsplit(self.path).path.split("/")[1],
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        if way in REFUSALS:
            return self.respond(*REFUSALS[way], b"<html>")
        if way == "moved" and not self.path.endswith("/"):
            return self.respond(307, "text/plain", b"", Location=self.path + "/")
        if "id" not in message:
            return self.respond(202, "text/plain", b"")
        revision = {"future": "2099-01-01", "older": "2025-03-26"}.get(way, "2025-11-25")
        opened = {
            "protocolVersion": revision,
            "capabilities": {},
            "serverInfo": {"name": "odd", "version": "1"},
        }
        outcome = {"initialize": {"result": opened}, "ping": {"result": {}}}.get(
            message["method"], {"error": {"code": -32601, "message": "no"}}
        )
        answer = json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode()
        if way == "gzip":
            return self.respond(
                200, "application/json", gzip.compress(answer), **{"Content-Encoding": "gzip"}
            )
        if way == "gzip-members":
            members = gzip.compress(answer[:20]) + gzip.compress(answer[20:])
            return self.respond(200, "application/json", members, **{"Content-Encoding": "gzip"})
        if way == "breaks-off" and message["method"] == "resources/read":
            log = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info"}}
            return self.respond(200, SSE, b"data: %s\n\n" % json.dumps(log).encode())
        if way == "pings":
            return self.respond(200, SSE, b"event: ping\ndata: 12:00\n\ndata: %s\n\n" % answer)
        if way == "resumed" and message["method"] == "ping":
            self.server.kept.append(answer)
            return self.respond(200, SSE, b"id: %d\nretry: 1\ndata:\n\n" % len(self.server.kept))
        return self.respond(200, "application/json", answer, **{"Mcp-Session-Id": "s"})

    def do_GET(self):
        if self.path == "/old":
            self.respond(200, SSE, b"event: endpoint\ndata: /messages\n\n")
        elif number := self.headers["Last-Event-ID"]:
            self.respond(
                200,
                SSE,
                b"id: %s.1\ndata: %s\n\n" % (number.encode(), self.server.kept[int(number) - 1]),
            )
        else:
            self.respond(405, "text/plain", b"")

    do_DELETE = do_GET

    def respond(self, status, kind, body, **more):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **more}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def odd_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.kept, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()

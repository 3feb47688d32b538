"""A small legacy server with one fault, named by the first argument. A second selects HTTP."""

import fcntl
import json
import os
import sys
import threading
import time

FAULT = sys.argv[1]


def error(request_id, code):
    return {
        "jsonrpc": "2.0",
        "id": request_id,
        "error": {"code": 0 if FAULT == "own-code" else code, "message": "no"},
    }


def take_lock():
    """Exit, and leave a note, if another of these servers is running."""
    lock = os.open(os.environ["LOCK_FILE"], os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.open(os.environ["LOCK_FILE"] + ".refused", os.O_CREAT)
        sys.exit("already running")


def keep_lock():
    """Take long enough for the probe to start its next case beside this one, if it may."""
    time.sleep(0.2)
    if FAULT == "exclusive-until-refused":
        while not os.path.exists(os.environ["LOCK_FILE"] + ".refused"):
            time.sleep(0.01)


def respond(frame):
    if b"discover" in frame and FAULT == "dies-of-discover":
        os._exit(1)
    if b"\xff" in frame and FAULT in ("dies", "hangs"):
        print("UnicodeDecodeError", file=sys.stderr, flush=True)
        return os._exit(1) if FAULT == "dies" else threading.Event().wait()
    try:
        message = json.loads(frame.decode())
        request_id, method, params = (
            message.get("id"),
            message["method"],
            dict(message.get("params") or {}),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if FAULT in ("exclusive", "exclusive-until-refused"):
            keep_lock()
        return (
            None
            if FAULT in ("silent", "mute-on-junk")
            else error(None, -32603 if FAULT == "rule-a" else -32700)
        )
    if request_id is None or (FAULT == "silent" and method != "initialize"):
        return None
    if not isinstance(params.get("_meta", {}), dict | None) and (
        FAULT != "late-rule-c" or method == "tools/call"
    ):
        return (
            None
            if FAULT == "mute-on-meta"
            else error(request_id, -32603 if "rule-c" in FAULT else -32600)
        )
    if method == "tools/call":
        print("a tool was called:", ascii(params.get("name")), file=sys.stderr)
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}} if FAULT == "bad-list" else {},
            "serverInfo": {"name": "broken", "version": "1"},
        },
        "ping": {},
        "tools/list": {
            "tools": [{"name": "echo", "inputSchema": {"type": "object", "exclusiveMinimum": True}}]
        },
        "tools/call": {
            "content": [
                {"type": "text", "text": dict(params.get("arguments") or {}).get("text", "")}
            ]
        },
    }
    return (
        {"jsonrpc": "2.0", "id": request_id, "result": results[method]}
        if method in results
        else error(request_id, -32601)
    )


def flood(frame, write):
    """After the handshake, each request draws 1 GB of notifications."""
    if FAULT == "floods" and b"initialize" not in frame:
        for _ in range(1000):
            write(
                encode(
                    {
                        "jsonrpc": "2.0",
                        "method": "notifications/message",
                        "params": {"data": "x" * 2**20},
                    }
                )
            )


def encode(message):
    return json.dumps(message, ensure_ascii=FAULT not in ("rule-b", "cut")).encode()


class Handler:
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        response = respond(frame := self.rfile.read(int(self.headers["Content-Length"])))
        code = (response or {}).get("error", {}).get("code")
        self.send_response(202 if response is None else {-32603: 500, -32700: 400}.get(code, 200))
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            flood(
                frame,
                lambda data: self.wfile.write(b"%x\r\ndata: %s\n\n\r\n" % (len(data) + 8, data)),
            )
            event = b"data: %s\n\n" % encode(response) if response else b": none\n\n"
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(event), event))
        except UnicodeEncodeError:
            self.wfile.write(b"" if FAULT == "cut" else b"0\r\n\r\n")
        self.close_connection = True

    def log_message(self, *arguments):
        pass


if sys.argv[2:]:
    # Imported here, because it would triple the time that a stdio server takes to start.
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class HttpHandler(Handler, BaseHTTPRequestHandler):
        pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), HttpHandler)
    print(f"listening on http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()
if FAULT.startswith("exclusive"):
    take_lock()
for line in sys.stdin.buffer:
    flood(line, lambda data: sys.stdout.buffer.write(data + b"\n"))
    if response := respond(line):
        sys.stdout.buffer.write(encode(response) + b"\n")
        sys.stdout.flush()

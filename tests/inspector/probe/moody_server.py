"""A small legacy server that is slow, limited or mortal. It is right in all that it sends.

    moody_server.py MOODS [http [PORT]]

What happens only once is noted in the file that MOODY_MARK names, so it holds across processes.
"""

import json
import os
import sys
import threading
import time

MOODS = set(sys.argv[1].split(","))
LATE_SECONDS = float(os.environ.get("MOODY_LATE_SECONDS", 0))
writing = threading.Lock()


def is_first_time():
    try:
        os.close(os.open(os.environ["MOODY_MARK"], os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def die():
    print("FatalError: the moody server dies", file=sys.stderr, flush=True)
    os._exit(1)


def is_of_a_case(message):
    """The probe's own requests have ids of another kind."""
    return type(message.get("id")) is int


def respond(frame):
    if b"\xff" in frame and "dies" in MOODS:
        die()
    if b"\xff" in frame and "dies-later" in MOODS:
        threading.Timer(0.3, die).start()
    if b"\xff" in frame and "dies-once" in MOODS and is_first_time():
        die()

    try:
        message = json.loads(frame.decode())
        method = message["method"]
    except (ValueError, LookupError, TypeError):
        return {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
    if "id" not in message:
        return None

    if message["id"] == 0 and "late" in MOODS:
        time.sleep(LATE_SECONDS)
    if message["id"] == 0 and "late-once" in MOODS and is_first_time():
        time.sleep(LATE_SECONDS)
    if message["id"] == 0 and "mute" in MOODS:
        return None
    if message["id"] == 0 and "dies-of-zero" in MOODS:
        die()

    result = result_for(method, message.get("params") or {})
    if result is None:
        error = {"code": -32601, "message": "Method not found"}
        return {"jsonrpc": "2.0", "id": message["id"], "error": error}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def result_for(method, params):
    if method == "initialize":
        info = {"name": "moody"} if "no-version" in MOODS else {"name": "moody", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
    if method == "tools/list":
        return {"tools": [tool(name) for name in ("echo", "sleep", "spare")]}
    if method == "tools/call" and "needs-a-token" in MOODS:
        return call_with_progress(params)
    if method == "tools/call":
        return call_tool(params["name"], params.get("arguments") or {})
    return {} if method == "ping" else None


def tool(name):
    schema = {"type": "object"}
    if f"broken-{name}" in MOODS:
        schema["exclusiveMinimum"] = True
    return {"name": name, "inputSchema": schema}


def call_tool(name, arguments):
    if name == "echo" and "slow-echo" in MOODS:
        time.sleep(3600)
    if "never-waits" not in MOODS:
        time.sleep(arguments.get("seconds", 0))
    return {"content": [{"type": "text", "text": str(arguments.get("text", ""))}]}


def call_with_progress(params):
    """On stdio only. The call fails if it has no token."""
    token = params.get("_meta", {}).get("progressToken")
    if token is None:
        return {"content": [], "isError": True}

    progress = {"progressToken": token, "progress": 1}
    notification = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
    print(json.dumps(notification), flush=True)
    return call_tool("sleep", params["arguments"])


def refusal_of(frame):
    """The HTTP status with which it refuses the frame, if it does."""
    if b"refinspect-" in frame or b"notifications/initialized" in frame:
        return None
    if "limits-once" in MOODS and is_first_time():
        return 429
    return next((status for status in (401, 429) if f"refuses-{status}" in MOODS), None)


def serve_http(port):
    from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            frame = self.rfile.read(int(self.headers["Content-Length"]))
            status = refusal_of(frame)
            response = None if status else respond(frame)
            body = json.dumps(response).encode() if response else b""

            is_unreadable = response and response["id"] is None
            self.send_response(status or (400 if is_unreadable else 200 if body else 202))
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    class Server(HTTPServer if "one-thread" in MOODS else ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, request, address):
            """A client has hung up."""

    server = Server(("127.0.0.1", port), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()


def serve_line(line):
    response = respond(line)
    if response:
        with writing:
            print(json.dumps(response), flush=True)


if sys.argv[2:]:
    serve_http(int(sys.argv[3]) if sys.argv[3:] else 0)
else:
    # It pauses at another frame in each process.
    paused_at = (b'"first"' if is_first_time() else b'"second"') if "pauses" in MOODS else None
    for line in sys.stdin.buffer:
        if paused_at and paused_at in line:
            time.sleep(LATE_SECONDS)
            serve_line(line)
            continue
        threading.Thread(target=serve_line, args=(line,), daemon=True).start()

"""A small legacy server with faults. The first argument names them, with commas between.

A second argument selects HTTP.
"""

import fcntl
import os
import sys
import time

from quick_json import dumps, loads

FAULTS = set(sys.argv[1].split(","))
EXCLUSIVE = {"exclusive", "exclusive-until-refused"}


def error(request_id, code):
    body = {"code": 1 if "own-code" in FAULTS else code, "message": "no"}
    if "no-code" in FAULTS:
        del body["code"]
    return {"jsonrpc": "2.0", "id": request_id, "error": body}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def encode(message):
    return dumps(message, ensure_ascii=not FAULTS & {"rule-b", "cut"}).encode()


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
    if "exclusive-until-refused" in FAULTS:
        while not os.path.exists(os.environ["LOCK_FILE"] + ".refused"):
            time.sleep(0.01)


def stop_if_fatal(frame):
    if b"discover" in frame and "dies-of-discover" in FAULTS:
        os._exit(1)
    if frame.rstrip(b"\n").endswith(b" ") and "dies-of-space" in FAULTS:
        os._exit(1)

    if b"\xff" in frame and FAULTS & {"dies", "hangs"}:
        print("UnicodeDecodeError", file=sys.stderr, flush=True)
        if "hangs" in FAULTS:
            time.sleep(3600)
        os._exit(1)


def respond(frame):
    """The messages to send for this frame."""
    stop_if_fatal(frame)
    if frame.rstrip(b"\n").endswith(b" ") and "mute-on-space" in FAULTS:
        return []

    try:
        message = loads(frame.decode())
        request_id = message.get("id")
        method = str(message["method"])
        params = dict(message.get("params") or {})
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return respond_to_junk()

    has_bad_meta = not isinstance(params.get("_meta", {}), dict | None)
    if request_id is None:
        return [error(None, -32603)] if has_bad_meta and "rule-c" in FAULTS else []
    if "silent" in FAULTS and method != "initialize":
        return []

    if has_bad_meta and ("late-rule-c" not in FAULTS or method == "tools/call"):
        if "mute-on-meta" in FAULTS:
            return []
        return [error(request_id, -32603 if FAULTS & {"rule-c", "late-rule-c"} else -32600)]

    is_odd_id = isinstance(request_id, str) and not request_id.replace("-", "").isalnum()
    if "picky-ids" in FAULTS and is_odd_id:
        return [error(None, -32600)]
    if "rounds-ids" in FAULTS and type(request_id) is int:
        request_id = int(float(request_id))

    result = result_for(method, params)
    if result is None:
        return [error(request_id, -32601)]
    return with_progress({"jsonrpc": "2.0", "id": request_id, "result": result}, params)


def respond_to_junk():
    if "dies-of-junk" in FAULTS:
        os._exit(1)
    if FAULTS & EXCLUSIVE:
        keep_lock()
    if FAULTS & {"silent", "mute-on-junk"}:
        return []
    return [error(None, -32603 if "rule-a" in FAULTS else -32700)]


def result_for(method, params):
    if method == "initialize":
        return initialize(params)
    if method == "tools/list":
        return list_tools(params)
    if method == "tools/call":
        return call_tool(params)
    return {} if method == "ping" else None


def initialize(params):
    revision = params.get("protocolVersion") if "echoes-version" in FAULTS else "2025-11-25"
    return {
        "protocolVersion": revision,
        # With no list to read, a flood begins only in a case.
        "capabilities": {} if "floods" in FAULTS else {"tools": {}},
        "serverInfo": {"name": "broken", "version": "1"},
    }


def list_tools(params):
    if "list-refused" in FAULTS:
        return None
    if "list-malformed" in FAULTS:
        return {"tools": {}}
    if "cursor-cycle" in FAULTS:
        return {"tools": [], "nextCursor": "b" if params.get("cursor") == "a" else "a"}

    schema = {"type": "object"}
    if "bad-list" in FAULTS:
        schema["exclusiveMinimum"] = True
    sleep = {"name": "sleep", "inputSchema": {"type": "object"}}
    return {"tools": [{"name": "echo", "inputSchema": schema}, sleep]}


def call_tool(params):
    print("a tool was called:", ascii(params.get("name")), file=sys.stderr)
    arguments = params.get("arguments")
    if not isinstance(arguments, dict):
        arguments = {}

    if "blocks" in FAULTS:
        time.sleep(arguments.get("seconds", 0))
    if "structured-only" in FAULTS or ("nan-as-null" in FAULTS and arguments.get("kind") == "nan"):
        return {"content": [], "structuredContent": {"value": None}}
    return {"content": [{"type": "text", "text": str(arguments.get("text", ""))}]}


def with_progress(response, params):
    meta = params.get("_meta")
    if not isinstance(meta, dict) or "progressToken" not in meta:
        return [response]

    first = notification("progress", progressToken=meta["progressToken"], progress=1)
    second = notification("progress", progressToken=meta["progressToken"], progress=2)
    if "progress-backwards" in FAULTS:
        return [second, first, response]
    if "progress-late" in FAULTS:
        return [first, response, second]
    return [first, second, response]


def flood(frame, write):
    """After the handshake, each request draws 1 GB of notifications."""
    if "floods" in FAULTS and b"initialize" not in frame:
        for _ in range(1000):
            write(encode(notification("message", data="x" * 2**20)))


def status_for(messages):
    if not messages:
        return 202
    code = messages[-1].get("error", {}).get("code")
    return {-32603: 500, -32700: 400}.get(code, 200)


class Handler:
    protocol_version = "HTTP/1.1"
    ended_sessions = set()

    def do_POST(self):
        frame = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Mcp-Session-Id"] in self.ended_sessions:
            self.send_no_body(400 if "ended-400" in FAULTS else 404)
            return

        messages = respond(frame)
        if not messages and "202-with-body" in FAULTS:
            self.send_accepted()
            return
        if not messages and "floods" not in FAULTS:
            self.send_no_body(202)
            return

        self.send_response(status_for(messages))
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        if b'"initialize"' in frame and FAULTS & {"ended-400", "sessions"}:
            self.send_header("Mcp-Session-Id", os.urandom(16).hex())
        self.end_headers()
        self.send_events(frame, messages)
        self.close_connection = True

    def do_DELETE(self):
        session = self.headers["Mcp-Session-Id"]
        if session:
            self.ended_sessions.add(session)
        self.send_no_body(200 if session else 405)

    def send_no_body(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()

    def send_accepted(self):
        self.send_response(202)
        self.send_header("Content-Length", "8")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"Accepted")

    def send_events(self, frame, messages):
        try:
            flood(frame, self.send_event)
            for message in messages:
                self.send_event(encode(message))
        except UnicodeEncodeError:
            if "dies-in-stream" in FAULTS:
                os._exit(1)
            if "cut" in FAULTS:
                return
        self.wfile.write(b"0\r\n\r\n")

    def send_event(self, data):
        event = b"data: %s\n\n" % data
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def log_message(self, *arguments):
        pass


def serve_http():
    # Imported here, because it would triple the time that a stdio server takes to start.
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class HttpHandler(Handler, BaseHTTPRequestHandler):
        pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), HttpHandler)
    print(f"listening on http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
    server.serve_forever()


def write_line(data):
    sys.stdout.buffer.write(data + b"\n")
    sys.stdout.flush()


def serve_stdio():
    if FAULTS & EXCLUSIVE:
        take_lock()

    for line in sys.stdin.buffer:
        flood(line, write_line)
        for message in respond(line):
            write_line(encode(message))

    if "exits-1" in FAULTS:
        sys.exit(1)


if sys.argv[2:]:
    serve_http()
else:
    serve_stdio()

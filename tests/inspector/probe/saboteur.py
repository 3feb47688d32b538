"""A proxy that gives a correct HTTP server one fault.

saboteur.py FAULT URL
"""

import http.client
import json
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

FAULT = sys.argv[1]
UPSTREAM = urlsplit(sys.argv[2])
OWN_HEADERS = ("connection", "content-length", "transfer-encoding", "date", "server")
PLAINLY_WRONG = ("https://foreign.example", "foreign.example", "text/plain", "1999-01-01")
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"

lock = threading.Lock()
open_streams = set()
# What the faults remember.
first_of = {}


def parsed(data):
    with suppress(ValueError):
        value = json.loads(data)
        return value if isinstance(value, dict) else {}
    return {}


def at(value, *keys):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def error(request, code):
    return {"jsonrpc": "2.0", "id": request.get("id"), "error": {"code": code, "message": "no"}}


def is_unusual(request, body, headers):
    """Whether a server that knows only a correct client would not expect it."""
    method = request.get("method", "")
    if (body and not method) or method == "constructor":
        return True
    if method and method.startswith("notifications/") == ("id" in request):
        return True
    return "Accept" not in headers or not (body or headers.get("Mcp-Session-Id"))


def has_headers_of_both_eras(request, headers):
    is_legacy = "Mcp-Session-Id" in headers or request.get("method") == "initialize"
    return is_legacy and "Mcp-Method" in headers


def own_response(request, body, headers):
    """The status and the body with which the fault responds in the server's place, if it does."""
    is_of_a_case = "id" in request and not str(request["id"]).startswith("refinspect-")
    is_notification = "method" in request and "id" not in request
    method = request.get("method")

    if FAULT == "fragile" and is_unusual(request, body, headers):
        return 500, None
    if FAULT == "one-get" and not body and "Mcp-Session-Id" in headers and open_streams:
        return 500, None
    if FAULT == "lax" and method in ("logging/setLevel", "resources/subscribe"):
        return 200, {"jsonrpc": "2.0", "id": request.get("id"), "result": {}}
    if FAULT == "era-by-header" and has_headers_of_both_eras(request, headers):
        return 400, error(request, -32600)
    is_quick = method in ("ping", "server/discover")
    if FAULT == "few-threads" and is_of_a_case and is_quick and len(open_streams) > 5:
        time.sleep(60)

    has_null = b":null" in body.replace(b" ", b"")
    if FAULT == "blames-itself" and is_notification and has_null:
        return 500, None
    if FAULT == "blames-itself" and is_of_a_case and has_null:
        return 200, error(request, -32603)
    if FAULT == "closed-types" and method == "notifications/cancelled":
        return 400, None
    if FAULT == "one-table" and is_of_a_case:
        return 200, {"jsonrpc": "2.0", "id": request["id"], "result": {"resultType": "complete"}}
    if FAULT == "drops-resumption" and "Last-Event-ID" in headers:
        return 0, None
    if FAULT == "closed-types" and b"example.com/future" in body:
        return 200, error(request, -32602)
    if FAULT == "exact-headers" and "q=" in headers.get("Accept", ""):
        return 406, error(request, -32600)
    if FAULT == "offers-fail" and is_of_a_case and method != "initialize":
        return 200, error(request, -32603)
    if FAULT == "falsy-id" and method == "tools/call" and request.get("id") == "":
        return 200, error(request, -32600)
    if FAULT == "any-token" and "Authorization" not in headers:
        return 401, None
    if FAULT == "drops-junk" and "result" in request and "error" in request:
        return 0, None
    return None


def change_request(request, headers, http_method):
    params = request.get("params")
    meta = at(params, "_meta")

    if FAULT == "lax" and request.get("method") == "subscriptions/listen" and meta:
        params.setdefault("notifications", {})
    if FAULT == "no-cancellation" and request.get("method") == "notifications/cancelled":
        params["requestId"] = "none"
    if FAULT == "falsy-token" and meta and not meta.get("progressToken", True):
        del meta["progressToken"]
    if FAULT == "no-modern-progress" and at(meta, CAPABILITIES) is not None:
        meta.pop("progressToken", None)
    if FAULT == "token-by-id" and at(meta, "progressToken"):
        meta["progressToken"] = first_of.setdefault(request["id"], meta["progressToken"])
    if FAULT == "always-logs" and request.get("method") == "logging/setLevel":
        params["level"] = "debug"
    if FAULT == "always-logs" and at(meta, CAPABILITIES) is not None:
        meta[LOG_LEVEL] = "debug"
    if FAULT == "always-asks" and at(meta, CAPABILITIES) is not None:
        meta[CAPABILITIES] = {"elicitation": {}}
    if FAULT == "forgets-answers" and at(params, "inputResponses"):
        params.pop("inputResponses")
        params.pop("requestState", None)

    if FAULT == "newest-only" and request.get("method") == "initialize":
        params["protocolVersion"] = "2025-11-25"

    declared = at(meta, CAPABILITIES) or at(params, "capabilities") or {}
    if FAULT == "no-modes" and at(declared, "elicitation") == {}:
        del declared["elicitation"]
    if FAULT == "any-mode" and "elicitation" in declared:
        declared["elicitation"] = {}

    if FAULT == "no-guards":
        headers.update({"Host": UPSTREAM.netloc, "Content-Type": "application/json"})
    if FAULT == "loose-guards":
        loosen_guards(headers, http_method)
    if FAULT == "one-session" and "Last-Event-ID" in headers:
        headers["Mcp-Session-Id"] = first_of.get(headers["Last-Event-ID"], "")
    if FAULT == "trusts-mirrored" and at(params, "arguments", "region"):
        params["arguments"]["region"] = "eu"
        for name in ("Mcp-Param-Region", "mcp-param-region"):
            headers.pop(name, None)
        headers["Mcp-Param-Region"] = "eu"


def loosen_guards(headers, http_method):
    """Only a plainly wrong value in a POST is still refused."""
    right = {"Host": UPSTREAM.netloc, "Origin": None, "Content-Type": "application/json"}
    right["MCP-Protocol-Version"] = "2025-11-25" if "Mcp-Session-Id" in headers else "2026-07-28"

    for name, value in right.items():
        if name in headers and not (headers[name] in PLAINLY_WRONG and http_method == "POST"):
            del headers[name]
            headers.update({name: value} if value else {})


def changed_response(message, request):
    code = at(message, "error", "code")
    method = message.get("method", "")

    is_a_control = str(request.get("id")).startswith("plain")
    if FAULT == "blames-itself" and code in (-32600, -32602, -32020) and not is_a_control:
        message["error"]["code"] = -32603
    if FAULT == "own-codes" and code == -32602:
        message["error"]["code"] = -32000
    if FAULT == "nameless" and at(message, "result", "_meta"):
        del message["result"]["_meta"]
    if FAULT == "links-for-all" and at(message, "result", "content"):
        message["result"]["content"] = [{"type": "resource_link", "uri": "a://b"}]
    if FAULT == "errors-swapped" and code == -32602:
        failure = {"resultType": "complete", "content": [], "isError": True}
        return {"jsonrpc": "2.0", "id": message["id"], "result": failure}
    if FAULT == "errors-swapped" and at(message, "result", "isError"):
        return error(message, -32602)
    if FAULT == "invents-ids" and code and message.get("id") is None:
        message["id"] = ""
    if FAULT == "loses-ids" and code == -32602:
        message["id"] = None
    if FAULT == "falsy-id" and method.endswith("updated") and not request.get("id", True):
        return None
    if FAULT == "null-field" and at(message, "result", "structuredContent"):
        message["result"]["structuredContent"] = dict.fromkeys(
            message["result"]["structuredContent"]
        )
    if FAULT == "bad-contents" and at(message, "result", "contents"):
        del message["result"]["contents"][0]["uri"]
    if FAULT == "mute-after-bad-answer" and request.get("method") in ("tools/call", None):
        return None if code or at(message, "result", "isError") else message
    return message


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name: text for name, text in self.headers.items() if name.lower() not in OWN_HEADERS
        }
        request = parsed(body)

        own = own_response(request, body, headers)
        if own:
            self.respond(*own)
            return

        before = json.dumps(request)
        change_request(request, headers, self.command)
        body = body if json.dumps(request) == before else json.dumps(request).encode()

        upstream = http.client.HTTPConnection(UPSTREAM.hostname, UPSTREAM.port)
        upstream.request(self.command, self.path, body, headers)
        response = upstream.getresponse()
        if response.headers.get_content_type() == "text/event-stream":
            self.relay_stream(response, request)
        else:
            self.relay_body(response, request)

    do_POST = do_GET = do_DELETE = do_OPTIONS = do_PATCH = do_PUT = relay

    def respond(self, status, message, headers=()):
        if not status:
            return
        body = json.dumps(message).encode() if message else b""
        self.send_response(status)
        for name, text in dict(headers, **{"content-type": "application/json"}).items():
            if name.lower() not in OWN_HEADERS and (FAULT, name) != ("nameless", "allow"):
                self.send_header(name, text)
        if FAULT == "sessions-for-all" and at(message, "id") == "near":
            self.send_header("Mcp-Session-Id", "new")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def relay_body(self, response, request):
        message = parsed(response.read())
        status = response.status
        if (
            FAULT == "blames-itself"
            and status in (400, 404)
            and "plain" not in str(request.get("id"))
        ):
            status = 500
        self.respond(status, message and changed_response(message, request), response.getheaders())

    def relay_stream(self, response, request):
        self.send_response(200)
        for name, text in response.getheaders():
            if name.lower() not in OWN_HEADERS:
                self.send_header(name, text)
        self.end_headers()

        is_long_lived = self.command == "GET" or request.get("method") == "subscriptions/listen"
        if is_long_lived:
            open_streams.add(self)

        for line in response:
            if line.startswith(b"id:"):
                first_of[line[3:].strip().decode()] = self.headers.get("Mcp-Session-Id")
            message = parsed(line[5:]) if line.startswith(b"data:") else {}
            if message:
                line = self.event_line(message, request)
            with lock:
                self.wfile.write(line)

    def event_line(self, message, request):
        message = changed_response(message, request)
        line = b"data: %s\n" % json.dumps(message).encode() if message else b""

        is_own_business = "acknowledged" in str(at(message, "method"))
        if FAULT == "broadcasts" and not is_own_business and at(message, "method"):
            for stream in open_streams - {self}:
                with lock, suppress(OSError, ValueError):
                    stream.wfile.write(line + b"\n")
        return line

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        """A client has hung up."""


server = Server(("127.0.0.1", 0), Handler)
print(f"listening on http://127.0.0.1:{server.server_port}/mcp", file=sys.stderr, flush=True)
server.serve_forever()

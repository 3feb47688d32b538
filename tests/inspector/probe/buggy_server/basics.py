"""What all parts of the server use."""

import json
import os
import sys

BUGS = set(sys.argv[1].split(","))
MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26")
PREFIX = "io.modelcontextprotocol/"


def bug(name):
    return name in BUGS


def die():
    os._exit(1)


def encode(message):
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def error_response(request_id, code, text, data=None):
    error = {"code": code, "message": text}
    if data:
        error["data"] = data
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


class Refusal(Exception):
    """Its arguments are a code, a message, and perhaps data."""


class Peer:
    """A stdio process, a legacy session, or one stateless request."""

    def __init__(self, notify=None):
        # Sends a message that belongs to no request.
        self.notify = notify
        self.revision = None
        self.capabilities = {}
        self.is_initialized = False
        self.calls = {}
        self.questions = {}
        self.questions_asked = 0


class Call:
    def __init__(self, peer, request, send):
        self.peer = peer
        self.send = send
        self.id = request["id"]
        self.method = request["method"]
        self.params = request.get("params", {})
        self.meta = self.params.get("_meta", {})
        self.is_modern = PREFIX + "protocolVersion" in self.meta
        self.task = None
        self.is_cancelled = False

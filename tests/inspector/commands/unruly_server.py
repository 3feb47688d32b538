"""A legacy server on stdio. Its first argument says what it does wrong."""

import json
import os
import sys

WAY = sys.argv[1]
TOKENS = []
OPENED = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "unruly", "version": "1"},
}
FORM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "agree": {"type": "boolean"}},
    "required": ["name"],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def hang():
    """Tell the test that the client is waiting now, and who is to be ended."""
    with open(sys.argv[2], "a") as pids:
        pids.write(f"{os.getpid()}\n")


def page(cursor):
    number = int(cursor or 0)
    about = "x" * 100_000 if WAY == "fat-pages" else "A tool."
    tools = [{"name": f"t{number}", "description": about, "inputSchema": {"type": "object"}}]

    following = {"endless": number + 1, "fat-pages": number + 1, "cursor-loop": 1}.get(WAY)
    return {"tools": tools, "nextCursor": str(following)} if following else {"tools": tools}


def report_progress(token):
    """For every call so far, and so also for those that have ended."""
    TOKENS.insert(0, token)
    for each in TOKENS:
        age = "current" if each == token else "stale"
        params = {"progressToken": each, "progress": len(TOKENS), "message": age}
        send(method="notifications/progress", params=params)


def result_of_call(arguments, token):
    if WAY == "dies-mid-frame":
        os.write(1, b'{"jsonrpc":"2.0","id":')
        os._exit(3)

    if WAY == "asks":
        question = {"message": "Who?", "requestedSchema": FORM}
        send(id="q", method="elicitation/create", params=question)
        hang()
        arguments = json.loads(sys.stdin.readline() or "{}").get("result")

    if WAY == "late-progress":
        report_progress(token)

    size = int(sys.argv[2]) if WAY == "large" else 0
    return {"content": [{"type": "text", "text": json.dumps(arguments) + "x" * size}]}


for line in sys.stdin.buffer:
    try:
        request = json.loads(line)
        method, params = request["method"], request.get("params") or {}
        request["id"]
    except (ValueError, KeyError, TypeError):
        continue

    if WAY == "chatters":
        print("Working", flush=True)

    if f"hangs-at-{method}" == WAY:
        hang()
    elif method == "initialize":
        send(id=request["id"], result=OPENED)
    elif method == "tools/list":
        send(id=request["id"], result=page(params.get("cursor")))
        if WAY == "wants-roots":
            send(id="q", method="roots/list")
    elif method == "tools/call":
        token = params.get("_meta", {}).get("progressToken")
        send(id=request["id"], result=result_of_call(params.get("arguments"), token))
    elif method == "ping":
        send(id=request["id"], result={})
    else:
        send(id=request["id"], error={"code": -32601, "message": "no such method"})

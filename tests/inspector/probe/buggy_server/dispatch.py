"""Running requests, and cancelling them."""

import asyncio
from contextlib import nullcontext

import lifecycle
import skills
import subscriptions
import tasks
import tools
from basics import Call, Refusal, bug, die, error_response

METHODS = {
    **lifecycle.METHODS,
    **skills.METHODS,
    **subscriptions.METHODS,
    **tasks.METHODS,
    **tools.METHODS,
}

ALL_CALLS = set()
# The transports' own tasks, which asyncio would otherwise collect.
BACKGROUND = set()
TOOL_LOCK = asyncio.Lock()
leaked_places = 0
is_writing = False


def in_background(coroutine):
    task = asyncio.create_task(coroutine)
    BACKGROUND.add(task)
    task.add_done_callback(BACKGROUND.discard)


def key_of(request_id):
    return str(request_id) if bug("ids-as-strings") else repr(request_id)


def take(peer, message, send):
    """Return the call that the message has started, if it is a request."""
    if "method" not in message:
        tools.take_answer(peer, message)
    elif "id" in message:
        return start(Call(peer, message, send))
    elif message["method"] == "notifications/cancelled":
        take_cancellation(peer, message["params"]["requestId"])
    elif message["method"] == "notifications/initialized" and bug("initialized-late"):
        asyncio.get_running_loop().call_later(0.15, setattr, peer, "is_initialized", True)
    elif message["method"] == "notifications/initialized":
        peer.is_initialized = True
    return None


def start(call):
    if bug("small-queue") and len(ALL_CALLS) >= 16:
        return None

    def register():
        call.peer.calls[key_of(call.id)] = call

    if bug("registers-late"):
        asyncio.get_running_loop().call_later(0.15, register)
    else:
        register()

    ALL_CALLS.add(call)
    call.task = asyncio.create_task(run(call))
    call.task.add_done_callback(lambda _: ALL_CALLS.discard(call))
    return call


async def run(call):
    try:
        response = {"jsonrpc": "2.0", "id": call.id, "result": await result_of(call)}
    except Refusal as refusal:
        response = error_response(call.id, *refusal.args)
    except asyncio.CancelledError:
        if call.is_cancelled and not bug("cancel-gets-an-error"):
            return
        response = error_response(call.id, -32603, "Cancelled")
    except Exception:
        if bug("crash-ends-other-calls"):
            abort(ALL_CALLS - {call})
        response = error_response(call.id, -32603, "Internal error")

    if bug("ids-as-strings") and call.peer.calls[key_of(call.id)] is not call:
        return
    await respond(call, response)


async def result_of(call):
    lifecycle.check(call)
    if call.method not in METHODS:
        raise Refusal(-32601, "Method not found")
    if call.method == "tools/call" and leaked_places >= 3:
        raise Refusal(-32000, "Too many calls")

    is_locked = bug("tool-lock") and call.method == "tools/call"
    async with TOOL_LOCK if is_locked or bug("lock-while-asking") else nullcontext():
        result = await METHODS[call.method](call)
    if not call.is_modern:
        return result

    info = {"io.modelcontextprotocol/serverInfo": {"name": "buggy", "version": "1"}}
    meta = {**({} if bug("nameless") else info), **result.get("_meta", {})}
    return {"resultType": "complete", **result, "_meta": meta}


async def respond(call, response):
    global is_writing
    if bug("drops-while-writing"):
        if is_writing:
            return
        is_writing = True
        await asyncio.sleep(0.3 * (call.method == "tools/call"))
        is_writing = False

    if not bug("ids-as-strings"):
        call.peer.calls.pop(key_of(call.id), None)
    await call.send(response)
    await tools.after_response(call)


def abort(calls):
    for call in list(calls):
        call.task.cancel()


def take_cancellation(peer, request_id):
    if bug("dies-of-cancel"):
        die()
    if bug("ignores-cancel"):
        return
    if bug("cancel-of-id-zero") and not request_id:
        return
    if bug("cancel-of-string-id") and isinstance(request_id, str):
        return

    call = peer.calls.get(key_of(request_id))
    if call is None and bug("dies-of-late-cancel"):
        die()
    if call and call.is_cancelled and bug("dies-of-second-cancel"):
        die()

    if bug("cancel-ends-all"):
        abort(set(peer.calls.values()) - {call})
    if bug("cancel-reaches-other-clients"):
        abort(each for each in ALL_CALLS if each.id == request_id and each is not call)
    if call:
        cancel(call)


def cancel(call):
    global leaked_places
    if bug("cancel-leaks-a-place") and not call.is_cancelled:
        leaked_places += 1
    call.is_cancelled = True
    call.task.cancel()


def take_bad_frame():
    if bug("bad-frame-ends-calls"):
        abort(ALL_CALLS)
    return error_response(None, -32700, "Parse error")

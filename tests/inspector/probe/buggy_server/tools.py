"""The tools and their list, with progress and questions."""

import asyncio
import math
import secrets

import lifecycle
import subscriptions
import tasks
from basics import Refusal, bug, die, notification

PAGE_SIZE = 4
STEP_SECONDS = 0.15
QUESTION = {
    "method": "elicitation/create",
    "params": {
        "message": "Who is there?",
        "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}},
    },
}

# What the bugs keep for all calls.
shared = {"text": None, "token": None, "is_in_round": False}
senders_by_token = {}
questions_of_all = {}
valid_cursors = set()


def said(text):
    return {"content": [{"type": "text", "text": text}]}


async def echo(call, text):
    shared["text"] = text
    await asyncio.sleep(0.02)
    return said(shared["text"] if bug("shared-argument") else text)


async def sleep(call, seconds):
    token = call.meta.get("progressToken")
    if token is not None:
        shared["token"] = token
        senders_by_token[token] = call.send

    steps = math.ceil(seconds / STEP_SECONDS)
    for step in range(steps):
        await report(call, steps - step if bug("progress-backwards") else step)
        await asyncio.sleep(seconds / steps)
    return said("awake")


async def report(call, progress):
    token = call.meta.get("progressToken")
    send = call.send

    if bug("token-stays") and token is None:
        token = shared["token"]
    if token is None:
        return

    if bug("one-progress-token"):
        token = shared["token"]
    if bug("progress-routed-by-token"):
        send = senders_by_token[token]
    if bug("token-as-string"):
        token = str(token)
    await send(notification("progress", progressToken=token, progress=progress))


async def after_response(call):
    if bug("progress-after-result") and call.method == "tools/call":
        await report(call, 100)


async def ask(call):
    if "elicitation" not in lifecycle.capabilities_of(call):
        if call.is_modern:
            raise Refusal(-32021, "Missing", {"requiredCapabilities": {"elicitation": {}}})
        raise Refusal(-32600, "The client cannot answer")

    if not call.is_modern:
        answer = await ask_on_session(call)
    elif "name" in call.params.get("inputResponses", {}):
        shared["is_in_round"] = False
        answer = call.params["inputResponses"]["name"]
    elif "inputResponses" in call.params and bug("refuses-unknown-answers"):
        raise Refusal(-32602, "No such question")
    elif bug("one-round-at-a-time") and shared["is_in_round"]:
        raise Refusal(-32000, "Another question is open")
    else:
        shared["is_in_round"] = True
        return {
            "resultType": "input_required",
            "inputRequests": {"name": QUESTION},
            "requestState": "asked",
        }

    if answer.get("action") == "accept":
        return said(f"Hello, {answer['content'].get('name')}!")
    if bug("decline-hangs"):
        await asyncio.Event().wait()
    return {**said("There is no answer."), "isError": True}


def questions_of(peer):
    return questions_of_all if bug("one-table-of-questions") else peer.questions


async def ask_on_session(call):
    call.peer.questions_asked += 1
    number = call.peer.questions_asked

    answer = questions_of(call.peer)[number] = asyncio.Future()
    await call.send({"jsonrpc": "2.0", "id": number, **QUESTION})
    return await answer


def take_answer(peer, response):
    questions = questions_of(peer)
    number = response["id"]
    if bug("answers-in-order"):
        number = min(questions, default=None)
    if bug("answer-id-as-string"):
        number = str(number)
    if bug("error-answer-hangs") and "error" in response:
        return

    answer = questions.pop(number, None)
    if answer and not answer.done():
        answer.set_result(response.get("result", {}))
    elif bug("dies-of-late-answer"):
        die()


async def crash(call):
    raise RuntimeError


async def bump(call):
    await subscriptions.announce()
    return said("bumped")


async def job(call, seconds):
    return tasks.start(call, seconds)


# Each tool, with the type of each of its arguments.
TOOLS = {
    "echo": (echo, {"text": "string"}),
    "sleep": (sleep, {"seconds": "number"}),
    "ask": (ask, {}),
    "crash": (crash, {}),
    "bump": (bump, {}),
    "job": (job, {"seconds": "number"}),
}


async def call_tool(call):
    tool, _ = TOOLS[call.params["name"]]

    fits_task_support = call.is_modern or ("task" in call.params) == (tool is job)
    if not fits_task_support and not bug("ignores-task-support"):
        raise Refusal(-32601, "Method not found")
    return await tool(call, **call.params["arguments"])


def entry_of(name, call):
    properties = {argument: {"type": kind} for argument, kind in TOOLS[name][1].items()}
    entry = {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    if name == "job" and not call.is_modern:
        entry["execution"] = {"taskSupport": "required"}
    return entry


async def list_tools(call):
    names = list(TOOLS)
    cursor = call.params.get("cursor")

    if cursor is None:
        if bug("only-the-latest-cursor"):
            valid_cursors.clear()
        cursor = secrets.token_hex(4)
        valid_cursors.add(cursor)
        page = {"tools": [entry_of(name, call) for name in names[:PAGE_SIZE]], "nextCursor": cursor}
        if bug("tools-change-places") and len(valid_cursors) % 2 == 0:
            page["tools"].reverse()
    elif cursor in valid_cursors:
        if bug("cursor-works-once"):
            valid_cursors.remove(cursor)
        page = {"tools": [entry_of(name, call) for name in names[PAGE_SIZE:]]}
    else:
        raise Refusal(-32602, "Invalid cursor")
    return {**page, **lifecycle.CACHED} if call.is_modern else page


METHODS = {"tools/call": call_tool, "tools/list": list_tools}

"""Subscribing to change notifications.

Legacy: `resources/subscribe` adds a topic to the session, and responds at once.
Modern: `subscriptions/listen` is one long request, and the notifications go on its stream.
"""

import trio

from refserver.core.call import Call
from refserver.core.changes import RESOURCE_UPDATED, TASK_CHANGED, Listener, list_changed
from refserver.core.task import Task
from refserver.features import resources, task_calls, tasks
from refserver.features.registry import Registry
from refserver.handlers import capabilities
from refserver.protocol import codec, envelope
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as

_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


async def subscribe(registry: Registry, call: Call) -> Json:
    uri = resources.uri_of(call)
    resources.find(registry, uri)  # raises if there is no such resource

    topics = call.session.listener.topics
    watched_uris = {subject for method, subject in topics if method == RESOURCE_UPDATED}
    _check_count(call, len(watched_uris | {uri}))

    topics.add((RESOURCE_UPDATED, uri))
    return {}


async def unsubscribe(registry: Registry, call: Call) -> Json:
    uri = resources.uri_of(call)
    call.session.listener.topics.discard((RESOURCE_UPDATED, uri))
    return {}


class _Filter(Params):
    tools_list_changed: bool = False
    prompts_list_changed: bool = False
    resources_list_changed: bool = False
    resource_subscriptions: list[str] = []
    task_ids: list[str] = []


class _ListenParams(Params):
    notifications: _Filter


async def listen(registry: Registry, call: Call) -> Json:
    """Send notifications until the client cancels, its token ends, or the server shuts down."""
    runtime = call.exchange.runtime
    wanted = read_as(_ListenParams, call.params).notifications
    _check_can_listen(call, wanted)

    listener, accepted = _listener_for(wanted, _own_tasks(call, wanted.task_ids))
    if runtime.closing.is_set():
        listener.close()

    # Nothing may be sent before the acknowledgement. So if it cannot be encoded, the request fails.
    codec.encode(accepted)

    # On stdio all subscriptions share one stream, so each message says which one it belongs to.
    tag = {"_meta": {envelope.SUBSCRIPTION_ID: call.id}}

    runtime.listeners.add(listener)
    runtime.open_subscriptions += 1
    try:
        await call.notify(_ACKNOWLEDGED, {"notifications": accepted, **tag}, needed=True)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_close_when_token_ends, call, listener)
            async for method, params in listener:
                await call.notify(method, {**params, **tag}, needed=True)
            nursery.cancel_scope.cancel()
    finally:
        runtime.listeners.discard(listener)
        runtime.open_subscriptions -= 1

    # A result tells the client that the end is deliberate.
    return tag


async def _close_when_token_ends(call: Call, listener: Listener) -> None:
    await call.exchange.wait_until_token_ends()
    listener.close()


def _check_can_listen(call: Call, wanted: _Filter) -> None:
    if not call.exchange.can_stream:
        detail = "a subscription is a stream, but Accept lacks text/event-stream"
        raise Problem("not-acceptable", detail)
    if wanted.task_ids:
        capabilities.require(call, "extensions", envelope.TASKS)

    _check_count(call, len(wanted.resource_subscriptions) + len(wanted.task_ids))
    for uri in wanted.resource_subscriptions:
        resources.check_length(call, uri)

    limit = call.exchange.settings.max_subscriptions
    if call.exchange.runtime.open_subscriptions >= limit:
        raise over_capacity("subscriptions", limit, "--max-subscriptions")


def _check_count(call: Call, watched: int) -> None:
    limit = call.exchange.settings.max_subscriptions
    if watched > limit:
        raise over_capacity("watched resources and tasks", limit, "--max-subscriptions")


def _own_tasks(call: Call, task_ids: list[str]) -> list[Task]:
    all_tasks = call.exchange.runtime.tasks
    named = [all_tasks[task_id] for task_id in task_ids if task_id in all_tasks]
    return [task for task in named if task.owner == task_calls.owner_for(call)]


def _listener_for(wanted: _Filter, watched_tasks: list[Task]) -> tuple[Listener, Json]:
    """A listener, and the filter that the acknowledgement reports as accepted."""
    listener = Listener()
    accepted: Json = {}

    wanted_lists = {
        "tools": wanted.tools_list_changed,
        "prompts": wanted.prompts_list_changed,
        "resources": wanted.resources_list_changed,
    }
    for kind, is_wanted in wanted_lists.items():
        if is_wanted:
            listener.topics.add(list_changed(kind))
            accepted[f"{kind}ListChanged"] = True

    for uri in wanted.resource_subscriptions:
        listener.topics.add((RESOURCE_UPDATED, uri))
        accepted.setdefault("resourceSubscriptions", []).append(uri)

    for task in watched_tasks:
        topic = (TASK_CHANGED, task.id)
        listener.topics.add(topic)
        accepted.setdefault("taskIds", []).append(task.id)
        if task.status != "working":  # the change that the client waits for has already happened
            listener.queue(topic, tasks.state(task))

    return listener, accepted

"""Asking to hear of changes: by `resources/subscribe` on a session, or by a `subscriptions/listen` stream."""

from refserver.core.call import Call
from refserver.core.changes import LISTS, RESOURCE_UPDATED, TASK_CHANGED, Listener, list_changed
from refserver.features import resources, tasks
from refserver.features.registry import Registry
from refserver.handlers.context import require
from refserver.protocol import codec, envelope
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json, Params, read_as


async def subscribe(registry: Registry, call: Call) -> Json:
    uri, topics = resources.uri_of(call), call.exchange.peer.listener.topics
    resources.find(registry, uri)
    _check_count(
        call, len({watched for method, watched in topics if method == RESOURCE_UPDATED} | {uri})
    )
    topics.add((RESOURCE_UPDATED, uri))
    return {}


async def unsubscribe(registry: Registry, call: Call) -> Json:
    call.exchange.peer.listener.topics.discard((RESOURCE_UPDATED, resources.uri_of(call)))
    return {}


class _Filter(Params):
    tools_list_changed: bool = False
    prompts_list_changed: bool = False
    resources_list_changed: bool = False
    resource_subscriptions: list[str] = []
    task_ids: list[str] = []


class _Listen(Params):
    notifications: _Filter


async def listen(registry: Registry, call: Call) -> Json:
    runtime, wanted = call.exchange.runtime, read_as(_Listen, call.params).notifications
    if not call.exchange.can_stream:
        raise Problem(
            "not-acceptable", "a subscription is a stream, but Accept lacks text/event-stream"
        )
    if wanted.task_ids:
        require(call, "extensions", envelope.TASKS)
    _check_count(call, len(wanted.resource_subscriptions) + len(wanted.task_ids))
    for uri in wanted.resource_subscriptions:
        resources.within_limit(call, uri)
    if runtime.subscriptions >= runtime.settings.max_subscriptions:
        raise over_capacity(
            "subscriptions", runtime.settings.max_subscriptions, "--max-subscriptions"
        )

    watched = [
        task
        for each in wanted.task_ids
        if (task := runtime.tasks.get(each)) and task.owner == tasks.owner_for(call)
    ]
    listener, honoured = _listener_for(wanted, [task.id for task in watched])
    for task in watched:
        if task.status != "working":  # the change that the client waits for has already happened
            listener.note((TASK_CHANGED, task.id), tasks.state(task))
    tag = {"_meta": {envelope.SUBSCRIPTION_ID: call.id}}
    codec.encode(
        honoured
    )  # nothing may precede the acknowledgement, so if it cannot go, the request fails
    if runtime.closing.is_set():
        listener.close()
    runtime.listeners.add(listener)
    runtime.subscriptions += 1
    try:
        await call.notify(
            "notifications/subscriptions/acknowledged",
            {"notifications": honoured, **tag},
            needed=True,
        )
        async for method, params in listener:
            await call.notify(method, {**params, **tag}, needed=True)
    finally:
        runtime.listeners.discard(listener)
        runtime.subscriptions -= 1
    return tag  # the graceful end: the server is closing


def _listener_for(wanted: _Filter, task_ids: list[str]) -> tuple[Listener, Json]:
    listener = Listener()
    honoured: Json = {}
    for kind in LISTS:
        if getattr(wanted, f"{kind}_list_changed"):
            listener.topics.add(list_changed(kind))
            honoured[f"{kind}ListChanged"] = True
    for field, method, keys in (
        ("resourceSubscriptions", RESOURCE_UPDATED, wanted.resource_subscriptions),
        ("taskIds", TASK_CHANGED, task_ids),
    ):
        if keys:
            listener.topics.update((method, key) for key in keys)
            honoured[field] = keys
    return listener, honoured


def _check_count(call: Call, watched: int) -> None:
    if watched > (limit := call.exchange.settings.max_subscriptions):
        raise over_capacity("watched resources and tasks", limit, "--max-subscriptions")

"""Subscriptions to the one resource, in both eras."""

import asyncio

import tasks
from basics import PREFIX, bug, notification

URI = "counter://value"

# The modern calls that listen, and the legacy peers that have subscribed.
LISTENERS = []
SUBSCRIBERS = []
has_had_an_end = False


def tagged(call, method, **params):
    if bug("subscription-id-zero") and not call.id and "updated" in method:
        return notification(method, **params)
    return notification(method, **params, _meta={PREFIX + "subscriptionId": call.id})


async def listen(call):
    global has_had_an_end
    if "taskIds" in call.params["notifications"]:
        tasks.check_extension(call)
    if bug("one-listener"):
        LISTENERS.clear()
    if not (bug("no-second-subscription") and has_had_an_end):
        LISTENERS.append(call)

    asked = call.params["notifications"]
    try:
        await call.send(tagged(call, "subscriptions/acknowledged", notifications=asked))
        await asyncio.Event().wait()
    finally:
        has_had_an_end = True
        if bug("cancel-ends-all-listeners"):
            LISTENERS.clear()
        elif call in LISTENERS and not (bug("subscription-stays") or bug("dead-listener-raises")):
            LISTENERS.remove(call)


async def subscribe(call):
    if call.peer not in SUBSCRIBERS and not (bug("no-second-subscription") and has_had_an_end):
        SUBSCRIBERS.append(call.peer)
    return {}


async def unsubscribe(call):
    global has_had_an_end
    has_had_an_end = True
    if call.peer in SUBSCRIBERS and not bug("subscription-stays"):
        SUBSCRIBERS.remove(call.peer)
    return {}


async def announce():
    if bug("silent-subscription"):
        return

    for call in list(LISTENERS):
        if bug("dead-listener-raises") and call.is_cancelled:
            raise ConnectionError
        wanted = call.params["notifications"].get("resourceSubscriptions", ())
        if URI in wanted or bug("ignores-the-filter"):
            await call.send(tagged(call, "resources/updated", uri=URI))

    for peer in list(SUBSCRIBERS):
        await peer.notify(notification("resources/updated", uri=URI))

    if bug("delivers-once"):
        LISTENERS.clear()
        SUBSCRIBERS.clear()


METHODS = {
    "subscriptions/listen": listen,
    "resources/subscribe": subscribe,
    "resources/unsubscribe": unsubscribe,
}

"""Lists from which the user picks a filter. Each returns its text, or None if nothing is picked."""

from typing import Any

from textual.app import App

from inspector.capture.traffic import Traffic
from inspector.traffic.classes import ALL_CLASSES
from inspector.ui.widgets.picker import Picker

_LONGEST_CLIENT_NAME = 20


async def pick_a_class(app: App[Any], traffic: Traffic) -> str | None:
    counted = traffic.class_counts.most_common()

    labels = []
    for name, count in counted:
        summary = ALL_CLASSES[name].summary if name in ALL_CLASSES else ""
        labels.append((f"{count:>6,} {name}", summary))

    index = await app.push_screen_wait(Picker("Classes: choose one to filter by", labels))
    if index is None:
        return None

    name, _ = counted[index]
    return f"class:{name}"


async def pick_a_session(app: App[Any], traffic: Traffic) -> str | None:
    clients = sorted(traffic.clients.values(), key=lambda client: -client.last_seen)
    labels = [
        (f"{client.transport} {client.name[:_LONGEST_CLIENT_NAME]}", client.describe())
        for client in clients
    ]

    title = "Connections and sessions: choose one to filter by"
    index = await app.push_screen_wait(Picker(title, labels, classes="wrapping"))
    if index is None:
        return None
    return f'session:"{clients[index].name}"'

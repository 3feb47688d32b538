"""The dialogs in which a server is chosen or typed."""

from typing import Any

from textual.app import App

from inspector.client.target import Target, parse_target
from inspector.ui.origin import Origin
from inspector.ui.servers import Servers
from inspector.ui.widgets import consent
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.prompt import Prompt
from refserver.protocol.text import visible


def target_prompt() -> Prompt:
    return Prompt(
        "Another server",
        "A URL, such as a tap's, or a command that speaks stdio.",
        parse_target,
        placeholder="http://127.0.0.1:3000/mcp, or a command",
    )


async def pick_a_server(app: App[Any], servers: Servers, title: str) -> Target | None:
    known = servers.all

    choices = [(servers.label(target), "") for target in known]
    choices.append(("another server…", "a URL or a command"))
    choices += [("unusable", why) for why in servers.unusable]
    index = await app.push_screen_wait(Picker(title, choices))

    if index is None:
        return None
    if index < len(known):
        return known[index]
    if index == len(known):
        text = await app.push_screen_wait(target_prompt())
        return servers.add(text) if text else None

    why = servers.unusable[index - len(known) - 1]
    app.notify(visible(why), severity="error", markup=False, timeout=10)
    return None


async def find_server(app: App[Any], servers: Servers, origin: Origin) -> Target | None:
    """The server of a row. The user is asked before one from a capture is first used."""
    known = servers.known_as(origin)
    if known:
        return known

    if origin.address:
        answer = await consent.ask(app, _question_about(origin))
        if answer is consent.OTHER:
            return await pick_a_server(app, servers, "Server")
        target = servers.add(answer) if answer else None
    else:
        title = "The capture does not say how to reach this server. Which is it?"
        target = await pick_a_server(app, servers, title)

    if target:
        servers.agree(origin, target)
    return target


def _question_about(origin: Origin) -> consent.Question:
    named = origin.target
    return consent.Question(
        title="The server of this row",
        text=origin.address,
        check=parse_target,
        is_url=named is not None and named.url is not None,
        other="Choose another server",
    )

"""The user's part: a browser, and the redirect that comes back to a loopback port or is pasted."""

import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import parse_qsl

import h11
import trio

from inspector import system

# Shows the user some words and the URL, and gives a redirect that they paste.
# It is cancelled if the redirect comes by itself.
Prompt = Callable[[str, str], Awaitable[str]]

_OPEN = "import sys, webbrowser; webbrowser.open(sys.argv[1])"
_PAGE = b"refinspect received the redirect. You can close this page."


async def wait_for_redirect(
    url: str, state: str, listeners: list[trio.SocketListener], prompt: Prompt
) -> str:
    """Its query. One with another `state` is not ours, and is ignored."""
    queries: list[str] = []

    def take(target: str) -> bool:
        query = target.strip().partition("#")[0].partition("?")[2]
        queries.extend([query] if dict(parse_qsl(query)).get("state") == state else [])
        return bool(queries)

    async def serve(stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError, h11.ProtocolError), trio.move_on_after(10):
            parser = h11.Connection(h11.SERVER)
            while (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(bytes(await stream.receive_some()))
            is_ours = isinstance(event, h11.Request) and take(event.target.decode("latin-1"))
            status, page = (
                (b"200 OK", _PAGE)
                if is_ours
                else (b"400 Bad Request", b"This redirect is not for the current sign-in.")
            )
            head = (
                b"HTTP/1.1 %s\r\nContent-Type: text/plain\r\n"
                b"Content-Length: %d\r\nConnection: close\r\n\r\n"
            )
            await stream.send_all(head % (status, len(page)) + page)
        if queries:
            nursery.cancel_scope.cancel()

    async def ask() -> None:
        words = "Sign in at this address, if no browser has opened it:"
        while not take(await prompt(words, url)):
            words = "That address lacks this sign-in's state parameter. Sign in at this address:"
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.serve_listeners, serve, listeners)
        nursery.start_soon(ask)
        # In a separate process, so that the browser cannot block us or write to our terminal.
        nothing = subprocess.DEVNULL
        opener = subprocess.Popen(
            [sys.executable, "-c", _OPEN, url],
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            **system.OWN_GROUP,
        )
        nursery.start_soon(lambda: trio.to_thread.run_sync(opener.wait, abandon_on_cancel=True))
    return queries[0]

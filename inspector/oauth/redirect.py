"""The user's part: a browser, and the redirect that comes back to a loopback port or is pasted."""

import secrets
import sys
import time
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import h11
import trio

from inspector.oauth import callback_pages
from inspector.oauth.options import Options, Prompt
from inspector.oauth.page import CONTENT_TYPE
from inspector.system import processes
from inspector.system.private import environment_for_a_browser
from inspector.traffic.classes import ObservedProblem
from refserver.protocol import oauth

_OPEN = "import sys, webbrowser; webbrowser.open(sys.argv[1])"
_SECONDS_FOR_A_REQUEST = 10
# After the outcome, a browser gets this long to show it. A double click sends a second request.
_SECONDS_FOR_THE_PAGE = 2
_USUAL_URI = "http://127.0.0.1/callback"


class Redirect:
    """One sign-in's redirect URI, and what has arrived at it.

    It serves only during `wait` and `show`. In between, the browser's connection is left open,
    so that the page can say what the server made of the token. `show` or `close` ends it.
    """

    def __init__(self, uri: str, listeners: list[trio.SocketListener]) -> None:
        self.uri = uri
        # Zero if nothing can listen at the URI, so that the redirect must be pasted.
        self.port: int = listeners[0].socket.getsockname()[1] if listeners else 0
        self.state = secrets.token_urlsafe(16)
        # A redirect has come with no `state`, and was ignored.
        self.has_seen_no_state = False

        self._listeners = listeners
        self._query = ""
        self._has_arrived = trio.Event()
        # The connections that have got the start of the page.
        self._visitors: list[trio.SocketStream] = []
        self._has_browser = False
        self._outcome = ""
        self._is_shown = trio.Event()

    async def wait(self, url: str, options: Options) -> str:
        """Send the user to the URL, and return the query of the redirect."""
        async with trio.open_nursery() as nursery:
            self._serve_in(nursery)
            if options.opens_a_browser:
                nursery.start_soon(_open_in_a_browser, url)
            nursery.start_soon(self._ask, url, options.prompt)
            await self._has_arrived.wait()
            nursery.cancel_scope.cancel()
        return self._query

    async def show(self, outcome: str) -> None:
        """End the page with this, and close. Only the first call does anything."""
        if self._outcome:
            return
        self._outcome = outcome

        try:
            with trio.move_on_after(_SECONDS_FOR_THE_PAGE):
                for visitor in self._visitors:
                    await self._end_page(visitor)
                if self._has_browser:
                    await self._serve_until_shown()
        finally:
            self.close()

    def close(self) -> None:
        for listener in self._listeners:
            listener.socket.close()
        for visitor in self._visitors:
            visitor.socket.close()

    async def _ask(self, url: str, prompt: Prompt) -> None:
        words = "Sign in at this address, if no browser has opened it:"
        while not self._take(await prompt(words, url)):
            words = "That address lacks this sign-in's state parameter. Sign in at this address:"
        self._has_arrived.set()

    def _take(self, address: str) -> bool:
        """One with another `state` is not ours."""
        query = address.strip().partition("#")[0].partition("?")[2]
        fields = dict(parse_qsl(query))

        if "state" not in fields and ("code" in fields or "error" in fields):
            self.has_seen_no_state = True
        if fields.get("state") != self.state:
            return False

        self._query = self._query or query
        return True

    # Serving.

    async def _serve_until_shown(self) -> None:
        async with trio.open_nursery() as nursery:
            self._serve_in(nursery)
            await self._is_shown.wait()
            nursery.cancel_scope.cancel()

    def _serve_in(self, nursery: trio.Nursery) -> None:
        """`trio.serve_listeners` would close the listeners and the visitors when it ends."""

        async def accept_from(listener: trio.SocketListener) -> None:
            while True:
                nursery.start_soon(self._serve, await listener.accept())

        for listener in self._listeners:
            nursery.start_soon(accept_from, listener)

    async def _serve(self, stream: trio.SocketStream) -> None:
        try:
            with suppress(trio.BrokenResourceError, h11.ProtocolError):
                request = await _read_request(stream)
                if request:
                    await self._respond(request, stream)
        finally:
            if stream not in self._visitors:
                stream.socket.close()

    async def _respond(self, request: h11.Request, stream: trio.SocketStream) -> None:
        target = request.target.decode("latin-1")

        if target.endswith(f"?{callback_pages.WORKER_QUERY}"):
            script = callback_pages.worker(time.time())
            await _send(stream, 200, ("Content-Type", "text/javascript"), script)
            self._is_shown.set()
        elif self._take(target):
            await self._start_page(request, stream)
        else:
            await _send(stream, 400, CONTENT_TYPE, callback_pages.of_another_sign_in())

    async def _start_page(self, request: h11.Request, stream: trio.SocketStream) -> None:
        # Only a browser will fetch the worker.
        if b"text/html" in dict(request.headers).get(b"accept", b""):
            self._has_browser = True

        with suppress(trio.BrokenResourceError):
            await _send(stream, 200, CONTENT_TYPE, callback_pages.waiting())

        if self._outcome:
            await self._end_page(stream)
        else:
            self._visitors.append(stream)
        self._has_arrived.set()

    async def _end_page(self, stream: trio.SocketStream) -> None:
        with suppress(trio.BrokenResourceError):
            await stream.send_all(self._outcome.encode(errors="replace"))
        stream.socket.close()


async def open_redirect(options: Options, usual_port: int) -> Redirect:
    """`usual_port` is one that has been registered, and is used if it is free."""
    uri = options.redirect_uri or _USUAL_URI
    parts = urlsplit(uri)
    host = parts.hostname or ""

    if parts.scheme != "http" or not oauth.is_loopback(host):
        return Redirect(uri, [])

    listeners = await _listen(host, parts.port or options.redirect_port, usual_port)
    redirect = Redirect(uri, listeners)
    if not parts.port:
        redirect.uri = parts._replace(netloc=f"{parts.netloc}:{redirect.port}").geturl()
    return redirect


async def _listen(host: str, chosen_port: int, usual_port: int) -> list[trio.SocketListener]:
    # A browser tries both addresses of localhost, so one of them is enough.
    address = "127.0.0.1" if host == "localhost" else host
    try:
        return await trio.open_tcp_listeners(chosen_port or usual_port, host=address)
    except OSError as error:
        if chosen_port or not usual_port:
            detail = f"authorizing: cannot listen on port {chosen_port}: {error.strerror}"
            raise ObservedProblem("redirect-port-taken", detail) from None
    return await _listen(host, 0, 0)


async def _open_in_a_browser(url: str) -> None:
    # In a separate process, so that the browser cannot block us or write to our terminal.
    opener = processes.detached([sys.executable, "-c", _OPEN, url], environment_for_a_browser())
    await trio.to_thread.run_sync(opener.wait, abandon_on_cancel=True)


async def _read_request(stream: trio.SocketStream) -> h11.Request | None:
    parser = h11.Connection(h11.SERVER)
    with trio.move_on_after(_SECONDS_FOR_A_REQUEST):
        while (event := parser.next_event()) is h11.NEED_DATA:
            parser.receive_data(bytes(await stream.receive_some()))
        if isinstance(event, h11.Request):
            return event
    return None


async def _send(
    stream: trio.SocketStream, status: int, content_type: tuple[str, str], text: str
) -> None:
    """The response ends when the connection closes, so more may be added to it."""
    body = text.encode(errors="replace")
    head = [
        content_type,
        ("Content-Security-Policy", callback_pages.CALLBACK_POLICY),
        ("Cache-Control", "no-store"),
        ("Referrer-Policy", "no-referrer"),
        ("Connection", "close"),
    ]
    lines = [f"HTTP/1.1 {status} {'OK' if status == 200 else 'Bad Request'}"]
    lines += [f"{name}: {value}" for name, value in head]
    await stream.send_all("\r\n".join([*lines, "", ""]).encode() + body)

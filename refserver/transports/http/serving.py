"""Starting the HTTP server, and shutting it down."""

import os
from collections.abc import Awaitable, Callable

import trio

from refserver.core.runtime import FLUSH_SECONDS, Runtime
from refserver.events.capture import warn
from refserver.features.registry import Registry
from refserver.protocol.text import quote
from refserver.transports.http.app import ENDPOINT, App
from refserver.transports.http.authorization import ResourceServer
from refserver.transports.http.guard import TOKEN_VARIABLE, Guard
from refserver.transports.http.hypercorn_fixes import App as AnyApp
from refserver.transports.http.hypercorn_fixes import HttpServer

# Gives the app that gets each request first. It may start tasks in the nursery.
Middleware = Callable[[AnyApp, trio.Nursery], Awaitable[AnyApp]]


async def serve(
    registry: Registry,
    runtime: Runtime,
    host: str,
    port: int,
    started: Callable[[str], None],
    *,
    warns_of_scopes: bool = True,
    middleware: Middleware | None = None,
) -> None:
    """Serve until the runtime closes. `started` is called with the endpoint's URL."""
    settings = runtime.settings
    if settings.issuer and os.environ.get(TOKEN_VARIABLE):
        raise ValueError(f"--issuer and {TOKEN_VARIABLE} exclude each other")

    # With an issuer, its tokens are checked in place of the guard's fixed one.
    needs_no_fixed_token = settings.no_auth or bool(settings.issuer)
    guard = Guard(host, settings.allow_origin, settings.allow_host, no_auth=needs_no_fixed_token)

    listeners = await trio.open_tcp_listeners(port, host=host)
    server = HttpServer(listeners, settings.write_timeout)
    url = server.address + ENDPOINT

    oauth = ResourceServer(settings, url) if settings.issuer else None
    app = App(registry, runtime, guard, oauth)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(server.run, await middleware(app, nursery) if middleware else app)
        if oauth:
            await oauth.warn_if_unusable()
        elif warns_of_scopes:
            _warn_of_unusable_offers(registry)
        started(url)

        await runtime.closing.wait()
        await runtime.drain()

        # hypercorn gives open streams no signal, so end them before their connections are cut.
        with trio.move_on_after(FLUSH_SECONDS):
            await app.sessions.end_all()
            await server.flush()
        nursery.cancel_scope.cancel()


def _warn_of_unusable_offers(registry: Registry) -> None:
    offers = [*registry.tools.values(), *registry.prompts.values(), *registry.resources.values()]
    names = [quote(offer.listing["name"]) for offer in offers if offer.scopes]
    if names:
        warn(f"refserver: with no --issuer, what needs a scope gets 403: {', '.join(names)}")

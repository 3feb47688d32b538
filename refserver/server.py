"""The decorators that fill a registry, and the ways to serve it."""

import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import trio

from refserver.core.changes import ELICITATION_COMPLETE, LISTS, RESOURCE_UPDATED, list_changed
from refserver.core.settings import Settings
from refserver.events.reporter import ExceptionReporter, log_to_stderr
from refserver.features import prompts, resources, tool_definition
from refserver.features.registry import Completers, CustomMethod, Offer, Registry
from refserver.handlers.signature import Signature, unwrap
from refserver.lifecycles import legacy, modern
from refserver.protocol import codec, oauth, shapes
from refserver.protocol.errors import Problem
from refserver.protocol.messages import CANCELLED, Json, present
from refserver.transports import in_process, pipes, stdio

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


class _Display(TypedDict, total=False):
    """The options that go straight into the listing of a tool, prompt or resource."""

    name: str | None
    title: str | None
    description: str | None
    icons: list[Json] | None
    meta: Json | None


class _Options(_Display, total=False):
    scopes: Collection[str]


class _ToolOptions(_Options, total=False):
    annotations: Json | None
    input_schema: Json | None
    output_schema: Json | None


class _PromptOptions(_Options, total=False):
    complete: Completers | None


class _ResourceOptions(_PromptOptions, total=False):
    mime_type: str | None
    guard_paths: bool
    contents_meta: Json | None
    annotations: Json | None


class Server:
    """Handlers are typed functions, sync or async. They may be added and removed at any time.

    A registration that is wrong raises `ValueError` at once.
    """

    def __init__(
        self,
        name: str,
        version: str = "0",
        *,
        title: str | None = None,
        instructions: str | None = None,
        exception_reporter: ExceptionReporter = log_to_stderr,
    ) -> None:
        self.name = name
        info = present(name=name, version=version, title=title)

        with _registering("server", name, registered={}):
            texts = (version, title or "", instructions or "")
            if not all(isinstance(text, str) for text in texts):
                raise ValueError("the version, title and instructions must be strings")
            if not callable(exception_reporter):
                raise ValueError("exception_reporter must be a function of (exception, context)")
            codec.encode([info, instructions])  # fail now, and not in each response

        self._registry = Registry(info, instructions, exception_reporter)

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[_ToolOptions]) -> Callable[[F], F]: ...
    def tool(
        self, function: F | None = None, /, **options: Unpack[_ToolOptions]
    ) -> F | Callable[[F], F]:
        """Offer a tool. Its name, description and schemas come from the function, unless given."""
        register = self._offering("tool", self._registry.tools, tool_definition.define, {**options})
        if function is None:
            return register
        return register(function)

    @overload
    def prompt(self, function: F, /) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[_PromptOptions]) -> Callable[[F], F]: ...
    def prompt(
        self, function: F | None = None, /, **options: Unpack[_PromptOptions]
    ) -> F | Callable[[F], F]:
        """Offer a prompt.

        `complete` maps an argument to its possible values, or to a function that suggests some.
        """
        register = self._offering("prompt", self._registry.prompts, prompts.define, {**options})
        if function is None:
            return register
        return register(function)

    def resource(self, uri: str, **options: Unpack[_ResourceOptions]) -> Callable[[F], F]:
        """Offer a resource, or a template if the URI holds `{name}`.

        The handler returns `str`, `bytes` or JSON. A URI is not found if one of its values would
        lead out of a folder when joined to it, unless `guard_paths` is False. `meta` is the `_meta`
        of its listing, and `contents_meta` that of what a read returns.
        """
        _check_is_text("resource", uri)
        return self._offering(
            "resource", self._registry.resources, resources.define, {"uri": uri, **options}
        )

    def method(
        self,
        name: str,
        *,
        paged: str | None = None,
        cache_scope: Literal["public", "private"] | None = None,
    ) -> Callable[[F], F]:
        """Serve a method of your own.

        The params fill the handler's parameters. It returns a dict, a record or None.

        Args:
            paged: The key of a list in the result. The handler returns the whole list, in the same
                order each time, and the server cuts it into pages.
            cache_scope: Gives a modern result its `ttlMs` and this `cacheScope`.
        """
        if cache_scope not in (None, "public", "private"):
            raise ValueError(f'method {name!r}: cache_scope is "public" or "private"')

        def define(function: Callable[..., Any]) -> CustomMethod:
            return CustomMethod(Signature(function), paged, cache_scope)

        reserved = {*legacy.METHODS, *modern.METHODS}
        return _custom("method", name, self._registry.methods, reserved, define)

    def notification(self, name: str) -> Callable[[F], F]:
        """Handle a notification, your own or the protocol's. Params fill the parameters."""
        return _custom("notification", name, self._registry.notifications, {CANCELLED}, Signature)

    def extension(self, name: str, settings: Json | None = None) -> None:
        """Declare an extension to modern clients, under `capabilities.extensions`."""
        with _registering("extension", name, registered={}):
            if "/" not in name:
                raise ValueError("its name needs a prefix, as in com.example/notes")
            if not isinstance(settings, dict | None):
                raise ValueError("its settings must be a dict")
            codec.encode({name: settings})  # fail now, and not in each response

        self._registry.extensions[name] = settings or {}

    def remove_tool(self, name: str) -> None:
        del self._registry.tools[name]
        self._registry.announce(list_changed("tools"))

    def remove_prompt(self, name: str) -> None:
        del self._registry.prompts[name]
        self._registry.announce(list_changed("prompts"))

    def remove_resource(self, uri: str) -> None:
        del self._registry.resources[uri]
        self._registry.announce(list_changed("resources"))

    def resource_updated(self, uri: str) -> None:
        """Tell the clients that watch this resource. Safe from any thread."""
        self._registry.announce((RESOURCE_UPDATED, uri), uri=uri)

    def list_changed(self, kind: Literal["tools", "prompts", "resources"]) -> None:
        """Tell clients to fetch a list again. Registering and removing do that by themselves."""
        if kind not in LISTS:
            raise ValueError(f"the lists are {', '.join(LISTS)}, not {kind!r}")
        self._registry.announce(list_changed(kind))

    def elicitation_complete(self, elicitation_id: str) -> None:
        """Tell the 2025-11-25 client that got this id that its user has finished with the page.

        Safe from any thread.
        """
        self._registry.announce(
            (ELICITATION_COMPLETE, elicitation_id), elicitationId=elicitation_id
        )

    def connect(
        self, settings: Settings | None = None
    ) -> AbstractAsyncContextManager[in_process.Connection]:
        """Serve one client in this process: `async with server.connect() as connection`."""
        return in_process.connect(self._registry, settings)

    def _offering(
        self, kind: str, offers: Json, define: Callable[..., Offer], options: Json
    ) -> Callable[[F], F]:
        """The decorator that adds a tool, prompt or resource to `offers`."""

        def register(function: F) -> F:
            if not callable(function):
                raise ValueError(
                    f"expected a function, not {function!r}; a name is given as name=…"
                )

            listing = _listing_of(function, options)
            key: Any = options.get("uri", listing["name"])
            with _registering(kind, key, offers):
                offer = _make_offer(define, function, listing, options)

            offer.position = next(self._registry.positions)
            offers[key] = offer
            self._registry.announce(list_changed(f"{kind}s"))
            return function

        return register


def _listing_of(function: Callable[..., Any], options: Json) -> Json:
    named_function = function
    if not hasattr(function, "__name__"):
        named_function, _ = unwrap(function)

    from_function = present(
        name=getattr(named_function, "__name__", ""),
        description=inspect.getdoc(named_function),
    )
    from_options = present(
        name=options.get("name"),
        title=options.get("title"),
        description=options.get("description"),
        icons=options.get("icons"),
        _meta=options.get("meta"),
    )
    return from_function | from_options


def _make_offer(
    define: Callable[..., Offer], function: Callable[..., Any], listing: Json, options: Json
) -> Offer:
    scopes = options.get("scopes", ())
    oauth.check_scopes(scopes)

    common_options = _Options.__annotations__
    own_options = {name: value for name, value in options.items() if name not in common_options}
    offer = define(function, listing, **own_options)
    offer.scopes = tuple(scopes)

    # Fail now, and not in each response to a list request.
    shapes.check(shapes.Listing, offer.listing, "its listing")
    if not isinstance(listing["name"], str):
        raise ValueError("the name must be a string")
    codec.encode(offer.listing)
    return offer


def registry_of(server: Server) -> Registry:
    """For the `refserver` command, which opens the runtime by itself."""
    return server._registry


async def serve_stdio(server: Server, settings: Settings | None = None) -> None:
    """Serve on stdin and stdout until stdin ends. Meanwhile `print` goes to stderr."""
    with pipes.take_standard_streams() as (stdin, stdout):
        async with server._registry.run(settings) as runtime:
            await stdio.serve(server._registry, runtime, stdin, stdout)


async def serve_http(
    server: Server,
    settings: Settings | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve HTTP until cancelled. `await nursery.start(...)` returns the endpoint's URL."""
    # Imported here, since hypercorn takes longer to import than stdio takes to start.
    from refserver.transports.http import serving

    async with server._registry.run(settings) as runtime:
        await serving.serve(server._registry, runtime, host, port, task_status.started)


def _custom(
    kind: str,
    name: str,
    handlers: dict[str, T],
    reserved: set[str],
    define: Callable[[Callable[..., Any]], T],
) -> Callable[[F], F]:
    _check_is_text(kind, name)

    def register(function: F) -> F:
        with _registering(kind, name, handlers):
            if name in reserved or name.startswith("rpc."):
                raise ValueError("the protocol reserves this name")
            handlers[name] = define(function)
        return function

    return register


def _check_is_text(kind: str, value: object) -> None:
    if not isinstance(value, str):
        raise ValueError(f'a {kind} is registered with its name or URI: @server.{kind}("…")')


@contextmanager
def _registering(kind: str, name: str, registered: dict[str, Any]) -> Iterator[None]:
    """Check the name, and make any error in the block say what was being registered."""
    try:
        if not isinstance(name, str) or not name:
            raise ValueError("it needs a name")
        if name in registered:
            raise ValueError("it is already registered")
        yield
    except (ValueError, TypeError, Problem) as error:
        raise ValueError(f"{kind} {name!r}: {error}") from None

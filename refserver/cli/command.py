"""The subcommands, their options, and what the process does on a signal."""

import dataclasses
import gc
import importlib
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
import trio

from refserver.cli.plumbing import (
    START_REPORT_VARIABLE,
    AppNotLoaded,
    CannotListen,
    Mistake,
    open_capture,
    report_start,
    watch_parent,
)
from refserver.core.runtime import Runtime
from refserver.core.settings import Settings
from refserver.events.capture import warn
from refserver.features.registry import Registry
from refserver.protocol.text import describe
from refserver.server import Server, registry_of
from refserver.system import allow_many_sockets
from refserver.transports import pipes, stdio
from refserver.version import __version__

# After a signal, requests have this long to finish.
_GRACE_SECONDS = 0.5
# After this long, the process ends even if they have not.
_EXIT_SECONDS = 1.7


def _server_options(*, http: bool) -> Callable[[click.Command], click.Command]:
    """A decorator that gives a command an option for each setting of its transport."""

    def add_options(command: click.Command) -> click.Command:
        command.params += [
            click.Option(
                ["--app"], metavar="MODULE:NAME", help="Serve your own Server, not the showcase."
            ),
            click.Option(
                ["--capture"], metavar="FILE", type=Path, help="Capture into this new file."
            ),
            click.Option(["--no-capture"], is_flag=True, help="Write no capture."),
        ]

        for setting in dataclasses.fields(Settings):
            is_flag = bool(setting.metadata)
            if is_flag and (http or not setting.metadata["http"]):
                command.params.append(_option_for(setting))
        return command

    return add_options


def _option_for(setting: dataclasses.Field[Any]) -> click.Option:
    option = partial(click.Option, [_flag_for(setting.name)], help=setting.metadata["help"])

    if isinstance(setting.default, bool):
        return option(is_flag=True)
    if isinstance(setting.default, tuple):
        return option(multiple=True)
    if setting.name == "era":
        eras = click.Choice(["dual", "modern", "legacy"])
        return option(type=eras, default=setting.default, show_default=True)
    return option(default=setting.default, show_default=True)


def _flag_for(setting_name: str) -> str:
    return "--" + setting_name.replace("_", "-")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", prog_name="refserver")
def refserver() -> None:
    """A reference server for the Model Context Protocol. `refinspect` shows its traffic."""


@_server_options(http=False)
@refserver.command("stdio")
def stdio_command(**options: Any) -> None:
    """Serve on stdin and stdout."""
    # Take them before the app is imported, since the import may print too.
    with pipes.take_standard_streams() as (stdin, stdout):
        _serve("stdio", partial(stdio.serve, stdin=stdin, stdout=stdout), **options)


@_server_options(http=True)
@refserver.command("http")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but loopback needs REFSERVER_TOKEN.",
)
@click.option(
    "--port",
    default=8000,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="0 picks a free port.",
)
def http_command(host: str, port: int, **options: Any) -> None:
    """Serve Streamable HTTP at /mcp, and the deprecated HTTP+SSE at /sse."""
    from refserver.transports.http import serving

    allow_many_sockets()

    def started(url: str) -> None:
        if not report_start(url=url):
            warn(f"refserver: listening on {url}")

    # The showcase has a tool with a scope on purpose, for the inspector's `--oauth`.
    is_inspectors_showcase = START_REPORT_VARIABLE in os.environ and not options["app"]
    serve = partial(
        serving.serve,
        host=host,
        port=port,
        started=started,
        warns_of_scopes=not is_inspectors_showcase,
        # A program that runs this command may give one.
        middleware=click.get_current_context().obj,
    )

    try:
        _serve("http", serve, **options)
    except ValueError as error:
        raise Mistake(str(error)) from None
    except OSError as error:
        raise CannotListen(f"cannot listen on {host}:{port}: {error.strerror or error}") from None


@refserver.command(context_settings={"ignore_unknown_options": True})
@click.argument("query", metavar="[CLASS | CODE | METHOD | TOPIC]", required=False)
@click.option("--markdown", is_flag=True, help="Print all error classes as Markdown.")
def explain(query: str | None, markdown: bool) -> None:
    """Explain an error class, a JSON-RPC code, an HTTP status, a method or a topic.

    A topic is a duty of a client, such as era, fallback or Mcp-Param. With no argument, list the
    error classes and the topics.
    """
    from refserver.cli import explain

    if markdown:
        click.echo(explain.as_markdown())
    elif not query:
        click.echo(explain.as_table())
    else:
        try:
            click.echo(explain.describe(query))
        except LookupError as error:
            raise Mistake(str(error)) from None


def _serve(
    transport: str,
    serve: Callable[[Registry, Runtime], Awaitable[None]],
    *,
    app: str | None,
    capture: Path | None,
    no_capture: bool,
    **setting_values: Any,
) -> None:
    try:
        settings = Settings(**setting_values)
    except ValueError as error:
        # The message starts with the setting's name, which the user knows as a flag.
        setting_name, _, reason = str(error).partition(" ")
        raise Mistake(f"{_flag_for(setting_name)} {reason}") from None

    registry = registry_of(load_app(app or "refserver.showcase:server"))
    source = f"refserver {transport}"
    opened_capture = open_capture(source, capture, no_capture, may_number=transport == "stdio")

    async def run() -> None:
        async with registry.run(settings, opened_capture) as runtime:
            _close_on_signal(runtime)
            await serve(registry, runtime)

    gc.freeze()  # the app's objects are never freed, so the GC need not scan them
    trio.run(run)


def load_app(target: str) -> Server:
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise AppNotLoaded(f"--app takes MODULE:NAME, not {target!r}")

    # The user's module is usually in the current directory.
    if "" not in sys.path and not module_name.startswith("refserver."):
        sys.path.insert(0, "")

    try:
        server = getattr(importlib.import_module(module_name), name)
    except Exception as error:
        raise AppNotLoaded(f"--app {target}: {describe(error)}") from None
    if not isinstance(server, Server):
        raise AppNotLoaded(f"--app {target} is a {type(server).__name__}, not a refserver.Server")
    return server


def _close_on_signal(runtime: Runtime) -> None:
    token = trio.lowlevel.current_trio_token()

    def close(*_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(runtime.close, _GRACE_SECONDS)

        # A handler may block the event loop, or shield itself from cancellation.
        deadline = threading.Timer(_EXIT_SECONDS, os._exit, [0])
        deadline.daemon = True
        deadline.start()

    signal.signal(signal.SIGINT, close)
    signal.signal(signal.SIGTERM, close)
    watch_parent(close)

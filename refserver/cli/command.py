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

from refserver.cli.plumbing import Mistake, open_capture, watch_parent
from refserver.core.runtime import Runtime
from refserver.core.settings import Settings
from refserver.events.capture import warn
from refserver.features.registry import Registry
from refserver.protocol.text import describe
from refserver.server import Server, registry_of
from refserver.system import allow_many_sockets
from refserver.transports import pipes, stdio
from refserver.version import __version__

# After a signal: seconds for requests to finish, and seconds until the process ends come what may.
_SIGNAL_GRACE = 0.5
_SIGNAL_DEADLINE = 1.7


def _server_options(*, http: bool) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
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
            if setting.metadata and (http or not setting.metadata["http"]):
                flag, default = f"--{setting.name.replace('_', '-')}", setting.default
                how: dict[str, Any] = {"default": default, "show_default": True}
                if isinstance(default, bool):
                    how = {"is_flag": True}
                elif isinstance(default, tuple):
                    how = {"multiple": True}
                elif setting.name == "era":
                    how["type"] = click.Choice(["dual", "modern", "legacy"])
                command.params.append(click.Option([flag], help=setting.metadata["help"], **how))
        return command

    return add


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, "-V", "--version", prog_name="refserver")
def refserver() -> None:
    """A reference server for the Model Context Protocol. Run `refinspect` to watch its traffic."""


@_server_options(http=False)
@refserver.command("stdio")
def stdio_command(**options: Any) -> None:
    """Serve on stdin and stdout."""
    # Taken before the app is imported, since that may print too.
    with pipes.take_standard_streams() as (stdin, stdout):
        _serve("stdio", partial(stdio.serve, stdin=stdin, stdout=stdout), **options)


@_server_options(http=True)
@refserver.command("http")
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Beyond loopback, set REFSERVER_TOKEN."
)
@click.option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 picks one."
)
def http_command(host: str, port: int, **options: Any) -> None:
    """Serve Streamable HTTP at /mcp, and the deprecated HTTP+SSE at /sse."""
    from refserver.transports.http import app

    allow_many_sockets()

    def started(url: str) -> None:
        warn(f"refserver: listening on {url}")

    try:
        _serve("http", partial(app.serve, host=host, port=port, started=started), **options)
    except ValueError as error:
        raise Mistake(str(error)) from None
    except OSError as error:
        raise Mistake(f"cannot listen on {host}:{port}: {error.strerror or error}") from None


@refserver.command(context_settings={"ignore_unknown_options": True})
@click.argument("query", metavar="[CLASS | CODE]", required=False)
@click.option("--markdown", is_flag=True, help="Print the whole table as Markdown.")
def explain(query: str | None, markdown: bool) -> None:
    """Print the error classes, or explain one class, JSON-RPC code or HTTP status."""
    from refserver.cli import explain

    try:
        if query and not markdown:
            click.echo("\n\n".join(map(explain.as_text, explain.find(query))))
        else:
            click.echo(explain.as_markdown() if markdown else explain.as_table())
    except LookupError as error:
        raise Mistake(str(error)) from None


def _serve(
    transport: str, serve: Callable[[Registry, Runtime], Awaitable[None]], **options: Any
) -> None:
    app, capture, no_capture = (options.pop(name) for name in ("app", "capture", "no_capture"))
    try:
        settings = Settings(**options)
    except ValueError as error:
        name, _, rest = str(error).partition(" ")
        raise Mistake(f"--{name.replace('_', '-')} {rest}") from None
    registry = registry_of(load_app(app or "refserver.showcase:server"))
    captured = open_capture(
        f"refserver {transport}", capture, no_capture, may_number=transport == "stdio"
    )

    async def run() -> None:
        async with registry.run(settings, captured) as runtime:
            _close_on_signal(runtime)
            await serve(registry, runtime)

    gc.freeze()  # the app's objects are never freed, so spare the GC from scanning them
    trio.run(run)


def load_app(target: str) -> Server:
    module_name, _, name = target.partition(":")
    if not module_name or not name:
        raise Mistake(f"--app takes MODULE:NAME, not {target!r}")
    if "" not in sys.path and not module_name.startswith("refserver."):
        sys.path.insert(0, "")
    try:
        server = getattr(importlib.import_module(module_name), name)
    except Exception as error:
        raise Mistake(f"--app {target}: {describe(error)}") from None
    if not isinstance(server, Server):
        raise Mistake(f"--app {target} is a {type(server).__name__}, not a refserver.Server")
    return server


def _close_on_signal(runtime: Runtime) -> None:
    token = trio.lowlevel.current_trio_token()

    def close(*_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(runtime.close, _SIGNAL_GRACE)
        # For a handler that blocks the event loop, or shields itself.
        deadline = threading.Timer(_SIGNAL_DEADLINE, os._exit, [0])
        deadline.daemon = True
        deadline.start()

    signal.signal(signal.SIGINT, close)
    signal.signal(signal.SIGTERM, close)
    watch_parent(close)

"""For the subcommands that talk to a server."""

import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click
import trio

from inspector import system
from inspector.capture.recorder import TrafficRecorder
from inspector.client.config.file import Config
from inspector.client.raw_http import Unreachable, Url
from inspector.client.target import Target, checked_headers
from inspector.commands import options
from inspector.commands.output import MASKER, check_paths
from inspector.commands.sign_in import check_credentials, options_from
from refserver.cli.plumbing import Mistake, open_capture
from refserver.core.settings import Settings
from refserver.handlers.exceptions import leaves

if TYPE_CHECKING:
    from refserver.transports.http.hypercorn_fixes import HttpServer

T = TypeVar("T")


class TakesCommand(click.Command):
    """What follows `--` is the command, whatever arguments stand before."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        at = words.index("--") if "--" in words else len(words)
        context.meta["command"] = tuple(words[at + 1 :])
        context.allow_extra_args = True
        if extra := super().parse_args(context, words[:at]):
            raise Mistake(f"unexpected argument {extra[0]!r}; put a server's command after --")
        return []

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(context), "[-- COMMAND...]"]


command_argument = click.argument(
    "command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED
)


def target_options(function: options.F) -> options.F:
    """The options that name a server. The function gets them as one `target`."""

    @functools.wraps(function)
    def with_target(
        url: str | None,
        header: tuple[str, ...],
        config: Path | None,
        server: str | None,
        **rest: Any,
    ) -> Any:
        command = rest.pop("command", None) or click.get_current_context().meta.get("command", ())
        try:
            target = _target_of(url, header, config, server, command)
        except ValueError as error:
            raise Mistake(str(error)) from None

        target.teach(MASKER)
        check_paths(target.command)
        target = dataclasses.replace(target, limits=options.limits_from(rest))
        target = target.signing_in(options_from(rest))
        check_credentials(target)
        return function(target=target, **rest)

    decorated = options.config_options(options.sign_in_options(options.limit_options(with_target)))
    decorated = click.option(
        "-H",
        "--header",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="Add this header to each HTTP request.",
    )(decorated)
    return cast(
        options.F,
        click.option("--url", metavar="URL", help="A Streamable HTTP endpoint.")(decorated),
    )


def _target_of(
    url: str | None,
    header: tuple[str, ...],
    config: Path | None,
    server: str | None,
    command: tuple[str, ...],
) -> Target:
    if bool(url) + bool(command) + bool(config) != 1 or (server and not config):
        raise Mistake("name one target: --url URL, --config FILE --server NAME, or -- COMMAND")
    target = (
        Config(config).target(server)
        if config
        else Target(Url.parse(url) if url else None, command)
    )
    if header and not target.address:
        raise Mistake("--header needs --url")
    parts = [each.partition(":") for each in header]
    given = checked_headers(
        [(name.strip() if colon else "", value.strip()) for name, colon, value in parts]
    )
    kept = [
        pair
        for pair in target.headers
        if pair[0].lower() not in {name.lower() for name, _ in given}
    ]
    return dataclasses.replace(target, headers=(*kept, *given))


def target_words() -> list[str]:
    """The target as it was given, for a command that repeats this one."""
    given = click.get_current_context().params
    words = [word for each in given["header"] for word in ("-H", each)]
    for name in ("url", "config", "server", "client_id", "redirect_port", "redirect_uri"):
        words += [f"--{name.replace('_', '-')}", str(given[name])] if given[name] else []
    words += [word for scope in given["scope"] for word in ("--scope", scope)]
    words += ["--client-credentials"] * given["client_credentials"]
    words += ["--lenient"] * given["lenient"]
    return [*words, "--", *given["command"]] if given["command"] else words


def refuse_http_sse(target: Target, remedy: str) -> None:
    if target.sse_url:
        raise Mistake(f"{target} is on the deprecated HTTP+SSE transport; {remedy}")


async def listen(port: int) -> "HttpServer":
    from refserver.transports.http.hypercorn_fixes import HttpServer  # slow to import

    try:
        return HttpServer(
            await trio.open_tcp_listeners(port, host="127.0.0.1"), Settings.write_timeout
        )
    except OSError as error:
        raise Mistake(f"cannot listen on port {port}: {error.strerror}") from None


def recorder_of(source: str, capture: Path | None, no_capture: bool) -> TrafficRecorder | None:
    opened = open_capture(source, capture, no_capture)
    return TrafficRecorder(opened) if opened else None


def run_until_signal(function: Callable[[], Awaitable[T]]) -> T:
    """A signal cancels it, which ends the servers that it has started."""

    async def main() -> T:
        with trio.open_signal_receiver(*system.ENDING_SIGNALS) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(interrupt, signals)
                result = await function()
                nursery.cancel_scope.cancel()
        return result

    async def interrupt(signals: AsyncIterator[int]) -> None:
        await anext(signals)
        raise KeyboardInterrupt

    return run(main)


def run(function: Callable[[], Awaitable[T]]) -> T:
    try:
        return trio.run(function)
    except (Unreachable, BaseExceptionGroup) as raised:
        for error in leaves(raised):
            if isinstance(error, Mistake):
                raise error from None
            if isinstance(error, Unreachable):
                raise Mistake(str(error)) from None
            if isinstance(error, BrokenPipeError):
                raise error from None  # click then ends the command quietly
            if isinstance(error, KeyboardInterrupt):
                raise click.Abort from None
        raise

"""What the subcommands that talk to a server share: its options, and running under trio."""

import dataclasses
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click
import trio

from inspector.client.config.file import Config
from inspector.client.target import Target, checked_headers
from inspector.commands import options
from inspector.commands.output import check_paths, masker, tell
from inspector.commands.sign_in import check_credentials, options_from
from inspector.system import platform
from inspector.system.failures import Unreachable
from inspector.system.url import Url
from refserver.cli.plumbing import Mistake
from refserver.core.settings import Settings
from refserver.handlers.exceptions import leaves
from refserver.protocol.credentials import MASK

if TYPE_CHECKING:
    from refserver.transports.http.hypercorn_fixes import HttpServer

T = TypeVar("T")


class TakesCommand(click.Command):
    """What follows `--` is the command, whatever arguments stand before."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        separator = words.index("--") if "--" in words else len(words)
        own_words = words[:separator]
        context.meta["command"] = tuple(words[separator + 1 :])

        # Extra arguments are let through click, so that the error can say what to do.
        context.allow_extra_args = True
        extra = super().parse_args(context, own_words)
        if extra:
            raise Mistake(f"unexpected argument {extra[0]!r}; put a server's command after --")
        return []

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(context), "[-- COMMAND...]"]


command_argument = click.argument(
    "command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED
)
_url_option = click.option("--url", metavar="URL", help="A Streamable HTTP endpoint.")
_header_option = click.option(
    "-H",
    "--header",
    multiple=True,
    metavar="'NAME: VALUE'",
    help="Add this header to each HTTP request.",
)


def hosted_target_options(function: options.F) -> options.F:
    """For a function that takes a URL together with the command that serves it."""
    return target_options(function, may_host=True)


def target_options(function: options.F, *, may_host: bool = False) -> options.F:
    """The options that name a server. The function gets them as one `target`."""

    @functools.wraps(function)
    def with_target(
        url: str | None,
        header: tuple[str, ...],
        config: Path | None,
        server: str | None,
        **rest: Any,
    ) -> Any:
        # The command comes from `command_argument`, or else from `TakesCommand`.
        command = rest.pop("command", None) or click.get_current_context().meta.get("command", ())
        is_hosted = may_host and bool(url)
        try:
            target = _target_of(url, header, config, server, () if is_hosted else command)
        except ValueError as error:
            raise Mistake(str(error)) from None
        if is_hosted:
            target = dataclasses.replace(target, command=command)

        if any(MASK in word for word in (url or "", *header, *command)):
            raise Mistake(f"the command holds {MASK}; put the secret back in its place")

        masker().learn(target.secrets)
        check_paths(target.command)

        target = dataclasses.replace(target, limits=options.limits_from(rest))
        target = target.signing_in(options_from(rest))
        check_credentials(target)
        return function(target=target, **rest)

    # The help lists these in the opposite order.
    decorated = options.limit_options(with_target)
    decorated = options.sign_in_options(decorated)
    decorated = options.config_options(decorated)
    decorated = _header_option(decorated)
    decorated = _url_option(decorated)
    return cast(options.F, decorated)


def _target_of(
    url: str | None,
    header: tuple[str, ...],
    config: Path | None,
    server: str | None,
    command: tuple[str, ...],
) -> Target:
    named = [way for way in (url, command, config) if way]
    if len(named) != 1 or (server and not config):
        raise Mistake("name one target: --url URL, --config FILE --server NAME, or -- COMMAND")

    if config:
        target = _configured(config, server)
    elif url:
        target = Target(Url.parse(url))
    else:
        target = Target(None, command)

    if header and not target.address:
        raise Mistake("--header needs --url")
    return _with_headers(target, header)


def _configured(config: Path, server: str | None) -> Target:
    target = Config(config).target(server)
    for note in target.notes:
        tell(note)

    # The helper runs once, and not for each of a probe's connections.
    return run_until_signal(target.with_helpers_headers) if target.headers_helper else target


def _with_headers(target: Target, lines: tuple[str, ...]) -> Target:
    """A header from the command line replaces one of the same name from a config file."""
    given = checked_headers([_split_header(line) for line in lines])
    given_names = {name.lower() for name, _ in given}

    kept = [(name, value) for name, value in target.headers if name.lower() not in given_names]
    return dataclasses.replace(target, headers=(*kept, *given))


def _split_header(line: str) -> tuple[str, str]:
    """A line with no colon gets an empty name, which `checked_headers` refuses."""
    name, colon, value = line.partition(":")
    if not colon:
        return "", ""
    return name.strip(), value.strip()


def target_words() -> list[str]:
    """The target as it was given, for a command that repeats this one."""
    given = click.get_current_context().params
    words = []

    for header in given["header"]:
        words += ["-H", header]

    for name in ("url", "config", "server", "client_id", "redirect_port", "redirect_uri"):
        if given[name]:
            option = "--" + name.replace("_", "-")
            words += [option, str(given[name])]

    for scope in given["scope"]:
        words += ["--scope", scope]

    if given["client_credentials"]:
        words.append("--client-credentials")
    if given["lenient"]:
        words.append("--lenient")
    if given["command"]:
        words += ["--", *given["command"]]
    return words


def refuse_http_sse(target: Target, remedy: str) -> None:
    if target.sse_url:
        raise Mistake(f"{target} is on the deprecated HTTP+SSE transport; {remedy}")


async def listen(port: int) -> "HttpServer":
    from refserver.transports.http.hypercorn_fixes import HttpServer  # slow to import

    try:
        listeners = await trio.open_tcp_listeners(port, host="127.0.0.1")
        return HttpServer(listeners, Settings.write_timeout)
    except OSError as error:
        raise Mistake(f"cannot listen on port {port}: {error.strerror}") from None


def run_until_signal(
    function: Callable[[], Awaitable[T]], clock: trio.abc.Clock | None = None
) -> T:
    """A signal cancels it, which ends the servers that it has started."""

    async def main() -> T:
        with trio.open_signal_receiver(*platform.ENDING_SIGNALS) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(interrupt, signals)
                result = await function()
                nursery.cancel_scope.cancel()
        return result

    async def interrupt(signals: AsyncIterator[int]) -> None:
        await anext(signals)
        raise KeyboardInterrupt

    return run(main, clock)


def run(function: Callable[[], Awaitable[T]], clock: trio.abc.Clock | None = None) -> T:
    """Like `trio.run`, but an expected failure is raised in a form that click can report."""
    try:
        return trio.run(function, clock=clock)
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

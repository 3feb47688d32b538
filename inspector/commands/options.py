"""Options that several subcommands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from inspector.system.private import CLIENT_SECRET_VARIABLE
from inspector.traffic.limits import Limits
from refserver.cli.plumbing import Mistake

F = TypeVar("F", bound=Callable[..., Any])


def with_all(options: Sequence[Callable[[Any], Any]], command: F) -> F:
    """Add the options to the command, so that its help lists them in this order."""
    for option in reversed(options):
        command = option(command)
    return command


file_argument = click.argument("file", type=click.Path(path_type=Path))
output_option = click.option(
    "-o", "--output", metavar="OUT", type=Path, help="Write to this file instead of stdout."
)


redact_option = click.option(
    "--redact",
    multiple=True,
    metavar="KEY",
    help="In exports, mask this JSON key or header too. Repeatable.",
)

exact_option = click.option(
    "--exact", is_flag=True, help="Do not mask the secrets that the messages hold."
)


def timeout_option(default: float) -> Callable[[F], F]:
    def check(context: click.Context, option: click.Parameter, seconds: float) -> float:
        if not 0 < seconds < 1e6:
            raise Mistake(f"--timeout takes a positive number of seconds, not {seconds}")
        return seconds

    text = "Seconds to wait for a response."
    return click.option("--timeout", default=default, show_default=True, callback=check, help=text)


def sign_in_options(command: F) -> F:
    for option in (
        click.option(
            "--sign-in-timeout",
            default=120.0,
            show_default=True,
            type=click.FloatRange(0, 1e6, min_open=True),
            metavar="SECONDS",
            help="Seconds to wait for the user to sign in.",
        ),
        click.option(
            "--lenient",
            is_flag=True,
            help="Go on if the issuer does not advertise PKCE, or its name differs by a slash.",
        ),
        click.option(
            "--scope",
            multiple=True,
            metavar="SCOPE",
            help="Ask for this scope, in place of those that the server names. Repeatable.",
        ),
        click.option(
            "--redirect-uri",
            metavar="URI",
            help="The redirect URI, for an issuer that takes only some.",
        ),
        click.option(
            "--redirect-port",
            default=0,
            type=click.IntRange(0, 65535),
            metavar="N",
            help="The port N, for a client registered with http://127.0.0.1:N/callback.",
        ),
        click.option(
            "--client-credentials",
            is_flag=True,
            help="Sign in as the client itself, with no browser.",
        ),
        click.option(
            "--client-secret",
            envvar=CLIENT_SECRET_VARIABLE,
            show_envvar=True,
            metavar="SECRET",
            help="The secret for --client-id.",
        ),
        click.option(
            "--client-id",
            metavar="ID|URL",
            help="Sign in as this registered client, or by this metadata document.",
        ),
    ):
        command = option(command)
    return command


def config_options(command: F) -> F:
    command = click.option(
        "--server", metavar="NAME", help="The server's name in the --config file."
    )(command)
    text = "The MCP config of a client, such as Claude, Cursor, VS Code, Gemini, Codex or opencode."
    return click.option("--config", metavar="FILE", type=Path, help=text)(command)


def capture_options(command: F) -> F:
    command = click.option("--no-capture", is_flag=True, help="Write no capture.")(command)
    return click.option("--capture", metavar="FILE", type=Path, help="Capture into this new file.")(
        command
    )


start_timeout_option = click.option(
    "--start-timeout",
    default=60.0,
    show_default=True,
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Seconds to wait for a server to start and send its first response.",
)


def _limit(flag: str, default: int, text: str) -> Callable[[F], F]:
    kind = click.IntRange(min=1)
    return click.option(flag, default=default, show_default=True, type=kind, metavar="N", help=text)


def limit_options(command: F) -> F:
    for option in (
        _limit("--max-pages", Limits.pages, "The most pages of one list."),
        _limit("--max-list-bytes", Limits.list_bytes, "The most bytes in the pages of one list."),
        _limit("--max-frame-bytes", Limits.frame_bytes, "The largest frame from the server."),
    ):
        command = option(command)
    return command


def limits_from(given: dict[str, Any]) -> Limits:
    """Takes them out of a command's arguments."""
    return Limits(given.pop("max_frame_bytes"), given.pop("max_list_bytes"), given.pop("max_pages"))

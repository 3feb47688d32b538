"""Options and helpers that several subcommands share."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from inspector.private import CLIENT_SECRET_VARIABLE, private
from refserver.cli.plumbing import Mistake
from refserver.events.masking import masker_for_this_process
from refserver.protocol.text import visible

F = TypeVar("F", bound=Callable[..., Any])

# It knows the credentials that this command was given.
MASKER = masker_for_this_process()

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
    text = "The MCP config of Claude Desktop, Claude Code, Cursor or VS Code."
    return click.option("--config", metavar="FILE", type=Path, help=text)(command)


def capture_options(command: F) -> F:
    command = click.option("--no-capture", is_flag=True, help="Write no capture.")(command)
    return click.option("--capture", metavar="FILE", type=Path, help="Capture into this new file.")(
        command
    )


def check_is_no_input(output: Path | None, *inputs: Path | None) -> None:
    for each in inputs:
        if (
            output
            and each
            and (output.samefile(each) if output.exists() and each.exists() else output == each)
        ):
            raise Mistake(f"{output} is in use by this command; choose another output file")


def write(text: str, output: Path | None) -> None:
    """A report. A server may have echoed a credential of this command's into it."""
    text = MASKER.echoes(text if text.endswith("\n") else text + "\n")
    if output is None or str(output) == "-":
        click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)
    else:
        write_pieces([click.unstyle(text)], output)


def write_pieces(pieces: Iterable[str], output: Path | None) -> None:
    """A file is as private as the capture that it was made from."""
    data = (piece.encode(errors="backslashreplace") for piece in pieces)
    if output is None or str(output) == "-":
        sys.stdout.buffer.writelines(data)
        return
    try:
        with open(output, "wb", opener=private) as file:
            file.writelines(data)
    except OSError as error:
        raise Mistake(f"cannot write {output}: {error.strerror}") from None


start_timeout_option = click.option(
    "--start-timeout",
    default=60.0,
    show_default=True,
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Seconds to wait for a server to start and send its first response.",
)


def tell(text: str) -> None:
    """A line on stderr about how things are going."""
    click.echo(f"refinspect: {visible(MASKER.prose(text))}", err=True)

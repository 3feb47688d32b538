"""Signing in from a shell, and the `sign-out` subcommand."""

from typing import Any

import click
import trio

from inspector.client.target import Target
from inspector.commands.asking import Terminal
from inspector.commands.output import tell
from inspector.oauth import store
from inspector.oauth.options import Options
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


def options_from(given: dict[str, Any]) -> Options:
    """Takes them out of a command's arguments."""
    options = Options(
        client_id=given.pop("client_id"),
        client_secret=given.pop("client_secret"),
        client_credentials=given.pop("client_credentials"),
        redirect_port=given.pop("redirect_port"),
        redirect_uri=given.pop("redirect_uri"),
        timeout=given.pop("sign_in_timeout"),
        scopes=tuple(" ".join(given.pop("scope")).split()),
        is_lenient=given.pop("lenient"),
        prompt=_prompt,
        tell=tell,
    )
    if options.redirect_uri and options.redirect_port:
        raise Mistake("--redirect-uri and --redirect-port exclude each other")

    try:
        options.check()
    except ValueError as error:
        raise Mistake(str(error)) from None
    return options


def check_credentials(target: Target) -> None:
    """The id and the secret may be from a config."""
    options = target.sign_in.options if target.sign_in else None
    if options and options.client_credentials and not (options.client_id and options.client_secret):
        raise Mistake("--client-credentials needs --client-id and --client-secret")


async def _prompt(words: str, url: str) -> str:
    lines = [words, f"  {visible(url)}"]
    lines.append("If the browser is on another machine, paste its final address here.")
    click.echo("\n".join(lines), err=True)

    terminal = Terminal()
    try:
        while not (line := await terminal.read_line()).strip():
            pass
    except EOFError:
        await trio.sleep_forever()  # the redirect may still come by itself
    return line


@click.command("sign-out")
@click.option("--url", metavar="URL", help="Forget only the sign-in for this server.")
def sign_out(url: str | None) -> None:
    """Forget the tokens and registrations saved by earlier sign-ins."""
    try:
        count = store.forget(url)
    except OSError as error:
        raise Mistake(f"cannot remove {error.filename}: {error.strerror}") from None
    click.echo(f"Forgot {count} sign-in{'s' * (count != 1)}.")

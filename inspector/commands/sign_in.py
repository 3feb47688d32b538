"""Signing in from a shell, and the `sign-out` subcommand."""

import math
from typing import Any

import click
import trio

from inspector import system
from inspector.client.oauth import store
from inspector.client.oauth.flow import Options
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


def options_from(given: dict[str, Any]) -> Options:
    """Takes them out of a command's arguments."""
    names = ("client_id", "client_secret", "client_credentials", "redirect_port", "sign_in_timeout")
    options = Options(*(given.pop(name) for name in names))
    options.prompt = _prompt
    if options.client_credentials and not (options.client_id and options.client_secret):
        raise Mistake("--client-credentials needs --client-id and --client-secret")
    return options


async def _prompt(words: str, url: str) -> str:
    lines = [words, f"  {visible(url)}"]
    lines.append("If the browser is on another machine, paste its final address here.")
    click.echo("\n".join(lines), err=True)
    line = b""
    while not line.strip() or not line.endswith(b"\n"):
        if not (more := await system.read_input()):
            await trio.sleep(0 if line.strip() else math.inf)
            break
        line += more
    return line.decode(errors="replace")


@click.command("sign-out")
@click.option("--url", metavar="URL", help="Forget only the sign-in for this server.")
def sign_out(url: str | None) -> None:
    """Forget the tokens and registrations saved by earlier sign-ins."""
    try:
        count = store.forget(url)
    except OSError as error:
        raise Mistake(f"cannot remove {error.filename}: {error.strerror}") from None
    click.echo(f"Forgot {count} sign-in{'s' * (count != 1)}.")

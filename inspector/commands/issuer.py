"""The `issuer` subcommand."""

import os
from functools import partial
from pathlib import Path

import click

from inspector.capture.recorder import TrafficRecorder
from inspector.commands import options, targets
from inspector.commands.output import masker
from inspector.issuer.app import Issuer
from inspector.issuer.clients import Client
from inspector.issuer.grants import FAULTS, parse_faults
from refserver.cli.plumbing import Mistake, open_capture, report_start, watch_parent
from refserver.events.capture import warn
from refserver.protocol.text import visible

_EPILOG = "\b\nFaults:\n" + "\n".join(f"  {name:<16}{text}" for name, text in FAULTS.items())


@click.command(epilog=_EPILOG)
@click.option(
    "--port",
    default=9000,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The loopback port to listen on. 0 picks a free one.",
)
@click.option("--approve", is_flag=True, help="Skip the consent page.")
@click.option(
    "--client",
    multiple=True,
    metavar="ID[:SECRET]",
    help="A client that needs no registration. Repeatable.",
)
@click.option(
    "--resource",
    multiple=True,
    metavar="URL",
    help="Issue tokens only for this server. Repeatable.",
)
@click.option(
    "--fault", multiple=True, metavar="NAME", help="Inject this fault on purpose. Repeatable."
)
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="Allow a client in a browser to call from this origin. Repeatable.",
)
@options.capture_options
def issuer(
    port: int,
    approve: bool,
    client: tuple[str, ...],
    resource: tuple[str, ...],
    fault: tuple[str, ...],
    allow_origin: tuple[str, ...],
    capture: Path | None,
    no_capture: bool,
) -> None:
    """Run an OAuth authorization server for development only. It trusts anyone."""
    try:
        faults = parse_faults(fault)
    except ValueError as error:
        raise Mistake(str(error)) from None

    clients = [_client_of(text) for text in client]
    recorder = TrafficRecorder(open_capture("refinspect issuer", capture, no_capture))
    watch_parent(partial(os._exit, 0))

    async def serve() -> None:
        server = await targets.listen(port)
        url = server.address
        try:
            app = Issuer(url, recorder, clients, resource, faults, approve, allow_origin, _tell)
        except ValueError as error:
            raise Mistake(f"--allow-origin: {error}") from None

        _tell(f"listening on {url} as an issuer for development, not for production")
        report_start(url=url)
        await server.run(app)

    targets.run_until_signal(serve)


def _client_of(text: str) -> Client:
    client_id, _, secret = text.partition(":")
    return Client(client_id, secret or None)


def _tell(text: str) -> None:
    """Nobody may be reading, so this never blocks."""
    warn(f"refinspect: {visible(masker().text(text))}")

"""The `refinspect` command."""

import importlib
from typing import Any

import click

from inspector.commands import options
from refserver.cli.plumbing import Mistake
from refserver.version import __version__

# For each subcommand: its module in this package, and its function.
_SUBCOMMANDS = {
    "issuer": "issuer.issuer",
    "sign-out": "sign_in.sign_out",
    "list": "listing.list_command",
    "call": "call.call",
    "cases": "cases.cases",
    "check": "check.check",
    "diff": "diff.diff",
    "export": "export.export",
    "open": "opening.open_command",
    "probe": "probe.probe",
    "probe-client": "probe_client.probe_client",
    "replay": "replay.replay",
    "report": "report.report",
    "serve": "serve.serve",
    "tap": "tap.tap",
}
# Each job has its subcommands. Their summaries are here too, so that --help imports none of them.
_JOBS = {
    "Watch traffic": {
        "tap": "Forward traffic between a client and any server, and capture it.",
        "open": "Show a capture, and follow it as it grows.",
    },
    "Use a server": {
        "list": "Show a server's tools, resources, templates, prompts and skills.",
        "call": "Call a tool, read a resource or get a prompt.",
    },
    "Test a server": {
        "probe": "Check a server's lists, and run the cases.",
        "cases": "List the cases for a server, or write them out.",
        "report": "Turn the JSON reports of probes into one HTML page, with a column for each.",
    },
    "Test a client": {
        "probe-client": "Test how your client handles unusual and broken responses.",
        "issuer": "Run an OAuth authorization server for development only.",
    },
    "Work with a capture": {
        "check": "Check a capture against the specification.",
        "export": "Turn a capture into a bug report, a script, a diagram, cases or HAR.",
        "replay": "Send a capture's requests to a server, and show where the responses differ.",
        "serve": "Play the server that a capture has recorded, for any client.",
        "diff": "Show where the responses of two captures differ.",
    },
    "Sign-ins": {
        "sign-out": "Forget the tokens and registrations saved by earlier sign-ins.",
    },
}


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is used, so that each starts quickly."""

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted(_SUBCOMMANDS)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for job, summaries in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(list(summaries.items()))

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except Mistake as mistake:
            from inspector.commands.output import masker

            # It may quote a server, which may have echoed a credential.
            raise Mistake(masker().text(mistake.message)) from None

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _SUBCOMMANDS:
            return None

        module_name, function_name = _SUBCOMMANDS[name].split(".")
        module = importlib.import_module(f"inspector.commands.{module_name}")
        command: click.Command = getattr(module, function_name)
        return command


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("--demo", is_flag=True, help="Send example traffic to the server.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="The server's port.  [default: 8000, or the next free one]",
)
@click.option(
    "--no-server", is_flag=True, help="Start no server: only follow the captures of others."
)
@click.option("--app", metavar="MODULE:NAME", help="Serve your own Server, not the showcase.")
@click.option(
    "--server-options",
    default="",
    metavar="'OPTIONS'",
    help="Extra options for `refserver http`, such as '--strict'.",
)
@click.option(
    "--oauth",
    is_flag=True,
    help="Protect the server, and start a development OAuth issuer.",
)
@click.option(
    "--issuer-options",
    default="",
    metavar="'OPTIONS'",
    help="Extra options for `refinspect issuer`, such as '--approve'.",
)
@click.option(
    "--reload", is_flag=True, help="Restart the server when a Python file beside the app changes."
)
@click.option(
    "--target",
    multiple=True,
    metavar="URL|'COMMAND'",
    help="Another server to browse or send requests to. Repeatable.",
)
@options.config_options
@options.sign_in_options
@options.limit_options
@options.redact_option
@click.version_option(__version__, "-V", "--version", prog_name="refinspect")
@click.pass_context
def refinspect(context: click.Context, /, **given: Any) -> None:
    """Watch MCP traffic, with the cause of each error and the server's exceptions.

    With no command, it starts `refserver http` and follows every live capture.
    """
    if context.invoked_subcommand is None:
        from inspector.commands.watch import watch  # slow to import

        watch(given)

"""The `refinspect` command."""

import gc
import importlib
import importlib.machinery
import importlib.util
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from inspector.commands import options
from inspector.system import platform
from refserver.cli.plumbing import Mistake
from refserver.version import __version__

if TYPE_CHECKING:
    from inspector.capture.model import CapturedExchange
    from inspector.capture.traffic import Traffic
    from inspector.client.target import Target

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
    "probe": "probe.probe",
    "probe-client": "probe_client.probe_client",
    "replay": "replay.replay",
    "report": "report.report",
    "serve": "serve.serve",
    "tap": "tap.tap",
}
_JOBS = {
    "Watch traffic": ["tap", "open"],
    "Use a server": ["list", "call"],
    "Test a server": ["probe", "cases", "report"],
    "Test a client": ["probe-client", "issuer"],
    "Work with a capture": ["check", "export", "replay", "serve", "diff"],
    "Sign-ins": ["sign-out"],
}
_LONGEST_SUMMARY = 90


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is used, so that each starts quickly."""

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted([*self.commands, *_SUBCOMMANDS])

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _JOBS.items():
            rows = []
            for name in names:
                command = self.get_command(context, name)
                assert command
                rows.append((name, command.get_short_help_str(_LONGEST_SUMMARY)))

            with formatter.section(job):
                formatter.write_dl(rows)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except Mistake as mistake:
            from inspector.commands.output import masker

            # It may quote a server, which may have echoed a credential.
            raise Mistake(masker().text(mistake.message)) from None

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _SUBCOMMANDS:
            return self.commands.get(name)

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
def refinspect(
    context: click.Context,
    /,
    demo: bool,
    port: int | None,
    no_server: bool,
    app: str | None,
    server_options: str,
    oauth: bool,
    issuer_options: str,
    reload: bool,
    target: tuple[str, ...],
    config: Path | None,
    server: str | None,
    redact: tuple[str, ...],
    **rest: Any,
) -> None:
    """Watch MCP traffic, with the cause of each error and the server's exceptions.

    With no command, it starts `refserver http` and follows every live capture.
    """
    if context.invoked_subcommand:
        return

    from inspector.client.target import parse_target
    from inspector.commands.sign_in import options_from
    from inspector.ui.own_server.child import ChildServer, StartFailed

    if no_server and (demo or app or oauth or port is not None or server_options):
        others = "--demo, --app, --oauth, --port or --server-options"
        raise Mistake(f"--no-server cannot be used with {others}")
    if demo and app:
        raise Mistake("--demo needs the built-in server, so it cannot be used with --app")
    if reload and not app:
        raise Mistake("--reload needs --app")
    if server and not config:
        raise Mistake("--server needs --config")
    if issuer_options and not oauth:
        raise Mistake("--issuer-options needs --oauth")

    try:
        targets, unusable = _configured(config, server) if config else ([], [])
        targets += map(parse_target, target)
        server_words = platform.split_command(server_options)
        issuer_words = platform.split_command(issuer_options)
    except ValueError as error:
        raise Mistake(str(error)) from None
    if app:
        server_words = ["--app", app, *server_words]

    _check_terminal()
    shown = {
        "targets": targets,
        "unusable": unusable,
        "redact": redact,
        "sign_in": options_from(rest),
        "limits": options.limits_from(rest),
    }
    if no_server:
        _show(**shown)
        return

    watched = _folder_of(app) if app and reload else None
    try:
        with ExitStack() as children:
            if oauth:
                issuer_words += _origin_flags_among(server_words)
                port, issuer_url = _start_issuer(children, port, issuer_words)
                server_words += ["--issuer", issuer_url, "--scope", "mcp"]

            child = children.enter_context(ChildServer(port, server_words, may_fail=reload))
            _show(**shown, child=child, demo=demo, watched=watched)
    except StartFailed as error:
        raise Mistake(str(error)) from None


def _start_issuer(children: ExitStack, port: int | None, words: list[str]) -> tuple[int, str]:
    """Each of the two must know the other's URL, so this settles the server's port too."""
    from inspector.ui.own_server.child import first_free_port, free_port
    from inspector.ui.own_server.child_issuer import child_issuer

    if port is None:
        port = first_free_port()
    elif port == 0:
        port = free_port()
    return port, children.enter_context(child_issuer(port, words))


def _origin_flags_among(words: list[str]) -> list[str]:
    """A client in a browser calls the issuer from the same origin as the server."""
    joined = " ".join(words)
    return [f"--allow-origin={origin}" for origin in re.findall(r"--allow-origin[= ](\S+)", joined)]


def _configured(path: Path, name: str | None) -> tuple[list["Target"], list[str]]:
    """The servers of a config, and why the others cannot be used."""
    from inspector.client.config.file import Config

    config = Config(path)
    targets = []
    unusable = []

    for each in [name] if name else config.entries:
        try:
            targets.append(config.target(each))
        except ValueError as error:
            if name:
                raise
            unusable.append(str(error).removeprefix(f"{path}: "))
    return targets, unusable


def _folder_of(app: str) -> Path:
    """That of the app's package, or the one that holds its module. Nothing is imported."""
    top_name = re.split("[.:]", app)[0]

    found = importlib.machinery.PathFinder.find_spec(top_name, ["", *sys.path])
    if found is None and top_name:
        found = importlib.util.find_spec(top_name)
    return Path(found.origin).parent if found and found.origin else Path.cwd()


@refinspect.command("open")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option(
    "--case", metavar="NAME[@ERA]", help="Start with the sequence picture of this case of a probe."
)
@options.redact_option
def open_command(file: Path | None, case: str | None, redact: tuple[str, ...]) -> None:
    """Show a capture, and follow it as it grows. With no FILE, choose a recent one."""
    from inspector.capture.reader import CaptureReader, NotACapture

    file = file or _choose_a_recent_capture()
    if file is None:
        return

    try:
        reader = CaptureReader(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None

    picture = _case_in(file, case) if case else None
    _check_terminal()
    _show(file=reader, redact=redact, picture=picture)


def _choose_a_recent_capture() -> Path | None:
    from inspector.capture.recent import recent_captures
    from inspector.ui.chooser import Chooser

    recent = recent_captures()
    if not recent:
        raise Mistake("there is no capture yet; name a FILE")

    _check_terminal()
    index = Chooser("Recent captures", list(recent.values())).run()
    return None if index is None else list(recent)[index]


def _case_in(file: Path, name: str) -> tuple["Traffic", "CapturedExchange"]:
    """The capture, and an exchange of the case. With no era, that of a run with a finding."""
    from inspector.capture.follow import read_whole

    traffic, _ = read_whole(file)
    own = [each for each in traffic.exchanges if name in (each.case, each.case.partition("@")[0])]
    if not own:
        raise Mistake(f"--case: {file} has no frames of the case {name!r}")

    with_findings = [exchange for exchange in own if exchange.notes]
    return traffic, (with_findings or own)[0]


def _check_terminal() -> None:
    if not sys.stdin.isatty() or not sys.stdout.isatty():
        raise Mistake(
            "the inspector needs a terminal; `refinspect export` and `refinspect check` do not"
        )


def _show(**arguments: Any) -> None:
    from inspector.ui.app import Inspector

    app = Inspector(**arguments)
    gc.freeze()  # a full collection that scanned all of Textual's objects would delay a key
    gc.set_threshold(20_000)
    app.run()
    if app.return_code:
        sys.exit(app.return_code)

"""The `probe-client` subcommand."""

from typing import Any

import click

from inspector.capture.recorder import TrafficRecorder
from inspector.cases import catalogue, files, for_clients
from inspector.cases.case import Case
from inspector.commands import options, reports, targets
from inspector.commands.output import tell, write
from inspector.commands.progress import progress
from inspector.commands.run_options import RunOptions, run_options
from inspector.commands.selecting import Selection, pin_option, selection_options
from inspector.masking.masker import masked_command
from inspector.mock.serving import HttpApp, serve_stdio
from inspector.probe.clients.command_driver import CommandDriver
from inspector.probe.clients.driver import Driver
from inspector.probe.clients.run import SENDS, ClientProbe
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.clients.short_driver import ShortDriver
from inspector.probe.report import About
from inspector.probe.result import CaseResult
from inspector.system import platform
from refserver.cli.plumbing import Mistake, open_capture
from refserver.protocol import revisions
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible
from refserver.transports import pipes

# With --serve, a person may be behind the client, and a step waits this long.
_SECONDS_FOR_A_PERSON = 300


@click.command("probe-client")
@targets.command_argument
@click.option(
    "--transport", type=click.Choice(["http", "stdio"]), default="http", show_default=True
)
@click.option(
    "--commands",
    "takes_commands",
    is_flag=True,
    help="The driver takes commands on stdin. That runs all cases, and much faster.",
)
@click.option("--quick", is_flag=True, help="Run one or two cases of each kind.")
@selection_options
@pin_option
@click.option("--list", "lists", is_flag=True, help="List the cases, and run none.")
@click.option(
    "--serve",
    metavar="CASE",
    help="Serve this one case until stopped, for a client that cannot be scripted.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8002,
    show_default=True,
    help="The port to listen on, with --serve over HTTP.",
)
@run_options(timeout=3.0, serial_help="Run one case at a time.")
@reports.report_options
@options.capture_options
def probe_client(
    command: tuple[str, ...],
    transport: str,
    takes_commands: bool,
    quick: bool,
    pin: bool,
    lists: bool,
    serve: str | None,
    port: int,
    **rest: Any,
) -> int:
    """Test how your client handles unusual and broken responses.

    COMMAND is a driver: a small program around your client. With --commands, it reads a line
    of JSON for each thing to do; see docs/driver.md.

    Otherwise it is run once for each case. Its last arguments are the server's URL, or on
    stdio the server's command. It must connect, list the tools, call echo with the text
    "first", call echo with "second" even if the first call failed, and exit.
    """
    if lists + pin + bool(serve) + bool(command) != 1:
        raise Mistake("give one of -- COMMAND, --serve CASE, --list and --pin")

    running = RunOptions.taken_from(rest)
    selection = Selection.taken_from(rest)
    selection.only = (serve,) if serve else selection.only
    if quick and selection.only:
        raise Mistake("give --quick or --only, not both")
    if quick:
        selection.only = tuple(catalogue.QUICK_FOR_CLIENTS)
    cases = _chosen(selection)
    reporting = reports.Reporting.taken_from(rest, selection)

    if lists:
        write("\n".join(_line_of(case) for case in cases), reporting.output)
        return 0
    if pin:
        own_cases = [case for case in cases if case is not catalogue.PLAIN]
        write(files.as_pinned(own_cases), reporting.output)
        return 0

    captured = open_capture(
        "refinspect probe-client",
        running.capture,
        running.no_capture,
        may_number=bool(serve),
        is_repeatable=not serve,
    )
    capture_path = captured.path if captured else None
    if serve:
        recorder = TrafficRecorder(captured, scripted="server")
        return _serve(cases, transport, running.era, port, recorder)

    kind = CommandDriver if takes_commands else ShortDriver
    driver: Driver = kind(command, transport, running.timeout, running.start_timeout)
    run = ClientProbe(driver, captured, running.serial, reporting.masker)

    async def run_all() -> None:
        async with driver.running():
            await run.find_eras(running.eras)
            planned = run.plan(cases, saves_time=not selection.failed)
            planned = [(case, era) for case, era in planned if selection.runs(case.name, era)]
            with progress(len(planned), reporting.early_line) as step:
                await run.run(planned, step)

    def commands(result: CaseResult) -> dict[str, str]:
        words = ["refinspect", "probe-client", "--transport", transport]
        words += ["--commands"] if takes_commands else []
        words += ["--only", result.case_name, "--era", result.era]
        words += selection.as_flags() + running.as_flags()

        again = platform.join_command(masked_command([*words, "--", *command]))
        return {"again": again, **reports.picture_command(result, capture_path)}

    about = About(platform.join_command(masked_command(command)), transport)
    return reporting.run(run_all, run, about, run.results, commands, captured)


def _chosen(selection: Selection) -> list[Case]:
    known = selection.load(for_clients.read, catalogue.client_cases())
    if selection.pinned:
        known.insert(0, catalogue.PLAIN)

    all_names = [case.name for case in known]
    lister = "refinspect probe-client --list"
    names = selection.chosen_names(all_names, lister, SENDS, catalogue.PLAIN.name)
    return [case for case in known if case.name in names]


def _line_of(case: Case) -> str:
    return visible(f"{case.name:<45} {case.conduct.family:<8}{case.level or '-':<7}{case.about}")


def _serve(
    cases: list[Case],
    transport: str,
    era: Era | None,
    port: int,
    recorder: TrafficRecorder,
) -> int:
    [case, *others] = cases
    if others:
        raise Mistake(f"--serve takes one case, such as {case.name}")
    if case.gives_commands:
        raise Mistake(f"{case.name} needs a driver that takes --commands, so it cannot be served")
    if transport not in case.transports:
        raise Mistake(f"{case.name} needs --transport {case.transports[0]}")

    usual_eras = [revisions.ERAS[each] for each in case.revisions or revisions.NEWEST.values()]
    eras = [era] if era else case.eras or usual_eras
    scripted = ScriptedServer(case, tuple(eras), _SECONDS_FOR_A_PERSON, repeats=True)

    async def over_http() -> None:
        server = await targets.listen(port)
        tell(f"listening on {server.address}/mcp with the case {case.name}")
        async with scripted.running():
            await server.run(HttpApp(scripted, recorder, case.name))

    async def on_stdio() -> None:
        async with scripted.running():
            await serve_stdio(scripted, stdin, stdout.send_all, recorder, case.name)

    if transport == "http":
        targets.run_until_signal(over_http)
        return 0

    with pipes.take_standard_streams() as (stdin, stdout):
        targets.run_until_signal(on_stdio)
    return int(scripted.is_delivered and case.ends_the_connection)

"""A driver that takes commands. One process serves many trials at a time.

A trial believes a silence only if the process has served a plain session meanwhile, and a death
only if no other trial has used the process.
"""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.catalogue import PLAIN
from inspector.probe.clients.commands import Commander
from inspector.probe.clients.driver import Company, Printed, Run
from inspector.probe.clients.driver_process import DriverProcess
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.clients.stage import Stage, open_stage
from inspector.probe.evidence import PATIENCE
from inspector.scenario.steps import Do
from inspector.system.failures import Unreachable
from inspector.system.processes import describe_exit

# A trial in which nothing has happened for this long is taken to be idle.
_IDLE_SECONDS = 0.15
# After a script with commands, no verdict depends on how the client closes.
_SECONDS_TO_CLOSE = 1
_SECONDS_FOR_PIECES = 60
# What a driver that follows the fixed script by itself would exit with.
_DONE = 0
_GAVE_UP = 1

_MOST_TRIALS_ALONE = 8


class CommandDriver:
    takes_commands = True

    def __init__(
        self, command: tuple[str, ...], transport: str, timeout: float, start_timeout: float
    ) -> None:
        self.transport = transport
        self.timeout = timeout
        self._command = command
        self._start_timeout = start_timeout

        self._shared: DriverProcess | None = None
        self._starting_shared = trio.Lock()
        # The processes that have served one trial at a time, and are free for the next.
        self._free: list[DriverProcess] = []
        self._alone = trio.Semaphore(_MOST_TRIALS_ALONE)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with trio.open_nursery() as self._nursery:
            yield
            self._nursery.cancel_scope.cancel()

    async def run(
        self, stage: Stage, timeout: float, company: Company, on_idle: Callable[[], None]
    ) -> Run:
        if company is Company.OTHER_TRIALS:
            return await self._run_in(await self._shared_process(), stage, timeout, on_idle)

        async with self._alone:
            self._free = [process for process in self._free if process.is_usable]
            may_reuse = company is Company.EARLIER_TRIALS and self._free
            process = self._free.pop() if may_reuse else await self._start()

            run = await self._run_in(process, stage, timeout, on_idle)
            self._free.append(process)
            return run

    # Processes.

    async def _shared_process(self) -> DriverProcess:
        async with self._starting_shared:
            if self._shared is None or not self._shared.is_usable:
                self._shared = await self._start()
            return self._shared

    async def _start(self) -> DriverProcess:
        process = DriverProcess(self._command)
        await self._nursery.start(process.run)
        with trio.move_on_after(self._start_timeout):
            await process.has_started.wait()
        if process.has_started.is_set() and process.is_usable:
            return process

        if process.status is None:
            why = f"it wrote no outcome for {self._start_timeout:g} s"
        else:
            why = describe_exit(process.status)
        stderr = f"; stderr: {process.stderr}" if process.stderr else ""
        raise Unreachable(
            f'the driver does not take commands: {why}. To {{"id":1,"do":"nothing"}} on stdin, '
            f'it must write {{"id":1,"unsupported":true}} and a newline, and flush{stderr}'
        )

    # One trial.

    async def _run_in(
        self, process: DriverProcess, stage: Stage, timeout: float, on_idle: Callable[[], None]
    ) -> Run:
        process.trials += 1
        run = Run(stage.server)
        commander = Commander(process, stage)

        async def end_with_the_process() -> None:
            await process.has_ended.wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(end_with_the_process)
            nursery.start_soon(_report_idleness, stage.server, on_idle)
            await self._play(process, commander, run, timeout)
            nursery.cancel_scope.cancel()

        commander.leave()
        run.unsupported = commander.unsupported
        for outcome in commander.outcomes.values():
            if outcome.has_raised:
                run.raised = Printed.of(outcome.line).start
        run.floods = stage.server.is_flooded

        if process.status is not None:
            run.has_died = True
            run.status = process.status
            run.stderr = process.stderr
            run.crash = process.crash
        if not process.is_usable:
            run.is_disturbed = process.trials > 1
        return run

    async def _play(
        self, process: DriverProcess, commander: Commander, run: Run, timeout: float
    ) -> None:
        server = run.server
        if server.case.gives_commands:
            await server.play_with(commander.give)
            has_met_silence = server.stop is not None and server.stop.miss.may_be_chance
        else:
            await _play_fixed_script(commander, run, timeout + server.case.patience)
            has_met_silence = bool(run.stalled_in)

        if has_met_silence and not server.is_flooded and process.trials > 1:
            lines_before = commander.lines
            if not await self._serves_a_plain_session(process, server):
                process.stop()
            # If more has come since, the client was only waiting for its turn.
            run.is_disturbed = commander.lines != lines_before

        if server.case.gives_commands:
            await server.release()

        last_command = commander.last_command()
        if last_command:
            await _outcome_of(last_command, commander, server, _SECONDS_TO_CLOSE)

    async def _serves_a_plain_session(self, process: DriverProcess, beside: ScriptedServer) -> bool:
        seconds = PATIENCE * self.timeout
        server = ScriptedServer(PLAIN, beside.eras, seconds)
        recorder = TrafficRecorder(None)
        recorder.is_checking = False

        async with open_stage(server, self.transport, recorder, None) as stage:
            commander = Commander(process, stage)
            run = Run(server)
            await _play_fixed_script(commander, run, seconds)
            commander.leave()
        return not run.stalled_in


async def _report_idleness(server: ScriptedServer, on_idle: Callable[[], None]) -> None:
    await server.wait_until(lambda: server.scripted_at is not None and server.received, math.inf)
    while True:
        with trio.move_on_after(_IDLE_SECONDS) as waiting:
            await server.changed.park()
        if waiting.cancelled_caught:
            on_idle()
            return


async def _play_fixed_script(commander: Commander, run: Run, seconds: float) -> None:
    """What a short driver does by itself."""
    script = [
        Do("connect", name="connect"),
        Do("list", name="list"),
        Do("call", name="first"),
        Do("call", name="second"),
        Do("close", name="close"),
    ]

    for step in script:
        await _outcome_of(step, commander, run.server, seconds)
        outcome = commander.outcomes.get(step.name)
        if outcome is None:
            run.stalled_in = "" if commander.unsupported else step.do
            run.waited = seconds
            return

        if step.do == "call":
            run.printed.append(Printed.of(outcome.line))
        elif outcome.has_raised:
            run.status = _GAVE_UP
            run.stderr = Printed.of(outcome.line).start
            return
    run.status = _DONE


async def _outcome_of(
    step: Do, commander: Commander, server: ScriptedServer, seconds: float
) -> None:
    def has_ended() -> bool:
        return step.name in commander.outcomes or bool(commander.unsupported)

    commander.give(step)
    # On a busy machine our own pieces take long. That time is not the client's.
    if step.do == "call" and any(frame.pieces for frame in server.case.frames):
        await server.wait_until(lambda: has_ended() or server.is_delivered, _SECONDS_FOR_PIECES)
    await server.wait_until(has_ended, seconds)

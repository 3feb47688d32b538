"""The probes that the inspector knows, and the ways between their verdicts and their traffic."""

from functools import partial
from pathlib import Path
from typing import Any

from textual.app import App

from inspector.capture.follow import Follower
from inspector.capture.model import CapturedExchange
from inspector.capture.reader import CaptureReader
from inspector.traffic.events import Verdicts
from inspector.ui.overview.screen import Overview
from inspector.ui.verdicts.model import Result, Results
from inspector.ui.verdicts.running import ProbeFailed, ProbeRunner, arguments_of
from inspector.ui.verdicts.screen import VerdictScreen
from inspector.ui.widgets import consent
from refserver.protocol.credentials import MASK
from refserver.protocol.text import visible

_MOST_KEPT = 20
# The notice is taken down when the probe ends.
_SECONDS_FOR_A_PROBE = 3600


class Probes:
    def __init__(
        self, app: App[Any], overview: Overview, follower: Follower, *, opens_at_once: bool
    ) -> None:
        """With `opens_at_once`, the first verdicts that are read come to the front."""
        self._app = app
        self._overview = overview
        self._follower = follower
        self._opens_at_once = opens_at_once
        follower.on_verdicts = self._take

        # By the run of each capture that has traffic of theirs, oldest first.
        self._by_run: dict[str, Results] = {}
        self._runner = ProbeRunner()
        # Their verdicts are taken as soon as they end, and the follower reads them once more.
        self._started_runs: set[str] = set()
        # The command that the user has agreed to, for each one in a capture and its directory.
        self._agreed: dict[tuple[str, Path], str] = {}
        # The user has been told of these, and has not looked at them yet.
        self._unseen: Results | None = None

    def close(self) -> None:
        self._runner.close()

    def _take(self, run: str, line: Verdicts) -> None:
        if run in self._started_runs:
            return

        try:
            results = Results(run, line)
        except ValueError as error:
            self._warn(f"The probe's verdicts cannot be read: {error}")
            return

        self._keep(run, results)
        is_untouched = self._app.screen is self._overview and not self._overview.is_filtering
        if self._opens_at_once and is_untouched:
            self._show(results, None)
        else:
            self._unseen = results
            self._app.notify("A probe has ended. P shows its verdicts.")
        self._opens_at_once = False

    def _keep(self, run: str, results: Results) -> None:
        self._by_run[run] = results
        if len(self._by_run) > _MOST_KEPT:
            del self._by_run[next(iter(self._by_run))]

    # Between the two screens.

    def show_verdicts(self, row: CapturedExchange | None) -> None:
        """Unseen ones, or those of the row's probe on the row's case, or else the latest."""
        unseen = self._unseen
        self._unseen = None
        if unseen and (row is None or row.run != unseen.run):
            self._show(unseen, None)
            return
        if not self._by_run:
            self._app.notify("There are no verdicts. A probe adds them to its capture as it ends.")
            return

        if row is None or row.run not in self._by_run:
            self._show(next(reversed(self._by_run.values())), None)
            return

        results = self._by_run[row.run]
        of_its_case = (each for each in results.by_name.values() if each.where.case == row.case)
        self._show(results, results.by_name.get(row.case) or next(of_its_case, None))

    def _show(self, results: Results, selected: Result | None) -> None:
        if self._app.screen is self._overview:
            self._overview.end_visit()
            self._app.push_screen(VerdictScreen(results, selected))

    def show_traffic(self, results: Results, result: Result) -> None:
        case, number = result.where.case, result.where.exchange
        everything = self._overview.traffic.exchanges
        own = [each for each in everything if each.case == case and each.run == result.run]
        if not own:
            self._app.notify("The capture has no frames of this case.", timeout=3)
            return

        at_fault = [each for each in own if each.number == number]
        scripted = [each for each in own if not each.is_own]
        first = (at_fault or scripted or own)[0]

        query = f'case:"={case}"'
        if any(each.case == case and each.run != result.run for each in everything):
            query += f' run:"{result.run}"'

        self._app.pop_screen()
        self._overview.visit(query, first, partial(self._show, results, result))

    # Running.

    async def run_again(self, screen: VerdictScreen, result: Result) -> None:
        if result.is_running:
            return
        if not result.row.again:
            self._app.notify("This case was skipped, so there is nothing to repeat.", timeout=3)
            return

        command = await self._agreed_command(result, screen.results.directory)
        if command is None:
            return

        result.is_running = True
        screen.redraw()
        later = await self._run(command, screen.results.directory)
        result.is_running = False

        if later:
            screen.results.take(later, result)
            self._keep(later.run, screen.results)

        # The user may have gone to the traffic meanwhile, and come back to a new screen.
        for each in self._app.screen_stack:
            if isinstance(each, VerdictScreen):
                each.redraw()

    async def _agreed_command(self, result: Result, directory: Path) -> str | None:
        command = result.row.again
        if (command, directory) in self._agreed:
            return self._agreed[command, directory]
        if result.is_trusted and MASK not in command:
            return command

        question = consent.Question("Run again", command, arguments_of, directory=directory)
        answer = await consent.ask(self._app, question)
        if not isinstance(answer, str):
            return None

        self._agreed[command, directory] = answer
        return answer

    async def run_new(self, command: str) -> None:
        """For a command that the user has agreed to."""
        self._app.notify("The probe is running…", timeout=_SECONDS_FOR_A_PROBE)
        results = await self._run(command, Path.cwd())
        if results is None:
            return

        self._keep(results.run, results)
        if self._app.screen is self._overview:
            self._show(results, None)
        else:
            self._unseen = results
            self._app.notify("The probe has ended. In the overview, P shows its verdicts.")

    async def _run(self, command: str, directory: Path) -> Results | None:
        try:
            reader = await self._runner.run(command, directory)
        except ProbeFailed as failure:
            self._app.clear_notifications()
            self._warn(str(failure))
            return None

        self._app.clear_notifications()
        results = Results(reader.run, reader.verdicts[-1], is_trusted=True)
        self._started_runs.add(reader.run)
        self._follower.add(CaptureReader(reader.path))
        return results

    def _warn(self, text: str) -> None:
        self._app.notify(visible(text), severity="error", markup=False, timeout=10)

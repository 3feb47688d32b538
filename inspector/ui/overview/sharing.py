"""Copying and exporting what the overview shows."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.capture.traffic import Traffic
from inspector.client.target import Target, parse_target
from inspector.reports.export import export
from inspector.ui.origin import origin_of
from inspector.ui.overview import welcome
from inspector.ui.servers import Servers
from inspector.ui.widgets.exporting import export_by_hand


@dataclass
class Sharing:
    traffic: Traffic
    servers: Servers
    redact: tuple[str, ...]

    async def copy(self, app: App[Any], selected: CapturedExchange | None, kind: str) -> None:
        """With nothing selected, copy what the welcome text shows."""
        url = self.servers.working_url
        if selected:
            pieces = export(selected.whole_call(), kind, self.redact, list(self.traffic.exchanges))
            text = await asyncio.to_thread("".join, pieces)
        elif url and kind == "markdown":
            text = welcome.curl_line(url)
        else:
            text = welcome.config_entry(url)

        app.copy_to_clipboard(text)
        app.notify("Copied, if the terminal allows it (OSC 52).", timeout=2)

    async def export(self, app: App[Any], chosen: Sequence[CapturedExchange]) -> None:
        if not chosen:
            app.notify("There is nothing to export.", timeout=2)
            return

        # Each call is exported whole, and once, however many of its steps are chosen.
        calls = dict.fromkeys(exchange.root or exchange for exchange in chosen)
        steps = [step for call in calls for step in call.whole_call()]

        server = self.server_to_name(steps[-1])
        await export_by_hand(app, steps, self.redact, server, everything=self.traffic.exchanges)

    def server_to_name(self, exchange: CapturedExchange) -> Target:
        """For a command that is shown, and that the user may then run."""
        origin = origin_of(exchange)
        server = (self.servers.known_as(origin) or origin.target) if origin else None
        if server is None or server in self.servers.own:
            return parse_target(self.servers.working_url or "refserver stdio")
        return server

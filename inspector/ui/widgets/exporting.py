"""Exporting from the screen: the choice of format, the file, and what to do with it next."""

import asyncio
import itertools
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.client.target import Target
from inspector.reports.export import FORMATS, export
from inspector.system import platform
from inspector.system.private import write_atomically
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker

_LARGEST_COPIED = 2**20
_ABOUT = {
    "markdown": "a bug report: the cause, the order, the frames",
    "curl": "a shell script that sends the same bytes",
    "capture": "a smaller capture, to open or to replay",
    "har": "HAR 1.2, for a browser's network panel",
    "mermaid": "a sequence diagram, which GitHub draws",
    "cases": "a case file, so that the probe expects the same responses",
}


async def export_by_hand(
    app: App[Any],
    exchanges: list[CapturedExchange],
    redact: Iterable[str],
    server: Target | None = None,
    kind: str | None = None,
    everything: Sequence[CapturedExchange] = (),
) -> None:
    title = f"Export {len(exchanges):,} exchange{'s' * (len(exchanges) != 1)}"
    if kind is None:
        if (choice := await app.push_screen_wait(Picker(title, list(_ABOUT.items())))) is None:
            return
        kind = list(_ABOUT)[choice]

    pieces = export(exchanges, kind, redact, list(everything))
    data = (piece.encode(errors="backslashreplace") for piece in pieces)
    try:
        path = await asyncio.to_thread(write_new, data, FORMATS[kind][0])
    except OSError as error:
        message = Text.assemble(
            "The file could not be written: ",
            safe(str(error)),
            "\nTo copy a call instead, select it and press y.",
        )
        app.push_screen(Notice("Not exported", message))
        return
    text = path.read_text(encoding="utf-8") if path.stat().st_size < _LARGEST_COPIED else str(path)
    name = platform.join_command([str(path)])
    where = _options_for(server) if server else ""
    steps = {
        "cases": ("Run it:", f"refinspect probe --cases {name} --only mine/ {where}"),
        "curl": ("Run it:", f"sh {name}"),
        "capture": ("Replay it:", f"refinspect replay {name} {where}"),
    }
    label, command = steps.get(kind, ("Written to", str(path)))
    app.push_screen(
        Notice(
            "Exported",
            Text.assemble(f"{label}\n", safe(command, Palette.of(app).good)),
            command if kind in steps else text,
        )
    )


def _options_for(server: Target) -> str:
    """Credentials stay off the screen: a URL has no query here, and a command is masked."""
    unnamed = str(replace(server, name=""))
    return f"--url {platform.join_command([unnamed])}" if server.address else f"-- {unnamed}"


def write_new(pieces: Iterable[bytes], extension: str) -> Path:
    stem = f"mcp-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (Path(f"{stem}{f'-{count}' * bool(count)}.{extension}") for count in itertools.count())
    path = next(name for name in names if not os.path.lexists(name))
    write_atomically(path, pieces)
    return path

"""Exporting from the screen: the choice of format, the file, and what to do with it next."""

import asyncio
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.client.target import Target
from inspector.reports.export import FORMATS, export
from inspector.reports.wish import Wish
from inspector.system import platform
from inspector.system.private import write_atomically
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.wish_form import WishForm

_LARGEST_COPIED = 2**20
_EXPECTS_FAILURES = (
    "Some of these calls have failed, and their cases expect that. "
    "For a test that fails until a bug is fixed, select its call and press T."
)
_ABOUT = {
    "markdown": "a bug report: the cause, the order, the frames",
    "curl": "a shell script that sends the same bytes",
    "capture": "a smaller capture, to open or to replay",
    "har": "HAR 1.2, for a browser's network panel",
    "mermaid": "a sequence diagram, which GitHub draws",
    "cases": "a case file for the probe, which tests what should happen",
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

    pieces: Iterable[str] = export(exchanges, kind, redact, list(everything))
    calls = {exchange.root or exchange for exchange in exchanges}
    if kind == "cases" and len(calls) == 1:
        case_file = await ask_for_a_case(app, next(iter(calls)), redact, everything)
        if case_file is None:
            return
        pieces = [case_file]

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
    where = options_for(server) if server else ""
    steps = {
        "cases": ("Run it:", f"refinspect probe --cases {name} --only mine/ {where}"),
        "curl": ("Run it:", f"sh {name}"),
        "capture": ("Replay it:", f"refinspect replay {name} {where}"),
    }
    label, command = steps.get(kind, ("Written to", str(path)))
    message = Text.assemble(f"{label}\n", safe(command, Palette.of(app).good))
    if kind == "cases" and len(calls) > 1 and any(call.is_error for call in calls):
        message.append(f"\n{_EXPECTS_FAILURES}", Palette.of(app).warning)
    app.push_screen(Notice("Exported", message, command if kind in steps else text))


async def ask_for_a_case(
    app: App[Any],
    call: CapturedExchange,
    redact: Iterable[str],
    everything: Sequence[CapturedExchange],
    keep: Callable[[str], None] = lambda case_file: None,
) -> str | None:
    """The text of a case file with one case. If `keep` refuses it, the user can try again."""
    case_file = None

    async def make(wish: Wish) -> None:
        nonlocal case_file
        pieces = export([call], "cases", redact, list(everything), wish=wish)
        case_file = await asyncio.to_thread("".join, pieces)
        keep(case_file)

    is_made = await app.push_screen_wait(WishForm(call, make))
    return case_file if is_made else None


def options_for(server: Target) -> str:
    """Credentials stay off the screen: a URL has no query here, and a command is masked."""
    unnamed = str(replace(server, name=""))
    return f"--url {platform.join_command([unnamed])}" if server.address else f"-- {unnamed}"


def write_new(pieces: Iterable[bytes], extension: str) -> Path:
    stem = f"mcp-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (Path(f"{stem}{f'-{count}' * bool(count)}.{extension}") for count in itertools.count())
    path = next(name for name in names if not os.path.lexists(name))
    write_atomically(path, pieces)
    return path

"""Shows a command or a URL from a capture, which may be anybody's, before it is used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from rich.cells import cell_len
from rich.text import Text
from textual.app import App

from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.menu import Entry, Menu
from inspector.ui.widgets.prompt import Prompt
from refserver.protocol.credentials import MASK
from refserver.protocol.text import shorten, visible

# A longer text might not fit the smallest screen, and nobody can agree to what is not shown.
_LONGEST_SHOWN = 600


class Other(Enum):
    CHOSEN = auto()


OTHER = Other.CHOSEN


@dataclass(frozen=True)
class Question:
    title: str
    # The command or the URL.
    text: str
    # Raises ValueError for a text that cannot be used.
    check: Callable[[str], object]
    is_url: bool = False
    # The title of a further entry, for which `ask` returns `OTHER`.
    other: str = ""
    refusal: str = "Cancel"
    # In place of the usual sentence above the text.
    lead: str = ""
    directory: Path = field(default_factory=Path.cwd)


async def ask(app: App[Any], question: Question) -> str | Other | None:
    """The text that the user agrees to, perhaps edited. It never holds a mask."""
    # The cursor starts on the refusal, and no letter agrees, so keys typed ahead run nothing.
    refuse = Entry("escape", question.refusal)
    agree = Entry("ctrl+y", "Connect to it" if question.is_url else "Run it")
    edit = Entry("ctrl+e", "Edit it first")
    other = Entry("ctrl+o", question.other)

    obstacle = _obstacle_in(question)
    entries = [refuse, edit] if obstacle else [refuse, agree, edit]
    if question.other:
        entries.append(other)

    preface = _preface(question, obstacle, Palette.of(app))
    index = await app.push_screen_wait(Menu(question.title, entries, preface))
    chosen = entries[index or 0]

    if chosen is edit:
        hint = obstacle or "Enter uses it."
        prompt = Prompt(question.title, hint, question.check, value=visible(question.text))
        return await app.push_screen_wait(prompt)
    if chosen is other:
        return OTHER
    return question.text if chosen is agree else None


def _obstacle_in(question: Question) -> str:
    """Why the text cannot be used as it is. Empty if it can."""
    if MASK in question.text:
        return f"A secret is masked in it. Put the secret in the place of {MASK}."
    if visible(question.text) != question.text:
        return "It has characters that cannot be shown."
    if cell_len(question.text) > _LONGEST_SHOWN:
        return "It is too long to show here. Read all of it in the editor."

    try:
        question.check(question.text)
    except ValueError as error:
        return shorten(str(error), _LONGEST_SHOWN // 4)
    return ""


def _preface(question: Question, obstacle: str, palette: Palette) -> Text:
    if question.is_url:
        lead = "The capture names this URL. Connect only if you trust it."
    else:
        lead = "The capture names this command. Run it only if you trust it."

    lines = [
        Text(question.lead or lead),
        safe(shorten(visible(question.text), _LONGEST_SHOWN), palette.accent),
    ]
    if obstacle:
        lines.append(safe(obstacle, palette.warning))
    elif not question.is_url:
        where = visible(str(question.directory))
        lines.append(safe(f"It runs in {where}, with your environment.", palette.muted))
    return Text("\n").join(lines)

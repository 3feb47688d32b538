"""Outside text in Markdown. It only ever stands inside code, with a fence that it cannot close."""

import re
from collections.abc import Iterable, Iterator

from refserver.protocol.text import visible


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall(r"`+", text))])


def inline(text: str) -> str:
    text = visible(text) or " "
    padding = " " * ("`" in text)
    return f"{_fence(text, 1)}{padding}{text}{padding}{_fence(text, 1)}"


def code_block(text: str, language: str = "text") -> str:
    text = visible(text, multiline=True).rstrip("\n")
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def folded(summary: str, body: str) -> str:
    """A section that opens on a click. The summary is HTML, so it must be our own text."""
    return "\n\n".join(folded_blocks(summary, [body]))


def folded_blocks(summary: str, blocks: Iterable[str]) -> Iterator[str]:
    """They are to be joined by blank lines."""
    yield f"<details><summary>{summary}</summary>"
    yield from blocks
    yield "</details>"

"""A report, as both probes, `check`, `diff`, `replay` and the bug report all fill it in.

Its text is already masked, but not yet escaped. Each writer escapes it for its own format.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class Status(Enum):
    """What an entry means for a build."""

    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


class Fact(NamedTuple):
    # Empty for a line that continues the fact before it.
    label: str
    text: str


@dataclass
class Section:
    """Facts that belong together."""

    facts: list[Fact]
    heading: str = ""
    # It stands out after the heading.
    warning: str = ""


class Point(NamedTuple):
    """A fact that Markdown shows in a list, with nothing to unfold."""

    label: str
    text: str
    # Words of our own that follow the text. They are not escaped.
    remark: str = ""
    # A URL of our own, to which the text leads.
    link: str = ""
    # It says more about an earlier point, and is indented under that.
    is_nested: bool = False


class Listing(NamedTuple):
    """Lines that are shown as they are, such as a frame or a traceback."""

    text: str
    language: str = "text"
    caption: Point | None = None


@dataclass
class Attachment:
    # Words of our own, as is the note.
    title: str
    # They are read once, as they are written, so a capture need not fit in memory.
    listings: Iterable[Listing]
    note: str = ""
    is_folded: bool = True


@dataclass
class Entry:
    """A case, a finding or a request."""

    verdict: str
    title: str
    status: Status = Status.PASSED
    # What happened, in a sentence.
    reason: str = ""
    evidence: list[Section] = field(default_factory=list)
    # Only Markdown shows these two.
    points: list[Point] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)

    # Who is at fault, and in which exchange.
    party: str = ""
    place: str = ""
    # Words of our own that follow the title. They are not escaped.
    remark: str = ""
    # How many results it stands for.
    count: int = 1
    seconds: float | None = None

    # The colour of the verdict on a terminal.
    colour: str | None = None
    # In Markdown it is only a line of a folded list.
    is_minor: bool = False


@dataclass
class Total:
    """How many results have one verdict."""

    verdict: str
    count: int
    colour: str | None = None
    # The titles of some of them.
    examples: list[str] = field(default_factory=list)
    # How many have each reason, most frequent first.
    reasons: list[tuple[str, int]] = field(default_factory=list)


class Run(NamedTuple):
    """How a report came about, for one that is made from a live peer."""

    peer: str
    # When, by which version, and how long it took.
    provenance: str
    command: str


class Layout(NamedTuple):
    """The columns of the text format."""

    verdict_width: int = 0
    label_width: int = 0
    has_blank_lines: bool = False


@dataclass
class Report:
    title: str
    entries: list[Entry]
    # Closing lines of our own. They are not escaped.
    summary: list[str]
    layout: Layout
    totals: list[Total] = field(default_factory=list)
    run: Run | None = None

    # Only Markdown shows the rest. The heading is our own, and takes the place of the title.
    heading: str = ""
    # Who took part and when, and then the traffic as a whole.
    circumstances: list[Point] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)

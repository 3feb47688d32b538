"""The log format of Python's `rich`, which the official SDK uses whenever that is installed.

It wraps a record, with its traceback, into a column of about 37 characters. That cuts paths,
exceptions and secrets in two, so the lines are joined again before anything reads them.
"""

import re

# A record's first line. The time is left blank if it is that of the record before.
_HEAD = re.compile(
    r"(?P<lead>(?:\[[^\]\n]{8,30}\] | {11,33})"
    r"(?:DEBUG {4}|INFO {5}|WARNING {2}|ERROR {4}|CRITICAL ))"
)
# Where it was logged, at the right of that line.
_ORIGIN = re.compile(r" (\S{1,80}:\d+) *$")

_CARETS = re.compile(r"[ |]*[~^]+")
_ENDS_OF_A_WORD = ('",', ":", ")", "]", "╮", "╯")
_OWN_LINE = re.compile(r"Traceback \(most|[╭│╰]")
_EXCEPTION = re.compile(r"[\w.]*[A-Z]\w*:( |$)|[\w.]*(Error|Exception)$")


def starts_a_record(line: str) -> bool:
    return _HEAD.match(line) is not None


def unwrapped(entry: str) -> str:
    """The record with its lines whole. Any other text is returned as it is."""
    head = _HEAD.match(entry)
    first_line, _, rest = entry.partition("\n")
    if head is None or not rest:
        return entry

    lines = rest.split("\n")
    left = head.end()
    if any(line[:left].strip() for line in lines):
        return entry

    origin = _ORIGIN.search(first_line)
    right = origin.start() if origin else len(first_line)
    pieces = [line[left:right].rstrip() for line in [first_line, *lines]]

    whole = _joined([each for each in pieces if not _CARETS.fullmatch(each)], right - left)
    whole[0] = f"{head['lead'].lstrip()}{whole[0]}  {origin[1] if origin else ''}".rstrip()
    return "\n".join(whole)


def _joined(pieces: list[str], width: int) -> list[str]:
    lines: list[str] = []
    last_length = 0

    for text, length in _with_whole_words(pieces, width):
        first_word = text.partition(" ")[0]
        would_have_fit = last_length + 1 + len(first_word) <= width

        if lines and lines[-1] and first_word and not would_have_fit and _goes_on(lines[-1], text):
            lines[-1] += f" {text}"
        else:
            lines.append(text)
        last_length = length
    return lines or [""]


def _with_whole_words(pieces: list[str], width: int) -> list[tuple[str, int]]:
    """Join each word that was too long for the column. Each text has its last piece's length."""
    joined: list[tuple[str, int]] = []
    is_cut = False
    is_one_full_word = False

    for piece in pieces:
        # After a word that ends at the edge, the space is put on the next line.
        has_its_space = is_one_full_word and re.match(r" \S", piece)
        if has_its_space or (is_cut and piece[:1].strip()):
            joined[-1] = joined[-1][0] + piece, len(piece)
        else:
            joined.append((piece, len(piece)))

        is_one_full_word = len(piece) == width and " " not in piece.lstrip()
        is_cut = is_one_full_word and not piece.endswith(_ENDS_OF_A_WORD)
    return joined


def _goes_on(line: str, text: str) -> bool:
    """Whether `text` is the rest of a full line, and not a line that happens to follow it."""
    if _OWN_LINE.match(text) or line.startswith("╰"):
        return False

    is_in_the_stack = line.startswith("  ") and not line.lstrip().startswith("|")
    return not (is_in_the_stack and _EXCEPTION.match(text))

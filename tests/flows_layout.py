"""The layout of docs/flows.md: JSON wrapped to a narrow column, and two columns side by side."""

import json
import textwrap
from itertools import zip_longest

COLUMN_WIDTH = 54


class Abbreviation(str):
    """An abbreviation: a key that is shown without quotes, and without its value."""


def one_line(value):
    if isinstance(value, Abbreviation):
        return value
    if isinstance(value, dict | list):
        opening, closing = brackets_of(value)
        members = [label + one_line(member) for label, member in members_of(value)]
        return opening + ", ".join(members) + closing
    return json.dumps(value, ensure_ascii=False).replace("\udcff", "<0xFF>")


def brackets_of(container):
    return "{}" if isinstance(container, dict) else "[]"


def members_of(container):
    if isinstance(container, list):
        return [("", item) for item in container]

    members = []
    for key, member in container.items():
        if isinstance(key, Abbreviation):
            members.append(("", key))
        else:
            members.append((f"{one_line(key)}: ", member))
    return members


def wrap(start, value, indent, end=""):
    """The lines of `start`, `value` and `end`. Every line but the first has the indent."""
    whole = start + one_line(value) + end
    if len(whole) <= COLUMN_WIDTH:
        return [whole]
    if not value or not isinstance(value, dict | list):
        return textwrap.wrap(
            whole,
            COLUMN_WIDTH,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    opening, closing = brackets_of(value)
    members = members_of(value)
    lines = [start + opening]
    has_room = True

    for number, (label, member) in enumerate(members, start=1):
        member_end = closing + end if number == len(members) else ","
        separator = "" if number == 1 else " "
        joined = lines[-1] + separator + label + one_line(member) + member_end

        if has_room and len(joined) <= COLUMN_WIDTH:
            lines[-1] = joined
            continue

        member_lines = wrap(indent + label, member, indent + " ", member_end)
        lines += member_lines
        # After a member of several lines, the next would look like a part of it.
        has_room = len(member_lines) == 1
    return lines


def side_by_side(left, right):
    rows = []
    for left_line, right_line in zip_longest(left, right, fillvalue=""):
        assert len(left_line) <= COLUMN_WIDTH, f"too wide for its column: {left_line}"
        rows.append(f"{left_line:{COLUMN_WIDTH}} | {right_line}".rstrip())
    return "\n".join(["```text", *rows, "```"])

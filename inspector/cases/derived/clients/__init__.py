"""Cases for clients that are derived from a table, and not written one by one.

shapes.py       each server message with its least fields, with all, and with empty or unknown ones
mirroring.py    each kind of value that goes into a header, and each invalid mark
crossing.py     each thing that belongs to one call, beside another call that must not get it
withholding.py  each response that a client waits for: never sent, refused, lost or endless
"""

from collections.abc import Iterator

from inspector.cases.derived.clients import crossing, mirroring, shapes, withholding
from inspector.scenario.script import Row


def rows() -> Iterator[Row]:
    for source in (shapes, mirroring, crossing, withholding):
        yield from source.rows()

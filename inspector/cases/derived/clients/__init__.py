"""Cases for clients that are derived from a table, and not written one by one.

shapes.py       each server message with its least fields, with all, and with empty or unknown ones
mirroring.py    each kind of value that goes into a header, and each invalid mark
crossing.py     each thing that belongs to one call, beside another call that must not get it
listening.py    each thing that can happen to an open subscription
withholding.py  each response that a client waits for: never sent, refused, lost or endless
openings.py     the same for the first response of a connection
sign_in.py      the same for each step of a sign-in, and each request as the one that gets a 401
documents.py    each document of a sign-in: unusual, without its owner, or down
holes.py        each server message with a null for an item, or with no params
schemas.py      each keyword of an output schema, with a result that fits and one that does not
bursts.py       each thing that a client is to pass over, thousands of times
"""

from collections.abc import Iterator

from inspector.cases.derived.clients import (
    bursts,
    crossing,
    documents,
    holes,
    listening,
    mirroring,
    openings,
    schemas,
    shapes,
    sign_in,
    withholding,
)
from inspector.scenario.script import Row


def rows() -> Iterator[Row]:
    sources = (
        shapes,
        holes,
        schemas,
        mirroring,
        crossing,
        listening,
        withholding,
        openings,
        sign_in,
        documents,
        bursts,
    )
    for source in sources:
        yield from source.rows()

"""Cases for servers that are derived from a table, and not written one by one.

shapes.py     each client message, with each field left out, null, of another type, or at an edge
framing.py    arrays, wrong members and responses, and each message as the other kind
answers.py    each answer to a question, wrong in the same ways
eras.py       each header and method of one era in the other, and each older revision
edges.py      each use of an id or a token, with the values that code mistakes for none
crossing.py   each thing that a request may set, beside a client that must not notice it
opaque.py     each value that the server gave, handed back cut, empty, raised or by another client
openings.py   each refusal as the first frame and on another method, and each removed method
guards.py     each header that a server checks, nearly right, and with each HTTP method

Each gives rows as a case file has them. So its cases are selected and pinned like any other.
"""

from collections.abc import Iterator

from inspector.cases.derived import (
    answers,
    crossing,
    edges,
    eras,
    framing,
    guards,
    opaque,
    openings,
    shapes,
)
from inspector.scenario.script import Row


def frame_rows(written: list[Row]) -> Iterator[Row]:
    """`written` has the single frames of the built-in files."""
    return openings.rows(written)


def scenario_rows() -> Iterator[Row]:
    for source in (shapes, framing, answers, eras, edges, crossing, opaque, guards):
        yield from source.rows()

"""The error classes that only the inspector finds. Their rows are in observed.toml.

They are in this package so that `refserver explain` can show them. The server never loads them.
"""

from refserver.protocol.errors import CLASSES, Problem, classes_in, load_table

OBSERVED_CLASSES = classes_in(load_table("observed.toml"))
ALL_CLASSES = CLASSES | OBSERVED_CLASSES


class ObservedProblem(Problem):
    """A problem that the inspector saw. Its class may be in either table."""

    known_classes = ALL_CLASSES

"""Every error class, as the inspector has it. classes.toml has the rows."""

from dataclasses import dataclass, field
from pathlib import Path

from refserver.protocol import errors
from refserver.protocol.errors import Party, Problem


@dataclass(frozen=True)
class ErrorClass(errors.ErrorClass):
    # The clause for the modern era, if the eras state the rule in different places.
    modern_clause: str | None = None
    # A revision, and the level that applies to earlier revisions.
    before: list[str] | None = None
    # Who must obey the clause, if that is not `party`. A clause may only say how the server
    # responds to a client's mistake.
    binds: Party | None = None

    # It fails whatever its level, because a request cannot succeed.
    fails: bool = False
    # A probe warns of it, although it breaks no clause.
    warns: bool = False
    # It is worth knowing, and no problem.
    is_remark: bool = False

    # Only a probe's case can find it, so `check` takes it from the capture.
    found_by_a_case: bool = False
    # It says what happened, and not why. A case knows better which mistake is behind it.
    is_an_outcome: bool = False
    # Another class that the same bug gives, in another era or at another moment.
    same_bug_as: str | None = None
    # A remedy for each other bug that gives this class, by the `situation` of its finding.
    situations: dict[str, str] = field(default_factory=dict)
    # After it, the peer serves no more.
    is_fatal: bool = False
    # The server works on one thing at a time. That needs confirming only once in a run.
    shows_blocking: bool = False
    # After it, a step that a scenario misses is only a consequence.
    explains_a_miss: bool = False
    # The server has recorded that the request gets no response.
    excuses_silence: bool = False

    # The server refused the request unread, or at a path where it serves nothing.
    is_not_mcp: bool = False
    # The frame is not JSON-RPC, so there is no telling what a server takes for its id.
    is_not_json_rpc: bool = False

    # It holds the client against what the server has said, and a tap may have changed that.
    rests_on_the_server: bool = False

    # A correct client meets it too, as when a tool has been removed.
    may_be_innocent: bool = False

    # The capture lacks a part of the request, so it cannot be replayed.
    is_recorded_in_part: bool = False
    # The request is wrong only on the transport that it came by.
    is_of_its_transport: bool = False
    # Its 403 is about Host or Origin, and not about credentials.
    is_of_the_guard: bool = False


_TABLE = errors.load_table(Path(__file__).with_name("classes.toml"))

OBSERVED_CLASSES = {name: ErrorClass(name, **row) for name, row in _TABLE["classes"].items()}
_SERVER_CLASSES = {
    name: ErrorClass(**vars(row), **_TABLE["server-classes"].get(name, {}))
    for name, row in errors.CLASSES.items()
}
ALL_CLASSES = _SERVER_CLASSES | OBSERVED_CLASSES

_UNKNOWN = ErrorClass("unknown", "A class of a later release.", "nobody", "observed", "")


def class_named(name: str) -> ErrorClass:
    """For a name from a capture, which a later release may have written."""
    return ALL_CLASSES.get(name, _UNKNOWN)


class ObservedProblem(Problem):
    """A problem that the inspector saw. Its class may be in either table."""

    known_classes = ALL_CLASSES

"""The root cause of a printed exception, and where the user's own code has met it."""

from inspector.traffic import rich_log
from inspector.traffic.stack_traces import others, python
from inspector.traffic.stack_traces.raised import Raised

# Rust's backtrace has "at" lines too, so it is tried before Node.
_READERS = (
    python.read,
    others.read_rust,
    others.read_go,
    others.read_node_or_java,
    others.read_ruby,
)
# These keep the time for any text short.
_LONGEST_LINE = 500
_MOST_LINES = 3000


def root_cause(text: str) -> Raised | None:
    """None if the text has no stack trace."""
    lines = rich_log.unwrapped(text).split("\n")[:_MOST_LINES]
    bounded = "\n".join(line[:_LONGEST_LINE] for line in lines)

    for read in _READERS:
        chain = read(bounded)
        if chain:
            # A library may raise and wrap it before it reaches the user's code.
            with_own_code = next((each for each in chain if each.own_frames), chain[0])
            return Raised(chain[0].text, with_own_code.frames)
    return None

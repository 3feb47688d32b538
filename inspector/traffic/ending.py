"""How an HTTP response, a process, or the wait for a response has ended."""

from enum import StrEnum


class Ending(StrEnum):
    """Each value is the word that a capture has."""

    # The HTTP response has ended as it should.
    COMPLETE = "complete"
    # The server's side broke it off.
    CUT = "cut"
    # The client closed the connection, or ended the process.
    HUNG_UP = "hung up"
    # There was no connection.
    UNREACHABLE = "unreachable"
    # The tap has refused the request, or a sign-in has failed.
    REFUSED = "refused"
    # The server sent more than the inspector takes.
    FLOOD = "flood"
    # The server's process has ended.
    EXIT = "exit"
    # A probe has stopped waiting.
    TIMED_OUT = "timed out"

    # The last event of a stream was cut short, or lacked only its blank line.
    PARTIAL = "partial"
    UNTERMINATED = "unterminated"

    # A later release has written a word that this one does not know.
    UNKNOWN = "unknown"

    @classmethod
    def _missing_(cls, value: object) -> "Ending":
        return cls.UNKNOWN

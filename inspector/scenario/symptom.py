"""What a peer did in a run, in a word or two. Reports show these values."""

from enum import StrEnum


class Symptom(StrEnum):
    # A server that sent no response.
    SILENCE = "silence"
    EMPTY_STREAM = "empty stream"
    CUT_STREAM = "cut stream"
    OPEN_STREAM = "open stream"

    # A server, at the end of a case.
    NO_EXIT = "no exit"
    EXIT = "exit"
    HANG = "hang"
    FLOOD = "flood"

    # A client, after the scripted response.
    RECOVERS = "recovers"
    MISREADS = "misreads"
    GIVES_UP = "gives up the session"
    STALLS = "stalls"
    DIES = "dies"


# The peer has stopped serving. A wrong response is then beside the point.
FATAL = (Symptom.EXIT, Symptom.HANG, Symptom.FLOOD, Symptom.DIES)

"""Each thing that a client is to pass over, thousands of times in one write before a response."""

from collections.abc import Iterator

from inspector.scenario.script import Row

_TIMES = 5000
_END = r"\x0a"
_RESPONSE = f"event: message{_END}data: ${{answer}}{_END}{_END}"

_IN_A_STREAM = {
    "comments": f": a{_END}{_END}",
    "empty-events": f"data:{_END}{_END}",
    "other-events": f"event: other{_END}data: a{_END}{_END}",
}


def rows() -> Iterator[Row]:
    for name, text in _IN_A_STREAM.items():
        yield {
            "name": f"bursts/{name}",
            "about": f"{_TIMES:,} {name.replace('-', ' ')} come before the response.",
            "remedy": "The reader probably calls itself to pass over an event, or counts it "
            "against a limit. Use a loop.",
            "transports": ["http"],
            "stream": f"${{repeat:{_TIMES}:{text}}}{_RESPONSE}",
        }

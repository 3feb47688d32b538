"""The filter: words to find, and `key:value` tokens. All must hold; `-` negates one."""

import difflib
import re
from collections.abc import Callable

from inspector.capture.model import CapturedExchange, fold
from inspector.wire.escapes import to_bytes
from refserver.events.types import Frame
from refserver.protocol.observed import ALL_CLASSES

Predicate = Callable[[CapturedExchange], bool]

HELP = "Words, or method: tool: id: era: class: status: code: is:problem (- negates)"

_TERM = re.compile(r'\s*([-!]?)(?:([A-Za-z]+):(?!//))?(?:"([^"]*)"(?!\S)|(\S*))')
_STATES: dict[str, Predicate] = {
    "pending": lambda exchange: exchange.is_pending,
    "reported": lambda exchange: exchange.is_reported,
    "problem": lambda exchange: exchange.is_problem,
    "injected": lambda exchange: exchange.is_injected,
}
_CHOICES = {
    "era": ("legacy", "modern"),
    "transport": ("stdio", "http", "http+sse", "http-other", "in-process"),
    "is": tuple(_STATES),
}
_KEYS = (
    "method",
    "tool",
    "id",
    "era",
    "transport",
    "class",
    "status",
    "code",
    "session",
    "case",
    "is",
)


class BadFilter(Exception):
    pass


def parse(text: str) -> Predicate | None:
    """None for a filter that lets all through."""
    terms: list[tuple[bool, Predicate]] = []
    for found in _TERM.finditer(text.strip()):
        negation, key, quoted, bare = found.groups()
        if bare and bare.count('"') == 1 and bare.startswith('"'):
            raise BadFilter("a quote is not closed")
        value = bare if quoted is None else quoted
        if negation == "-" and not key and re.fullmatch(r"32\d{3}", value):
            negation, value = "", f"-{value}"  # an error code, not a negation
        if (key or negation) and not value:
            raise BadFilter(f"{found[0].strip()} needs a value")
        if value:
            # Tokens first: they are cheap, and a word may have to read frames from disk.
            terms.insert(
                0 if key else len(terms),
                (not negation, _token(key.lower(), value) if key else _word(value)),
            )

    def holds(exchange: CapturedExchange) -> bool:
        for wanted, predicate in terms:  # noqa: SIM110
            if predicate(exchange) != wanted:
                return False
        return True

    return holds if terms else None


def _token(key: str, value: str) -> Predicate:
    lower = value.lower()
    if key in _CHOICES and lower not in _CHOICES[key]:
        raise BadFilter(f"{key}: takes {', '.join(_CHOICES[key])}, not {value}")
    match key:
        case "method":
            return lambda exchange: exchange.has_in_method(lower)
        case "tool":
            return lambda exchange: (
                (exchange.root or exchange).method == "tools/call"
                and lower in exchange.target.lower()
            )
        case "case":
            return lambda exchange: lower in exchange.case.lower()
        case "id":
            return lambda exchange: exchange.id == value
        case "era":
            return lambda exchange: exchange.era == lower
        case "transport":
            return lambda exchange: exchange.transport == lower
        case "session":
            return lambda exchange: (
                exchange.client is not None and lower in exchange.client.name.lower()
            )
        case "is":
            return _STATES[lower]
        case "class":
            if not any(lower in name for name in ALL_CLASSES):
                raise BadFilter(
                    f"no class has {value} in its name{_suggestion(lower, list(ALL_CLASSES))}"
                )
            is_whole = lower in ALL_CLASSES
            return lambda exchange: any(
                note.name == lower if is_whole else lower in note.name for note in exchange.notes
            )
        case "status" if re.fullmatch(r"[1-5][0-9x]{2}", lower):
            statuses = {
                each for each in range(100, 600) if re.fullmatch(lower.replace("x", "."), str(each))
            }
            return lambda exchange: exchange.status in statuses
        case "code" | "status" if re.fullmatch(r"-?[0-9]+" if key == "code" else r"-[0-9]+", value):
            return lambda exchange: exchange.outcome.lstrip("-") == value.lstrip("-")
        case "status" | "code":
            raise BadFilter(
                f"{key}: takes a number such as {'404 or 4xx' if key == 'status' else '-32602'}, "
                f"not {value}"
            )
    raise BadFilter(
        f'unknown filter key "{key}:"{_suggestion(key, list(_KEYS))} '
        f'(to search for the text, quote it: "{key}:…")'
    )


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _word(value: str) -> Predicate:
    lower, needle = value.lower(), fold(to_bytes(value))

    def is_in(exchange: CapturedExchange) -> bool:
        if exchange.text is not None:
            if needle in exchange.text:
                return True
        elif any(
            isinstance(event, Frame) and needle in fold(event.data) for event in exchange.events()
        ):
            return True
        if lower in exchange.outcome or exchange.has_in_method(lower):
            return True
        return bool(exchange.notes) and any(
            lower in note.name or lower in note.text.lower() for note in exchange.notes
        )

    return is_in

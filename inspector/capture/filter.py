"""The filter: words to find, and `key:value` tokens. All must hold; `-` negates one."""

import difflib
import operator
import re
from collections.abc import Callable

from inspector.capture.model import CapturedExchange, fold
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.events import Event, Frame, Report
from inspector.values.escapes import to_bytes
from refserver.protocol.text import as_sent

Predicate = Callable[[CapturedExchange], bool]

HELP = "Words, or method: tool: class: code: took:>1s size:>10kb is:problem; - negates"

_TERM = re.compile(
    r"""
    \s*
    ([-!]?)                       # the negation
    (?:([A-Za-z]+):(?!//))?       # the key, but not the scheme of a URL
    (?:"([^"]*)"(?!\S) | (\S*))   # the value, quoted or bare
    """,
    re.VERBOSE,
)
_JSON_RPC_CODE = re.compile(r"32\d{3}")
_STATUS = re.compile(r"[1-5][0-9x]{2}")
_ALL_STATUSES = range(100, 600)

_BOUND = re.compile(r"(?P<comparison>[<>]=?)(?P<number>[0-9]*\.?[0-9]+)(?P<unit>[a-z]*)")
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SECONDS_IN = {"ms": 0.001, "s": 1.0, "min": 60.0}
_BYTES_IN = {"": 1.0, "b": 1.0, "kb": 1e3, "mb": 1e6}

_STATES: dict[str, Predicate] = {
    "pending": lambda exchange: exchange.is_pending,
    "reported": lambda exchange: exchange.is_reported,
    "problem": lambda exchange: exchange.is_problem,
    "injected": lambda exchange: exchange.is_injected,
    "held": lambda exchange: exchange.is_held,
    "setup": lambda exchange: exchange.is_setup,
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
    "run",
    "took",
    "size",
    "is",
)


class BadFilter(Exception):
    pass


def parse(text: str) -> Predicate | None:
    """None for a filter that lets all through."""
    # Each predicate, and the result that it must have.
    terms: list[tuple[Predicate, bool]] = []

    for found in _TERM.finditer(text.strip()):
        is_negated, key, value = _read_term(found)
        if key:
            # Tokens go first: they are cheap, and a word may have to read frames from disk.
            terms.insert(0, (_token(key.lower(), value), not is_negated))
        elif value:
            terms.append((_word(value), not is_negated))

    def holds(exchange: CapturedExchange) -> bool:
        for predicate, wanted in terms:  # noqa: SIM110
            if predicate(exchange) != wanted:
                return False
        return True

    return holds if terms else None


def keys_in(text: str) -> list[str]:
    """Those of its `key:value` tokens."""
    return [found[2].lower() for found in _TERM.finditer(text.strip()) if found[2]]


def _read_term(found: re.Match[str]) -> tuple[bool, str | None, str]:
    """Returns whether the term is negated, its key, and its value."""
    negation, key, quoted, bare = found.groups()
    if bare and bare.startswith('"') and bare.count('"') == 1:
        raise BadFilter("a quote is not closed")

    value = bare if quoted is None else quoted
    if (key or negation) and not value:
        raise BadFilter(f"{found[0].strip()} needs a value")

    is_error_code = negation == "-" and not key and _JSON_RPC_CODE.fullmatch(value)
    if is_error_code:
        return False, None, f"-{value}"
    return bool(negation), key, value


def _token(key: str, value: str) -> Predicate:
    lower = value.lower()
    if key in _CHOICES and lower not in _CHOICES[key]:
        raise BadFilter(f"{key}: takes {', '.join(_CHOICES[key])}, not {value}")

    match key:
        case "method":
            return lambda exchange: lower in exchange.method.lower()
        case "tool":
            return lambda exchange: _calls_tool(exchange, lower)
        case "case" if value.startswith("="):
            return lambda exchange: exchange.case == value[1:]
        case "case":
            return lambda exchange: lower in exchange.case.lower()
        case "run":
            return lambda exchange: exchange.run == value
        case "id":
            return lambda exchange: exchange.id == value
        case "era":
            return lambda exchange: exchange.era == lower
        case "transport":
            return lambda exchange: exchange.transport == lower
        case "session":
            return lambda exchange: _is_in_session(exchange, lower)
        case "is":
            return _STATES[lower]
        case "class":
            return _class_token(value)
        case "status":
            return _status_token(value)
        case "code":
            return _code_token(value)
        case "took":
            is_within = _bound(lower, _SECONDS_IN, "took: takes a bound such as >500ms or <2s")
            return lambda exchange: exchange.took is not None and is_within(exchange.took)
        case "size":
            is_within = _bound(lower, _BYTES_IN, "size: takes a bound such as >10kb or <200b")
            return lambda exchange: exchange.kind is not None and is_within(exchange.size)

    raise BadFilter(
        f'unknown filter key "{key}:"{_suggestion(key, list(_KEYS))} '
        f'(to search for the text, quote it: "{key}:…")'
    )


def _calls_tool(exchange: CapturedExchange, part_of_name: str) -> bool:
    root = exchange.root or exchange
    return root.method == "tools/call" and part_of_name in exchange.target.lower()


def _is_in_session(exchange: CapturedExchange, part_of_name: str) -> bool:
    return exchange.client is not None and part_of_name in exchange.client.name.lower()


def _class_token(value: str) -> Predicate:
    """The whole name of a class matches only that class. A part matches all that have it."""
    lower = value.lower()
    if lower in ALL_CLASSES:
        return lambda exchange: any(note.name == lower for note in exchange.notes)

    if not any(lower in name for name in ALL_CLASSES):
        raise BadFilter(f"no class has {value} in its name{_suggestion(lower, list(ALL_CLASSES))}")
    return lambda exchange: any(lower in note.name for note in exchange.notes)


def _status_token(value: str) -> Predicate:
    """An HTTP status. A negative number is taken as a JSON-RPC error code."""
    if re.fullmatch(r"-[0-9]+", value):
        return _code_token(value)

    lower = value.lower()
    if not _STATUS.fullmatch(lower):
        raise BadFilter(f"status: takes a number such as 404 or 4xx, not {value}")

    pattern = lower.replace("x", ".")
    statuses = {status for status in _ALL_STATUSES if re.fullmatch(pattern, str(status))}
    return lambda exchange: exchange.status in statuses


def _code_token(value: str) -> Predicate:
    """A JSON-RPC error code, with or without its minus sign."""
    if not re.fullmatch(r"-?[0-9]+", value):
        raise BadFilter(f"code: takes a number such as -32602, not {value}")

    digits = value.lstrip("-")
    return lambda exchange: exchange.outcome_text.lstrip("-") == digits


def _bound(value: str, units: dict[str, float], usage: str) -> Callable[[float], bool]:
    found = _BOUND.fullmatch(value)
    if found is None or found["unit"] not in units:
        raise BadFilter(f"{usage}, not {value}")

    compare = _COMPARISONS[found["comparison"]]
    limit = float(found["number"]) * units[found["unit"]]
    return lambda amount: compare(amount, limit)


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def _word(value: str) -> Predicate:
    """A word is looked for in the frames, the reports, the outcome, the method and the notes."""
    lower = value.lower()
    needle = fold(to_bytes(value))

    def is_in(exchange: CapturedExchange) -> bool:
        if exchange.text is None:
            is_in_frames = _is_on_disk(exchange, needle)
        else:
            is_in_frames = needle in exchange.text

        if is_in_frames or lower in exchange.outcome_text or lower in exchange.method.lower():
            return True

        if not exchange.notes:  # the usual case, so it is kept cheap
            return False
        return any(lower in note.name or lower in note.text.lower() for note in exchange.notes)

    return is_in


def _is_on_disk(exchange: CapturedExchange, needle: bytes) -> bool:
    return any(needle in fold(_bytes_of(event)) for event in exchange.events())


def _bytes_of(event: Event) -> bytes:
    if isinstance(event, Report):
        return as_sent(event.traceback or event.exception)
    return event.data if isinstance(event, Frame) else b""

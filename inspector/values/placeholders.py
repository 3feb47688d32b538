"""`${name}` and `${repeat:N:text}` in the frames of cases and faults."""

import json
import re
from collections.abc import Container, Mapping

from inspector.values.escapes import to_bytes

_PLACEHOLDER = re.compile(r"\$\{(?P<name>[\w.]+|\$)(?::(?P<times>\d{1,9}):(?P<text>[^}]*))?\}")
_LARGEST_REPEAT = 128 * 2**20

# A case file may be someone else's, so it can read only the variables that start with this.
VARIABLE_PREFIX = "MCP_SECRET"


def of_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """The values of `${env.NAME}` and `${number.NAME}`, as they stand inside a JSON string."""
    values = {}
    for name, value in environment.items():
        if name.startswith(VARIABLE_PREFIX):
            values[f"env.{name}"] = values[f"number.{name}"] = json.dumps(value)[1:-1]
    return values


def names_in(text: str) -> list[str]:
    return [found["name"] for found in _PLACEHOLDER.finditer(text)]


def check(text: str, known: Container[str]) -> None:
    """Raises ValueError for a placeholder that could not be filled."""
    for found in _PLACEHOLDER.finditer(text):
        is_valid = _is_repeat(found) if found["times"] else found["name"] in known
        source, _, variable = found["name"].partition(".")
        if not is_valid and source in ("env", "number") and variable.startswith(VARIABLE_PREFIX):
            raise ValueError(f"it takes a secret from {variable}; set that environment variable")
        if not is_valid:
            raise ValueError(
                f"{found[0]} is not a placeholder, or expands to more than {_LARGEST_REPEAT} bytes"
            )


def fill_text(text: str, values: Mapping[str, str]) -> str:
    def value_of(found: re.Match[str]) -> str:
        return _repeated(found) if found["times"] else values[found["name"]]

    return _PLACEHOLDER.sub(value_of, text)


def fill(text: str, values: Mapping[str, str]) -> bytes:
    """Fill in the placeholders, then turn the escapes into bytes."""
    return to_bytes(fill_text(text, values))


def fill_exactly(text: str, values: Mapping[str, bytes]) -> bytes:
    """As `fill`, but nothing within a value is read as an escape."""
    pieces = []
    position = 0

    for found in _PLACEHOLDER.finditer(text):
        pieces.append(to_bytes(text[position : found.start()]))
        if found["times"]:
            pieces.append(to_bytes(found["text"]) * int(found["times"]))
        else:
            pieces.append(values[found["name"]])
        position = found.end()

    pieces.append(to_bytes(text[position:]))
    return b"".join(pieces)


def parts(text: str, values: Mapping[str, str]) -> list[tuple[bytes, int]]:
    """What `fill` makes, as pieces and how often each is repeated."""
    pieces = []
    position = 0

    for found in _PLACEHOLDER.finditer(text):
        if _is_repeat(found):
            before = fill(text[position : found.start()], values)
            pieces.append((before, 1))
            pieces.append((to_bytes(found["text"]), int(found["times"])))
            position = found.end()

    rest = fill(text[position:], values)
    pieces.append((rest, 1))
    return pieces


def fill_but_repeats(text: str, values: Mapping[str, str]) -> str:
    """For an editor, which could not hold what `${repeat:…}` makes."""

    def value_of(found: re.Match[str]) -> str:
        return found[0] if found["times"] else values[found["name"]]

    return _PLACEHOLDER.sub(value_of, text)


def fill_repeats(text: str) -> bytes:
    """Any other placeholder is left as it is."""

    def value_of(found: re.Match[str]) -> str:
        return _repeated(found) if _is_repeat(found) else found[0]

    return to_bytes(_PLACEHOLDER.sub(value_of, text))


def _repeated(found: re.Match[str]) -> str:
    return found["text"] * int(found["times"])


def _is_repeat(found: re.Match[str]) -> bool:
    """Whether it is a well-formed repeat that stays within the limit."""
    if found["name"] != "repeat" or not found["times"]:
        return False

    size = int(found["times"]) * len(found["text"])
    return size <= _LARGEST_REPEAT

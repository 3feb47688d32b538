"""Checks a message against its revision's shape in shapes.toml. Nothing is coerced.

Each row of that table is compiled, on first use, into a function that returns what does not fit.
"""

import re
import tomllib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jsonschema_rs

from refserver.protocol.json_faults import is_encodable
from refserver.protocol.text import path_text, quote, shorten, visible

Table = Literal[
    "client-params", "client-results", "server-params", "server-results", "error-data", "extensions"
]

# A type in the table, such as "Audio | Link since 2025-06-18".
_TYPES_AND_REVISIONS = re.compile(
    r"(?P<types>.*?)(?: since (?P<since>\S+))?(?: until (?P<until>\S+))?"
)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")

# The fields that tell the members of a union apart.
_TAGS = ("type", "mode", "method")


class _Misfit(NamedTuple):
    path: tuple[str | int, ...]
    found: str
    expected: tuple[str, ...] = ()
    # The value is of another type altogether, so in a union another member was meant.
    is_other_kind: bool = False


_Check = Callable[[Any], _Misfit | None]


@cache
def load_table() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def misfit(
    table: Table, method: str, revision: str, value: Any, root: str, common: str | None = None
) -> str | None:
    """What is wrong, with its path. A method that is not in the table is not checked.

    `common` names a type whose fields the value has too, whatever its method.
    """
    if method not in load_table()[table]:
        return None

    checks = [_compile_row(table, method, revision)]
    if common:
        checks.append(_compile_row("types", common, revision))

    for check in checks:
        wrong = check(value) if check else None
        if wrong:
            return f"{_describe(wrong, root)}, in {revision}"
    return None


def _describe(wrong: _Misfit, root: str) -> str:
    text = f"{root}{shorten(path_text(wrong.path), 120)} is {wrong.found}"
    if wrong.expected:
        text += f", not {' or '.join(dict.fromkeys(wrong.expected))}"
    return visible(shorten(text, 280))


# Compiling the table. Each function returns None for a type that the revision does not have.


@cache
def _compile_row(table: str, name: str, revision: str) -> _Check | None:
    row = load_table()[table][name]
    if isinstance(row, dict):
        return _compile_record(fields_with_bases(row), revision)
    return _compile_union(row, revision)


def fields_with_bases(row: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for base in row.get("+", "").split():
        fields.update(fields_with_bases(load_table()["types"][base]))

    fields.update(row)
    fields.pop("+", None)
    return fields


class _Field(NamedTuple):
    name: str
    is_required: bool
    check: _Check


def _compile_record(row: dict[str, Any], revision: str) -> _Check:
    fields = []
    for key, types in row.items():
        check = _compile_union(types, revision)
        if check:
            fields.append(_Field(key.removesuffix("?"), not key.endswith("?"), check))

    # Tags come first, so that a union can tell at once whether this member was meant.
    fields.sort(key=lambda field: field.name not in _TAGS)

    def check_record(value: Any) -> _Misfit | None:
        if type(value) is not dict:
            return _Misfit((), quote(value), ("an object",), is_other_kind=True)

        for name, is_required, check in fields:
            if name in value:
                wrong = check(value[name])
            elif is_required:
                wrong = _Misfit((), "missing")
            else:
                continue

            if wrong:
                is_wrong_tag = name in _TAGS and not wrong.path
                return _Misfit((name, *wrong.path), wrong.found, wrong.expected, is_wrong_tag)
        return None

    return check_record


def _compile_union(types: str | list[str], revision: str) -> _Check | None:
    members = []
    for name in names_in_revision(types, revision):
        member = _compile_type(name, revision)
        if member:
            members.append(member)

    if len(members) <= 1:
        return next(iter(members), None)

    def check_union(value: Any) -> _Misfit | None:
        misfits = []
        for member in members:
            wrong = member(value)
            if wrong is None:
                return None
            misfits.append(wrong)
        return _most_telling(misfits)

    return check_union


def names_in_revision(types: str | list[str], revision: str) -> list[str]:
    names: list[str] = []
    for entry in [types] if isinstance(types, str) else types:
        parts = _TYPES_AND_REVISIONS.fullmatch(entry)
        assert parts
        if (parts["since"] or "") <= revision < (parts["until"] or "9999"):
            names += parts["types"].split(" | ")
    return names


def _most_telling(misfits: list[_Misfit]) -> _Misfit:
    """The member that was meant is the one that fitted for longest."""

    def closeness(wrong: _Misfit) -> tuple[bool, int, bool]:
        return not wrong.is_other_kind, len(wrong.path), wrong.found != "missing"

    best = max(misfits, key=closeness)

    expected: list[str] = []
    for wrong in misfits:
        if wrong.path == best.path and wrong.found == best.found:
            expected += wrong.expected
    return best._replace(expected=tuple(expected))


def _compile_type(name: str, revision: str) -> _Check | None:
    inside = name[1:-1]
    if name.startswith("["):
        return _compile_container(list, "an array", _compile_type(inside, revision))
    if name.startswith("{"):
        return _compile_container(dict, "an object", _compile_type(inside, revision))
    if name.startswith("'"):
        return _compile_test(name, lambda value: bool(value == inside))
    if name in _PLAIN_TYPES:
        return _compile_test(*_PLAIN_TYPES[name])
    return _compile_row("types", name, revision)


def _compile_test(expected: str, fits: Callable[[Any], bool]) -> _Check:
    def check(value: Any) -> _Misfit | None:
        if fits(value):
            return None
        return _Misfit((), quote(value), (expected,), is_other_kind=True)

    return check


def _compile_container(container: type, expected: str, check_item: _Check | None) -> _Check:
    def check_container(value: Any) -> _Misfit | None:
        if type(value) is not container:
            return _Misfit((), quote(value), (expected,), is_other_kind=True)
        if check_item is None:
            return None

        for key, item in _items_of(value):
            wrong = check_item(item)
            if wrong:
                return _Misfit((key, *wrong.path), wrong.found, wrong.expected)
        return None

    return check_container


def _items_of(container: Any) -> Iterable[tuple[str | int, Any]]:
    if isinstance(container, dict):
        return container.items()
    return enumerate(container)


# The types that the table does not define. `type(…) is` keeps `true` from passing as a number.


def _has_format(name: str) -> Callable[[Any], bool]:
    validator = jsonschema_rs.validator_for({"format": name}, validate_formats=True)

    def has_format(value: Any) -> bool:
        # Text that is not valid UTF-8 has classes of its own.
        return isinstance(value, str) and (not is_encodable(value) or validator.is_valid(value))

    return has_format


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _is_base64(value: Any) -> bool:
    return type(value) is str and len(value) % 4 == 0 and bool(_BASE64.fullmatch(value))


_is_uri = _has_format("uri")

# For each: what an error calls it, and its test.
_PLAIN_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "any": ("anything", lambda value: True),
    "null": ("null", lambda value: value is None),
    "string": ("a string", lambda value: type(value) is str),
    "boolean": ("a boolean", lambda value: type(value) is bool),
    "number": ("a number", _is_number),
    "integer": ("an integer", _is_integer),
    "count": ("a non-negative integer", lambda value: _is_integer(value) and value >= 0),
    "fraction": ("a number from 0 to 1", lambda value: _is_number(value) and 0 <= value <= 1),
    "uri": ("a URI", _is_uri),
    "file-uri": ("a file:// URI", lambda value: _is_uri(value) and value.startswith("file://")),
    "template": ("a URI template", _has_format("uri-template")),
    "base64": ("base64", _is_base64),
}

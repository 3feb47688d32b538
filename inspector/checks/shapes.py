"""Checks a message against its revision's shape in shapes.toml. Nothing is coerced."""

import re
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jsonschema_rs

from refserver.protocol.json_faults import is_encodable
from refserver.protocol.text import quote, shorten, visible

Table = Literal["client-params", "client-results", "server-params", "server-results", "error-data"]

_WHEN = re.compile(r"(.*?)(?: since (\S+))?(?: until (\S+))?")
_BASE64 = re.compile(r"[A-Za-z0-9+/]*+={0,2}")


class _Misfit(NamedTuple):
    path: tuple[str | int, ...]
    found: str
    due: tuple[str, ...] = ()
    # The value has a different type, so in a union another member was meant.
    is_other_kind: bool = False


_Check = Callable[[Any], _Misfit | None]


def _has_format(name: str) -> Callable[[Any], bool]:
    is_valid = jsonschema_rs.validator_for({"format": name}, validate_formats=True).is_valid
    return lambda value: isinstance(value, str) and (not is_encodable(value) or is_valid(value))


def _is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


_is_uri = _has_format("uri")
_PLAIN: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "any": ("anything", lambda value: True),
    "null": ("null", lambda value: value is None),
    "string": ("a string", lambda value: type(value) is str),
    "boolean": ("a boolean", lambda value: type(value) is bool),
    "number": ("a number", lambda value: type(value) in (int, float)),
    "integer": ("an integer", _is_integer),
    "count": ("a non-negative integer", lambda value: _is_integer(value) and value >= 0),
    "fraction": (
        "a number from 0 to 1",
        lambda value: type(value) in (int, float) and 0 <= value <= 1,
    ),
    "uri": ("a URI", _is_uri),
    "file-uri": ("a file:// URI", lambda value: _is_uri(value) and value.startswith("file://")),
    "template": ("a URI template", _has_format("uri-template")),
    "base64": (
        "base64",
        lambda value: type(value) is str and len(value) % 4 == 0 and bool(_BASE64.fullmatch(value)),
    ),
}


@cache
def load_table() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def misfit(
    table: Table, method: str, revision: str, value: Any, root: str, common: str | None = None
) -> str | None:
    """What is wrong, with its path. A method that is not in the table is not checked."""
    if method not in load_table()[table]:
        return None
    for check in (_row(table, method, revision), common and _row("types", common, revision)):
        if check and (wrong := check(value)):
            path = "".join(
                f"[{step}]" if isinstance(step, int) else f".{step}" for step in wrong.path
            )
            due = f", not {' or '.join(dict.fromkeys(wrong.due))}" if wrong.due else ""
            return visible(
                shorten(f"{root}{shorten(path, 120)} is {wrong.found}{due}", 280)
                + f", in {revision}"
            )
    return None


@cache
def _row(table: str, name: str, revision: str) -> _Check | None:
    row = load_table()[table][name]
    return _record(_fields(row), revision) if isinstance(row, dict) else _union(row, revision)


def _fields(row: dict[str, Any]) -> dict[str, Any]:
    bases = [_fields(load_table()["types"][name]) for name in row.get("+", "").split()]
    return {key: kind for fields in (*bases, row) for key, kind in fields.items() if key != "+"}


def _record(fields: dict[str, Any], revision: str) -> _Check:
    # The field that tells the members of a union apart comes first.
    keys = sorted(fields, key=lambda key: key.removesuffix("?") not in ("type", "mode", "method"))
    checks = [
        (key.removesuffix("?"), key[-1] != "?", check)
        for key in keys
        if (check := _union(fields[key], revision))
    ]

    def check_record(value: Any) -> _Misfit | None:
        if type(value) is not dict:
            return _Misfit((), quote(value), ("an object",), True)
        for key, is_required, check in checks:
            wrong = (
                check(value[key])
                if key in value
                else _Misfit((), "missing")
                if is_required
                else None
            )
            if wrong:
                is_tag = key in ("type", "mode", "method") and not wrong.path
                return _Misfit((key, *wrong.path), wrong.found, wrong.due, is_tag)
        return None

    return check_record


def _union(kinds: str | list[str], revision: str) -> _Check | None:
    members: list[_Check] = []
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        names, since, until = (_WHEN.fullmatch(kind) or _WHEN.match("")).groups()  # type: ignore[union-attr]
        if (since or "") <= revision < (until or "9999"):
            members += filter(None, (_one(name, revision) for name in names.split(" | ")))

    def check_union(value: Any) -> _Misfit | None:
        misfits = []
        for member in members:
            if (wrong := member(value)) is None:
                return None
            misfits.append(wrong)
        # The member that was meant is the one that fitted for longest.
        best = max(
            misfits,
            key=lambda each: (not each.is_other_kind, len(each.path), each.found != "missing"),
        )
        return best._replace(
            due=tuple(name for each in misfits if each[:2] == best[:2] for name in each.due)
        )

    return check_union if len(members) > 1 else members[0] if members else None


def _one(name: str, revision: str) -> _Check | None:
    if name[0] in "[{":
        return _each(list if name[0] == "[" else dict, _one(name[1:-1], revision))
    if name[0] != "'" and name not in _PLAIN:
        return _row("types", name, revision)
    due, fits = _PLAIN.get(name, (name, lambda value: value == name[1:-1]))
    return lambda value: None if fits(value) else _Misfit((), quote(value), (due,), True)


def _each(container: type, check: _Check | None) -> _Check:
    def check_each(value: Any) -> _Misfit | None:
        if type(value) is not container:
            return _Misfit(
                (), quote(value), ("an array" if container is list else "an object",), True
            )
        items: Any = value
        for key, item in items.items() if container is dict else enumerate(items):
            if check and (wrong := check(item)):
                return _Misfit((key, *wrong.path), wrong.found, wrong.due)
        return None

    return check_each

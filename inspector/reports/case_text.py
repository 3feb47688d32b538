"""Scenarios as a case file in TOML, with a step on each line."""

from typing import Any

import tomlkit

_VERSION = 2


def as_toml(cases: list[dict[str, Any]]) -> str:
    tables = tomlkit.aot()
    for case in cases:
        table = tomlkit.table()
        for key, value in case.items():
            table[key] = _inline(value)
        table["steps"].multiline(True)
        tables.append(table)
    return tomlkit.dumps({"version": _VERSION, "case": tables})


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _inline(item) for key, item in value.items()})
        return table

    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(_inline(item) for item in value)
        return array
    return value

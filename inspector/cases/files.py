"""Reads case files for servers and for clients. docs/cases.md describes the format."""

import datetime
import json
import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from inspector.cases.case import Case
from inspector.scenario.script import Row
from inspector.system.text_files import FileError, read_parsed
from inspector.traffic.classes import ALL_CLASSES
from inspector.values.hand_edited import read_json_with_comments, read_toml
from inspector.values.lenient import dig
from inspector.values.paths import Place
from refserver.protocol import revisions

# Format 2 adds `steps` to a case, and format 3 adds `remedy` and more to say in a step.
SINGLE_FRAME_VERSION = 1
SCENARIO_VERSION = 2
REMEDY_VERSION = 3
FORMAT_VERSION = REMEDY_VERSION

_NEW_IN_FORMAT_3 = re.compile(
    r'"(settle|use|list|later|reorders|ever|before|do|serve|protect|endless|since|process)": '
    r'|"lacks": \['
    r'|"(any|failure|internal-error|success|limit|cancellation|url-elicitation|sampling-tools)"'
    r"|\$\{(half|harmless)\b"
)

# Translates a row of a file. It may raise ValueError.
Reader = Callable[[Row], Case]


class CaseFileError(Exception):
    pass


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    case: list[Row]
    # In a file of pinned cases: the error classes of the release that wrote it.
    classes: list[str] | None = None


def load(paths: Iterable[Path], read_case: Reader, known: Iterable[Case] = ()) -> list[Case]:
    """The known cases, and then those of the files.

    A case in a file takes the place of a known one with its name.
    """
    cases = {case.name: case for case in known}
    sources: dict[str, Path] = {}

    for path in paths:
        file = _read_file(path)
        for number, row in enumerate(file.case, 1):
            try:
                _refuse_newer_fields(row, file.version)
                _refuse_what_json_lacks(row, Place())
                case = read_case(row)
                _check(case)
            except (ValueError, RecursionError) as error:
                raise CaseFileError(f"{path}: case {row.get('name', number)!r}: {error}") from None

            if case.name in sources:
                first = sources[case.name]
                raise CaseFileError(f"{path}: the name {case.name!r} is already taken, in {first}")
            cases[case.name] = case
            sources[case.name] = path
    return list(cases.values())


def as_rows(cases: Iterable[Case]) -> list[Row]:
    """As a file has them."""
    return [msgspec.to_builtins(case.written) for case in cases]


def version_for(rows: list[Row]) -> int:
    """The oldest format that can hold these cases, so that earlier releases read them too."""
    if any("remedy" in row or _NEW_IN_FORMAT_3.search(json.dumps(row)) for row in rows):
        return REMEDY_VERSION
    if any("steps" in row for row in rows):
        return SCENARIO_VERSION
    return SINGLE_FRAME_VERSION


def as_pinned(cases: Iterable[Case]) -> str:
    """A file for `--pinned`."""
    rows = as_rows(cases)
    pinned = _File(max(version_for(rows), SCENARIO_VERSION), rows, sorted(ALL_CLASSES))
    return json.dumps(msgspec.to_builtins(pinned), indent=1)


def pinned_classes(path: Path) -> set[str] | None:
    classes = _read_file(path).classes
    return None if classes is None else set(classes)


def names_by_family(folder: Path) -> dict[str, str]:
    """For each case in a folder of built-in files, the name of its file."""
    files = {path.stem: _read_file(path) for path in folder.glob("*.toml")}
    return {row["name"]: family for family, file in files.items() for row in file.case}


def _refuse_newer_fields(row: Row, version: int) -> None:
    if "steps" in row and version < SCENARIO_VERSION:
        raise ValueError(f"steps need `version = {SCENARIO_VERSION}` at the top")
    if "remedy" in row and version < REMEDY_VERSION:
        raise ValueError(f"a remedy needs `version = {REMEDY_VERSION}` at the top")


def _refuse_what_json_lacks(value: Any, place: Place) -> None:
    if isinstance(value, datetime.date | datetime.time):
        raise ValueError(
            f"{place.text} is a TOML date or time, which JSON does not have; "
            f'put it in quotes: "{value.isoformat()}"'
        )
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{place.text} is {value}, which JSON does not have; use `send` for it")

    if isinstance(value, dict):
        for key, item in value.items():
            _refuse_what_json_lacks(item, place.at_key(key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _refuse_what_json_lacks(item, place.at_item(index))


def _check(case: Case) -> None:
    unknown = {*(case.revisions or ()), case.since} - {*revisions.ALL, ""}
    if unknown:
        raise ValueError(f"there is no revision {min(unknown)!r}")
    if case.level in ("MUST", "SHOULD") and not case.clause:
        raise ValueError(f"a {case.level} needs its clause")


def _read_file(path: Path) -> _File:
    try:
        return read_parsed(path, partial(_parse, path.suffix))
    except FileError as error:
        raise CaseFileError(str(error)) from None


def _parse(suffix: str, text: str) -> _File:
    has_json_suffix = suffix.lower() in (".json", ".jsonc")
    if has_json_suffix or text.lstrip().startswith(("{", "//", "/*")):
        content = read_json_with_comments(text, has_byte_escapes=True)
    else:
        content = read_toml(text)

    version = dig(content, "version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"format version {version} is newer than this refinspect, "
            f"which reads {FORMAT_VERSION}; upgrade refinspect"
        )
    return msgspec.convert(content, _File)

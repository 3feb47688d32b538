"""Reads case files for servers and for clients. docs/probe.md describes the format."""

import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

import msgspec

from inspector.wire.lenient import dig, read_json_with_comments
from refserver.protocol import revisions

FORMAT_VERSION = 1

Name = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]+\Z")]


class CaseFileError(Exception):
    pass


class _AnyCase(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def revisions(self) -> list[str] | None: ...
    @property
    def level(self) -> str | None: ...
    @property
    def clause(self) -> str | None: ...


C = TypeVar("C", bound=_AnyCase)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    case: list[dict[str, Any]]


def load(
    paths: Iterable[Path], known: Iterable[C], kind: type[C], check: Callable[[C], None]
) -> list[C]:
    """`check` raises ValueError for a case that is wrong."""
    cases = {case.name: case for case in known}
    for path in paths:
        for number, row in enumerate(_rows(path), 1):
            try:
                check(case := msgspec.convert(row, kind))
                if unknown := set(case.revisions or ()) - set(revisions.ALL):
                    raise ValueError(f"there is no revision {min(unknown)!r}")
                if case.level in ("MUST", "SHOULD") and not case.clause:
                    raise ValueError(f"a {case.level} needs its clause")
            except ValueError as error:
                raise CaseFileError(f"{path}: case {row.get('name', number)!r}: {error}") from None
            if cases.setdefault(case.name, case) is not case:
                raise CaseFileError(f"{path}: the name {case.name!r} is already taken")
    return list(cases.values())


def _rows(path: Path) -> list[dict[str, Any]]:
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        is_json = path.suffix.lower() in (".json", ".jsonc") or text.lstrip().startswith(
            ("{", "//", "/*")
        )
        content = read_json_with_comments(text) if is_json else tomllib.loads(text)
        if type(version := dig(content, "version")) is int and version > FORMAT_VERSION:
            raise ValueError(
                f"format version {version} is newer than this refinspect, "
                f"which reads {FORMAT_VERSION}; upgrade refinspect"
            )
        return msgspec.convert(content, _File).case
    except OSError as error:
        raise CaseFileError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise CaseFileError(
            f"{path}: byte {error.start} is not UTF-8; write such a byte as \\xNN"
        ) from None
    except (ValueError, RecursionError) as error:
        raise CaseFileError(f"{path}: {error}") from None

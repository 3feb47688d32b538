"""Reads a text file of the user's, such as a config, a case file, a baseline or a report."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_LARGEST_MIB = 64


class FileError(ValueError):
    """Its message is one line, which names the file and the cause."""

    def __init__(self, path: Path, cause: object) -> None:
        one_line = " ".join(str(cause).splitlines())
        super().__init__(f"{path}: {one_line}")


def read_text(path: Path) -> str:
    """It may be UTF-8 or UTF-16, with or without a BOM. Each line of the result ends with LF."""
    largest = _LARGEST_MIB * 2**20
    try:
        with path.open("rb") as file:
            data = file.read(largest + 1)
    except OSError as error:
        raise FileError(path, error.strerror) from None
    if len(data) > largest:
        raise FileError(path, f"it is over {_LARGEST_MIB} MiB")

    try:
        # This goes by the BOM and by zero bytes, so it serves for any text.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, errors="replace")
        line = before.count("\n") + 1
        cause = f"line {line} is not {error.encoding.upper()}; save the file as UTF-8"
        raise FileError(path, cause) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_parsed(path: Path, parse: Callable[[str], T]) -> T:
    """`parse` gets the text. Its ValueError becomes a `FileError`."""
    text = read_text(path)
    try:
        return parse(text)
    except RecursionError:
        raise FileError(path, "it is nested too deeply") from None
    except ValueError as error:
        raise FileError(path, error) from None

"""The case file in the working directory, in which the screen keeps requests."""

import json
import os
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspector.cases.files import SCENARIO_VERSION
from inspector.system.private import write_atomically
from inspector.system.text_files import FileError, read_parsed, read_text
from inspector.values.hand_edited import read_json_with_comments
from inspector.values.lenient import dig
from refserver.protocol.messages import Json

PATH = Path("mcp-cases.json")

_EMPTY = f'{{"version": {SCENARIO_VERSION}, "case": [\n]}}\n'


def add(case: Json, path: Path = PATH) -> None:
    """The file's own text stays as it is, with its comments. Raises ValueError or OSError."""
    exists = os.path.lexists(path)
    text = read_text(path) if exists else _EMPTY
    content = read_parsed(path, _parse) if exists else _parse(text)

    cases = dig(content, "case")
    version = dig(content, "version")
    if not isinstance(cases, list) or type(version) is not int or version < SCENARIO_VERSION:
        raise FileError(path, f"it is not a case file of version {SCENARIO_VERSION} or later")
    if any(dig(each, "name") == case["name"] for each in cases):
        raise FileError(path, f"the name {case['name']} is taken; choose another")

    write_atomically(path, [_with_case(path, text, case, len(cases)).encode()])


def _with_case(path: Path, text: str, case: Json, count_before: int) -> str:
    """Put it before the last bracket, and read the result to see that this was the right place."""
    before, bracket, after = text.rpartition("]")
    addition = textwrap.indent(json.dumps(case, indent=2), "  ")

    # The list may be empty, or end with a comma or with a comment.
    for separator in (",\n", "\n", "\n,\n"):
        changed = f"{before.rstrip()}{separator}{addition}\n{bracket}{after}"
        with suppress(ValueError):
            if len(_parse(changed)["case"]) == count_before + 1:
                return changed
    raise FileError(path, "a case cannot be added; make the list `case` the last thing in it")


def _parse(text: str) -> Any:
    return read_json_with_comments(text, has_byte_escapes=True)

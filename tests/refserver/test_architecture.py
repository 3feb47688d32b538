"""What docs/architecture.md says is what the code does."""

import ast
import re
import tomllib
from pathlib import Path

from refserver.protocol.errors import CLASSES
from tests.support import ROOT

PAGE = ROOT / "docs" / "architecture.md"


def rows_under(heading: str) -> list[list[str]]:
    """The cells of the first table under the heading, without its two header lines."""
    _, section = PAGE.read_text().split(f"# {heading}\n")
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    return [line.strip("|").split("|") for line in table.splitlines()[2:]]


def names_in(cell: str) -> list[str]:
    return re.findall(r"`([\w.-]+)`", cell)


def reading_path() -> list[Path]:
    files = []
    for link, modules, _ in rows_under("The reading path"):
        [target] = re.findall(r"\((.*)\)", link)
        place = PAGE.parent / target
        if place.is_dir():
            files += [place / f"{name}.py" for name in names_in(modules)]
        else:
            files.append(place)
    return files


def classes_raised_in(file: Path) -> set[str]:
    """A class is named in an argument, or in a parameter's default."""
    values: list[ast.expr] = []
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Call):
            values += node.args
        elif isinstance(node, ast.arguments):
            values += node.defaults

    constants = {value.value for value in values if isinstance(value, ast.Constant)}
    return {name for name in CLASSES if name in constants}


def test_the_codes_and_statuses_are_those_of_the_error_table() -> None:
    for names, code, legacy_status, modern_status in rows_under("Codes and statuses"):
        for name in names_in(names):
            error_class = CLASSES[name]
            assert error_class.code_in("legacy") == int(code), name
            assert error_class.code_in("modern") == int(code), name
            assert error_class.status_in("legacy") == int(legacy_status), name
            assert error_class.status_in("modern") == int(modern_status), name


def test_each_error_that_the_reading_path_raises_is_shown() -> None:
    shown = {name for row in rows_under("Codes and statuses") for name in names_in(row[0])}
    raised = {name for file in reading_path() for name in classes_raised_in(file)}
    assert "meta-not-object" in raised

    with_a_code = {name for name in raised if CLASSES[name].code is not None}
    errors = {name for name in with_a_code if CLASSES[name].effect in ("refused", "failed")}
    assert errors - shown == set()


def test_the_steps_of_a_request_name_functions_on_the_reading_path() -> None:
    source = "\n".join(file.read_text() for file in reading_path())
    defined = set(re.findall(r"(?:def|class) (\w+)", source))

    named = {name for row in rows_under("The way of a request") for name in names_in(row[1])}
    assert named - defined == {"context.elicit"}  # `Context` is off the path


def test_the_inspectors_layers_are_those_that_are_enforced() -> None:
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [contract] = [
        each for each in contracts["contracts"] if each.get("containers") == ["inspector"]
    ]
    enforced = [layer.split(" | ") for layer in contract["layers"] if layer != "__main__"]

    shown = [
        re.findall(r"\[(\w+)(?:/|\.py)\]", row[0]) for row in rows_under("The inspector's layers")
    ]
    assert shown == enforced[::-1]

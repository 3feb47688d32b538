"""No check goes without a row that triggers it, and a near miss."""

import re
from importlib import import_module
from pathlib import Path

from inspector.traffic.classes import ALL_CLASSES
from tests.support import ROOT


def named_by_the_checks():
    sources = "".join(path.read_text() for path in (ROOT / "inspector/checks").glob("*.py"))
    named = set(re.findall(r'(?:Problem|Finding)\(\s*"([\w-]+)"', sources))

    for name, error_class in ALL_CLASSES.items():
        if error_class.effect == "observed" and f'"{name}"' in sources:
            named.add(name)
    return {name for name in named if not ALL_CLASSES[name].found_by_a_case}


def named_by_the_rows():
    named = set()
    for path in Path(__file__).parent.glob("test_*.py"):
        module = import_module(f"{__package__}.{path.stem}")
        for names, _, _ in getattr(module, "ROWS", []):
            named.update(names.split())
    return named


def test_every_class_that_a_check_names_has_a_row():
    # The rows leave this one out. It has a test of its own, in test_server.py.
    assert named_by_the_checks() - named_by_the_rows() == {"nothing-worked"}

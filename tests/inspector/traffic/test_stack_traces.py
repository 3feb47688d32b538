"""The root cause and the user's own line, from what each runtime really prints."""

import io
import logging
from pathlib import Path

import pytest
from rich.console import Console
from rich.logging import RichHandler

from inspector.traffic.stack_traces.cause import root_cause
from inspector.traffic.stderr import StderrGrouper, is_exception

PRINTED = Path(__file__).with_name("stack_traces")

UNDEFINED = "TypeError: Cannot read properties of undefined (reading 'cents')"
NIL = "runtime error: invalid memory address or nil pointer dereference"
UNWRAP = "panic: called `Result::unwrap()` on an `Err` value: ParseIntError { kind: InvalidDigit }"
NOT_A_NUMBER = 'NumberFormatException: For input string: "kiwi"'

# The start of each root cause, and its place.
CAUSES = {
    "python-cause": ("KeyError: 'kiwi'", "shop.py:12"),
    "python-lines": ("ValidationError: 2 validation errors for Order count Input", "shop.py:36"),
    "python-group": ("ZeroDivisionError: division by zero", "shop.py:42"),
    "node-uncaught": (UNDEFINED, "shop.js:3"),
    "node-cause": (UNDEFINED, "shop.js:3"),
    "node-library": ('ZodError: [ { "expected": "number"', "shop.js:15"),
    "node-module": ("SyntaxError: Expected property name", "shop.mjs:1"),
    "node-system": ("Error: ENOENT: no such file or directory", ""),
    "go-nil": (f"panic: {NIL}", "shop.go:13"),
    "go-recovered": (f"panic serving price: {NIL}", "shop.go:13"),
    "go-library": ("panic: strings: negative Repeat count", "shop.go:20"),
    "go-deadlock": ("fatal error: all goroutines are asleep", "shop.go:24"),
    "rust-plain": (UNWRAP, "shop.rs:2"),
    "rust-backtrace": (UNWRAP, "shop.rs:2"),
    "rust-assert": ("panic: assertion `left == right` failed: wrong price left: 3", "shop.rs:7"),
    "java-cause": (NOT_A_NUMBER, "Shop.java:7"),
    "java-logged": (NOT_A_NUMBER, "Shop.java:7"),
    "ruby-cause": ('KeyError: key not found: "kiwi"', "shop.rb:6"),
    "ruby-logged": ('KeyError: key not found: "kiwi"', "shop.rb:6"),
    "ruby-library": ("JSON::ParserError: expected object key", "shop.rb:17"),
    "ruby-typo": ("NoMethodError: undefined method 'fetc'", "shop.rb:18"),
}


def entries_of(text, size=2**20):
    data = text.encode()
    chunks = [data[start : start + size] for start in range(0, len(data), size)]

    grouper = StderrGrouper()
    return [entry.text for chunk in [*chunks, b""] for entry in grouper.feed(chunk, 0)]


@pytest.mark.parametrize("name", CAUSES)
@pytest.mark.parametrize("size", [7, 2**20])
def test_an_exception_is_one_entry_with_its_cause_and_its_line(name, size):
    printed = (PRINTED / f"{name}.txt").read_text()
    entries = entries_of(f"before\n{printed}after\n", size)
    assert (entries[0], entries[-1]) == ("before", "after")

    [exception] = filter(is_exception, entries)
    assert exception.endswith(printed.rstrip().rpartition("\n")[2])

    start, place = CAUSES[name]
    raised = root_cause(exception)
    assert raised.brief.startswith(start)
    assert raised.place == place


@pytest.mark.parametrize("name", CAUSES)
def test_an_exception_that_happens_twice_is_two(name):
    printed = (PRINTED / f"{name}.txt").read_text()
    exceptions = list(filter(is_exception, entries_of(f"{printed}again\n{printed}")))
    assert len(exceptions) == 2


@pytest.mark.parametrize("name", CAUSES)
def test_a_trace_may_be_cut_at_any_line(name):
    lines = (PRINTED / f"{name}.txt").read_text().split("\n")
    for count in range(len(lines)):
        root_cause("\n".join(lines[:count]))
        root_cause("\n".join(lines[count:]))


HANDLER = """
def price(prices):
    return prices["kiwi"]

def wrapped():
    try:
        price({})
    except KeyError as error:
        raise RuntimeError("the tool has failed") from error

def replaced():
    try:
        price({})
    except KeyError:
        raise ValueError("no such fruit")

def grouped():
    try:
        price({})
    except KeyError as error:
        inner = ExceptionGroup("inner", [error, OSError("second")])
    raise ExceptionGroup("outer", [inner, OSError("third")])
"""


def logged(function, path, handler):
    names = {}
    exec(compile(HANDLER, str(path), "exec"), names)

    logger = logging.Logger("shop")
    logger.addHandler(handler)
    try:
        names[function]()
    except Exception:
        logger.exception("The tool has raised an unexpected exception")


@pytest.mark.parametrize("style", ["plain", "rich", "boxed"])
@pytest.mark.parametrize(
    ("function", "cause", "line"),
    [
        ("wrapped", "KeyError: 'kiwi'", 3),
        ("replaced", "ValueError: no such fruit", 15),
        ("grouped", "KeyError: 'kiwi'", 3),
    ],
)
def test_python_is_read_wherever_its_lines_are_wrapped(function, cause, line, style, tmp_path):
    # Each length puts the cuts at other places. A box is slow to draw.
    for length in range(1, 50, 12 if style == "boxed" else 1):
        path = tmp_path / f"{'s' * length}.py"
        path.write_text(HANDLER)

        output = io.StringIO()
        handler = logging.StreamHandler(output)
        if style != "plain":
            console = Console(file=output, width=90)
            handler = RichHandler(console=console, rich_tracebacks=style == "boxed")
        logged(function, path, handler)

        [entry] = entries_of(output.getvalue())
        raised = root_cause(entry)
        assert raised, entry
        assert (raised.brief, raised.place) == (cause, f"{path.name}:{line}"), entry

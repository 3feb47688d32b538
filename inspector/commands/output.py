"""Where a command's output goes. No file is left half-written, and no input is written over."""

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from inspector.masking.masker import Masker
from inspector.masking.masks import MaskFor, plain_mask
from inspector.system.private import write_atomically
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible

# The parameters that name a file to write. Every other path is an input.
_OUTPUTS = ("output", "write_baseline", "capture")


def masker() -> Masker:
    """The masker of the running command. It knows the credentials that the command was given."""
    shared = click.get_current_context().meta
    if "masker" not in shared:
        shared["masker"] = Masker().learn_environment().learn_command(sys.argv[1:])

    known: Masker = shared["masker"]
    return known


def masker_for_a_report(*, is_exact: bool, mask_for: MaskFor = plain_mask) -> Masker:
    return Masker(is_exact=is_exact, mask_for=mask_for).learn(masker().secrets)


def tell(text: str) -> None:
    """A line on stderr about how things are going. It may quote a server."""
    click.echo(f"refinspect: {visible(masker().text(text))}", err=True)


def write(text: str, path: Path | None) -> None:
    text = text if text.endswith("\n") else text + "\n"
    if not _is_stdout(path):
        write_pieces([click.unstyle(text)], path)
        return

    with _writing("stdout"):
        click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)


def write_pieces(pieces: Iterable[str], path: Path | None) -> None:
    data = (piece.encode(errors="backslashreplace") for piece in pieces)

    if path is None or _is_stdout(path):
        with _writing("stdout"):
            sys.stdout.buffer.writelines(data)
            sys.stdout.buffer.flush()
    else:
        with _writing(str(path)):
            write_atomically(path, data)


def _is_stdout(path: Path | None) -> bool:
    return path is None or str(path) == "-"


@contextmanager
def _writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if name == "stdout":
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115  (or Python would try again at exit)
        if error.errno == errno.EPIPE:
            raise  # click then ends the command quietly
        raise Mistake(f"cannot write {name}: {error.strerror}") from None


def check_paths(server_command: Iterable[str] = ()) -> None:
    """Refuse the running command's output files now, if they would fail or do harm later."""
    context = click.get_current_context()
    given = {name: value for name, value in context.params.items() if value}

    outputs = {name: given.pop(name) for name in _OUTPUTS if name in given}
    outputs = {name: path for name, path in outputs.items() if not _is_stdout(path)}

    for name, path in outputs.items():
        inputs = dict(given)
        if name == "write_baseline":
            inputs.pop("baseline", None)  # that is how a baseline is brought up to date

        other_outputs = [each for other, each in outputs.items() if other != name]
        words = [Path(word) for word in server_command if os.path.isfile(word)]
        for other in (*_paths_among(inputs.values()), *other_outputs, *words):
            if _is_same_file(path, other):
                raise Mistake(f"{path} is in use by this command; choose another output file")

        if name != "capture":  # that one is opened at once
            _check_writable(path)


def _paths_among(values: Iterable[object]) -> list[Path]:
    items = [each for value in values for each in (value if isinstance(value, tuple) else [value])]
    return [item for item in items if isinstance(item, Path)]


def _is_same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return one.is_file() and one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def _check_writable(path: Path) -> None:
    folder = os.path.dirname(os.path.realpath(path))
    is_device = os.path.exists(path) and not os.path.isfile(path)

    if os.path.isdir(path):
        raise Mistake(f"cannot write {path}: it is a directory")
    if not is_device and not os.path.isdir(folder):
        raise Mistake(f"cannot write {path}: there is no directory {path.parent}")

    is_read_only = os.path.exists(path) and not os.access(path, os.W_OK)
    if is_read_only or (not is_device and not os.access(folder, os.W_OK)):
        raise Mistake(f"cannot write {path}: permission denied")

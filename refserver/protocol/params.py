"""Reading a method's params into a typed object, with an error that names the wrong field."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from refserver.protocol.errors import Problem
from refserver.protocol.text import as_detail

T = TypeVar("T")


class Params(msgspec.Struct, rename="camel"):
    """The base of each method's params. A field `task_id` is `taskId` on the wire."""


def read_as(
    shape: type[T],
    value: object,
    class_name: str = "invalid-params",
    root: str = "params",
    convert: Callable[[object, type[T]], T] = msgspec.convert,
) -> T:
    """Return the value as `shape`, or raise a `Problem` of the given class.

    Args:
        root: What the error calls the value, as in `params.name`.
        convert: `msgspec.convert`, perhaps with other options than its defaults.
    """
    try:
        try:
            return convert(value, shape)
        except msgspec.ValidationError as error:
            if "got `float`" not in str(error):
                raise

        # To JSON Schema 5.0 is an integer, and to msgspec it is not.
        return convert(_with_whole_floats_as_integers(value), shape)
    except (msgspec.ValidationError, UnicodeEncodeError, OverflowError) as error:
        raise Problem(class_name, _detail_of(error, root)) from None


def _detail_of(error: Exception, root: str) -> str:
    """msgspec says "Expected `str` - at `$.name`". This says "params.name: expected `str`"."""
    reason, _, path = str(error).partition(" - at `$")
    reason = reason[:1].lower() + reason[1:]
    path = root + path.rstrip("`")
    return as_detail(f"{path}: {reason}")


def _with_whole_floats_as_integers(value: object) -> object:
    if isinstance(value, dict):
        return {key: _with_whole_floats_as_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_floats_as_integers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value

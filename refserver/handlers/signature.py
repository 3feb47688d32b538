"""A handler's parameters: their schema, and the way from JSON to a call."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Any, get_type_hints

import msgspec

from refserver.core.call import Call
from refserver.core.invoke import invoke
from refserver.handlers.context import Context
from refserver.handlers.schemas import object_schema_of
from refserver.protocol.messages import Json, read_as


class Signature:
    """With `from_strings`, as for prompts and URI templates, "5" may fill an `int`."""

    def __init__(self, function: Callable[..., Any], *, from_strings: bool = False) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError("a handler returns its result, and cannot be a generator")
        try:
            hints = get_type_hints(_underlying(function), include_extras=True)
        except NameError as error:
            raise ValueError(f"a type hint cannot be resolved: {error}") from None
        self._function, self._from_strings = function, from_strings
        self._is_async = inspect.iscoroutinefunction(function)
        self.returns = hints.get("return")
        self._context_name: str | None = None
        self._takes_rest = False
        fields: list[Any] = []
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise ValueError(f"parameter {name!r} cannot be passed by name")
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes_rest = True
            elif hints.get(name) is Context:
                self._context_name = name
            elif name == "context" and name not in hints:
                raise ValueError("parameter 'context' needs a type hint: Context, if that is what it is")
            else:
                fields.append(_field(name, hints.get(name, Any), parameter.default))
        self._arguments = msgspec.defstruct("Arguments", fields, kw_only=True)
        self._names: tuple[str, ...] = self._arguments.__struct_fields__

    def schema(self) -> Json:
        schema = object_schema_of(self._arguments) or {}
        return {key: value for key, value in schema.items() if value != []}

    def check_takes(self, names: Iterable[str], source: str) -> None:
        for name in names:
            if name not in self._names and not self._takes_rest:
                raise ValueError(f"{source} names {name!r}, but the function has no such parameter")

    def check_is_filled_by(self, names: Iterable[str], source: str) -> None:
        if missing := set(self.schema().get("required", ())) - set(names):
            raise ValueError(f"parameter {min(missing)!r} has no default, and {source} does not name it")

    def bind(self, call: Call, values: Json, class_name: str, root: str) -> Callable[[], Awaitable[Any]]:
        """Check the values now, and return the call to make. Values with no parameter go to `**rest`, if any."""
        typed = read_as(self._arguments, values, class_name, root, lax=self._from_strings)
        keywords = msgspec.structs.asdict(typed)
        if self._takes_rest:
            keywords = {**values, **keywords}
        if self._context_name:
            keywords[self._context_name] = Context(call)
        bound = partial(self._function, **keywords)
        return bound if self._is_async else partial(invoke, bound)


def _underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _field(name: str, kind: Any, default: Any) -> tuple[Any, ...]:
    try:
        msgspec.json.schema(kind)
    except TypeError:
        raise ValueError(f"parameter {name!r} has the type {kind!r}, which JSON cannot fill") from None
    if default is inspect.Parameter.empty:
        return name, kind
    if isinstance(default, list | dict | set):
        return name, kind, msgspec.field(default_factory=default.copy)
    return name, kind, default

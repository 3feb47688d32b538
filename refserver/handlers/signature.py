"""A handler's parameters: their JSON Schema, and filling them from JSON."""

import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import msgspec

from refserver.core.call import Call
from refserver.handlers.context import Context
from refserver.handlers.hints import Record, is_pydantic, needs_pydantic, parts_of
from refserver.protocol.messages import Json

_NO_DEFAULT = inspect.Parameter.empty

# The start of the section on arguments, in the Google, NumPy, Sphinx and Epydoc styles.
_ARGUMENTS_SECTION = re.compile(r"(?m)^\s*(Args:|Arguments:|Parameters\b|Params:|[:@]param )")

_OTHER_SDKS = ("mcp", "mcp_types", "fastmcp")


class _Parameter(NamedTuple):
    name: str
    hint: Any
    default: Any


class Signature:
    """Raises ValueError for a function that cannot be a handler.

    Prompts and URI templates give only strings. With `from_strings`, "5" may fill an `int`.
    """

    def __init__(self, function: Callable[..., Any], *, from_strings: bool = False) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError("a handler returns its result, and cannot be a generator")

        self._function = function
        self._is_async = inspect.iscoroutinefunction(function)
        self._from_strings = from_strings

        # The client must not be able to set an argument that `functools.partial` has bound.
        inner_function, self._bound_names = unwrap(function)
        hints = _type_hints(inner_function, self._bound_names)
        self.returns = hints.get("return")

        # The parameter that gets the `Context`, and whether there is a `**rest`.
        self.context_name: str | None = None
        self._takes_rest = False

        parameters = self._read_parameters(hints)
        self._names = [parameter.name for parameter in parameters]
        self._descriptions = _descriptions_of(inner_function, parameters)

        # msgspec checks most parameters. pydantic checks those whose types need it.
        for_pydantic = [parameter for parameter in parameters if _is_for_pydantic(parameter)]
        names_for_pydantic = [parameter.name for parameter in for_pydantic]
        for_msgspec = [each for each in parameters if each.name not in names_for_pydantic]
        self._msgspec_record = Record(_struct_of(for_msgspec))
        self._pydantic_record = Record(_dataclass_of(for_pydantic)) if for_pydantic else None

    def _read_parameters(self, hints: dict[str, Any]) -> list[_Parameter]:
        """Return the parameters that the client fills, and take note of the others."""
        parameters = []
        for name, parameter in inspect.signature(self._function).parameters.items():
            hint = hints.get(name, Any)

            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise ValueError(f"parameter {name!r} cannot be passed by name")
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes_rest = True
            elif name in self._bound_names:
                continue
            elif hint in (Context, Context | None):
                self.context_name = name
            elif name == "context" and name not in hints:
                raise ValueError(
                    "parameter 'context' needs a type hint: Context, if that is what it is"
                )
            else:
                parameters.append(_Parameter(name, hint, parameter.default))
        return parameters

    def schema(self) -> Json:
        """One schema for all parameters, whichever library checks them."""
        first = self._msgspec_record.schema
        second = self._pydantic_record.schema if self._pydantic_record else {}
        fields = first["properties"] | second.get("properties", {})

        properties = {}
        for name in sorted(fields, key=self._place_of):
            properties[name] = fields[name]
            if name in self._descriptions:
                properties[name] = {"description": self._descriptions[name], **fields[name]}

        schema = {
            **first,
            "properties": properties,
            "required": first.get("required", []) + second.get("required", []),
            "$defs": first.get("$defs", {}) | second.get("$defs", {}),
        }
        return {key: value for key, value in schema.items() if value or key == "properties"}

    def _place_of(self, name: str) -> int:
        # A field that pydantic has renamed with an alias is not among the names.
        if name in self._names:
            return self._names.index(name)
        return 0

    def check_takes(self, names: Iterable[str], source: str) -> None:
        for name in names:
            is_taken = name in self._names or self._takes_rest
            if name in self._bound_names or not is_taken:
                raise ValueError(f"{source} names {name!r}, but the function has no such parameter")

    def check_is_filled_by(self, names: Iterable[str], source: str) -> None:
        unfilled = set(self.schema().get("required", ())) - set(names)
        if unfilled:
            raise ValueError(
                f"parameter {min(unfilled)!r} has no default, and {source} does not always give it"
            )

    def bind(
        self, call: Call, values: Json, class_name: str, root: str
    ) -> Callable[[], Awaitable[Any]]:
        """Check the values, and return a function that runs the handler with them.

        A wrong value raises a `Problem` of the given class. `root` is what it calls the values.
        """
        record = self._msgspec_record.read(values, class_name, root, lax=self._from_strings)
        arguments = msgspec.structs.asdict(record)
        if self._pydantic_record:
            arguments.update(vars(self._pydantic_record.read(values, class_name, root)))

        if self._takes_rest:
            rest = {name: value for name, value in values.items() if name not in self._bound_names}
            arguments = rest | arguments
        if self.context_name:
            arguments[self.context_name] = Context(call)

        handler = partial(self._function, **arguments)
        if self._is_async:
            return handler
        return partial(call.exchange.runtime.invoke, handler)


def unwrap(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The function inside any `partial`, and the names of the arguments that are bound to it."""
    bound_names: set[str] = set()
    while isinstance(function, partial):
        positional = inspect.signature(function.func).bind_partial(*function.args)
        bound_names.update(positional.arguments, function.keywords)
        function = function.func
    return function, bound_names


def _type_hints(function: Callable[..., Any], bound_names: set[str]) -> dict[str, Any]:
    if not inspect.isroutine(function):  # an object with `__call__`
        function = type(function).__call__

    try:
        hints = get_type_hints(function, include_extras=True)
        for name, hint in hints.items():
            if name not in bound_names:
                _refuse_types_of_other_sdks(hint)
    except NameError as error:
        raise ValueError(f"a type hint cannot be resolved: {error}") from None
    return hints


def _refuse_types_of_other_sdks(hint: Any) -> None:
    for part in parts_of(hint):
        package = getattr(part, "__module__", "").partition(".")[0]
        if package in _OTHER_SDKS:
            raise ValueError(
                f"{part!r} is another SDK's; use refserver's Context, Content or ToolResult"
            )


def _descriptions_of(function: Callable[..., Any], parameters: list[_Parameter]) -> dict[str, str]:
    """From the docstring, and from a hint such as `Annotated[int, "A description"]`."""
    descriptions = {}

    docstring = inspect.getdoc(function) or ""
    if _ARGUMENTS_SECTION.search(docstring):
        import docstring_parser  # imported only when needed, to keep the start quick

        for documented in docstring_parser.parse(docstring).params:
            if documented.description:
                descriptions[documented.arg_name] = documented.description

    for parameter in parameters:
        if get_origin(parameter.hint) is Annotated:
            _, *annotations = get_args(parameter.hint)
            for annotation in annotations:
                if isinstance(annotation, str):
                    descriptions[parameter.name] = annotation
    return descriptions


def _is_for_pydantic(parameter: _Parameter) -> bool:
    try:
        if not needs_pydantic(parameter.hint) and not is_pydantic(parameter.default):
            return False
        Record(_dataclass_of([parameter]))  # try it alone, so that an error can name it
    except TypeError as error:
        raise ValueError(
            f"parameter {parameter.name!r} has the type {parameter.hint!r}, "
            f"which JSON cannot fill: {error}"
        ) from None
    return True


def _struct_of(parameters: list[_Parameter]) -> type:
    fields: list[Any] = []
    for name, hint, default in parameters:
        if default is _NO_DEFAULT:
            fields.append((name, hint))
        elif isinstance(default, list | dict | set):  # each call gets a copy of its own
            fields.append((name, hint, msgspec.field(default_factory=default.copy)))
        else:
            fields.append((name, hint, default))
    return msgspec.defstruct("Arguments", fields, kw_only=True)


def _dataclass_of(parameters: list[_Parameter]) -> type:
    from pydantic.fields import Field, FieldInfo

    # A default goes into an annotation, where it may be mutable or a `Field(…)`.
    fields: list[Any] = []
    for name, hint, default in parameters:
        if default is _NO_DEFAULT:
            fields.append((name, hint))
        elif isinstance(default, FieldInfo):
            fields.append((name, Annotated[hint, default]))
        else:
            fields.append((name, Annotated[hint, Field(default=default)]))
    return dataclasses.make_dataclass("Arguments", fields, kw_only=True)

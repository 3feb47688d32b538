"""A handler's parameters: their schema, and the way from JSON to a call."""

import dataclasses
import inspect
import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from refserver.core.call import Call
from refserver.handlers.context import Context
from refserver.handlers.hints import Record, is_pydantic, needs_pydantic, parts_of
from refserver.protocol.messages import Json

_NO_DEFAULT = inspect.Parameter.empty
_DOCUMENTS_ARGUMENTS = re.compile(r"(?m)^\s*(Args:|Arguments:|Parameters\b|Params:|[:@]param )")

# A name, a type hint and a default.
_Parameter = tuple[str, Any, Any]


class Signature:
    """With `from_strings`, as for prompts and URI templates, "5" may fill an `int`."""

    def __init__(self, function: Callable[..., Any], *, from_strings: bool = False) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError("a handler returns its result, and cannot be a generator")
        inner, self._bound = unwrap(function)
        try:
            hints = get_type_hints(
                inner if inspect.isroutine(inner) else type(inner).__call__, include_extras=True
            )
            _check_is_ours([hint for name, hint in hints.items() if name not in self._bound])
        except NameError as error:
            raise ValueError(f"a type hint cannot be resolved: {error}") from None
        self._function, self._from_strings = function, from_strings
        self._is_async = inspect.iscoroutinefunction(function)
        self.returns, self._descriptions = (
            hints.get("return"),
            _documented(inspect.getdoc(inner) or ""),
        )
        self.context_name: str | None = None
        self._takes_rest, self._names = False, list[str]()
        for_msgspec, for_pydantic = list[_Parameter](), list[_Parameter]()
        for name, parameter in inspect.signature(function).parameters.items():
            kind = hints.get(name, Any)
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise ValueError(f"parameter {name!r} cannot be passed by name")
            if parameter.kind is parameter.VAR_KEYWORD:
                self._takes_rest = True
            elif name in self._bound:
                continue  # `partial` shows it as a default, but it is the server's own
            elif kind in (Context, Context | None):
                self.context_name = name
            elif name == "context" and name not in hints:
                raise ValueError(
                    "parameter 'context' needs a type hint: Context, if that is what it is"
                )
            else:
                self._names.append(name)
                given = (name, kind, parameter.default)
                (for_pydantic if _is_for_pydantic(*given) else for_msgspec).append(given)
                notes = get_args(kind)[1:] if get_origin(kind) is Annotated else ()
                self._descriptions.update((name, note) for note in notes if isinstance(note, str))
        self._struct = Record(_struct_of(for_msgspec))
        self._dataclass = Record(_dataclass_of(for_pydantic)) if for_pydantic else None

    def schema(self) -> Json:
        schema = dict(self._struct.schema)
        more = self._dataclass.schema if self._dataclass else {}
        fields = schema["properties"] | more.get("properties", {})
        schema["properties"] = {
            name: ({"description": self._descriptions[name]} if name in self._descriptions else {})
            | fields[name]
            for name in sorted(
                fields, key=lambda name: self._names.index(name) if name in self._names else 0
            )
        }
        schema["required"] = schema.get("required", []) + more.get("required", [])
        schema["$defs"] = schema.get("$defs", {}) | more.get("$defs", {})
        return {key: value for key, value in schema.items() if value or key == "properties"}

    def check_takes(self, names: Iterable[str], source: str) -> None:
        for name in names:
            if name in self._bound or (name not in self._names and not self._takes_rest):
                raise ValueError(f"{source} names {name!r}, but the function has no such parameter")

    def check_is_filled_by(self, names: Iterable[str], source: str) -> None:
        if missing := set(self.schema().get("required", ())) - set(names):
            raise ValueError(
                f"parameter {min(missing)!r} has no default, and {source} does not always give it"
            )

    def bind(
        self, call: Call, values: Json, class_name: str, root: str
    ) -> Callable[[], Awaitable[Any]]:
        """Check the values now, and return the call to make. Values with no parameter go to `**rest`, if any."""
        keywords = msgspec.structs.asdict(
            self._struct.read(values, class_name, root, lax=self._from_strings)
        )
        if self._dataclass:
            keywords |= vars(self._dataclass.read(values, class_name, root))
        if self._takes_rest:
            keywords = {
                name: value for name, value in values.items() if name not in self._bound
            } | keywords
        if self.context_name:
            keywords[self.context_name] = Context(call)
        bound = partial(self._function, **keywords)
        return bound if self._is_async else partial(call.exchange.runtime.invoke, bound)


def unwrap(function: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The function within any `partial`, and the names of the arguments that are bound to it."""
    bound: set[str] = set()
    while isinstance(function, partial):
        bound |= set(inspect.signature(function.func).bind_partial(*function.args).arguments) | set(
            function.keywords
        )
        function = function.func
    return function, bound


def _check_is_ours(hints: list[Any]) -> None:
    for part in (part for hint in hints for part in parts_of(hint)):
        if getattr(part, "__module__", "").partition(".")[0] in ("mcp", "mcp_types", "fastmcp"):
            raise ValueError(
                f"{part!r} is another SDK's; use refserver's Context, Content or ToolResult"
            )


def _documented(docstring: str) -> dict[str, str]:
    if not _DOCUMENTS_ARGUMENTS.search(docstring):
        return {}
    import docstring_parser  # only now, to keep the start quick

    return {
        each.arg_name: each.description
        for each in docstring_parser.parse(docstring).params
        if each.description
    }


def _is_for_pydantic(name: str, kind: Any, default: Any) -> bool:
    try:
        if answer := needs_pydantic(kind) or is_pydantic(default):
            Record(_dataclass_of([(name, kind, default)]))
    except TypeError as error:
        raise ValueError(
            f"parameter {name!r} has the type {kind!r}, which JSON cannot fill: {error}"
        ) from None
    return answer


def _struct_of(parameters: list[_Parameter]) -> type:
    fields: list[Any] = []
    for name, kind, default in parameters:
        if isinstance(default, list | dict | set):
            default = msgspec.field(default_factory=default.copy)
        fields.append((name, kind) if default is _NO_DEFAULT else (name, kind, default))
    return msgspec.defstruct("Arguments", fields, kw_only=True)


def _dataclass_of(parameters: list[_Parameter]) -> type:
    from pydantic.fields import Field, FieldInfo

    fields = []
    for name, kind, default in parameters:
        if default is not _NO_DEFAULT:  # as an annotation, a default may be mutable or a `Field(…)`
            kind = Annotated[
                kind, default if isinstance(default, FieldInfo) else Field(default=default)
            ]
        fields.append((name, kind))
    return dataclasses.make_dataclass("Arguments", fields, kw_only=True)

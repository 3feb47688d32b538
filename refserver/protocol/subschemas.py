"""The structure of a JSON Schema: which keywords hold schemas, and where a `$ref` leads.

Every other keyword holds data, such as `examples` or `default`, even if that looks like a schema.
Nothing here raises on a bad schema, or fetches anything.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from refserver.protocol.messages import Json

if TYPE_CHECKING:
    import jsonschema_rs

# The address under which `References` knows its schema.
ROOT_URI = "https://schema.invalid/root"


class Holds(Enum):
    # Before 2020-12, `items` may also hold a list.
    ONE = auto()
    LIST = auto()
    BY_NAME = auto()


class Role(Enum):
    # It describes a member of an object, or an item of an array.
    MEMBER = auto()
    # It describes the value itself, together with the other branches.
    BRANCH = auto()
    # It tests the value itself, or applies to it only after a test.
    CONDITION = auto()
    # It applies to some members or items, to their names, or to what a string encodes.
    INDIRECT = auto()
    # It applies only where a `$ref` points to it.
    DEFINITION = auto()


class Keyword(NamedTuple):
    holds: Holds
    role: Role


# From draft 4 to 2020-12.
KEYWORDS = {
    "properties": Keyword(Holds.BY_NAME, Role.MEMBER),
    "patternProperties": Keyword(Holds.BY_NAME, Role.MEMBER),
    "additionalProperties": Keyword(Holds.ONE, Role.MEMBER),
    "items": Keyword(Holds.ONE, Role.MEMBER),
    "prefixItems": Keyword(Holds.LIST, Role.MEMBER),
    "anyOf": Keyword(Holds.LIST, Role.BRANCH),
    "oneOf": Keyword(Holds.LIST, Role.BRANCH),
    "allOf": Keyword(Holds.LIST, Role.BRANCH),
    "not": Keyword(Holds.ONE, Role.CONDITION),
    "if": Keyword(Holds.ONE, Role.CONDITION),
    "then": Keyword(Holds.ONE, Role.CONDITION),
    "else": Keyword(Holds.ONE, Role.CONDITION),
    "dependentSchemas": Keyword(Holds.BY_NAME, Role.CONDITION),
    "dependencies": Keyword(Holds.BY_NAME, Role.CONDITION),
    "contains": Keyword(Holds.ONE, Role.INDIRECT),
    "additionalItems": Keyword(Holds.ONE, Role.INDIRECT),
    "unevaluatedItems": Keyword(Holds.ONE, Role.INDIRECT),
    "unevaluatedProperties": Keyword(Holds.ONE, Role.INDIRECT),
    "propertyNames": Keyword(Holds.ONE, Role.INDIRECT),
    "contentSchema": Keyword(Holds.ONE, Role.INDIRECT),
    "$defs": Keyword(Holds.BY_NAME, Role.DEFINITION),
    "definitions": Keyword(Holds.BY_NAME, Role.DEFINITION),
}


def keywords_with(*roles: Role) -> tuple[str, ...]:
    return tuple(name for name, keyword in KEYWORDS.items() if keyword.role in roles)


BRANCHES = keywords_with(Role.BRANCH)
# Under these, a schema says outright what a value may be.
DESCRIBING = keywords_with(Role.MEMBER, Role.BRANCH, Role.DEFINITION)


class Step(NamedTuple):
    """From a schema to one that it holds."""

    keyword: str
    # Set if the keyword holds its schemas by name.
    name: str | None = None


Path = tuple[Step, ...]


def children(schema: Json, keywords: Iterable[str] = KEYWORDS) -> Iterator[tuple[Step, Json]]:
    """The schemas directly under these keywords. `true` and `false` are left out."""
    for keyword in keywords:
        held = schema.get(keyword)

        if KEYWORDS[keyword].holds is not Holds.BY_NAME:
            items = held if isinstance(held, list) else [held]
            found = [(Step(keyword), item) for item in items]
        elif isinstance(held, dict):
            found = [(Step(keyword, name), item) for name, item in held.items()]
        else:
            found = []

        yield from ((step, child) for step, child in found if isinstance(child, dict))


def walk(
    schema: Any, keywords: Iterable[str] = KEYWORDS, path: Path = ()
) -> Iterator[tuple[Path, Json]]:
    """The schema and all inside it, in the order of its text. It follows no `$ref`."""
    if not isinstance(schema, dict):
        return

    yield path, schema
    present = [keyword for keyword in schema if keyword in keywords]
    for step, child in children(schema, present):
        yield from walk(child, keywords, (*path, step))


def walk_with_references(root: Json) -> Iterator[tuple[Path, Json]]:
    """As `walk`, and then the schemas that only a `$ref` reaches, such as `#/components/a`."""
    references = References(root)
    waiting = list(walk(root))
    followed = set()

    # The list grows while it is read.
    for path, schema in waiting:
        yield path, schema

        reference = str(schema.get("$ref"))
        if _leaves_the_keywords(reference) and reference not in followed:
            followed.add(reference)
            waiting += walk(references.target_of(schema), path=(*path, Step("$ref")))


def _leaves_the_keywords(reference: str) -> bool:
    first_key = unquote(reference).removeprefix("#/").partition("/")[0]
    return reference.startswith("#/") and first_key not in KEYWORDS


class References:
    """Resolves the `$ref`s of one schema. A reference to another document allows any value."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._targets: dict[str, Any] = {}

    @cached_property
    def registry(self) -> "jsonschema_rs.Registry | None":
        import jsonschema_rs  # slow to import

        try:
            return jsonschema_rs.Registry([(ROOT_URI, self._root)], retriever=lambda uri: {})
        except (ValueError, jsonschema_rs.ReferencingError):
            return None

    def target_of(self, schema: Json) -> Any:
        """What its `$ref` points to, or None. The same reference gives the same object."""
        reference = schema.get("$ref")
        if not isinstance(reference, str):
            return None

        if reference not in self._targets:
            self._targets[reference] = self._look_up(reference)
        return self._targets[reference]

    def _look_up(self, reference: str) -> Any:
        import jsonschema_rs

        if self.registry is None:
            return None
        try:
            return self.registry.resolver(ROOT_URI).lookup(reference).contents
        except (ValueError, jsonschema_rs.ReferencingError):
            return None

"""What each value of a message is for masking: a secret, data, or a part of the structure.

The message is read as text, so it may be invalid or cut short.
"""

from collections.abc import Iterator
from enum import Enum, auto

import msgspec

from inspector.masking.names import SecretNames
from inspector.values.json_source import text_of
from refserver.protocol import envelope
from refserver.protocol.skimming import TOKEN

_DATA_KEYS = ("arguments", "structuredContent", "data", "input")
_SCHEMA_KEYS = ("inputSchema", "outputSchema", "requestedSchema")
# Their members are named by the server, and hold protocol objects.
_DECLARATION_KEYS = ("inputRequests", "capabilities", envelope.CAPABILITIES)

# Outside data, the values of these keys give a message its meaning.
_STRUCTURAL_KEYS = frozenset(
    {"jsonrpc", "id", "method", "code", "requestId", "progressToken", "name", "version", "required"}
    | {"type", "role", "mimeType", "resultType", "status", "action", "mode", "level", "cacheScope"}
    | {"protocolVersion", "supportedVersions", envelope.VERSION, envelope.LOG_LEVEL}
)
# In a schema, only these keywords may repeat a secret.
_INSTANCE_KEYWORDS = ("default", "const", "examples")
_PROSE_KEYS = ("description", "title")

_NOT_VALUES = frozenset({"}", "]", ",", ":", "true", "false", "null"})
_SHORTEST_SECRET_KEY = 8


class _Zone(Enum):
    PROTOCOL = auto()
    DECLARATION = auto()
    DATA = auto()
    SCHEMA = auto()


class _Container(msgspec.Struct, gc=False):
    zone: _Zone
    # The name that makes all of it a secret, such as `credentials`. Empty if there is none.
    secret_name: str = ""
    is_list: bool = False


class Value(msgspec.Struct, gc=False):
    """A string, a number, or a key that may be a secret."""

    # As the message spells it. That of a key leaves its colon out.
    token: str
    start: int
    # Where the key or the value before it ends.
    previous_end: int
    key: str = ""
    # The name that makes it a secret. Empty if there is none.
    secret_name: str = ""
    is_structure: bool = False

    @property
    def is_string(self) -> bool:
        return self.token.startswith('"')

    @property
    def text(self) -> str:
        return text_of(self.token)

    @property
    def may_quote_a_secret(self) -> bool:
        """A description may say `password: what you sign in with`."""
        return self.is_string and not self.is_structure and self.key not in _PROSE_KEYS


def values_in(source: str, names: SecretNames) -> Iterator[Value]:
    outer: list[tuple[_Container, str]] = []
    container = _Container(_Zone.PROTOCOL)
    key = ""
    # The value of the member `name`, as in {"name": "password", "value": "…"}.
    label = ""
    previous_end = 0

    for found in TOKEN.finditer(source):
        token, string, colon = found.group(0, 1, 2)
        if colon:
            key = text_of(string)
            if container.zone is _Zone.DATA and _may_be_a_secret(key, names):
                yield Value(string, found.start(), previous_end)
            previous_end = found.end(1)
        elif token in ("{", "["):
            outer.append((container, key))
            container = _inside(container, key, names, is_list=token == "[")
        elif token in ("}", "]") and outer:
            container, key = outer.pop()
            label = ""
        elif token not in _NOT_VALUES:
            if key in ("name", "key"):
                label = text_of(token)
            name = label if key == "value" and label in names else key
            secret_name = _secret_name(name, token, container, names)
            is_structure = _is_structure(key, container)
            yield Value(token, found.start(), previous_end, key, secret_name, is_structure)
            previous_end = found.end()


def _inside(outer: _Container, key: str, names: SecretNames, *, is_list: bool) -> _Container:
    zone = outer.zone
    if zone is not _Zone.SCHEMA and key in _SCHEMA_KEYS:
        return _Container(_Zone.SCHEMA)
    if zone is _Zone.DECLARATION or (zone is _Zone.PROTOCOL and key in _DECLARATION_KEYS):
        return _Container(_Zone.DECLARATION)

    # The `content` of an answer is an object of fields. That of a result is a list of blocks.
    is_form = key == "content" and not is_list and not outer.is_list
    if zone is _Zone.PROTOCOL and (is_form or key in _DATA_KEYS):
        zone = _Zone.DATA

    secret_name = key if names.holds_secret(key, "") else outer.secret_name
    return _Container(zone, secret_name, is_list)


def _secret_name(key: str, token: str, container: _Container, names: SecretNames) -> str:
    if not container.secret_name and key not in names:
        return ""
    if token == '""' or container.zone is _Zone.SCHEMA:
        return ""

    is_chosen_data = names.is_chosen(key) and container.zone is _Zone.DATA
    if _is_structure(key, container) and not is_chosen_data:
        return ""

    if names.holds_secret(key, token.strip('"')):
        name = key
    else:
        name = "" if key in _PROSE_KEYS else container.secret_name

    is_string = token.startswith('"')
    return name if is_string or names.is_sure(name) else ""


def _is_structure(key: str, container: _Container) -> bool:
    if container.zone is _Zone.SCHEMA:
        return key not in (*_INSTANCE_KEYWORDS, *_PROSE_KEYS)
    return key == "type" if container.zone is _Zone.DATA else key in _STRUCTURAL_KEYS


def _may_be_a_secret(key: str, names: SecretNames) -> bool:
    """Data may have a secret as a key, as in {"correcthorse": "too weak"}."""
    return len(key) >= _SHORTEST_SECRET_KEY and key not in names

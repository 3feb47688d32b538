"""The Agent Skills format: the front matter of a SKILL.md, and the rules for its fields.

The rules are those of https://agentskills.io/specification. The inspector goes by this file too.
"""

import hashlib
import re
from typing import Any

import yaml

MAIN_FILE = "SKILL.md"
DIRECTORY = "inode/directory"

# Every host must take a skill up to these limits, and a server should not exceed them.
MOST_FILES = 512
MOST_BYTES = 16 * 2**20

_LONGEST_FRONT_MATTER = 65_536
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_LONGEST_COMPATIBILITY = 500

_OPENING = re.compile(r"---[ \t]*\r?\n")
_CLOSING = re.compile(r"^---[ \t]*\r?$", re.MULTILINE)

# The types of unquoted values in YAML 1.2. There is no infinity here, since JSON has none.
_PLAIN_VALUES = {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
}
_TAG = "tag:yaml.org,2002:"


class Unsupported(ValueError):
    """The front matter may be valid YAML, but hosts do not all read it in the same way."""


class _Loader(yaml.SafeLoader):
    """Reads YAML 1.2, as hosts do. In PyYAML's 1.1, `no` is false and `2026-01-26` is a date."""

    yaml_implicit_resolvers = {
        None: [(_TAG + name, re.compile(f"(?:{text})$")) for name, text in _PLAIN_VALUES.items()]
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent) or getattr(event, "tag", None):
            raise Unsupported("the front matter has a YAML alias or tag; write the value out")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Keys stay text, as in JSON."""
        mapping = {}
        for key, value in node.value:
            if not isinstance(key.value, str):
                raise Unsupported("the front matter has a key that is not text")
            if key.value in mapping:
                raise Unsupported(f"the front matter has the key {key.value!r} twice")
            mapping[key.value] = self.construct_object(value, deep=True)
        return mapping


def _construct_integer(loader: _Loader, node: yaml.ScalarNode) -> int:
    has_prefix = node.value.startswith(("0o", "0x"))
    return int(node.value, 0 if has_prefix else 10)


_Loader.add_constructor(_TAG + "int", _construct_integer)


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def front_matter_of(content: bytes) -> dict[str, Any]:
    """Raises ValueError."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise ValueError("it is not UTF-8; save it as UTF-8") from None

    opening = _OPENING.match(text)
    closing = opening and _CLOSING.search(text, opening.end())
    if not opening and re.match(r"---\r[^\n]", text):
        raise ValueError("its lines end with CR alone; save it with LF or CRLF")
    if not opening:
        raise ValueError("it does not start with front matter; its first line must be ---")
    if not closing:
        raise ValueError("the front matter has no closing line of ---")
    if closing.start() > _LONGEST_FRONT_MATTER:
        raise Unsupported(f"the front matter is over {_LONGEST_FRONT_MATTER:,} characters")

    try:
        # With its first line, so that an error's line number is that of the file.
        fields = yaml.load(text[: closing.start()], _Loader)
    except RecursionError:
        raise Unsupported("the front matter is nested too deeply") from None
    except yaml.YAMLError as error:
        cause = _describe(error)
        if "\xa0" in text[: closing.start()]:
            cause += "; it has a no-break space, which YAML does not take for a space"
        raise Unsupported(f"the front matter is not YAML: {cause}") from None

    if not isinstance(fields, dict):
        raise ValueError("the front matter is not a mapping of fields")
    return fields


def _describe(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"on line {error.problem_mark.line + 1}, {error.problem}"
    return str(error).partition("\n")[0]


def check_fields(fields: dict[str, Any], folder_name: str) -> None:
    """Raises ValueError."""
    _check_text(fields, "name", _LONGEST_NAME)
    _check_text(fields, "description", _LONGEST_DESCRIPTION)
    if isinstance(fields.get("compatibility"), str):
        _check_text(fields, "compatibility", _LONGEST_COMPATIBILITY)

    name = fields["name"]
    if name != name.lower() or not all(word.isalnum() for word in name.split("-")):
        rule = "lowercase letters and digits, with single hyphens between them"
        raise ValueError(f"the name {name!r} is not {rule}")
    if name != folder_name:
        raise ValueError(f"the name {name!r} differs from its folder's, {folder_name[:100]!r}")


def _check_text(fields: dict[str, Any], key: str, longest: int) -> None:
    value = fields.get(key)
    if value is not None and not isinstance(value, str):
        raise ValueError(f"the {key} is not text; put it in quotes")
    if not value or not value.strip():
        raise ValueError(f"the {key} is missing or empty")
    if len(value) > longest:
        raise ValueError(f"the {key} has {len(value):,} characters; the limit is {longest:,}")

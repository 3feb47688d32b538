"""A server's tools, resources, templates and prompts in one form: a name and a schema."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from inspector.checks import shapes, tools
from inspector.checks.finding import Finding
from inspector.checks.skill_entries import check_entry
from inspector.client.client import LISTS
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.extensions import app_of
from inspector.values.lenient import dig, dumps, messages_in
from inspector.values.schemas import Schema, type_of
from refserver.protocol import codec, json_limits
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import as_sent


class Kind(NamedTuple):
    list_method: str
    use_method: str
    # The key of an entry's name.
    name_key: str


KINDS = {
    "tool": Kind("tools/list", "tools/call", "name"),
    "resource": Kind("resources/list", "resources/read", "uri"),
    "template": Kind("resources/templates/list", "resources/read", "uriTemplate"),
    "prompt": Kind("prompts/list", "prompts/get", "name"),
    "skill": Kind("skills/list", "resources/read", "uri"),
}

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
# In RFC 6570 only a length may follow a colon. Servers also write a router's `{id:int}`.
_CONVERTER = re.compile(r":(?![1-9][0-9]{0,3}(?:,|$))[^,]*")


def as_json(text: str) -> bytes | None:
    """The text's own bytes if it is JSON, on one line. Otherwise None."""
    try:
        codec.decode(as_sent(text), json_limits.DEEPEST)
    except Problem:
        return None
    return as_sent(text).replace(b"\r", b" ").replace(b"\n", b" ")


@dataclass(eq=False)
class Offer:
    kind: str
    # As the server listed it.
    entry: Json
    # What a resource is to an extension: "file", of a skill, or "app".
    role: str = ""

    @classmethod
    def of_form(cls, requested_schema: Any) -> "Offer":
        """The form of a question is filled in as the arguments of a tool are."""
        return cls("tool", {"inputSchema": requested_schema})

    @cached_property
    def name(self) -> str:
        return str(self.entry.get(KINDS[self.kind].name_key, ""))

    @cached_property
    def size(self) -> int:
        """The bytes of its definition, as compact JSON."""
        return len(dumps(self.entry))

    @property
    def method(self) -> str:
        return KINDS[self.kind].use_method

    @property
    def is_read_at_once(self) -> bool:
        """It takes no arguments."""
        return self.kind in ("resource", "skill")

    @cached_property
    def about(self) -> str:
        if self.kind == "skill":
            return str(dig(self.entry, "frontmatter", "description") or "").strip()

        # A resource is listed under its URI, so its name says something too.
        own_name = self.entry.get("name") if self.kind in ("resource", "template") else ""
        text = self.entry.get("description") or self.entry.get("title") or own_name or ""
        return str(text).strip()

    @property
    def signature(self) -> str:
        if self.kind not in ("tool", "prompt"):
            return self.name
        names = [name if name in self.required else f"{name}?" for name in self.fields]
        return f"{self.name}({', '.join(names)})"

    # Its arguments.

    @cached_property
    def schema(self) -> Schema:
        if self.kind == "tool":
            return Schema(self.entry.get("inputSchema"))

        arguments = messages_in(self.entry.get("arguments")) if self.kind == "prompt" else []
        if self.kind == "template":
            arguments = _variables_of(self._template)

        properties = {}
        for argument in arguments:
            about = argument.get("description") or ""
            properties[str(argument.get("name"))] = {"type": "string", "description": about}

        required = [str(each.get("name")) for each in arguments if each.get("required")]
        return Schema({"type": "object", "properties": properties, "required": required})

    @cached_property
    def fields(self) -> Json:
        return self.schema.fields_of(self.schema.root)

    @cached_property
    def required(self) -> dict[str, None]:
        return self.schema.required_of(self.schema.root)

    @cached_property
    def has_optional_arguments(self) -> bool:
        """An object, also in an array, may have some inside."""
        if not self.fields.keys() <= self.required.keys():
            return True

        schema = self.schema
        parts = [*self.fields.values(), *map(schema.items_of, self.fields.values())]
        return any(schema.fields_of(part) for part in parts)

    @cached_property
    def takes_arrays(self) -> bool:
        """An object may have one inside."""
        types = (self.schema.types_of(field) for field in self.fields.values())
        return any(each & {"array", "object"} for each in types)

    def field(self, name: str) -> Json:
        """Its schema, with a reference followed."""
        return self.schema.resolved(self._schema_of(name))

    def _schema_of(self, name: str) -> Any:
        if name in self.fields:
            return self.fields[name]
        return self.schema.resolved(self.schema.root).get("additionalProperties", {})

    def typed(self, name: str, text: str) -> bytes:
        """The JSON for a value as typed: a string, unless only another type will do."""
        source = as_json(text)
        if source is None or text.lstrip().startswith('"'):
            return dumps(text)

        field = self._schema_of(name)
        types = self.schema.types_of(field)
        value = json.loads(text, strict=False)

        if "string" not in types:
            return source
        if type_of(value) in types and not self.schema.allows(field, text):
            if self.schema.allows(field, value):
                return source
        return dumps(text)

    def misfit(self, arguments: Any) -> str | None:
        fault = tools.misfit(self.schema.root, arguments, "")
        return fault and fault.removeprefix(".").removeprefix(": ")

    # Using it.

    def params(self, arguments: Any) -> Json:
        if self.kind == "template":
            return {"uri": self._expanded(arguments if isinstance(arguments, dict) else {})}
        if self.is_read_at_once:
            return {"uri": self.name}
        return {"name": self.name, "arguments": arguments}

    @cached_property
    def _template(self) -> str:
        """Its URI template, as RFC 6570 would have it."""

        def standard(expression: re.Match[str]) -> str:
            operator, variables = expression.groups()
            if not operator and variables.endswith(":path"):
                operator = "+"  # it keeps its slashes
            return f"{{{operator}{_CONVERTER.sub('', variables)}}}"

        return _EXPRESSION.sub(standard, self.name)

    def _expanded(self, arguments: Json) -> str:
        import uritemplate  # slow to import

        values = {name: _as_variable(value) for name, value in arguments.items()}

        def expand(expression: re.Match[str]) -> str:
            try:
                return uritemplate.expand(expression[0], values)
            except (ValueError, TypeError, IndexError):
                return expression[0]  # the server then says what it makes of that

        return _EXPRESSION.sub(expand, self._template)

    @property
    def reference(self) -> Json | None:
        """For `completion/complete`, which only prompts and templates have."""
        references = {
            "prompt": {"type": "ref/prompt", "name": self.name},
            "template": {"type": "ref/resource", "uri": self.name},
        }
        return references.get(self.kind)

    def findings(self, revision: str) -> list[Problem | Finding]:
        if self.kind == "skill":
            return list(check_entry(self.entry, revision))

        method = KINDS[self.kind].list_method
        page = {LISTS[method].items_key: [self.entry], "ttlMs": 0, "cacheScope": "public"}

        found: list[Problem | Finding] = []
        fault = shapes.misfit("server-results", method, revision, page, "result")
        if fault:
            within_entry = re.sub(r"^result\.\w+\[0\]\.?", "", fault)
            found.append(ObservedProblem("wrong-for-revision", within_entry))
        if self.kind == "tool":
            found += tools.check_tool(self.entry, revision)
        return found


def with_files_and_apps(offers: list[Offer]) -> list[Offer]:
    """Each skill is followed by its files. Apps are added, since a server need not list them."""
    listed = {offer.name: offer.entry for offer in offers if offer.kind == "resource"}
    added: dict[str, Offer] = {}

    for skill in (offer for offer in offers if offer.kind == "skill"):
        added.pop(skill.name, None)  # a nested skill is also a file of the one around it
        added[skill.name] = skill
        for file in messages_in(skill.entry.get("resources")):
            uri = str(file.get("uri"))
            entry = {"name": uri.rpartition("/")[2], **listed.get(uri, {}), **file}
            added.setdefault(uri, Offer("resource", entry, role="file"))

    for tool in (offer for offer in offers if offer.kind == "tool"):
        app_uri = app_of(tool.entry)
        if app_uri:
            entry = {"uri": app_uri, "name": f"the app of {tool.name}", **listed.get(app_uri, {})}
            added.setdefault(app_uri, Offer("resource", entry, role="app"))

    others = [offer for offer in offers if not offer.is_read_at_once or offer.name not in added]
    return [*others, *added.values()]


def _variables_of(template: str) -> list[Json]:
    variables = []
    for operator, names in _EXPRESSION.findall(template):
        for name in names.split(","):
            plain_name = re.split("[*:]", name)[0]
            variables.append({"name": plain_name, "required": operator in ("", "+")})
    return variables


def _as_variable(value: Any) -> Any:
    if isinstance(value, list):
        return [each if isinstance(each, str) else dumps(each).decode() for each in value]
    return value if isinstance(value, str) else dumps(value).decode(errors="replace")

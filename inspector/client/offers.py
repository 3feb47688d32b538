"""A server's tools, resources, templates and prompts in one form: a name and a schema."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from inspector.checks import shapes, tools
from inspector.client.client import LISTS
from inspector.wire.lenient import dig, dumps, messages_in
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.observed import ObservedProblem

# Each kind: the method that lists it, the one that uses it, and the key of its name.
KINDS = {
    "tool": ("tools/list", "tools/call", "name"),
    "resource": ("resources/list", "resources/read", "uri"),
    "template": ("resources/templates/list", "resources/read", "uriTemplate"),
    "prompt": ("prompts/list", "prompts/get", "name"),
}


@dataclass(eq=False)
class Offer:
    kind: str
    # As the server listed it.
    entry: Json

    @cached_property
    def name(self) -> str:
        return str(self.entry.get(KINDS[self.kind][2], ""))

    @property
    def method(self) -> str:
        return KINDS[self.kind][1]

    @cached_property
    def about(self) -> str:
        fallback = self.entry.get("title") or (
            self.entry.get("name") if self.kind in ("resource", "template") else ""
        )
        return str(self.entry.get("description") or fallback or "").strip()

    @cached_property
    def schema(self) -> Json:
        if self.kind == "tool":
            return schema if isinstance(schema := self.entry.get("inputSchema"), dict) else {}
        arguments = messages_in(self.entry.get("arguments")) if self.kind == "prompt" else []
        for operator, names in (
            re.findall(r"\{([+#./;?&]?)([^{}]*)\}", self.name) if self.kind == "template" else ()
        ):
            arguments += [
                {"name": re.split("[*:]", name)[0], "required": operator in "+"}
                for name in names.split(",")
            ]
        return {
            "type": "object",
            "properties": {
                str(each.get("name")): {
                    "type": "string",
                    "description": each.get("description") or "",
                }
                for each in arguments
            },
            "required": [str(each.get("name")) for each in arguments if each.get("required")],
        }

    @property
    def fields(self) -> Json:
        return fields if isinstance(fields := self.schema.get("properties"), dict) else {}

    @property
    def required(self) -> list[str]:
        return (
            list(map(str, names)) if isinstance(names := self.schema.get("required"), list) else []
        )

    @property
    def signature(self) -> str:
        names = ", ".join(name + "?" * (name not in self.required) for name in self.fields)
        return f"{self.name}({names})" if self.kind in ("tool", "prompt") else self.name

    def params(self, arguments: Any) -> Json:
        if self.kind == "template":
            import uritemplate

            values = arguments.items() if isinstance(arguments, dict) else ()
            texts: Json = {
                name: each if isinstance(each, str | list) else dumps(each).decode()
                for name, each in values
            }
            return {"uri": uritemplate.expand(self.name, texts)}
        return (
            {"uri": self.name}
            if self.kind == "resource"
            else {"name": self.name, "arguments": arguments}
        )

    @property
    def reference(self) -> Json | None:
        """For `completion/complete`, which only prompts and templates have."""
        references = {
            "prompt": {"type": "ref/prompt", "name": self.name},
            "template": {"type": "ref/resource", "uri": self.name},
        }
        return references.get(self.kind)

    def findings(self, revision: str) -> list[Problem]:
        method = KINDS[self.kind][0]
        page = {LISTS[method][0]: [self.entry], "ttlMs": 0, "cacheScope": "public"}
        wrong = shapes.misfit("server-results", method, revision, page, "result")
        found = (
            [ObservedProblem("wrong-for-revision", re.sub(r"^result\.\w+\[0\]\.?", "", wrong))]
            if wrong
            else []
        )
        return [*found, *(tools.check_tool(self.entry, revision) if self.kind == "tool" else ())]

    def field(self, name: str) -> Json:
        """Its schema, with a local reference followed."""
        schema = self.fields.get(name)
        if isinstance(reference := dig(schema, "$ref"), str):
            schema = dig(self.schema, *reference.split("/")[1:])
        return schema if isinstance(schema, dict) else {}

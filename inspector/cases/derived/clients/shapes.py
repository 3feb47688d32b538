"""Each message that a server sends, in valid forms that a client's types may not allow for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from inspector.cases.derived.clients.writing import ROOTS_QUESTION, arrives, do, returns
from inspector.cases.derived.examples import LEFT_OUT, Builder, Path
from inspector.cases.derived.writing import expect
from inspector.checks import shapes
from inspector.mock.echo_server import ECHO
from inspector.scenario.script import Row
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

Variant = Literal["least", "all", "empty", "unknown", "foreign"]

_DESCRIPTIONS: dict[Variant, str] = {
    "least": "only the fields that it needs",
    "all": "all its fields",
    "empty": "empty texts and lists, zero and false",
    "unknown": "a field that no revision defines, at each level",
    "foreign": "the fields that only a later revision defines, with other meanings",
}
_MISTAKES: dict[Variant, str] = {
    "least": "requires a field that is optional. Compare it with the schema.",
    "all": "lacks a field or a kind of item, or gives one too narrow a type, such as an integer "
    "for a number. Compare it with the schema.",
    "empty": "takes an empty text, an empty list, zero or false for a missing value. Test for "
    "absence, and not for truth.",
    "unknown": "refuses fields that it does not know. Ignore them, or keep them.",
    "foreign": "is that of the newest revision. Read each message by its session's revision.",
}

# These fields have a meaning that their type does not show.
_BY_FIELD: dict[str, Any] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "lastModified": "2026-01-02T03:04:05+01:00",
    "mimeType": "image/png",
    "sizes": ["48x48"],
    "isError": False,
    "enum": ["a", "b"],
    "const": "a",
    "ttlMs": 0,
    "maxTokens": 100,
    "maxLength": 100,
    "maxItems": 2,
    "maximum": 100.5,
    "total": 100,
    "includeContext": "none",
    "experimental": {"example": {"a": 1}},
    "extensions": {"com.example/extension": {"a": 1}},
    "properties": {"a": {"type": "string"}, "b": {"type": ["integer", "null"]}},
    # These would start something else.
    "nextCursor": LEFT_OUT,
    "required": LEFT_OUT,
    "task": LEFT_OUT,
    "tasks": LEFT_OUT,
    "protocolVersion": LEFT_OUT,
    "supportedVersions": LEFT_OUT,
}
_DEFAULTS = {"string": "a", "[string]": ["a"], "number": 2, "boolean": False}
_EMPTY = {"boolean": False, "number": 0, "integer": 0, "count": 0, "fraction": 0}
# The required texts that may well be empty.
_MAY_BE_EMPTY = ("text", "blob", "message")


@dataclass
class _EveryKind(Builder):
    """Each list has an item of every kind, and each text is different."""

    variant: Variant = "least"
    # For each text that a client can be expected to hand on: its field.
    marks: dict[str, str] = field(default_factory=dict)

    def of_record(self, row: dict[str, Any], path: Path) -> Any:
        record = super().of_record(row, path)
        if self.variant == "unknown" and "requestedSchema" not in path:
            record["fieldOfTheFuture"] = {"a": [None]}

        if self.variant == "foreign":
            for key, types in shapes.fields_with_bases(row).items():
                if not shapes.names_in_revision(types, self.revision):
                    record.setdefault(key.removesuffix("?"), ["of the server's own"])
        return record

    def of_type(self, name: str, path: Path) -> Any:
        key = str(path[-1]) if path else ""
        if key == "default":
            return _DEFAULTS[name]
        if key in _BY_FIELD and name not in ("{Field}", "boolean"):
            return _BY_FIELD[key]

        if name == "{Field}":
            return {f"field{at}": item for at, item in enumerate(self._of_each_kind("Field", path))}
        if name == "[PromptMessage]":
            return [
                {"role": "user", "content": block} for block in self._of_each_kind("Block", path)
            ]
        if name.startswith("["):
            is_optional = path not in self.required and len(path) > 1 and key != "messages"
            is_left_empty = (
                self.variant == "empty" and is_optional and key not in ("oneOf", "anyOf")
            )
            return [] if is_left_empty else self._of_each_kind(name[1:-1], path)
        if name in ("{any}", "Object") and key in ("_meta", "structuredContent", "metadata"):
            return {} if self.variant == "empty" else {"com.example/a": self._mark(path)}
        return self._of_plain_type(name, key, path)

    def _of_plain_type(self, name: str, key: str, path: Path) -> Any:
        if self.variant == "empty":
            is_empty_text = key in (*_MAY_BE_EMPTY, "title", "description", "instructions")
            if name in ("string", "base64") and is_empty_text:
                return ""
            if name in _EMPTY:
                return _EMPTY[name]

        if key == "isError":
            return False
        if name == "string":
            return self._mark(path)
        if name == "number":
            return 0.5
        return super().of_type(name, path)

    def _mark(self, path: Path) -> str:
        mark = f"mark{len(self.marks)}x"
        self.marks[mark] = ".".join(str(key) for key in path if isinstance(key, str))
        return mark

    def _of_each_kind(self, name: str, path: Path) -> list[Any]:
        return [self.of_type(kind, (*path, at)) for at, kind in enumerate(self._kinds_of(name))]

    def _kinds_of(self, name: str) -> list[str]:
        row = shapes.load_table()["types"].get(name)
        if row is None or isinstance(row, dict):
            return [name]
        members = shapes.names_in_revision(row, self.revision)
        return [kind for member in members for kind in self._kinds_of(member)]


class _Example(NamedTuple):
    value: Json
    marks: dict[str, str]


def _example(row: Any, era: Era, variant: Variant) -> _Example:
    builder = _EveryKind(revisions.NEWEST[era], variant != "least", set(), variant)
    return _Example(builder.of_row(row, ()), builder.marks)


def rows() -> Iterator[Row]:
    for era in ("modern", "legacy"):
        for variant in _DESCRIPTIONS:
            if variant == "foreign":
                yield from _of_results(era, variant) if era == "legacy" else ()
                continue

            if (era, variant) != ("modern", "least"):  # that is what the plain server sends
                yield _of_opening(era, variant)
            yield _of_tools(era, variant)
            yield _of_progress(era, variant)
            yield from _of_results(era, variant)
            yield from _of_questions(era, variant)
        yield from _of_answers(era)
    yield _of_odd_keys()
    yield _of_an_unencodable_answer()


def _row(subject: str, what: str, era: Era, variant: Variant, steps: list[Row]) -> Row:
    suffix = "-legacy" if era == "legacy" else ""
    return {
        "name": f"shapes/{subject}-{variant}{suffix}",
        "about": f"{what[0].upper()}{what[1:]} has {_DESCRIPTIONS[variant]}.",
        "remedy": f"The client's type for {what} probably {_MISTAKES[variant]}",
        "revisions": [revisions.NEWEST[era]],
        "steps": steps,
    }


def _results() -> dict[str, Any]:
    return shapes.load_table()["server-results"]


# These two need no commands, so a short driver runs them too.


def _of_opening(era: Era, variant: Variant) -> Row:
    method = "initialize" if era == "legacy" else "server/discover"
    result = _example(_results()[method], era, variant).value
    result["capabilities"].setdefault("tools", {})

    steps = [{"serve": method, "result": result}, arrives(method, "opening")]
    return _row("opening", "the server's first result", era, variant, steps)


def _of_tools(era: Era, variant: Variant) -> Row:
    result = _example(_results()["tools/list"], era, variant).value
    result["tools"].append(ECHO)

    steps = [{"serve": "tools/list", "result": result}, arrives("tools/list", "list")]
    return _row("tools", "a listed tool", era, variant, steps)


# Results.

_COMMANDS: dict[str, tuple[str, Row]] = {
    "listed": ("tools/list", do("list", "command")),
    "call": ("tools/call", do("call", "command")),
    "resources": ("resources/list", do("list", "command", what="resources")),
    "templates": ("resources/templates/list", do("list", "command", what="templates")),
    "prompts": ("prompts/list", do("list", "command", what="prompts")),
    "read": ("resources/read", do("read", "command")),
    "prompt": ("prompts/get", do("prompt", "command")),
    "completion": ("completion/complete", do("complete", "command")),
}


def _of_results(era: Era, variant: Variant) -> Iterator[Row]:
    for subject, (method, command) in _COMMANDS.items():
        if subject == "listed" and variant not in ("all", "foreign"):
            continue  # `_of_tools` has the others

        result, marks = _example(_results()[method], era, variant)
        if variant == "foreign":
            result["resultType"] = "of the server's own"

        steps = [{"serve": method, "result": result}, command]
        steps.append(returns("command", f"a valid result of {method} was refused"))
        if variant in ("least", "all"):
            steps += _hands_on("returned", "command", marks)
        yield _row(subject, f"the result of {method}", era, variant, steps)


def _hands_on(kind: str, name: str, marks: dict[str, str]) -> list[Row]:
    return [
        expect(kind, name, says=f"the SDK has lost {place}", contains=mark)
        for mark, place in marks.items()
    ]


# Notifications and questions.


def _of_progress(era: Era, variant: Variant) -> Row:
    params = _example("Progress", era, variant).value
    params["progressToken"] = "${token}"

    steps = [
        do("call", "call"),
        arrives("tools/call", "request", save={"token": "params._meta.progressToken"}),
        {"notify": "notifications/progress", "params": params},
        expect(
            "event",
            "call",
            says="valid progress was not reported as it was sent",
            has={"progress": params["progress"]},
        ),
        {"respond": "request"},
        returns("call", "the call failed after its progress"),
    ]
    return {
        **_row("progress", "a progress notification", era, variant, steps),
        "needs": ["progress"],
    }


class _Question(NamedTuple):
    method: str
    shape: str
    need: str
    answer: Json


_QUESTIONS = {
    "form": _Question("elicitation/create", "ElicitForm", "elicitation", {"action": "decline"}),
    "url": _Question("elicitation/create", "ElicitUrl", "url-elicitation", {"action": "accept"}),
    "sampling": _Question(
        "sampling/createMessage",
        "Sampling",
        "sampling-tools",
        {"role": "assistant", "model": "m", "content": {"type": "text", "text": "a"}},
    ),
}


def _of_questions(era: Era, variant: Variant) -> Iterator[Row]:
    for subject, question in _QUESTIONS.items():
        params = _example(question.shape, era, variant).value
        need = question.need if "tools" in params or subject != "sampling" else "sampling"

        row = _row(
            subject, f"a question ({subject})", era, variant, _ask(era, question.method, params)
        )
        yield {**row, "needs": [need], "answers": {question.method: question.answer}}


_FORM_OF_EACH_TYPE = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "number": {"type": "number"},
        "zero": {"type": "integer", "default": 7},
        "no": {"type": "boolean", "default": True},
        "many": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
    },
}
_ASKED = {"role": "user", "content": {"type": "text", "text": "?"}}
_SAMPLED = {"role": "assistant", "model": "m"}

# What a user or a model may answer: the method, its need, its params, and the answer.
_ANSWERS: dict[str, tuple[str, str, Json, Json]] = {
    "form": (
        "elicitation/create",
        "elicitation",
        {"message": "?", "requestedSchema": _FORM_OF_EACH_TYPE},
        {
            "action": "accept",
            "content": {"text": "", "number": 0.5, "zero": 0, "no": False, "many": ["a", "b"]},
        },
    ),
    "image": (
        "sampling/createMessage",
        "sampling",
        {"messages": [_ASKED], "maxTokens": 9},
        {
            **_SAMPLED,
            "stopReason": "ownReason",
            "content": {"type": "image", "data": "YQ==", "mimeType": "image/png"},
        },
    ),
    "tool-uses": (
        "sampling/createMessage",
        "sampling-tools",
        {"messages": [_ASKED], "maxTokens": 9, "tools": [ECHO]},
        {
            **_SAMPLED,
            "stopReason": "toolUse",
            "content": [
                {"type": "tool_use", "id": "one", "name": "echo", "input": {"text": None}},
                {"type": "tool_use", "id": "two", "name": "echo", "input": {}},
            ],
        },
    ),
    "roots": ("roots/list", "roots", {}, {"roots": [{"uri": "file:///a%20b", "name": "a b"}]}),
    "no-roots": ("roots/list", "roots", {}, {"roots": []}),
}


def _of_answers(era: Era) -> Iterator[Row]:
    for subject, (method, need, params, answer) in _ANSWERS.items():
        yield {
            "name": f"shapes/answer-{subject}{'-legacy' if era == 'legacy' else ''}",
            "about": f"The application's answer ({subject}) reaches the server unchanged.",
            "remedy": f"The client's type for the answer to {method} probably changes or refuses "
            "a valid value. Compare it with the schema.",
            "revisions": [revisions.NEWEST[era]],
            "needs": [need],
            "answers": {method: answer},
            "steps": _ask(era, method, params, answer),
        }


def _of_odd_keys() -> Row:
    keys = ("__proto__", "constructor", "a b")
    a_round = {"resultType": "input_required", "inputRequests": dict.fromkeys(keys, ROOTS_QUESTION)}
    saved = {f"answer_{number}": f"params.inputResponses.{key}" for number, key in enumerate(keys)}
    return {
        "name": "shapes/question-keys",
        "about": "The keys of a round's questions are names that an object may have by itself.",
        "remedy": "The answers are probably collected in a plain object. Use a map.",
        "eras": ["modern"],
        "needs": ["roots"],
        "steps": [
            do("call", "call"),
            arrives("tools/call", "request"),
            {"respond": "request", "result": a_round},
            arrives("tools/call", "retry", save=saved, says="a question had no answer"),
            {"respond": "retry"},
        ],
    }


def _of_an_unencodable_answer() -> Row:
    """Rule B, for a client."""
    method, need, params, _ = _ANSWERS["form"]
    return {
        "name": "shapes/answer-unencodable",
        "about": "The application's answer has an unpaired surrogate, so it is not valid text.",
        "remedy": "Encoding the response probably fails where nothing catches that. Encode it "
        "first, and if that fails, respond with -32603.",
        "eras": ["legacy"],
        "needs": [need],
        "family": "broken",
        "answers": {method: {"action": "accept", "content": {"text": "${surrogate}"}}},
        "steps": [
            do("call", "call"),
            arrives("tools/call", "request"),
            {"request": method, "params": params, "as": "question"},
            expect("response", "question", says="the question got no response"),
            {"respond": "request"},
        ],
    }


def _ask(era: Era, method: str, params: Json, answer_has: Json | None = None) -> list[Row]:
    """A call with one question, which has to be answered. `answer_has` is by path."""
    says = f"a valid {method} was not answered as the application said"
    place = "result" if era == "legacy" else "params.inputResponses.question"
    has = {f"{place}.{path}": value for path, value in (answer_has or {}).items()}
    opening = [do("call", "call"), arrives("tools/call", "request")]

    if era == "legacy":
        question = {"request": method, "params": params, "as": "question"}
        exchange = [question, expect("result", "question", says=says, has=has)]
    else:
        questions = {"question": {"method": method, "params": params}}
        a_round = {"resultType": "input_required", "inputRequests": questions}
        retry = arrives("tools/call", "request", says=says, has=has, save={"answer": place})
        exchange = [{"respond": "request", "result": a_round}, retry]

    ending = [{"respond": "request"}, returns("call", "the call failed after its question")]
    return [*opening, *exchange, *ending]

"""The questions that a server can ask a client, each with the check of its answer."""

from typing import Any, Literal

import msgspec

from refserver.core.question import INCOMPLETE, Question
from refserver.handlers.content import Content
from refserver.handlers.hints import is_record, record_of
from refserver.handlers.schemas import Schema, as_form
from refserver.protocol import shapes
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present
from refserver.protocol.params import read_as
from refserver.protocol.text import is_uri, quote

# The error class of an answer that has the wrong shape.
_WRONG_ANSWER = "invalid-input-response"

_SIMPLE_TYPES = ("string", "number", "integer", "boolean")


class _ElicitResult(msgspec.Struct):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


class _SamplingResult(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: Json | list[Json]
    model: str


class _Root(msgspec.Struct):
    uri: str


class _RootsResult(msgspec.Struct):
    roots: list[_Root]


def form(key: str, message: str, shape: type | Json) -> Question:
    """Its answer is the user's action, and the filled form if that action is "accept"."""
    if isinstance(shape, dict):
        schema = shape
    elif is_record(shape):
        schema = as_form(record_of(shape).schema)
    else:
        kinds = "a Struct, dataclass, TypedDict, pydantic model or schema"
        raise TypeError(f"a form is {kinds}, not {shape!r}")

    shapes.check(shapes.Remark, {"message": message}, "the question")
    _check_is_flat(schema)

    def read(result: Json) -> tuple[str, Any]:
        answer = read_as(_ElicitResult, result, _WRONG_ANSWER, key)
        if answer.action != "accept":
            return answer.action, None

        content = answer.content or {}
        root = f"{key}.content"
        for name in schema.get("required", ()):
            if name not in content:
                raise Problem(INCOMPLETE, f"{root} lacks {quote(name)}")

        if isinstance(shape, dict):
            Schema(shape, "the form").check(content, _WRONG_ANSWER, root)
            return answer.action, content
        return answer.action, record_of(shape).read(content, _WRONG_ANSWER, root)

    params = {"message": message, "requestedSchema": schema}
    return Question(key, "elicitation/create", params, read)


def _check_is_flat(schema: Json) -> None:
    if schema.get("type") != "object" or not isinstance(schema.get("properties"), dict):
        raise TypeError('a form\'s schema needs "type": "object" and "properties"')

    for name, field in schema["properties"].items():
        if field.get("type") not in _SIMPLE_TYPES and not _is_multiple_choice(field):
            kinds = "a string, number, boolean or list of choices"
            raise TypeError(f"the form field {name!r} is not {kinds}")


def _is_multiple_choice(field: Json) -> bool:
    if field.get("type") != "array":
        return False
    items = field.get("items", {})
    return "enum" in items or "anyOf" in items


def url(key: str, message: str, address: str, elicitation_id: str | None) -> Question:
    """Its answer is the user's action."""
    if not is_uri(address):
        raise ValueError(f"{address!r} is not a URL")

    params = {"mode": "url", "message": message, "url": address}
    params.update(present(elicitationId=elicitation_id))
    shapes.check(shapes.Remark, params, "the question")

    def read(result: Json) -> str:
        return read_as(_ElicitResult, result, _WRONG_ANSWER, key).action

    return Question(key, "elicitation/create", params, read)


def sampling(key: str, messages: str | list[Json], max_tokens: int, more_params: Json) -> Question:
    """Its answer is the client's whole result."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": Content.text(messages)}]

    params = {"messages": messages, "maxTokens": max_tokens, **present(**more_params)}
    shapes.check(shapes.Sampling, params, "the sampling request")

    def read(result: Json) -> Json:
        read_as(_SamplingResult, result, _WRONG_ANSWER, key)
        return result

    return Question(key, "sampling/createMessage", params, read)


def uses_tools(question: Question) -> bool:
    """Whether a sampling question's messages hold a use of a tool, or its result."""
    for message in question.params["messages"]:
        content = message.get("content")
        blocks = content if isinstance(content, list) else [content]
        for block in blocks:
            if isinstance(block, dict) and block.get("type") in ("tool_use", "tool_result"):
                return True
    return False


def roots(key: str) -> Question:
    """Its answer is the list of roots."""

    def read(result: Json) -> Any:
        read_as(_RootsResult, result, _WRONG_ANSWER, key)
        return result["roots"]

    return Question(key, "roots/list", {}, read)

"""The questions that a server can put to a client, each with the check on its answer."""

from typing import Any, Literal

import msgspec

from refserver.core.job import INCOMPLETE, Question
from refserver.handlers.content import Content
from refserver.handlers.hints import is_record, record_of
from refserver.handlers.schemas import Schema, as_form
from refserver.protocol import shapes
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, present, read_as
from refserver.protocol.text import is_uri, quote

_WRONG = "invalid-input-response"


class _Elicited(msgspec.Struct):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


class _Sampled(msgspec.Struct):
    role: Literal["user", "assistant"]
    content: Json | list[Json]
    model: str


class _Root(msgspec.Struct):
    uri: str


class _Roots(msgspec.Struct):
    roots: list[_Root]


def form(key: str, message: str, shape: type | Json) -> Question:
    if not isinstance(shape, dict) and not is_record(shape):
        raise TypeError(
            f"a form is a Struct, dataclass, TypedDict, pydantic model or schema, not {shape!r}"
        )
    shapes.check(shapes.Remark, {"message": message}, "the question")
    schema = shape if isinstance(shape, dict) else as_form(record_of(shape).schema)
    _check_is_flat(schema)

    def read(result: Json) -> tuple[str, Any]:
        answer = read_as(_Elicited, result, _WRONG, key)
        if answer.action != "accept":
            return answer.action, None
        content = answer.content or {}
        if missing := [name for name in schema.get("required", ()) if name not in content]:
            raise Problem(INCOMPLETE, f"{key}.content lacks {quote(missing[0])}")
        if isinstance(shape, dict):
            Schema(shape, "the form").check(content, _WRONG, f"{key}.content")
            return answer.action, content
        return answer.action, record_of(shape).read(content, _WRONG, f"{key}.content")

    return Question(
        key, "elicitation/create", {"message": message, "requestedSchema": schema}, read
    )


def url(key: str, message: str, address: str, elicitation_id: str | None) -> Question:
    if not is_uri(address):
        raise ValueError(f"{address!r} is not a URL")
    params = {
        "mode": "url",
        "message": message,
        "url": address,
        **present(elicitationId=elicitation_id),
    }
    shapes.check(shapes.Remark, params, "the question")
    return Question(
        key,
        "elicitation/create",
        params,
        lambda result: read_as(_Elicited, result, _WRONG, key).action,
    )


def sampling(key: str, messages: str | list[Json], max_tokens: int, params: Json) -> Question:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": Content.text(messages)}]

    def read(result: Json) -> Json:
        read_as(_Sampled, result, _WRONG, key)
        return result

    params = {"messages": messages, "maxTokens": max_tokens, **present(**params)}
    shapes.check(shapes.Sampling, params, "the sampling request")
    return Question(key, "sampling/createMessage", params, read)


def uses_tools(question: Question) -> bool:
    contents = [message.get("content") for message in question.params["messages"]]
    blocks = [
        block
        for content in contents
        for block in (content if isinstance(content, list) else [content])
    ]
    return any(
        isinstance(block, dict) and block.get("type") in ("tool_use", "tool_result")
        for block in blocks
    )


def roots(key: str) -> Question:
    def read(result: Json) -> Any:
        read_as(_Roots, result, _WRONG, key)
        return result["roots"]

    return Question(key, "roots/list", {}, read)


def _check_is_flat(schema: Json) -> None:
    if schema.get("type") != "object" or not isinstance(schema.get("properties"), dict):
        raise TypeError('a form\'s schema needs "type": "object" and "properties"')
    for name, field in schema["properties"].items():
        is_choices = field.get("type") == "array" and {"enum", "anyOf"} & set(
            field.get("items", ())
        )
        if field.get("type") not in ("string", "number", "integer", "boolean") and not is_choices:
            raise TypeError(
                f"the form field {name!r} is not a string, number, boolean or list of choices"
            )

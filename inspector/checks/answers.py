"""A client's answer, held against its question. It is the same in both eras."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import tools
from inspector.checks.finding import Finding
from inspector.values.lenient import dig, messages_in
from refserver.protocol.messages import Json, present


def terms_of(params: Any) -> Json:
    """The part of a question that its answer is held against."""
    return present(form=dig(params, "requestedSchema"), tools=dig(params, "toolChoice", "mode"))


def check(terms: Json, answer: Any) -> Iterator[Finding]:
    if "form" in terms and dig(answer, "action") == "accept":
        misfit = tools.misfit(terms["form"], dig(answer, "content") or {}, "content")
        if misfit:
            yield Finding("answer-breaks-form", misfit)

    blocks = messages_in(dig(answer, "content"))
    uses_a_tool = any(block.get("type") == "tool_use" for block in blocks)
    if terms.get("tools") == "none" and uses_a_tool:
        yield Finding("tool-choice-ignored", "toolChoice is none, but the answer has a tool_use")
    if terms.get("tools") == "required" and blocks and not uses_a_tool:
        yield Finding("tool-choice-ignored", "toolChoice is required, but the answer uses no tool")

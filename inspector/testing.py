"""A client for the tests of a server. docs/library.md shows it at work.

async with connect(server) as client:
    result = await client.call_tool("divide", {"a": 1, "b": 2})
"""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from inspector.capture.recorder import TrafficRecorder
from inspector.checks.finding import Finding
from inspector.client.api import McpClient
from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.session import open_session
from inspector.client.target import Target, checked_headers, parse_target
from inspector.system.failures import CallFailed, Unreachable
from inspector.values.lenient import dig
from refserver import Server, Settings
from refserver.handlers.exceptions import leaves
from refserver.protocol.errors import clause_url
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote, visible

__all__ = ["CallFailed", "McpClient", "Unreachable", "connect"]

Answers = Sequence[Any] | Callable[[Json], Json | Awaitable[Json]]

_ACTIONS = ("accept", "decline", "cancel")


@asynccontextmanager
async def connect(
    server: Server | str | Sequence[str],
    *,
    era: Era | None = None,
    answers: Answers = (),
    capabilities: Json | None = None,
    headers: Mapping[str, str] | None = None,
    settings: Settings | None = None,
    timeout: float = 10,
) -> AsyncIterator[McpClient]:
    """At the end of the block, a MUST that the server has broken raises `AssertionError`.

    Args:
        server: A `Server`, a URL, or a command as a line or as a list of words.
        era: "modern" or "legacy". By default the newest that the server speaks.
        answers: One for each question, in order: a form's fields, "accept", "decline" or "cancel",
            a model's text, or a list of root URIs. Or a function from a question to its result.
        capabilities: What the client declares. By default every kind of question, and tasks.
        headers: More headers for a URL, such as Authorization.
        settings: For a `Server`.
        timeout: Seconds of silence after which a request fails.
    """
    if era not in (None, "modern", "legacy"):
        raise ValueError(f'era is "modern" or "legacy", not {era!r}')

    findings: list[Finding] = []
    recorder = TrafficRecorder(None)
    recorder.on_finding = findings.append

    script = _Script(answers)
    declared = CAPABILITIES if capabilities is None else capabilities
    contact = Contact(_target_of(server, headers or {}, settings), recorder, declared, era)

    # A test's own exception should not come out wrapped in the groups of our nurseries.
    failure: BaseException | None = None
    try:
        async with open_session(contact, timeout) as session:
            session.answer = script.answer
            client = McpClient(session)
            await session.subscriptions.open_stream()
            # So that the checks know each tool's schemas, and the client its mirrored arguments.
            await client.list_tools()
            yield client
    except BaseExceptionGroup as group:
        failure, *others = leaves(group)
        if others:
            raise

    recorder.finish()
    complaints = [*script.complaints, *map(_describe, filter(_is_broken_must, findings))]
    if failure:
        for complaint in complaints:
            failure.add_note(complaint)
        raise failure
    if complaints:
        raise AssertionError("\n".join(dict.fromkeys(complaints)))


def _target_of(
    server: Server | str | Sequence[str], headers: Mapping[str, str], settings: Settings | None
) -> Target:
    if isinstance(server, Server):
        return Target(name="the server", in_process=partial(server.connect, settings))
    if settings:
        raise ValueError("settings are for a Server in this process")

    if isinstance(server, str):
        return replace(parse_target(server), headers=checked_headers(list(headers.items())))
    return Target(command=tuple(map(str, server)))


def _is_broken_must(finding: Finding) -> bool:
    return finding.party == "server" and finding.severity == "fails"


def _describe(finding: Finding) -> str:
    clause = finding.rule.clause
    link = f" ({clause_url(clause)})" if clause else ""
    return visible(f"The server fails {finding.name}: {finding.detail}{link}. {finding.remedy}")


class _Script:
    """The answers of one test."""

    def __init__(self, answers: Answers) -> None:
        if isinstance(answers, str | Mapping):
            raise TypeError("answers is a list with one answer for each question, or a function")

        self.complaints: list[str] = []
        self._function = answers if callable(answers) else None
        self._left = [] if callable(answers) else list(answers)

    async def answer(self, question: Json) -> Json:
        if self._function:
            given = self._function(question)
            return await given if inspect.isawaitable(given) else given

        method = question["method"]
        result = _result_of(method, self._left.pop(0)) if self._left else None
        if result is None:
            asked = quote(dig(question, "params", "message") or method)
            self.complaints.append(f"The test has no fitting answer for the question {asked}.")
            raise CallFailed(self.complaints[-1])
        return result


def _result_of(method: str, answer: Any) -> Json | None:
    """None if the answer is for another kind of question."""
    match method, answer:
        case "elicitation/create", dict():
            return {"action": "accept", "content": answer}
        case "elicitation/create", str() if answer in _ACTIONS:
            return {"action": answer}
        case "sampling/createMessage", str():
            content = {"type": "text", "text": answer}
            return {"role": "assistant", "model": "scripted", "content": content}
        case "roots/list", list():
            return {"roots": [{"uri": uri} for uri in answer]}
    return None
